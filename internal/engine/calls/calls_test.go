package calls_test

import (
	"context"
	"errors"
	"log/slog"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/troupe/troupe/internal/engine/calls"
	"github.com/troupe/troupe/internal/engine/mailbox/mailboxtest"
	"github.com/troupe/troupe/internal/vars"
	"github.com/troupe/troupe/internal/worldtest"
)

var errTest = errors.New("the test's cause")

// rank is a table whose calls do nothing.
type rank struct {
	*mailboxtest.Rank
	table  calls.Table
	scopes [3]calls.Scope
}

func (*rank) CallbackFailed(string, any) error { return errTest }
func (*rank) AwaitFailure()                    {}
func (*rank) Oversized() bool                  { return false }
func (*rank) Trim()                            {}

func inBubble(t *testing.T, test func(t *testing.T, r *rank)) {
	synctest.Test(t, func(t *testing.T) {
		r := &rank{Rank: mailboxtest.New(t, 1, vars.Defaults())[0]}
		r.Hold(func() {
			r.table.Init(&r.Mailbox, calls.Config{Host: r, Logger: slog.New(slog.DiscardHandler)})
			r.OnResting = r.table.Resting
		})
		for i := range r.scopes {
			r.scopes[i].Init(&r.table)
		}
		defer r.Hold(r.table.StopWatchdog)
		test(t, r)
	})
}

// work is a call that ends only when it is told to.
type work struct {
	call      *calls.Call
	request   *calls.Request
	inquiries []time.Time
}

func (w *work) Cancel(cause error)                  { w.call.Finish(cause) }
func (*work) Awaits([]int) (direct, ultimate []int) { return nil, nil }
func (w *work) Inquire([]int)                       { w.inquiries = append(w.inquiries, time.Now()) }

func (r *rank) start(ctx context.Context, scope int, kind calls.Kind) *work {
	w := &work{call: r.scopes[scope].NewCall(ctx, &calls.Note{Op: "Test"}, kind)}
	w.call.Work, w.request = w, w.call.Detach()
	r.Hasten()
	return w
}

func TestTheListsAgreeWithASlice(t *testing.T) {
	inBubble(t, func(t *testing.T, r *rank) {
		r.Enter()
		defer r.Leave()
		outside := func(scope int) func(*calls.Call) bool {
			return func(k *calls.Call) bool { return k.Scope != &r.scopes[scope] }
		}
		var want []*calls.Call
		for random, step := rand.New(rand.NewPCG(1, 1)), 0; step < 5000; step++ {
			scope := random.IntN(len(r.scopes))
			switch action := random.IntN(20); {
			case action < 10 || len(want) == 0:
				k := r.scopes[scope].NewCall(t.Context(), &calls.Note{}, calls.Other)
				k.Work, want = &work{call: k}, append(want, k)
			case action < 17:
				i := random.IntN(len(want))
				want[i].Finish(nil)
				want[i].Recycle()
				want = slices.Delete(want, i, i+1)
			case action == 17:
				r.table.Resting()
			default:
				own := slices.DeleteFunc(slices.Clone(want), outside(scope))
				if !slices.Equal(slices.Collect(r.scopes[scope].All()), own) || r.scopes[scope].Pending() != len(own) {
					t.Fatalf("step %d: scope %d has the wrong calls", step, scope)
				}
			}
			if !slices.Equal(slices.Collect(r.table.All()), want) {
				t.Fatalf("step %d: the table has the wrong calls", step)
			}
		}
	})
}

func TestARequestEndsWithItsContextThoughNobodyWaits(t *testing.T) {
	inBubble(t, func(t *testing.T, r *rank) {
		ctx, cancel := context.WithTimeout(t.Context(), time.Minute)
		defer cancel()
		var w *work
		r.Hold(func() { w = r.start(ctx, 0, calls.Receive) })
		time.Sleep(time.Minute + time.Second)
		r.Hold(func() { worldtest.Equal(t, "empty", r.table.Empty(), true) })
		worldtest.Is(t, worldtest.Second(w.request.Wait()), context.DeadlineExceeded)
	})
}

func TestInquiriesGrowRarerAndSpareTransfers(t *testing.T) {
	inBubble(t, func(t *testing.T, r *rank) {
		var collective, transfer *work
		began := time.Now()
		r.Hold(func() {
			collective, transfer = r.start(t.Context(), 0, calls.Collective), r.start(t.Context(), 0, calls.Send)
		})
		time.Sleep(time.Second)
		r.Hold(func() {
			var ages []int64
			for _, at := range collective.inquiries {
				ages = append(ages, at.Sub(began).Milliseconds())
			}
			if !slices.Equal(ages, []int64{100, 200, 400, 800}) || len(transfer.inquiries) > 0 {
				t.Errorf("the collective asked after %v ms, and the transfer %d times", ages, len(transfer.inquiries))
			}
		})
	})
}

func TestClosingWaitsForSendsAndReportsWhatNobodyHasSeen(t *testing.T) {
	inBubble(t, func(t *testing.T, r *rank) {
		s, all := &r.scopes[0], func(*calls.Scope) bool { return true }
		var seen, unseen, receive *work
		r.Hold(func() {
			seen, unseen, receive = r.start(t.Context(), 0, calls.Send), r.start(t.Context(), 0, calls.Send), r.start(t.Context(), 0, calls.Receive)
			r.start(t.Context(), 1, calls.Receive)
			s.BeginClose(errTest)
			s.CancelAllButBacklog(errTest)
			worldtest.Equal(t, "pending", [...]int{s.Pending(), r.scopes[1].Pending()}, [...]int{2, 1})
			worldtest.Equal(t, "only sends", s.OnlySendsLeft(), true)
			seen.call.Finish(errTest)
			unseen.call.Finish(errTest)
			worldtest.Equal(t, "backlog", r.table.HasBacklog(), false)
		})
		worldtest.Is(t, calls.WaitAll([]*calls.Request{receive.request, seen.request}), errTest)
		r.Hold(func() {
			lost := r.table.TakeUnseen(all)
			if !errors.Is(lost, errTest) || !strings.HasPrefix(lost.Error(), "1 message was not delivered") {
				t.Errorf("the unseen failures are %v", lost)
			}
			worldtest.Is(t, r.table.TakeUnseen(all), nil)
		})
	})
}

func TestARequestKeepsItsOutcomeWhenItsCallIsReused(t *testing.T) {
	inBubble(t, func(t *testing.T, r *rank) {
		var requests []*calls.Request
		for i := range 200 {
			r.Hold(func() {
				w := r.start(t.Context(), 0, calls.Receive)
				w.call.Status().Count = i
				w.call.Finish(nil)
				requests = append(requests, w.request)
			})
		}
		for i, q := range requests {
			status, err := q.Wait()
			worldtest.Is(t, err, nil)
			worldtest.Equal(t, "count", status.Count, i)
		}
	})
}
