package service_test

import (
	"context"
	"errors"
	"slices"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/troupe/troupe/coll"
	"github.com/troupe/troupe/comm"
	"github.com/troupe/troupe/faults"
	"github.com/troupe/troupe/service"
)

func TestJoinsAndDeparturesThatComeTogetherMakeOneChange(t *testing.T) {
	inFleet(t, 12, 3, func(f *fleet) {
		old := f.join(0, 3)
		founded := settle(f.T, time.Second, old...)
		all := append(old, f.join(3, 9)...)
		grown := settle(f.T, time.Second, all...)
		require(f.T, together(9, func(i int) error { return all[3+i].Leave(within(f.T, time.Second)) }))
		shrunk := settle(f.T, time.Second, old...)
		if founded.Epoch != 1 || grown.Epoch != 2 || shrunk.Epoch != 3 || !slices.Equal(ids(grown)[:3], ids(founded)) {
			f.Errorf("the views were %v, %v and %v", founded, grown, shrunk)
		}
	})
}

func TestReplicasThatStartTogetherFoundOneGroup(t *testing.T) {
	inFleet(t, 6, 1, func(f *fleet) {
		all := f.join(0, 6)
		settle(f.T, time.Second, all...)
		f.mu.Lock()
		defer f.mu.Unlock()
		for key, members := range f.epochs {
			if members[0] != all[0].View().Members[0].ID {
				f.Errorf("epoch %d was another group's: %v", key.epoch, members)
			}
		}
	})
}

// load has each replica make calls until it is stopped, and returns the first error.
func load(f *fleet, r *replica) (stop func() error) {
	var stopped atomic.Bool
	failure := make(chan error, 1)
	go func() {
		var err error
		for i := 0; !stopped.Load() && err == nil; i++ {
			members := r.View().Members
			time.Sleep(10 * time.Millisecond) // so the view may be an old one
			_, err = relay.Call(context.Background(), r.Group, members[i%len(members)].ID, 30*time.Millisecond)
		}
		failure <- err
	}()
	return func() error {
		stopped.Store(true)
		return <-failure
	}
}

// relay's handler waits, and then asks all members in turn.
var relay = service.Method[time.Duration, int]("relay")

func relayHandler() service.Handler {
	return relay.Handle(func(ctx context.Context, d time.Duration) (answers int, err error) {
		time.Sleep(d)
		g, _ := service.Incoming(ctx)
		for reply := range echo.All(ctx, g, "hello") {
			answers, err = answers+1, errors.Join(err, reply.Err)
		}
		return answers, err
	})
}

func TestRollingRestartWithANewSecretFailsNoCall(t *testing.T) {
	inFleet(t, 8, 2, func(f *fleet) {
		f.config.Methods = append(f.config.Methods, relayHandler())
		replicas := f.join(0, 3)
		settle(f.T, time.Second, replicas...)
		var stops []func() error
		for _, r := range replicas {
			stops = append(stops, load(f, r))
		}
		for round, secrets := range [][]string{{"TROUPE_SECRET=new", "TROUPE_SECRET_PREVIOUS=test"}, {"TROUPE_SECRET=new"}} {
			for i := range replicas {
				require(f.T, stops[i]())
				require(f.T, replicas[i].Leave(within(f.T, time.Second)))
				replicas[i] = f.join(i+3*(1-round), 1, environment(append(secrets, "TROUPE_ENCRYPT=off")...))[0]
				stops[i] = load(f, replicas[i])
			}
		}
		for _, stop := range stops {
			require(f.T, stop())
		}
		settle(f.T, time.Second, replicas...)
	})
}

func TestLeaveWaitsForHandlersUntilItsContextEnds(t *testing.T) {
	inFleet(t, 3, 1, func(f *fleet) {
		all := f.join(0, 3)
		settle(f.T, time.Second, all...)
		for i, want := range []error{nil, context.DeadlineExceeded} {
			leaver, outcome := all[i+1], make(chan error)
			go func() {
				_, err := sleep.Call(context.Background(), all[0].Group, leaver.id(), time.Duration(3+10*i)*time.Second)
				outcome <- err
			}()
			expect(f.T, leaver.Leave(within(f.T, 5*time.Second)), want)
			if err := <-outcome; (err == nil) != (want == nil) {
				f.Errorf("Leave gave %v, and the call %v", want, err)
			}
			for v := range leaver.Views(context.Background()) {
				if len(v.Members) > 0 || v.Serving {
					f.Errorf("after Leave the view is %v", v)
				}
			}
			_, err := echo.Call(context.Background(), leaver.Group, all[0].id(), "")
			expect(f.T, err, faults.ErrClosed)
			require(f.T, leaver.Leave(context.Background()))
		}
		settle(f.T, time.Second, append(f.join(1, 2), all[0])...) // their ports are free
	})
}

func TestAMemberThatIsOutRejoinsByItself(t *testing.T) {
	for name, fault := range map[string]func(f *fleet, all []*replica) func(){
		"frozen":  func(_ *fleet, all []*replica) func() { return all[0].stack.Freeze() },
		"cut off": func(f *fleet, all []*replica) func() { return f.partition(all[:1], all[1:]) },
	} {
		t.Run(name, func(t *testing.T) {
			inFleet(t, 3, 2, func(f *fleet) {
				all := f.join(0, 3)
				settle(f.T, time.Second, all...)
				before, heal, began := all[0].id(), fault(f, all), time.Now()
				answers, missing := all[1].askAll(within(f.T, time.Second))
				if answers != 2 || len(missing) != 1 || !errors.Is(missing[before], context.DeadlineExceeded) || time.Since(began) != time.Second {
					f.Errorf("after %v, All had %d answers and lacked %v", time.Since(began), answers, missing)
				}
				_, err := echo.Call(context.Background(), all[1].Group, before, "")
				expect(f.T, err, faults.ErrProcFailed, before.String())
				settle(f.T, time.Second, all[1:]...)
				time.Sleep(2*peerTimeout - time.Since(began))
				if name == "cut off" {
					_, missing = all[0].askAll(context.Background())
					expect(f.T, missing[before], faults.ErrNoQuorum)
				}
				heal()
				if v := settle(f.T, 3*peerTimeout, all...); all[0].id() == before || v.Members[2].ID != all[0].id() {
					f.Errorf("%v came back as %v, in %v", before, all[0].id(), ids(v))
				}
			})
		})
	}
}

func TestAKilledReplicaIsReplacedAtItsAddress(t *testing.T) {
	inFleet(t, 3, 2, func(f *fleet) {
		all := f.join(0, 3)
		settle(f.T, time.Second, all...)
		all[0].stack.Kill()
		time.Sleep(time.Second)
		all[0] = f.join(0, 1)[0]
		settle(f.T, time.Second, all...)
	})
}

func TestGroupsThatMeetMerge(t *testing.T) {
	inFleet(t, 5, 2, func(f *fleet) {
		all := f.join(0, 5)
		settle(f.T, time.Second, all...)
		heal := f.partition(all[:2], all[2:])
		small, large := settle(f.T, 4*peerTimeout, all[:2]...), settle(f.T, peerTimeout, all[2:]...)
		for range 5 { // the smaller one's epoch gets ahead
			all[0].View().Comm.Revoke()
			time.Sleep(time.Second)
		}
		heal()
		merged := settle(f.T, 2*peerTimeout, all...)
		if merged.Epoch <= small.Epoch+5 || !slices.Equal(ids(merged)[:3], ids(large)) {
			f.Errorf("%v and %v have merged into %v", small, large, merged)
		}
	})
}

func TestTheOldViewOfAFrozenMemberDrawsNobody(t *testing.T) {
	inFleet(t, 4, 1, func(f *fleet) {
		old := f.join(0, 4)
		settle(f.T, time.Second, old...)
		thaw := old[0].stack.Freeze()
		for _, r := range old[1:] {
			r.stack.Kill()
		}
		time.Sleep(time.Second)
		fresh := f.join(1, 2)
		before := settle(f.T, peerTimeout, fresh...)
		thaw()
		if after := settle(f.T, 4*peerTimeout, append(fresh, old[0])...); !slices.Equal(ids(after)[:2], ids(before)) {
			f.Errorf("%v has become %v", ids(before), ids(after))
		}
	})
}

func TestTooFewMembersDontServe(t *testing.T) {
	inFleet(t, 3, 3, func(f *fleet) {
		_, err := f.tryJoin(within(f.T, time.Minute), 0, f.config)
		expect(f.T, err, context.DeadlineExceeded, "3 members", "1 are here")
		all := f.join(0, 3)
		require(f.T, all[2].Leave(context.Background()))
		_, err = echo.Call(context.Background(), all[0].Group, all[1].id(), "")
		expect(f.T, err, faults.ErrNoQuorum, "Min is 3")
		if settle(f.T, time.Second, all[:2]...).Serving || !settle(f.T, time.Second, all[0], all[1], f.join(2, 1)[0]).Serving {
			f.Error("Serving is wrong")
		}
	})
}

func TestNoOutageOfPeersEndsAGroup(t *testing.T) {
	inFleet(t, 3, 2, func(f *fleet) {
		var calls atomic.Int32
		var broken atomic.Bool
		listed, never := f.config.Peers, make(chan struct{})
		defer close(never)
		f.config.Peers = func(ctx context.Context) ([]string, error) {
			switch n := calls.Add(1); {
			case !broken.Load():
				return listed(ctx)
			case n%7 == 0:
				<-never
			case n%2 == 0:
				panic("no list")
			}
			return nil, errors.New("no list")
		}
		all := f.join(0, 3)
		broken.Store(true)
		heal := f.partition(all[:1], all[1:])
		settle(f.T, 2*peerTimeout, all[1:]...)
		time.Sleep(10 * peerTimeout)
		heal()
		settle(f.T, 4*peerTimeout, all...)
	})
}

func TestEachWatcherHasItsOwnTimeout(t *testing.T) {
	inFleet(t, 3, 1, func(f *fleet) {
		all := slices.Concat(f.join(0, 1, comm.WithVar("peer_timeout", "1m")), f.join(1, 2, comm.WithVar("peer_timeout", "1s")))
		before := settle(f.T, time.Second, all...)
		all[1].askAll(context.Background()) // links have heartbeats of their own
		time.Sleep(30 * time.Second)
		if after := settle(f.T, time.Second, all...); after.Epoch != before.Epoch {
			f.Errorf("with no fault, the epoch went from %d to %d", before.Epoch, after.Epoch)
		}
		defer all[0].stack.Freeze()()
		settle(f.T, 2*time.Second, all[1:]...)
	})
}

func TestTheGroupOwnsItsCommunicator(t *testing.T) {
	inFleet(t, 3, 3, func(f *fleet) {
		all, ctx := f.join(0, 3), context.Background()
		before := settle(f.T, time.Second, all...)
		var derived sync.WaitGroup
		derived.Add(3)
		require(f.T, together(3, func(i int) error {
			c, sum := all[i].View().Comm, []int{1}
			_, shrink := c.Shrink(ctx)
			_, retry := comm.Retry(ctx, c, func(context.Context, *comm.Comm) error { return nil })
			_, grow := c.Grow(ctx, "", 0)
			for _, err := range []error{shrink, retry, grow, c.SwapNetmod(ctx, "tcp")} {
				expect(f.T, err, faults.ErrArgument)
			}
			require(f.T, errors.Join(c.Close(ctx), coll.Allreduce(ctx, c, sum, sum, coll.Sum)))
			dup, err := c.Dup(ctx)
			if derived.Done(); err != nil || sum[0] != 3 {
				f.Fatalf("the sum is %d, and Dup gave %v", sum[0], err)
			}
			if derived.Wait(); i == 1 {
				c.Revoke()
			}
			_, err = comm.Recv(ctx, dup, sum, comm.AnySource, 0)
			expect(f.T, err, faults.ErrRevoked)
			expect(f.T, coll.Barrier(ctx, c), faults.ErrRevoked)
			_, err = dup.Shrink(ctx)
			expect(f.T, err, faults.ErrRevoked)
			return nil
		}))
		time.Sleep(time.Second)
		if after := settle(f.T, time.Second, all...); after.Epoch != before.Epoch+1 || !slices.Equal(ids(after), ids(before)) {
			f.Errorf("a revoke has turned %v into %v", before, after)
		}
		require(f.T, together(3, func(i int) error { return coll.Barrier(ctx, all[i].View().Comm) }))
		all[2].View().Comm.Abort(errors.New("on purpose"))
		time.Sleep(time.Second)
		settle(f.T, peerTimeout, all...)
	})
}

func TestANewcomerAdoptsTheGroupsVariables(t *testing.T) {
	inFleet(t, 4, 1, func(f *fleet) {
		first := f.join(0, 1, comm.WithVar("credit", "64KiB"))[0]
		require(f.T, first.Vars().SetAll(context.Background(), "segment", "4KiB"))
		second := f.join(1, 1)[0]
		for name, want := range map[string]string{"credit": "64KiB", "segment": "4KiB", "fields": "lenient", "lifeline": "suspect"} {
			if got, err := second.Vars().Get(name); got != want {
				f.Errorf("%s is %q (%v), not %q", name, got, err, want)
			}
		}
		_, err := f.tryJoin(context.Background(), 2, f.config, comm.WithVar("credit", "1MiB"))
		expect(f.T, err, faults.ErrMismatch, `credit is "1MiB" here and "64KiB" in the group`)
		_, err = f.tryJoin(context.Background(), 2, f.config, comm.WithNetmod("tcp"))
		expect(f.T, err, faults.ErrMismatch, "netmod")
		_, err = f.tryJoin(context.Background(), 2, f.config, environment("TROUPE_SECRET=other", "TROUPE_ENCRYPT=off"))
		expect(f.T, err, faults.ErrArgument, "TROUPE_SECRET")
		_, err = f.tryJoin(context.Background(), 2, f.config, comm.WithVar("encrypt", "on"))
		expect(f.T, err, faults.ErrMismatch, "encrypt")
		f.config.Name = "another"
		other := f.join(3, 1)[0]
		time.Sleep(peerTimeout)
		settle(f.T, time.Second, other)
		settle(f.T, time.Second, first, second)
	})
}

func TestAGroupThatIsFoundedAgainKeepsItsVariables(t *testing.T) {
	inFleet(t, 2, 1, func(f *fleet) {
		setter, adopter := f.join(0, 1, comm.WithNetmod("tcp"))[0], f.join(1, 1)[0]
		require(f.T, adopter.Vars().Set("max_value", "1KiB"))
		setter.stack.Kill()
		settle(f.T, 4*peerTimeout, adopter)
		settle(f.T, time.Second, adopter, f.join(0, 1, comm.WithNetmod("tcp"))[0])
		if got, err := adopter.Vars().Get("max_value"); got != "1KiB" {
			f.Errorf("max_value is %q, %v", got, err)
		}
	})
}

// Beyond watch_all, the news of a change is relayed.
func TestALargeGroup(t *testing.T) {
	inFleet(t, 10, 5, func(f *fleet) {
		few := comm.WithVar("watch_all", "3")
		all := append(f.join(0, 6, few), f.join(6, 4, few)...)
		settle(f.T, time.Second, all...)
		all[0].stack.Kill()
		require(f.T, all[1].Leave(within(f.T, 3*peerTimeout)))
		settle(f.T, 2*peerTimeout, all[2:]...)
		if answers, missing := all[9].askAll(context.Background()); answers != 8 {
			f.Errorf("All lacks %v", missing)
		}
	})
}
