package loader

import (
	"cmp"
	"context"
	"crypto/sha256"
	"encoding/hex"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"

	"golang.org/x/sync/errgroup"

	"github.com/troupe/troupe/faults"
)

// Executable is a file that should be a plugin.
type Executable struct {
	Kind Kind
	Name string // the file's name, less the kind's prefix
	Path string // absolute, so that a restart doesn't depend on the working directory
}

func (e Executable) wrap(err error) error {
	return fmt.Errorf("%s plugin %s: %w", e.Kind, e.Path, err)
}

func nameOf(kind Kind, file string) string {
	return strings.TrimSuffix(strings.TrimPrefix(strings.ToLower(file), kind.prefix()), ".exe")
}

// searchPath lists the directories to search. An empty entry, or a relative one
// in PATH, would reach the working directory by accident, and is left out.
func searchPath(configured string) []string {
	var dirs []string
	add := func(dir string) {
		if dir, err := filepath.Abs(dir); err == nil && !slices.Contains(dirs, dir) {
			dirs = append(dirs, dir)
		}
	}
	for _, dir := range filepath.SplitList(configured) {
		if dir = strings.TrimSpace(dir); dir != "" {
			add(dir)
		}
	}
	if program, err := os.Executable(); err == nil {
		add(filepath.Dir(program))
	}
	for _, dir := range filepath.SplitList(os.Getenv("PATH")) {
		if filepath.IsAbs(dir) {
			add(dir)
		}
	}
	return dirs
}

// installed lists the files named like plugins of a kind: for each name, the first on the search path.
func installed(kind Kind, configured string) []Executable {
	var found []Executable
	for _, dir := range searchPath(configured) {
		entries, _ := os.ReadDir(dir) // as in PATH, a directory need not exist
		for _, entry := range entries {
			name := nameOf(kind, entry.Name())
			shadowed := slices.ContainsFunc(found, func(e Executable) bool { return e.Name == name })
			if strings.HasPrefix(entry.Name(), kind.prefix()) && !entry.IsDir() && !shadowed {
				found = append(found, Executable{kind, name, filepath.Join(dir, entry.Name())})
			}
		}
	}
	slices.SortFunc(found, func(a, b Executable) int { return cmp.Compare(a.Name, b.Name) })
	return found
}

func find(kind Kind, nameOrPath, configured string) (Executable, error) {
	nameOrPath = strings.TrimSpace(nameOrPath)
	if nameOrPath == "" {
		return Executable{}, fmt.Errorf("%w: no %s plugin was named", faults.ErrArgument, kind)
	}
	if strings.ContainsAny(nameOrPath, "/"+string(filepath.Separator)) {
		path, err := filepath.Abs(nameOrPath)
		return Executable{kind, nameOf(kind, filepath.Base(path)), path}, err
	}
	name := nameOf(kind, nameOrPath)
	var others []string
	for _, candidate := range installed(kind, configured) {
		if candidate.Name == name {
			return candidate, nil
		}
		others = append(others, candidate.Name)
	}
	hint := ""
	if len(others) > 0 {
		hint = "; found " + strings.Join(others, ", ")
	}
	for _, file := range []string{nameOrPath, kind.prefix() + name} {
		if info, err := os.Stat(file); err == nil && !info.IsDir() {
			hint += "; for the file in the working directory, write ./" + file
			break
		}
	}
	return Executable{}, fmt.Errorf("%w: %s plugin %q not found: there is no %s%s in TROUPE_PLUGIN_PATH, "+
		"beside the program or in PATH%s", faults.ErrArgument, kind, nameOrPath, kind.prefix(), name, hint)
}

// runnable returns the file to run, which on Windows may have gained an extension.
func (e Executable) runnable() (string, error) {
	path, err := exec.LookPath(e.Path)
	switch {
	case errors.Is(err, fs.ErrNotExist), errors.Is(err, exec.ErrNotFound):
		return "", fmt.Errorf("%w: not found", faults.ErrArgument)
	case err != nil:
		return "", fmt.Errorf("%w: not executable: %w", faults.ErrArgument, errors.Unwrap(err))
	}
	return path, nil
}

// checkPin compares a file with the digest pinned for a name, if there is one.
func checkPin(pins map[string]string, kind Kind, name, path string) error {
	for pinned, text := range pins {
		if normalize(nameOf(kind, filepath.Base(strings.TrimSpace(pinned)))) != normalize(name) {
			continue
		}
		want, err := hex.DecodeString(strings.TrimPrefix(normalize(text), "sha256:"))
		if err != nil || len(want) != sha256.Size {
			return fmt.Errorf("%w: its SHA-256 pin %q is not 64 hex digits", faults.ErrArgument, text)
		}
		got, err := digest(path)
		if err != nil {
			return fmt.Errorf("checking its SHA-256 pin: %w", err)
		}
		if !slices.Equal(got, want) {
			return fmt.Errorf("%w: its SHA-256 is %x, but %x is pinned", faults.ErrArgument, got, want)
		}
	}
	return nil
}

func digest(path string) ([]byte, error) {
	file, err := os.Open(path)
	if err != nil {
		return nil, err
	}
	defer file.Close()
	hash := sha256.New()
	_, err = io.Copy(hash, file)
	return hash.Sum(nil), err
}

// Found is one result of List.
type Found struct {
	Executable
	Description Description
	Err         error
}

// List describes every plugin that can be named.
func List(ctx context.Context, options Options) []Found {
	executables := slices.Concat(installed(Netmod, options.Path), installed(Publisher, options.Path))
	found := make([]Found, len(executables))
	var group errgroup.Group
	group.SetLimit(4)
	for i, executable := range executables {
		group.Go(func() error {
			found[i].Executable = executable
			process, err := launch(ctx, executable, options, defaultPatience())
			if found[i].Err = err; err == nil {
				found[i].Description = process.description
				process.release()
			}
			return nil
		})
	}
	_ = group.Wait()
	return found
}
