//go:build linux

package jobs

import (
	"bytes"
	"context"
	"errors"
	"flag"
	"os"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/troupe/troupe/coll"
	"github.com/troupe/troupe/comm"
	"github.com/troupe/troupe/internal/tool/launch"
)

var blameRuns = flag.Int("blame-runs", 1, "how many jobs TestTheRankThatFailedFirstIsBlamed runs of each kind")

// playCulprit loops on a collective until it fails. Rank 2 leaves the loop in the way that the argument names, and exits with 7.
func playCulprit() error {
	ctx := context.Background()
	c, err := comm.Join(ctx)
	if err != nil {
		return err
	}
	// All have had an error from another rank, and have gone on.
	spare, err := c.Dup(ctx)
	if err != nil {
		return err
	}
	spare.Revoke()
	if coll.Barrier(ctx, spare) == nil {
		return errors.New("a revoked communicator works")
	}
	time.Sleep(2 * time.Millisecond) // errors that follow each other more closely count as one
	for round := 0; round < 3 || c.Rank() != 2; round++ {
		if _, err := sum(ctx, c, 1000, ""); err != nil {
			return err
		}
	}
	switch os.Args[1] {
	case "exit":
		// The kernel may free this after it has closed the sockets.
		if _, err := syscall.Mmap(-1, 0, 64<<20, syscall.PROT_WRITE, syscall.MAP_ANON|syscall.MAP_PRIVATE|syscall.MAP_POPULATE); err != nil {
			return err
		}
		os.Exit(7)
	case "close":
		_ = c.Close(ctx)
	case "abort":
		c.Abort(nil)
		_ = coll.Barrier(ctx, c)
	case "argument":
		_ = coll.Allreduce(ctx, c, make([]int64, 1), make([]int64, 2), coll.Sum)
	}
	time.Sleep(50 * time.Millisecond) // so that the others tend to exit first
	os.Exit(7)
	return nil
}

func TestTheRankThatFailedFirstIsBlamed(t *testing.T) {
	t.Parallel()
	for range *blameRuns {
		for how, script := range map[string]string{
			"exit": `exec "$0" exit`, "close": `exec "$0" close`, "abort": `exec "$0" abort`, "argument": `exec "$0" argument`,
			"a slow wrapper": `"$0" exit; status=$?; [ $status = 7 ] && sleep 0.05; exit $status`,
		} {
			var stderr bytes.Buffer
			status, err := launch.Run(t.Context(), launch.Spec{
				N: 4, Program: "sh", Args: []string{"-c", script, program("culprit")}, Env: command(nil, "sh").Env, Stderr: &stderr, Grace: patience,
			})
			if text := stderr.String(); status != 7 || err != nil || strings.Count(text, "troupe: rank") != 1 || !strings.Contains(text, "rank 2 exited with status 7") {
				t.Errorf("%s: status %d, %v:\n%s", how, status, err, text)
			}
		}
	}
}
