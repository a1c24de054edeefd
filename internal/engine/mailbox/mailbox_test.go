package mailbox_test

import (
	"context"
	"math/rand/v2"
	"slices"
	"sync"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/asynkron/protoactor-go/actor"

	"github.com/troupe/troupe/internal/engine/mailbox"
	"github.com/troupe/troupe/internal/engine/mailbox/mailboxtest"
	"github.com/troupe/troupe/internal/engine/p2p/message"
	"github.com/troupe/troupe/internal/vars"
	"github.com/troupe/troupe/internal/worldtest"
)

// inBubble runs a test in virtual time, with two idle ranks.
func inBubble(t *testing.T, test func(t *testing.T, r, other *mailboxtest.Rank)) {
	synctest.Test(t, func(t *testing.T) {
		ranks := mailboxtest.New(t, 2, vars.Defaults())
		synctest.Wait()
		test(t, ranks[0], ranks[1])
	})
}

func await(ctx context.Context, r *mailboxtest.Rank, s *mailbox.Signal, condition mailbox.Condition) (err error) {
	r.Hold(func() { err = r.Await(ctx, s, condition) })
	return err
}

// attend has a waiter come and go.
func attend(t *testing.T, r *mailboxtest.Rank) {
	polls := 0
	worldtest.Is(t, await(t.Context(), r, new(mailbox.Signal), mailbox.When(func() bool { polls++; return polls > 1 })), nil)
}

// mail starts a synchronous send and its receive, and returns whether the send has ended.
func mail(from, to *mailboxtest.Rank) (ended func() bool) {
	var send *message.Op
	for _, r := range []*mailboxtest.Rank{to, from} {
		r.Hold(func() {
			c, other := &message.Context{ID: 1, Rank: r.Endpoint.Self.ID.Rank}, 1-r.Endpoint.Self.ID.Rank
			r.Engine.Open(c)
			op := r.Engine.NewOp()
			op.Context, op.Partner = c, &message.Partner{Peer: &r.Endpoint.Peer(r.Members[other]).Peer, Rank: other}
			if r == to {
				op.Partner = nil
				r.Engine.Receive(op)
			} else {
				send = op
				r.Engine.Offer(op)
			}
		})
	}
	return func() (done bool) {
		synctest.Wait()
		from.Hold(func() { from.CatchUp(); done = send.Done })
		return done
	}
}

func TestAnUnattendedMailboxAnswersAtOnce(t *testing.T) {
	inBubble(t, func(t *testing.T, r, other *mailboxtest.Rank) {
		worldtest.Equal(t, "answered", mail(other, r)(), true)
	})
}

func TestAMailboxIsHandedOffWhenItsWaiterStaysAway(t *testing.T) {
	inBubble(t, func(t *testing.T, r, other *mailboxtest.Rank) {
		attend(t, r)
		r.Hold(func() { worldtest.Equal(t, "attended after a wait", r.Attended(), true) })
		answered := mail(other, r)
		time.Sleep(8 * r.Settings.HandOff)
		worldtest.Equal(t, "answered", answered(), true)
		r.Hold(func() { worldtest.Equal(t, "attended later", r.Attended(), false) })
	})
}

func TestAWaiterParksUntilItsContextEnds(t *testing.T) {
	inBubble(t, func(t *testing.T, r, _ *mailboxtest.Rank) {
		rests := 0
		r.Hold(func() { r.OnResting = func() { rests++ } })
		ctx, cancel := context.WithTimeout(t.Context(), time.Hour)
		defer cancel()
		worldtest.Equal(t, "error", await(ctx, r, new(mailbox.Signal), nil), context.DeadlineExceeded)
		r.Hold(func() {
			if r.Parks != 1 || r.Waited != time.Hour || rests == 0 {
				t.Errorf("it parked %d times for %v, and told its host %d times", r.Parks, r.Waited, rests)
			}
		})
	})
}

func TestEachSignalEndsOnlyItsOwnWaits(t *testing.T) {
	inBubble(t, func(t *testing.T, r, _ *mailboxtest.Rank) {
		var signals [4]mailbox.Signal
		var ended atomic.Int32
		for i := range 2 * len(signals) {
			go func() {
				worldtest.Is(t, await(t.Context(), r, &signals[i/2], nil), nil)
				ended.Add(1)
			}()
		}
		for i := range signals {
			synctest.Wait()
			worldtest.Equal(t, "waits that have ended", int(ended.Load()), 2*i)
			r.Endpoint.Post(func() { r.Raise(&signals[i]) }) // one of the sleepers has to run it
		}
		synctest.Wait()
		worldtest.Equal(t, "waits that have ended", int(ended.Load()), 2*len(signals))
	})
}

// Waiters come and go at random, so that posts meet the mailbox in each state, and between two.
func TestNoPostIsLostOrReordered(t *testing.T) {
	const posters, posts = 3, 300
	for seed := range uint64(8) {
		inBubble(t, func(t *testing.T, r, _ *mailboxtest.Rank) {
			var ran [posters]int
			var all sync.WaitGroup
			for poster := range posters {
				all.Go(func() {
					random := rand.New(rand.NewPCG(seed, uint64(poster)))
					for i := range posts {
						r.Endpoint.Post(func() {
							worldtest.Equal(t, "post", ran[poster], i)
							ran[poster]++
						})
						switch random.IntN(4) {
						case 0:
							worldtest.Is(t, await(t.Context(), r, new(mailbox.Signal), mailbox.When(func() bool { return ran[poster] > i })), nil)
						case 1:
							time.Sleep(time.Duration(random.Int64N(int64(3 * r.Settings.HandOff))))
						}
					}
				})
			}
			all.Wait()
			synctest.Wait()
			r.Hold(func() { worldtest.Equal(t, "posts that have run", ran, [posters]int{posts, posts, posts}) })
		})
	}
}

func TestLettersKeepTheirOrderAcrossASuspension(t *testing.T) {
	inBubble(t, func(t *testing.T, r, _ *mailboxtest.Rank) {
		expect := func(want ...any) {
			synctest.Wait()
			r.Hold(func() {
				if !slices.Equal(r.Letters, want) {
					t.Errorf("the letters are %v, want %v", r.Letters, want)
				}
			})
		}
		r.System.Root.Send(r.PID, 1)
		r.PostSystemMessage(&actor.SuspendMailbox{})
		r.System.Root.Send(r.PID, 2)
		r.System.Root.Send(r.PID, 3)
		expect(1)
		r.PostSystemMessage(&actor.ResumeMailbox{})
		expect(1, 2, 3)
	})
}

func TestStoppingTheActorBreaksItsRank(t *testing.T) {
	inBubble(t, func(t *testing.T, r, _ *mailboxtest.Rank) {
		r.System.Root.Stop(r.PID)
		synctest.Wait()
		r.Hold(func() { worldtest.Equal(t, "broken", r.Cause != nil, true) })
	})
}

func TestALentMailboxCanBeInspectedFromAnyGoroutine(t *testing.T) {
	r, inspections := mailboxtest.New(t, 1, vars.Defaults())[0], 0
	r.Hold(func() {
		r.CallOut(func() {
			var all sync.WaitGroup
			for range 8 {
				all.Go(func() { r.Inspect(func() { inspections++ }) })
			}
			r.Inspect(func() { inspections++ })
			all.Wait()
		})
		worldtest.Equal(t, "lent afterwards", r.Lent(), false)
	})
	worldtest.Equal(t, "inspections", inspections, 9)
}
