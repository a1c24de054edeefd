// Package file is the publisher that appends events to a file as JSON lines, and
// the way to follow such a file. It imports only faults and the ftb contract.
package file

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"time"

	"github.com/troupe/troupe/faults"
	"github.com/troupe/troupe/plugins/ftb"
)

// New returns the file publisher. Many processes may share one file on a local
// file system, and it may be rotated at any time.
func New() ftb.Publisher {
	return ftb.Publisher{
		Name: "file", Version: "1.0.0", Open: open,
		Settings: []ftb.Setting{{Name: "path", Default: "troupe-events.jsonl", Description: "the file to append to"}},
	}
}

type sink struct{ path string }

func open(_ context.Context, config ftb.Config) (ftb.Sink, error) {
	if config.Settings["path"] == "" {
		return nil, fmt.Errorf("%w: the file publisher's path is empty", faults.ErrArgument)
	}
	path, err := filepath.Abs(config.Settings["path"])
	if err != nil {
		return nil, err
	}
	// A path that can't be written is better found now than at the first fault.
	s := sink{path}
	file, err := s.open()
	if err != nil {
		return nil, err
	}
	return s, file.Close()
}

func (s sink) open() (*os.File, error) {
	return os.OpenFile(s.path, os.O_RDWR|os.O_APPEND|os.O_CREATE, 0o666)
}

// Publish makes one write, which the kernel appends whole.
func (s sink) Publish(_ context.Context, event faults.Event) error {
	line, err := json.Marshal(event)
	if err != nil {
		return err
	}
	file, err := s.open()
	if err != nil {
		return err
	}
	if endsMidLine(file) {
		line = append([]byte{'\n'}, line...)
	}
	_, err = file.Write(append(line, '\n'))
	return errors.Join(err, file.Close())
}

// endsMidLine finds a line cut short by a full disk or a crash, which would spoil the next.
func endsMidLine(file *os.File) bool {
	before, err := file.Stat()
	if err != nil || before.Size() == 0 {
		return false
	}
	last := make([]byte, 1)
	if _, err := file.ReadAt(last, before.Size()-1); err != nil || last[0] == '\n' {
		return false
	}
	// Another's write can be seen half done, but not for long.
	time.Sleep(100 * time.Millisecond)
	after, err := file.Stat()
	return err == nil && after.Size() == before.Size()
}

func (sink) Close() error { return nil }
