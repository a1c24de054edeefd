package matrix

import (
	"context"
	"log/slog"
	"os"
	"slices"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/shirou/gopsutil/v4/process"

	"github.com/troupe/troupe/coll"
	"github.com/troupe/troupe/comm"
	"github.com/troupe/troupe/faults"
	"github.com/troupe/troupe/plugins/netmod/chaos"
	"github.com/troupe/troupe/plugins/netmod/tcp"
)

// logCounter counts the log's records that have one message.
type logCounter struct {
	slog.Handler
	message string
	count   atomic.Int64
}

func countInLog(message string) (*logCounter, comm.Option) {
	counter := &logCounter{Handler: slog.DiscardHandler, message: message}
	return counter, comm.WithLogger(slog.New(counter))
}

func (c *logCounter) Enabled(context.Context, slog.Level) bool { return true }
func (c *logCounter) WithAttrs([]slog.Attr) slog.Handler       { return c }

func (c *logCounter) Handle(_ context.Context, record slog.Record) error {
	if record.Message == c.message {
		c.count.Add(1)
	}
	return nil
}

func openUnreliable(t *testing.T, l layout, resetAfter int, opts ...comm.Option) (world, *chaos.Control) {
	unreliable, control := chaos.Wrap(tcp.New(), chaos.Options{Seed: *seed, ResetAfter: resetAfter})
	return open(t, l, append(slices.Clip(opts), comm.WithLinkedNetmod(unreliable), comm.WithNetmod("tcp"))...), control
}

func TestResetsLoseNothing(t *testing.T) {
	t.Run("under every call", func(t *testing.T) {
		w, control := openUnreliable(t, layout{3, 1}, 200<<10, tiny...)
		w.play(t, 1, append(slices.Clip(pointToPoint), scenario{"overlapping collectives", overlappingCollectives})...)
		if resets := control.Resets(); resets < 20 {
			t.Errorf("only %d connections were reset", resets)
		}
	})
	// These come sooner than the end of a long message, and often in a handshake.
	t.Run("every few kilobytes", func(t *testing.T) {
		w, control := openUnreliable(t, layout{2, 1}, 12<<10)
		w.drive(t, func(r *rank) {
			load := startTraffic(r)
			defer load.stop()
			for control.Resets() < ifFull(300, 60) {
				load.await()
			}
		})
	})
	t.Run("of all connections at once", func(t *testing.T) {
		w, control := openUnreliable(t, layout{2, 2}, 0)
		w.drive(t, func(r *rank) {
			load := startTraffic(r)
			defer load.stop()
			for range ifFull(15, 5) {
				load.await()
				control.Reset()
			}
			load.await()
		})
		if control.Resets() == 0 {
			t.Error("no connection was reset")
		}
	})
}

// childrenNamed returns the processes that this one has started from a file.
func childrenNamed(r *rank, name string) []*process.Process {
	self, err := process.NewProcess(int32(os.Getpid()))
	r.ok(err)
	children, err := self.Children()
	r.ok(err)
	return slices.DeleteFunc(children, func(child *process.Process) bool {
		command, _ := child.Cmdline() // it is empty for one that has ended
		return !strings.Contains(command, name)
	})
}

func TestKillingTheQUICPluginLosesNothing(t *testing.T) {
	kills := unlessShort(20, 4)
	restarts, logged := countInLog("plugin restarted")
	w := open(t, layout{2, 1}, comm.WithNetmod(executable(t, quicPlugin)), logged)
	w.drive(t, func(r *rank) {
		load := startTraffic(r)
		defer load.stop()
		for kill, victims := 0, random(0); kill < kills && r.Rank() == 0; kill++ {
			load.await()
			plugins := childrenNamed(r, quicPlugin)
			same(r, "the number of plugins", len(plugins), 2)
			r.ok(plugins[victims.IntN(2)].Kill())
			for restarts.count.Load() <= int64(kill) {
				load.await()
			}
		}
	})
	if got := restarts.count.Load(); got != int64(kills) {
		t.Errorf("%d kills led to %d restarts", kills, got)
	}
}

// No silence lasts long enough here to end a wait, so the errors and the ranks' ends must come of the crashes.
func TestAPluginThatKeepsCrashingFailsItsRanks(t *testing.T) {
	for _, l := range []layout{{1, 3}, {2, 1}} {
		t.Run(l.String(), func(t *testing.T) {
			t.Parallel() // it mostly waits for restarts
			restarts, logged := countInLog("plugin restarted")
			open(t, l, comm.WithNetmod(executable(t, crashingPlugin)), comm.WithVar("peer_timeout", "1h"), logged).drive(t, func(r *rank) {
				send := r.isend(r.next(), 0, 0, long)
				r.refused(coll.Barrier(r.ctx, r.Comm), faults.ErrProcFailed, crashingPlugin, "keeps crashing")
				r.refused(comm.WaitAll(send), faults.ErrProcFailed, crashingPlugin, "keeps crashing")
				// Those errors may be of a peer's failure. This rank's own then comes later, perhaps within Close.
				if err := r.Close(r.ctx); err != nil {
					r.refused(err, faults.ErrProcFailed, crashingPlugin, "keeps crashing")
				}
			})
			if got := int(restarts.count.Load()); got == 0 || got > 4*l.processes {
				t.Errorf("the plugins were restarted %d times, want at most 4 times each", got)
			}
		})
	}
}

// The swap's own messages never pass between opposite ranks, so their links are first used when the plugin is gone.
func TestSendsFromBeforeASwapEndWhenThePluginIsGivenUp(t *testing.T) {
	t.Parallel()
	crashing := executable(t, crashingPlugin)
	open(t, layout{1, 6}, comm.WithVar("peer_timeout", "1h")).drive(t, func(r *rank) {
		send := r.isend((r.Rank()+3)%6, 0, 0, long)
		r.refused(r.SwapNetmod(r.ctx, crashing), faults.ErrProcFailed, "keeps crashing")
		r.refused(comm.WaitAll(send), faults.ErrProcFailed, "keeps crashing")
	})
}
