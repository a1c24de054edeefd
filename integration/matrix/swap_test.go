package matrix

import (
	"path/filepath"
	"strings"
	"sync"
	"testing"

	"github.com/troupe/troupe/comm"
	"github.com/troupe/troupe/faults"
	"github.com/troupe/troupe/internal/sched"
	"github.com/troupe/troupe/internal/sys"
)

// target is a netmod as it is asked for, and as it calls itself.
type target struct{ nameOrPath, name string }

func (r *rank) swap(to target) {
	r.t.Helper()
	r.at("from %s to %s", r.Netmod(), filepath.Base(to.nameOrPath))
	r.ok(r.SwapNetmod(r.ctx, to.nameOrPath))
	same(r, "the netmod", r.Netmod(), to.name)
}

// tour returns a walk in which each target follows each, itself too, exactly once.
func tour(targets []target) (walk []target) {
	for i, low := range targets {
		walk = append(walk, low)
		for _, high := range targets[i+1:] {
			walk = append(walk, low, high)
		}
	}
	return append(walk, targets[0])
}

func TestSwapBetweenAllPairsUnderTraffic(t *testing.T) {
	for _, l := range []layout{{1, 3}, {2, 1}} {
		t.Run(l.String(), func(t *testing.T) {
			targets := []target{{"tcp", "tcp"}, {executable(t, quicPlugin), "quic"}}
			if l.processes == 1 {
				targets = append(targets, target{"inproc", "inproc"})
			}
			if ifFull(true, false) {
				targets = append(targets, target{executable(t, tcpPlugin), "tcp"})
			}
			if sys.Supported {
				targets = append(targets, target{"shm", "shm"})
			}
			if sys.Supported && ifFull(!testing.Short(), false) {
				targets = append(targets, target{executable(t, foreignPlugin), "unix"})
			}
			open(t, l).drive(t, func(r *rank) {
				load := startTraffic(r)
				defer load.stop()
				auto := trial{algorithm: &sched.Algorithm{Kind: sched.Allreduce, Name: "auto"}, count: 999}
				bits := sumBits(r, auto)
				for _, to := range tour(targets) {
					load.await()
					r.swap(to)
					sameSlice(r, "the bits, beside those before the swaps,", sumBits(r, auto), bits)
				}
				load.await()
			})
		})
	}
}

func TestManySendsAcrossASwap(t *testing.T) {
	messages := unlessShort(200_000, 10_000)
	length := func(sender, number int) int {
		if number%8 == 0 {
			return mixedLength(sender, number)
		}
		return number % 61
	}
	to := target{"tcp", "tcp"}
	open(t, layout{2, 1}).drive(t, func(r *rank) {
		stream, midway := r.dup(), make(chan struct{})
		defer stream.Close(r.ctx)
		reach := func(number int) {
			if number == messages/2 {
				close(midway)
			}
		}
		var streaming sync.WaitGroup
		defer streaming.Wait()
		streaming.Go(func() {
			if stream.Rank() == 0 {
				sendStream(stream, length, func(sent int) bool { reach(sent); return sent == messages })
			} else {
				same(stream, "the number of messages", receiveStream(stream, length, reach), messages)
			}
		})
		select {
		case <-midway:
			r.swap(to)
		case <-r.ctx.Done():
		}
	})
}

func TestNobodySwapsUnlessAllCan(t *testing.T) {
	const lacking = 1
	quic := executable(t, quicPlugin)
	w := openEach(t, layout{3, 1}, func(process int) []comm.Option {
		if process == lacking { // it finds the file, but has pinned another
			return set("netmod", "tcp", "plugin_path", filepath.Dir(quic), "plugin_sha256", "quic="+strings.Repeat("0", 64))
		}
		return set("netmod", "tcp", "plugin_path", filepath.Dir(quic))
	})
	w.drive(t, func(r *rank) {
		load := startTraffic(r)
		defer load.stop()
		stays := func(err, class error, words ...string) {
			t.Helper()
			r.refused(err, class, words...)
			same(r, "the netmod", r.Netmod(), "tcp")
			load.await()
		}
		load.await()
		if missing := filepath.Join(scratch, "missing"); r.Rank() == lacking {
			stays(r.SwapNetmod(r.ctx, "quic"), faults.ErrArgument, "SHA-256")
			stays(r.SwapNetmod(r.ctx, missing), faults.ErrArgument, "not found")
			stays(r.SwapNetmod(r.ctx, "tcp"), faults.ErrMismatch, "quic", "tcp")
		} else {
			stays(r.SwapNetmod(r.ctx, "quic"), faults.ErrAborted, "rank 1", "SHA-256")
			stays(r.SwapNetmod(r.ctx, "quic"), faults.ErrAborted, "rank 1", "not found")
			stays(r.SwapNetmod(r.ctx, "quic"), faults.ErrMismatch, "quic", "tcp")
		}
		stays(r.SwapNetmod(r.ctx, "inproc"), faults.ErrArgument, "another process")
		r.swap(target{"tcp", "tcp"})
		load.await()
	})
}

func TestRanksOfOneProcessMustNameTheSamePlugin(t *testing.T) {
	plugins := []string{executable(t, quicPlugin), executable(t, tcpPlugin)}
	open(t, layout{1, 2}).drive(t, func(r *rank) {
		err := r.SwapNetmod(r.ctx, plugins[r.Rank()])
		if err == nil || !strings.Contains(err.Error(), "another of its process") {
			t.Errorf("rank %d got %v", r.Rank(), err)
		}
		same(r, "the netmod", r.Netmod(), "inproc")
	})
}
