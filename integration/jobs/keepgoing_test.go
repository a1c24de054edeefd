//go:build linux

package jobs

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"strconv"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/troupe/troupe/coll"
	"github.com/troupe/troupe/comm"
	"github.com/troupe/troupe/internal/tool/launch"
)

// playSurvivor takes the ranks of each process, what becomes of rank 2, and what the others do about it.
func playSurvivor() error {
	ranks, err := strconv.Atoi(os.Args[1])
	if err != nil {
		return err
	}
	fate, answer, closed := os.Args[2], os.Args[3], false
	err = comm.Run(context.Background(), ranks, func(ctx context.Context, c *comm.Comm) error {
		if _, err := c.Agree(ctx, true); err != nil {
			return err
		}
		if c.Rank() == 2 {
			switch fate {
			case "killed":
				return syscall.Kill(os.Getpid(), syscall.SIGKILL)
			case "stopped":
				_ = syscall.Kill(os.Getpid(), syscall.SIGSTOP)
				fallthrough
			case "hangs":
				time.Sleep(time.Hour)
			case "finishes":
				closed = true
				return nil
			}
			return io.EOF
		}
		switch answer {
		case "ignore":
			_ = coll.Barrier(ctx, c)
			return nil
		case "retry":
			_, err := comm.Retry(ctx, c, func(ctx context.Context, c *comm.Comm) error { return coll.Barrier(ctx, c) })
			return err
		}
		rest, err := c.Shrink(ctx)
		if err == nil && answer == "shrink, and one fails" && rest.Rank() == 0 {
			defer os.Exit(5)
			return errors.Join(rest.Close(ctx), c.Close(ctx))
		}
		return err
	}, comm.Launched())
	if closed {
		os.Exit(6)
	}
	return err
}

func TestKeepGoingEndsWellIfTheSurvivorsHaveRecovered(t *testing.T) {
	t.Parallel()
	for _, c := range []struct {
		ranks                 int
		fate, answer, setting string
		status                int
		says                  string
	}{
		{1, "killed", "retry", "", 0, "rank 2 was ended by signal 9"},
		{1, "killed", "ignore", "", 137, "rank 2 was ended by signal 9"},
		{1, "killed", "shrink, and one fails", "", 5, "rank 0 exited with status 5"},
		{1, "finishes", "shrink", "", 6, "rank 2 exited with status 6"},
		{2, "fails", "retry", "", 0, "rank 1 exited with status 1"},
		{1, "stopped", "retry", "TROUPE_PEER_TIMEOUT=1s", 0, "killing rank 2: the process of rank 2 was expelled"},
		{1, "hangs", "shrink", "TROUPE_AGREE_TIMEOUT=1s", 0, "killing rank 2: it was expelled"},
		{2, "hangs", "shrink", "TROUPE_AGREE_TIMEOUT=1s", 0, "killing rank 1: it was expelled"},
	} {
		t.Run(fmt.Sprintf("one of %d %s/%s", c.ranks, c.fate, c.answer), func(t *testing.T) {
			t.Parallel()
			ctx, cancel := context.WithTimeout(t.Context(), patience)
			defer cancel()
			var stderr bytes.Buffer
			status, err := launch.Run(ctx, launch.Spec{
				N: 4 / c.ranks, Program: program("survivor"), Args: []string{strconv.Itoa(c.ranks), c.fate, c.answer},
				Env: command(strings.Fields(c.setting), "sh").Env, Stderr: &stderr, KeepGoing: true, Grace: 50 * time.Millisecond,
			})
			if status != c.status || err != nil || !strings.Contains(stderr.String(), c.says) {
				t.Errorf("status %d and %v, want %d and %q:\n%s", status, err, c.status, c.says, &stderr)
			}
		})
	}
}
