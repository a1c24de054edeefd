package main

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"

	"github.com/google/renameio/v2/maybe"

	"github.com/troupe/troupe/faults"
)

// checkDistinct refuses to write to a file that has another use.
func checkDistinct(path string, taken []string) error {
	ours, _ := os.Stat(path) // SameFile is false for a file that is yet to be made
	for _, other := range taken {
		if theirs, _ := os.Stat(other); os.SameFile(ours, theirs) || filepath.Clean(path) == filepath.Clean(other) {
			return fmt.Errorf("%w: %s is named twice, and would be overwritten", faults.ErrArgument, path)
		}
	}
	return nil
}

// checkWritable finds a bad path before minutes are spent, and changes no file.
func checkWritable(path string) error {
	_, statErr := os.Lstat(path)
	f, err := os.OpenFile(path, os.O_WRONLY|os.O_CREATE, 0o666)
	if err != nil {
		return fmt.Errorf("%w: %w", faults.ErrArgument, err)
	}
	if err := f.Close(); err != nil || !errors.Is(statErr, os.ErrNotExist) {
		return err
	}
	return os.Remove(path)
}

// writeFile leaves an older file alone if it fails.
func writeFile(path string, write func(io.Writer) error) error {
	var content bytes.Buffer
	if err := write(&content); err != nil {
		return fmt.Errorf("%s: %w", path, err)
	}
	if older, err := os.Stat(path); err != nil || !older.Mode().IsRegular() {
		return os.WriteFile(path, content.Bytes(), 0o666) // there is nothing to lose, or it is a pipe
	}
	target, err := filepath.EvalSymlinks(path)
	if err != nil {
		return err
	}
	return maybe.WriteFile(target, content.Bytes(), 0o666)
}
