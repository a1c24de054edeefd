package mpitwin

import (
	"crypto/rand"
	"errors"
	"fmt"
	"os"
	"path/filepath"
)

// Copy is a twin's program on its way to the other hosts of a job.
type Copy struct {
	Path    string
	Program []byte
	// Token is also in a file that only the user can read. A host that finds it
	// there shares the folder. Any other folder of that name may be a stranger's.
	Token string
}

// Copy returns what another host needs.
func (t *Twin) Copy() (Copy, error) {
	c := Copy{Path: t.program(), Token: rand.Text()}
	var err error
	c.Program, err = os.ReadFile(c.Path)
	return c, errors.Join(err, os.WriteFile(c.tokenFile(), []byte(c.Token), 0o600))
}

func (c Copy) tokenFile() string { return c.Path + ".token" }

// Install puts the program at the same path on this host. It returns the folder
// that it has made, which the caller removes, or "" if it has made none.
func (c Copy) Install() (made string, err error) {
	if token, err := os.ReadFile(c.tokenFile()); err == nil && string(token) == c.Token {
		return "", nil
	}
	made = filepath.Dir(c.Path)
	if err := os.Mkdir(made, 0o700); err != nil {
		return "", fmt.Errorf("copying the MPI twin, whose folder TMPDIR chooses: %w", err)
	}
	return made, errors.Join(os.WriteFile(c.Path, c.Program, 0o700), os.WriteFile(c.tokenFile(), []byte(c.Token), 0o600))
}
