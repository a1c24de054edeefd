package transport

import (
	"errors"
	"os"
	"path/filepath"
	"sync"
	"testing"
)

// A killed rank's call may still be running when the node closes. The race detector is the judge.
func TestASegmentMayBeWithdrawnWhileTheNodeCloses(t *testing.T) {
	file, err := os.Create(filepath.Join(t.TempDir(), "segment"))
	if err != nil {
		t.Fatal(err)
	}
	var n Node
	released := 0
	n.shm.segments = map[uint64]*segment{1: {file, func() { released++ }}}
	var both sync.WaitGroup
	both.Go(n.shm.close)
	both.Go(func() { n.WithdrawSegment(1)() })
	both.Wait()
	if err := file.Close(); !errors.Is(err, os.ErrClosed) || released != 1 {
		t.Errorf("the segment was released %d times, and closing its file again gave %v", released, err)
	}
}
