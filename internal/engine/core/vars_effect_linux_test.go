package core_test

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"os"
	"path/filepath"
	"strings"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"
	"unsafe"

	"github.com/troupe/troupe/coll"
	"github.com/troupe/troupe/comm"
	"github.com/troupe/troupe/faults"
	"github.com/troupe/troupe/internal/engine/collective"
	"github.com/troupe/troupe/internal/engine/core"
	"github.com/troupe/troupe/internal/engine/p2p/message"
	"github.com/troupe/troupe/internal/kernel"
	"github.com/troupe/troupe/internal/network/auth/authtest"
	"github.com/troupe/troupe/internal/network/wire"
	"github.com/troupe/troupe/internal/sched"
)

// effect is something that happens with one value of a control variable, and not with another.
type effect struct {
	with, without string
	happens       func(trial) bool
	fakeClock     bool
}

func effects(t *testing.T) map[string]effect {
	plugins, shm := installRefuser(t), comm.WithNetmod("shm")
	inPath, publisher := comm.WithVar("plugin_path", plugins), comm.WithPublisher("refuser")
	tuning := `{"format": "troupe-tuning", "version": 1, "ranks": 2, "hosts": 1, "rules": [{"op": "allreduce", "from_bytes": 0, "algo": "ring"}]}`
	return map[string]effect{
		"spin":               {"200us", "0", trial.keepsPolling, true},
		"handoff_delay":      {"1ms", "1h", trial.receivesWhileAway, true},
		"credit":             {"16KiB", "1MiB", func(r trial) bool { return stalls(r.T, r.ranks(2)) > 0 }, false},
		"eager_limit":        {"32KiB", "4KiB", goesEagerly(), false},
		"shm_eager_limit":    {"32KiB", "4KiB", goesEagerly(shm), false},
		"stream_eager_limit": {"32KiB", "4KiB", goesEagerly(comm.WithNetmod("tcp")), false},
		"copy_chunk":         {"1KiB", "1GiB", trial.asksSenderToCopy, false},
		"max_value":          {"1KiB", "16", func(r trial) bool { return comm.SendValue(r.Context(), r.ranks(2)[0], [99]int{}, 1, 0) == nil }, false},
		"fields":             {"lenient", "strict", trial.takesOtherFields, false},
		"shm_ring":           {"1MiB", "64KiB", goesEagerly(shm, comm.WithVar("shm_eager_limit", "32KiB")), false},
		"shm_limit":          {"0", "1GiB", usesTCP(shm), false},
		"shm_pull":           {"on", "off", pulls(comm.WithVar("shm_pull_min", "1")), false},
		"shm_pull_min":       {"1", "1GiB", pulls(comm.WithVar("shm_pull", "on")), false},
		"shm_uncached":       {"on", "off", trial.writesUncached, false},
		"direct_max_ranks":   {"2", "1", allreducesBy("direct"), false},
		"direct_chunk":       {"64", "64KiB", trial.combinesSmallPieces, false},
		"segment":            {"1KiB", "1MiB", func(r trial) bool { return r.sentInBcast(0) == 4 }, false},
		"latency_bytes":      {"1", "1GiB", trial.savesBytes, false},
		"pedantic":           {"true", "false", func(r trial) bool { return r.sentInBcast(2) > 0 }, false},
		"key_expiry":         {"1s", "1h", trial.forgetsAKey, true},
		"tuning_file":        {writeTemp(t, t.TempDir(), "tuning.json", []byte(tuning)), "", allreducesBy("ring"), false},
		"netmod":             {"tcp", "inproc", usesTCP(), false},
		"publishers":         {"refuser", "", func(r trial) bool { return publishTo(r.T, r.ranks(1, inPath)[0], "REFUSE") == 1 }, false},
		"plugin_path":        {plugins, t.TempDir(), isStarted(publisher), false},
		"plugin_sha256":      {"", "refuser=" + strings.Repeat("0", 64), isStarted(inPath, publisher), false},
		"peer_timeout":       {"100ms", "1h", trial.findsFrozenProcess, false},
		"agree_timeout":      {"1s", "0", trial.expelsALateRank, true},
		"watch_all":          {"12", "11", trial.watchesEveryone, false},
		"lifeline":           {"confirm", "suspect", trial.confirmsADeathOnAnotherHost, false},
		"start_timeout":      {"10ms", "1h", trial.givesUpStarting, false},
		"ports":              {"17401-17499", "", func(r trial) bool { return strings.Contains(r.overhear().address, ":174") }, false},
		"ip":                 {"127.0.0.2", "", func(r trial) bool { return strings.HasPrefix(r.overhear().address, "127.0.0.2:") }, false},
		"encrypt":            {"on", "off", trial.encryptsForAnotherHost, false},
		"tls_dir":            {authtest.Dir(t), "", func(r trial) bool { return r.overhear().sawTLS.Load() }, false},
		"slow_call":          {"1s", "1h", logsAWait(comm.Option{}), true},
		"count_messages":     {"1", "0", trial.countsMessages, false},
		"log":                {"warn", "error", logsAWait(comm.Option{}), true},
	}
}

func TestEveryControlVariableControlsSomething(t *testing.T) {
	all := effects(t)
	for _, v := range newRanks(t, 1)[0].Vars().ControlVars() {
		e, checked := all[v.Name]
		if delete(all, v.Name); !checked {
			t.Errorf("%s has no row in effects", v.Name)
			continue
		}
		trials := []trial{{value: e.with, expected: true}, {value: e.without}}
		if v.Scope != "read-only" {
			trials = append(trials, trial{value: e.without, later: e.with, expected: true}, trial{value: e.with, later: e.without})
		}
		for i, r := range trials {
			runWithClock(t, fmt.Sprint(v.Name, "/", i), e.fakeClock, func(t *testing.T) {
				if r.T, r.variable = t, v; e.happens(r) != r.expected {
					t.Errorf("with %q at the start and %q later, the effect is not %v", r.value, r.later, r.expected)
				}
			})
		}
	}
	for name := range all {
		t.Errorf("%s is not a variable", name)
	}
}

// trial is one look for an effect.
type trial struct {
	*testing.T
	variable     comm.ControlVar
	value, later string // later, if any, is written once the ranks have linked
	expected     bool
}

func (r trial) option() comm.Option { return comm.WithVar(r.variable.Name, r.value) }

func (r trial) ranks(n int, opts ...comm.Option) []*comm.Comm {
	ranks := newRanks(r.T, n, append(opts, r.option())...)
	if r.later != "" {
		exchange(r.T, ranks, 1, 0)
		require(r.T, together(ranks, func(c *comm.Comm) error {
			if r.variable.Scope == "local" {
				return c.Vars().Set(r.variable.Name, r.later)
			}
			return c.Vars().SetAll(r.Context(), r.variable.Name, r.later)
		})...)
	}
	return ranks
}

// patience is long for what must happen, and short for what must not.
func (r trial) patience() time.Duration {
	if r.expected {
		return 8 * time.Second
	}
	return 400 * time.Millisecond
}

func waitInVain(ctx context.Context, t *testing.T, c *comm.Comm) {
	_, err := comm.Recv(ctx, c, []byte{}, 0, 5)
	wantClass(t, err, context.DeadlineExceeded, "")
}

func lasting(t *testing.T, d time.Duration) context.Context {
	ctx, cancel := context.WithTimeout(t.Context(), d)
	t.Cleanup(cancel)
	return ctx
}

type countedContext struct {
	context.Context
	looks atomic.Int64
}

func (c *countedContext) Err() error {
	c.looks.Add(1)
	return c.Context.Err()
}

func (r trial) keepsPolling() bool {
	ctx := &countedContext{Context: lasting(r.T, time.Millisecond)}
	waitInVain(ctx, r.T, r.ranks(2)[1])
	return ctx.looks.Load() > 100
}

func (r trial) receivesWhileAway() bool {
	ranks := r.ranks(2)
	time.Sleep(24 * time.Hour) // until no timer runs for an earlier value
	waitInVain(lasting(r.T, time.Millisecond), r.T, ranks[1])
	exchange(r.T, ranks, 1, 0) // the first message after a sleep announces itself
	synctest.Wait()
	require(r.T, comm.Send(r.Context(), ranks[0], []byte{}, 1, 0))
	time.Sleep(50 * time.Millisecond) // and no more, since a later look at slow calls runs the mailbox too
	return totalOf(r.T, ranks[1], "unexpected_messages") == 1
}

func stalls(t *testing.T, ranks []*comm.Comm) uint64 {
	for range 8 {
		comm.Isend(t.Context(), ranks[0], make([]byte, 4<<10), 1, 0)
	}
	return totalOf(t, ranks[0], "credit_stalls")
}

// offer returns once rank 1 knows of a message from rank 0.
func offer(t *testing.T, ranks []*comm.Comm, bytes int) {
	comm.Isend(t.Context(), ranks[0], make([]byte, bytes), 1, 0)
	_, err := comm.Probe(t.Context(), ranks[1], 0, 0)
	require(t, err)
}

func goesEagerly(opts ...comm.Option) func(trial) bool {
	return func(r trial) bool {
		ranks := r.ranks(2, opts...)
		offer(r.T, ranks, 24<<10)
		defer consume(r.T, ranks[1], 1)
		return totalOf(r.T, ranks[1], "unexpected_bytes") > 0
	}
}

type shareSpy struct {
	message.Link
	asked bool
}

func (s *shareSpy) Send(h *wire.Header, data, trailer []byte) {
	s.asked = s.asked || h.Kind == wire.Share
	s.Link.Send(h, data, trailer)
}

func (r trial) asksSenderToCopy() bool {
	ranks := r.ranks(2)
	offer(r.T, ranks, 2<<20)
	receiver, spy := (*core.Comm)(ranks[1]), new(shareSpy)
	replaceLink := func(with message.Link) (old message.Link) {
		receiver.Mailbox().Enter()
		defer receiver.Mailbox().Leave()
		old, receiver.LinkWith(0).Link = receiver.LinkWith(0).Link, with
		return old
	}
	spy.Link = replaceLink(spy)
	defer replaceLink(spy.Link)
	_, err := comm.Recv(r.Context(), ranks[1], make([]byte, 2<<20), 0, 0)
	require(r.T, err)
	return spy.asked
}

func usesTCP(opts ...comm.Option) func(trial) bool {
	return func(r trial) bool {
		ranks := r.ranks(2, opts...)
		exchange(r.T, ranks, 1, 0)
		return ranks[0].Netmod() == "tcp"
	}
}

// pulls finds whether a large message can be received while its sender does nothing.
func pulls(opt comm.Option) func(trial) bool {
	return func(r trial) bool {
		ranks := r.ranks(2, comm.WithNetmod("shm"), opt)
		offer(r.T, ranks, 2<<20)
		sender := (*core.Comm)(ranks[0]).Mailbox()
		sender.Enter()
		received := comm.Irecv(r.Context(), ranks[1], make([]byte, 2<<20), 0, 0)
		pulled := totalOf(r.T, ranks[1], "pending_transfers") == 0
		sender.Leave()
		require(r.T, comm.WaitAll(received))
		return pulled
	}
}

func (r trial) writesUncached() bool {
	ranks := r.ranks(2, comm.WithNetmod("shm"))
	allreduceBytes(r.T, ranks, 64<<10)
	return totalOf(r.T, ranks[0], "uncached_bytes") > 0
}

func allreduceBytes(t *testing.T, ranks []*comm.Comm, bytes int, opts ...coll.Option) {
	require(t, together(ranks, func(c *comm.Comm) error {
		x := make([]byte, bytes)
		return coll.Allreduce(t.Context(), c, x, x, coll.Sum, opts...)
	})...)
}

func allreducesBy(algorithm string) func(trial) bool {
	return func(r trial) bool {
		ranks := r.ranks(2)
		allreduceBytes(r.T, ranks, 8)
		return showSamples(ranks[0].Vars().Read("algorithm_calls")) == "allreduce,"+algorithm+"=1"
	}
}

func (r trial) combinesSmallPieces() bool {
	const bytes = 256 << 10
	var sawLarge atomic.Bool
	require(r.T, together(r.ranks(2), func(c *comm.Comm) error {
		d := &collective.Spec{Kind: sched.Allreduce, Count: bytes, Src: make([]byte, bytes), Dst: make([]byte, bytes), Element: kernel.Element{Size: 1}}
		d.Operator = &kernel.Operator{Commutative: true, Apply: func(_, _, _ unsafe.Pointer, n int) { sawLarge.CompareAndSwap(false, n > 64) }}
		return (*core.Comm)(c).Collectives().Call(r.Context(), d)
	})...)
	return !sawLarge.Load()
}

// sentInBcast returns how many messages one rank of a chain of three sends.
func (r trial) sentInBcast(rank int) uint64 {
	ranks := r.ranks(3)
	before := totalOf(r.T, ranks[rank], "sent_messages")
	require(r.T, together(ranks, func(c *comm.Comm) error {
		return coll.Bcast(r.Context(), c, make([]byte, 4<<10), 0, coll.Algorithm("ring"))
	})...)
	return totalOf(r.T, ranks[rank], "sent_messages") - before
}

func (r trial) savesBytes() bool {
	const bytes = 64 << 10
	ranks := r.ranks(8, comm.WithVar("direct_max_ranks", "0"))
	allreduceBytes(r.T, ranks, bytes)
	return totalOf(r.T, ranks[0], "sent_bytes") < 2*bytes
}

func (r trial) forgetsAKey() bool {
	ranks := r.ranks(2)
	require(r.T, coll.Bcast(r.Context(), ranks[0], []byte{1}, 0, coll.Key(1)))
	time.Sleep(1500 * time.Millisecond)
	return errors.Is(coll.Bcast(r.Context(), ranks[1], []byte{0}, 0, coll.Key(1)), faults.ErrAborted)
}

func logsAWait(opt comm.Option) func(trial) bool {
	return func(r trial) bool {
		log, err := os.Create(filepath.Join(r.TempDir(), "stderr"))
		require(r.T, err)
		defer log.Close()
		stderr := os.Stderr
		os.Stderr = log
		defer func() { os.Stderr = stderr }()
		ranks := r.ranks(2, opt)
		queue(r.T, ranks, 1, 0) // with another tag, so the receive does more than wait for work
		waitInVain(lasting(r.T, time.Minute), r.T, ranks[1])
		text, err := os.ReadFile(log.Name())
		require(r.T, err)
		return strings.Contains(string(text), slog.LevelWarn.String()+` msg="slow call" op=Recv`)
	}
}

func (r trial) countsMessages() bool {
	ranks := r.ranks(2)
	before := totalOf(r.T, ranks[0], "peer_messages")
	exchange(r.T, ranks, 1, 0)
	return totalOf(r.T, ranks[0], "peer_messages") > before
}

func (r trial) takesOtherFields() bool {
	type before struct{ Kept, Gone int }
	type after struct{ Kept, Added int }
	ranks := r.ranks(2)
	require(r.T, comm.SendValue(r.Context(), ranks[0], before{1, 2}, 1, 0))
	received, _, err := comm.RecvValue[after](r.Context(), ranks[1], 0, 0)
	errs := together(ranks, func(c *comm.Comm) (err error) {
		if c.Rank() == 0 {
			_, err = coll.BcastValue(r.Context(), c, before{1, 2}, 0)
		} else {
			_, err = coll.BcastValue(r.Context(), c, after{}, 0)
		}
		return err
	})
	if (err == nil) != (errs[1] == nil) {
		r.Errorf("RecvValue gave %v, but BcastValue %v", err, errs[1])
	}
	return err == nil && received == after{Kept: 1}
}
