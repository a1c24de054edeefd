package callbacks

import (
	"context"
	"errors"
	"runtime"
	"sync"
	"sync/atomic"
	"testing"

	"github.com/troupe/troupe/coll"
	"github.com/troupe/troupe/comm"
	"github.com/troupe/troupe/faults"
	"github.com/troupe/troupe/internal/worldtest"
)

func TestAnOperatorMayCallGettersButNotWait(t *testing.T) {
	worldtest.Each(t, func(t *testing.T, path worldtest.Path) {
		for form, reduce := range reductions {
			var calls atomic.Int32
			path.Run(t, 3, func(ctx context.Context, c *comm.Comm) error {
				pending := pendingReceive(ctx, c)
				sum, err := reduce(ctx, c, coll.NewOp(func(a, b int) int {
					calls.Add(1)
					callGetters(t, c)
					callWaiters(t, c, pending)
					return a + b
				}))
				worldtest.Equal(t, form, sum, 3)
				return errors.Join(err, coll.Barrier(ctx, c)) // the refused collectives have taken no turn
			})
			if calls.Load() == 0 {
				t.Errorf("%s: the operator never ran", form)
			}
		}
	})
}

func TestOperatorsMayInspectEachOthersRanksFromAnyGoroutine(t *testing.T) {
	ranks := worldtest.Inproc.New(t, 4)
	op := coll.NewOp(func(a, b int) int {
		var getters sync.WaitGroup
		for _, c := range ranks {
			worldtest.Equal(t, "the name", c.Name(), "world")
			getters.Go(func() { c.SetInfo("seen", "yes") })
		}
		getters.Wait()
		return a + b
	})
	worldtest.Together(t, ranks, func(ctx context.Context, c *comm.Comm) error {
		for range 100 {
			if _, err := reductions["blocking"](ctx, c, op); err != nil {
				return err
			}
		}
		return nil
	})
}

func TestOtherGoroutinesAreNotTakenForCallbacks(t *testing.T) {
	worldtest.Each(t, func(t *testing.T, path worldtest.Path) {
		path.Run(t, 2, func(ctx context.Context, c *comm.Comm) error {
			errs := make([]error, 4)
			var others sync.WaitGroup
			for tag := range 3 {
				others.Go(func() {
					for i := 0; i < 100 && errs[tag] == nil; i++ {
						request := comm.Irecv(ctx, c, []int{0}, 1-c.Rank(), tag)
						errs[tag] = errors.Join(comm.Send(ctx, c, []int{i}, 1-c.Rank(), tag), comm.WaitAll(request))
					}
				})
			}
			op := coll.NewOp(func(a, b int) int {
				runtime.Gosched()
				return a + b
			})
			for i := 0; i < 100 && errs[3] == nil; i++ {
				_, errs[3] = reductions[[]string{"blocking", "unattended"}[i%2]](ctx, c, op)
			}
			others.Wait()
			return errors.Join(errs...)
		}, comm.WithObserver(func(comm.Call) { runtime.Gosched() }))
	})
}

func TestAnOperatorThatFailsEndsNoOtherCall(t *testing.T) {
	eachExit(t, func(t *testing.T, path worldtest.Path, word string, exit func()) {
		path.Run(t, 2, func(ctx context.Context, c *comm.Comm) error {
			op := coll.NewOp(func(a, _ int) int {
				exit()
				return a
			})
			if c.Rank() == 1 {
				_, err := comm.Recv(ctx, c, []int{0}, 0, 0)
				_, _ = coll.Ireduce(ctx, c, nil, []int{1}, op, 0, coll.Algorithm("binomial")).Wait() // it may hear of the failure
				return errors.Join(err, worldtest.Second(c.Dup(ctx)))
			}
			// The operand comes while this goroutine is in Dup.
			request := coll.Ireduce(ctx, c, []int{0}, []int{1}, op, 0, coll.Algorithm("binomial"))
			err := errors.Join(comm.Send(ctx, c, []int{0}, 1, 0), worldtest.Second(c.Dup(ctx)))
			<-request.Done()
			worldtest.Is(t, comm.WaitAll(request), faults.ErrArgument, word)
			return err
		})
	})
}

func TestAnOperatorMayAbort(t *testing.T) {
	worldtest.Each(t, func(t *testing.T, path worldtest.Path) {
		cause := errors.New("overflow")
		err := path.Try(t, 2, func(ctx context.Context, c *comm.Comm) error {
			_, _ = reductions["blocking"](ctx, c, coll.NewOp(func(a, _ int) int { // its outcome races with the abort
				c.AckFailed()
				c.Revoke()
				c.Abort(cause)
				return a
			}))
			return nil
		})
		worldtest.Is(t, err, faults.ErrAborted, "overflow")
	})
}

// nosy is a value whose marshalling calls a getter.
type nosy struct{ Text string }

var nosyAbout atomic.Pointer[[]*comm.Comm]

func (n nosy) MarshalText() ([]byte, error) {
	for _, c := range *nosyAbout.Load() {
		c.Name()
	}
	return []byte(n.Text), nil
}

func (n *nosy) UnmarshalText(text []byte) error {
	n.Text = string(text)
	return nil
}

func TestAMarshallingMethodMayCallGettersInAReduction(t *testing.T) {
	worldtest.Each(t, func(t *testing.T, path worldtest.Path) {
		ranks := path.New(t, 3)
		nosyAbout.Store(&ranks)
		worldtest.Together(t, ranks, func(ctx context.Context, c *comm.Comm) error {
			all, err := coll.AllreduceValue(ctx, c, nosy{"a"}, coll.NewOp(func(a, b nosy) nosy { return nosy{a.Text + b.Text} }))
			worldtest.Equal(t, "the result", all.Text, "aaa")
			return err
		})
	})
}
