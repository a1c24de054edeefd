package main

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"regexp"

	"github.com/google/renameio/v2/maybe"
	"github.com/spf13/cobra"
	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"

	"github.com/troupe/troupe/faults"
)

// checkOutputs finds, before minutes are spent, a path that can't be written or
// that is the same file as an input, another output, or where the command prints.
// It changes no file. Only the file system can tell which spellings and links mean
// the same, so an output that is yet to be made exists for the length of the check.
func checkOutputs(cmd *cobra.Command, outputs, inputs []string) (err error) {
	var taken []os.FileInfo
	for _, path := range inputs {
		if info, err := os.Stat(path); err == nil {
			taken = append(taken, info)
		}
	}
	for _, path := range outputs {
		info, made, openErr := touch(path)
		if made != "" {
			defer func() { err = errors.Join(err, os.Remove(made)) }()
		}
		if openErr != nil {
			return fmt.Errorf("%w: %w", faults.ErrArgument, openErr)
		}
		if !info.Mode().IsRegular() {
			continue // a pipe or a device keeps nothing
		}
		for _, other := range taken {
			if os.SameFile(info, other) {
				return fmt.Errorf("%w: %s is named twice, and would be overwritten", faults.ErrArgument, path)
			}
		}
		if isFile(cmd.OutOrStdout(), info) || isFile(cmd.ErrOrStderr(), info) {
			return fmt.Errorf("%w: %s is also where this command prints, and would be overwritten", faults.ErrArgument, path)
		}
		taken = append(taken, info)
	}
	return nil
}

// touch checks that a file can be written. If that has made it, made is its path without links.
func touch(path string) (info os.FileInfo, made string, err error) {
	info, statErr := os.Stat(path)
	if statErr == nil && info.Mode()&os.ModeNamedPipe != 0 {
		return info, "", nil // opening and closing it would send its reader away
	}
	f, err := os.OpenFile(path, os.O_WRONLY|os.O_CREATE, 0o666)
	if err != nil {
		return nil, "", err
	}
	defer f.Close()
	if errors.Is(statErr, os.ErrNotExist) {
		if made, err = filepath.EvalSymlinks(path); err != nil {
			return nil, "", err
		}
	}
	info, err = f.Stat()
	return info, made, err
}

// printsTo reports whether the command's output goes to a file.
func printsTo(cmd *cobra.Command, path string) bool {
	info, err := os.Stat(path)
	return err == nil && isFile(cmd.OutOrStdout(), info)
}

// isFile reports whether a stream is a given regular file.
func isFile(stream any, info os.FileInfo) bool {
	f, ok := stream.(*os.File)
	if !ok || !info.Mode().IsRegular() {
		return false
	}
	own, err := f.Stat()
	return err == nil && os.SameFile(own, info)
}

// dataFile matches the start of what a run can't be drawn over: results in each
// format, a tuning file, an event log, a timeline, a platform, or a program.
var dataFile = regexp.MustCompile(`^\s*\{|^op,algo,|^.*\bop +size |^Map of |^machine: |^Benchmark|<(!DOCTYPE )?platform\b|^\x7fELF|^#!`)

// checkReplaceable refuses to put a picture in the place of data.
func checkReplaceable(path string) error {
	if !hasContent(path) {
		return nil
	}
	f, err := os.Open(path)
	if err != nil {
		return fmt.Errorf("%w: %w", faults.ErrArgument, err)
	}
	defer f.Close()
	head, err := io.ReadAll(io.LimitReader(transform.NewReader(f, unicode.BOMOverride(transform.Nop)), 4<<10))
	if err != nil {
		return err
	}
	if dataFile.Match(head) {
		return fmt.Errorf("%w: %s holds results or other data, which would be overwritten; name another file", faults.ErrArgument, path)
	}
	return nil
}

// hasContent reports whether a path is a regular file that is not empty.
func hasContent(path string) bool {
	info, err := os.Stat(path)
	return err == nil && info.Mode().IsRegular() && info.Size() > 0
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
