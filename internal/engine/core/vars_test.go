package core_test

import (
	"context"
	"errors"
	"math/rand/v2"
	"slices"
	"strconv"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/troupe/troupe/coll"
	"github.com/troupe/troupe/comm"
	"github.com/troupe/troupe/faults"
	"github.com/troupe/troupe/plugins/netmod"
	"github.com/troupe/troupe/plugins/netmod/tcp"
)

func wantValues(t *testing.T, ranks []*comm.Comm, name, want string) {
	t.Helper()
	for _, c := range ranks {
		if got, err := c.Vars().Get(name); got != want || err != nil {
			t.Errorf("rank %d has %s=%s (%v), want %s", c.Rank(), name, got, err, want)
		}
	}
}

func setAll(t *testing.T, ranks []*comm.Comm, name, value string) []error {
	return together(ranks, func(c *comm.Comm) error { return c.Vars().SetAll(t.Context(), name, value) })
}

func TestSetFollowsTheScope(t *testing.T) {
	ranks := newRanks(t, 2, comm.WithVar("spin", "1ms"))
	ranks[0].SetErrorHandler(func(_ *comm.Comm, err error) { t.Errorf("the handler got %v", err) })
	vars := ranks[0].Vars()
	for _, v := range vars.ControlVars() {
		switch err := vars.Set(v.Name, v.Default); v.Scope {
		case "local":
			require(t, err)
		case "all-equal":
			wantClass(t, err, comm.ErrNotNow, "SetAll")
		default:
			wantClass(t, err, comm.ErrNever, v.Name)
		}
	}
	require(t, vars.Set(" TROUPE_Spin ", "2 MS\r\n"))
	wantClass(t, vars.Set("spin", "soon"), faults.ErrArgument, "want a time")
	wantClass(t, vars.Set("spn", "0"), faults.ErrArgument, "did you mean spin?")
	wantValues(t, ranks[1:], "spin", "1ms")
	closeRanks(t, ranks)
	wantClass(t, vars.Set("spin", "0"), faults.ErrClosed, "")
	wantValues(t, ranks[:1], "spin", "2ms")
}

func wantPluginSetting(t *testing.T, vars *comm.Vars, plugin, key, byDefault, value string) {
	t.Helper()
	name := plugin + "." + key
	if !slices.ContainsFunc(vars.ControlVars(), func(v comm.ControlVar) bool { return v.Name == name && v.Default == byDefault }) ||
		!slices.ContainsFunc(vars.Categories(), func(c comm.VarCategory) bool { return c.Name == plugin && slices.Contains(c.ControlVars, name) }) {
		t.Errorf("%s is not listed", name)
	}
	if got, err := vars.Get("TROUPE_" + strings.ToUpper(strings.ReplaceAll(name, ".", "_"))); got != value {
		t.Errorf("%s is %q (%v), want %q", name, got, err, value)
	}
	wantClass(t, vars.Set(name, "x"), comm.ErrNever, name)
}

func TestASwapShowsInSettingsAndTraffic(t *testing.T) {
	own := tcp.New()
	own.Name, own.Settings = "own", []netmod.Setting{{Name: "mode", Default: "slow"}}
	ranks := newRanks(t, 2, comm.WithLinkedNetmod(own), comm.WithVar("netmod.own.mode", "fast"))
	require(t, together(ranks, func(c *comm.Comm) error { return c.SwapNetmod(t.Context(), "own") })...)
	wantPluginSetting(t, ranks[0].Vars(), "netmod.own", "mode", "slow", "fast")
	h := newHandle(t, ranks[0].Vars().NewSession(), "sent_bytes")
	require(t, h.Start())
	exchange(t, ranks, 2, 5)
	if got := showSamples(h.Read()); got != "inproc=0 own=10" {
		t.Errorf("sent_bytes is %s", got)
	}
}

func TestSetAllChangesAllOrNone(t *testing.T) {
	var observed atomic.Int32
	ranks := newRanks(t, 3, comm.WithVar("segment", "1KiB"), comm.WithObserver(func(comm.Call) { observed.Add(1) }))
	cancelled, cancel := context.WithCancel(t.Context())
	cancel()
	rows := []struct {
		ctx         context.Context
		name, value string
		own, others error
	}{
		{t.Context(), "segment", "3KiB", faults.ErrMismatch, faults.ErrMismatch},
		{t.Context(), "latency_bytes", "2KiB", faults.ErrMismatch, faults.ErrMismatch},
		{t.Context(), "segment", "big", faults.ErrArgument, faults.ErrAborted},
		{t.Context(), "segmnt", "2KiB", faults.ErrArgument, faults.ErrAborted},
		{t.Context(), "credit", "1MiB", comm.ErrNever, faults.ErrAborted},
		{cancelled, "segment", "2KiB", context.Canceled, faults.ErrAborted},
	}
	for _, odd := range rows {
		errs := together(ranks, func(c *comm.Comm) error {
			if c.Rank() == 1 {
				return c.Vars().SetAll(odd.ctx, odd.name, odd.value)
			}
			return c.Vars().SetAll(t.Context(), "segment", "2KiB")
		})
		for rank, class := range []error{odd.others, odd.own, odd.others} {
			wantClass(t, errs[rank], class, "SetAll")
		}
		wantValues(t, ranks, "segment", "1KiB")
	}
	require(t, together(ranks, func(c *comm.Comm) error {
		return c.Vars().SetAll(t.Context(), "Segment", []string{"2048", "2k", "2 KiB"}[c.Rank()])
	})...)
	wantValues(t, ranks, "segment", "2KiB")
	if got, want := int(observed.Load()), 3*(len(rows)+1); got != want {
		t.Errorf("the observer saw %d calls, want %d", got, want)
	}
}

func TestSetAllLeavesRanksEqualWheneverOneGivesUp(t *testing.T) {
	for _, name := range []string{"inproc", "tcp"} {
		random, want := rand.New(rand.NewPCG(1, 2)), "1"
		ranks := newRanks(t, 4, comm.WithNetmod(name), comm.WithVar("segment", want))
		for round := range 100 {
			value, hasty, limit := strconv.Itoa(round+2), random.IntN(4), time.Duration(random.IntN(1<<random.IntN(22)))
			errs := together(ranks, func(c *comm.Comm) error {
				ctx, cancel := context.WithCancel(t.Context())
				defer cancel()
				if c.Rank() == hasty {
					defer time.AfterFunc(limit, cancel).Stop()
				}
				return c.Vars().SetAll(ctx, "segment", value)
			})
			if slices.Contains(errs, nil) {
				require(t, errs...)
				want = value
			}
			wantValues(t, ranks, "segment", want)
		}
	}
}

func wantNotNow(t *testing.T, ranks []*comm.Comm, text string) {
	t.Helper()
	for _, err := range setAll(t, ranks, "pedantic", "on") {
		wantClass(t, err, comm.ErrNotNow, text)
	}
	wantValues(t, ranks, "pedantic", "false")
}

func TestSetAllNeedsEveryRankThatTheValueConcerns(t *testing.T) {
	ranks := newRanks(t, 4)
	halves := deriveAll(t, ranks, func(c *comm.Comm) (*comm.Comm, error) { return c.Split(t.Context(), c.Rank()/2, 0) })
	wantNotNow(t, halves, `communicator "world"`)
	require(t, setAll(t, halves[:2], "spin", "0")...)
	closeRanks(t, ranks)
	require(t, setAll(t, halves[:2], "pedantic", "on")...)
	wantValues(t, halves[:2], "pedantic", "true")
	wantValues(t, halves[2:], "pedantic", "false")
}

func TestSetAllWaitsForOtherCollectives(t *testing.T) {
	ranks := newRanks(t, 2)
	copies := deriveAll(t, ranks, func(c *comm.Comm) (*comm.Comm, error) { return c.Dup(t.Context()) })
	started := coll.Ibarrier(t.Context(), copies[0])
	wantNotNow(t, ranks, "Ibarrier is in progress")
	require(t, comm.WaitAll(started, coll.Ibarrier(t.Context(), copies[1])))

	require(t, comm.WaitAll(coll.Ibcast(t.Context(), copies[0], []byte{1}, 0)))
	wantNotNow(t, ranks, "on another communicator")
	require(t, comm.WaitAll(coll.Ibcast(t.Context(), copies[1], []byte{0}, 0)))
	require(t, setAll(t, ranks, "pedantic", "on")...)
}

func TestSetAllAfterAFailure(t *testing.T) {
	ranks := newRanks(t, 3)
	ranks[2].Abort(errors.New("gone"))
	survivors := ranks[:2]
	for _, err := range setAll(t, survivors, "pedantic", "on") {
		wantClass(t, err, faults.ErrRevoked, "")
	}
	wantValues(t, survivors, "pedantic", "false")
	shrunk := deriveAll(t, survivors, func(c *comm.Comm) (*comm.Comm, error) { return c.Shrink(t.Context()) })[:2]
	require(t, setAll(t, shrunk, "pedantic", "on")...)
	wantValues(t, survivors, "pedantic", "true")
}

func TestAKeyedCollectiveAcrossSetAllNeverGivesWrongData(t *testing.T) {
	for name, value := range map[string]string{"segment": "4", "pedantic": "true"} {
		ranks := newRanks(t, 2, comm.WithVar("segment", "2"))
		bcast := func(c *comm.Comm) error {
			return coll.Bcast(t.Context(), c, make([]byte, 4), 0, coll.Key(1), coll.Algorithm("ring"))
		}
		require(t, bcast(ranks[0]))
		require(t, setAll(t, ranks, name, value)...)
		wantClass(t, bcast(ranks[1]), faults.ErrMismatch, name)
	}
}
