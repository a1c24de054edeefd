package file

import (
	"context"
	"errors"
	"io"
	"iter"
	"os"
	"time"

	"github.com/troupe/troupe/faults"
)

const pollInterval = 100 * time.Millisecond

// Follow yields the events in a file, then those appended to it, until ctx ends.
// It starts again at the top when the file is truncated or replaced. Errors are
// those of [faults.ReadLog]: after a [faults.ErrArgument], for a bad line, it
// goes on, and any other, such as a missing file, is the last.
func Follow(ctx context.Context, path string) iter.Seq2[faults.Event, error] {
	return func(yield func(faults.Event, error) bool) {
		for ctx.Err() == nil && followOne(ctx, path, yield) {
		}
	}
}

// followOne reports whether the file was rotated.
func followOne(ctx context.Context, path string, yield func(faults.Event, error) bool) bool {
	file, err := os.Open(path)
	if err != nil {
		yield(faults.Event{}, err)
		return false
	}
	defer file.Close()
	for event, err := range faults.ReadLog(&tail{ctx: ctx, file: file}) {
		if ctx.Err() != nil || !yield(event, err) || err != nil && !errors.Is(err, faults.ErrArgument) {
			return false
		}
	}
	return true
}

// tail reads a growing file, and ends only when the file has been rotated.
type tail struct {
	ctx    context.Context
	file   *os.File
	offset int64
}

func (t *tail) Read(buffer []byte) (int, error) {
	for {
		rotated := t.rotated() // before the read, so that the old file's last lines are not missed
		n, err := t.file.Read(buffer)
		t.offset += int64(n)
		if rotated || !errors.Is(err, io.EOF) {
			return n, err
		}
		select {
		case <-time.After(pollInterval):
		case <-t.ctx.Done():
			return 0, t.ctx.Err()
		}
	}
}

func (t *tail) rotated() bool {
	opened, openedErr := t.file.Stat()
	named, namedErr := os.Stat(t.file.Name())
	return openedErr == nil && namedErr == nil && named.Mode().IsRegular() &&
		(!os.SameFile(opened, named) || named.Size() < t.offset)
}
