package auth

import (
	"bytes"
	"crypto/rand"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"syscall"

	"github.com/troupe/troupe/faults"
)

const (
	cookieName     = ".troupe-cookie"
	maxCookieBytes = 4 << 10
)

// Cookie returns the secret that one user's processes share on loopback when they
// were given none. It is in a file in the environment's home directory, which is
// made on first use, and refused unless it is that user's alone.
func Cookie(environ []string) ([]byte, error) {
	cookie, err := cookieIn(lookUp(environ, envHome))
	if err != nil {
		return nil, fmt.Errorf("%w: %s is not set, and the file %s in the home directory can't stand in for it: %w",
			faults.ErrArgument, EnvSecret, cookieName, err)
	}
	return cookie, nil
}

func cookieIn(home string) ([]byte, error) {
	if !filepath.IsAbs(home) {
		return nil, fmt.Errorf("%s is %q", envHome, home)
	}
	path := filepath.Join(home, cookieName)
	cookie, err := readCookie(path)
	if !errors.Is(err, fs.ErrNotExist) {
		return cookie, err
	}
	if err := makeCookie(path); err != nil {
		return nil, err
	}
	return readCookie(path)
}

// readCookie checks the file that it has opened, and not its name, which another user may be able to point elsewhere.
func readCookie(path string) ([]byte, error) {
	file, err := os.OpenFile(path, os.O_RDONLY|syscall.O_NONBLOCK, 0) // opening a named pipe would block
	if err != nil {
		return nil, err
	}
	defer file.Close()
	info, err := file.Stat()
	if err != nil {
		return nil, err
	}
	if !info.Mode().IsRegular() || info.Size() > maxCookieBytes {
		return nil, fmt.Errorf("%s is not a regular file of at most %d bytes", path, maxCookieBytes)
	}
	if err := checkPrivate(path, info); err != nil {
		return nil, err
	}
	content, err := io.ReadAll(file)
	cookie := bytes.TrimSpace(content)
	if err == nil && len(cookie) == 0 {
		err = fmt.Errorf("%s is empty; delete it, and a new one is made", path)
	}
	return cookie, err
}

// makeCookie links a finished file into place. Unlike a rename, that leaves
// an existing one alone, so processes that start together all get the first.
func makeCookie(path string) error {
	draft, err := os.CreateTemp(filepath.Dir(path), cookieName+"-*") // of mode 0600
	if err != nil {
		return err
	}
	defer os.Remove(draft.Name())
	_, err = draft.WriteString(rand.Text() + "\n")
	if err := errors.Join(err, draft.Sync(), draft.Close()); err != nil {
		return err
	}
	if err := os.Link(draft.Name(), path); !errors.Is(err, fs.ErrExist) {
		return err
	}
	return nil
}
