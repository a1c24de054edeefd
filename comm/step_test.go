package comm_test

import (
	"context"
	"errors"
	"io"
	"testing"
	"testing/synctest"
	"time"

	"github.com/troupe/troupe/coll"
	"github.com/troupe/troupe/comm"
	"github.com/troupe/troupe/faults"
	"github.com/troupe/troupe/internal/worldtest"
)

func rowAndColumn(ctx context.Context, c *comm.Comm) (row, column *comm.Comm, err error) {
	if row, err = c.Split(ctx, c.Rank()/2, 0); err == nil {
		column, err = c.Split(ctx, c.Rank()%2, 0)
	}
	return row, column, err
}

func probe(c *comm.Comm) error {
	_, _, err := comm.Iprobe(c, c.Rank(), 0)
	return err
}

func TestAFailedAttemptEndsWhatWasDerivedFromItsCommunicator(t *testing.T) {
	for name, inStep := range map[string]bool{"before": false, "in the step": true} {
		t.Run(name, func(t *testing.T) {
			worldtest.Each(t, func(t *testing.T, path worldtest.Path) {
				worldtest.Together(t, path.New(t, 4), func(ctx context.Context, world *comm.Comm) error {
					var row, column, firstRow *comm.Comm
					if !inStep {
						// The lineage holds through a communicator that is closed.
						between, err := world.Dup(ctx)
						if err == nil {
							row, column, err = rowAndColumn(ctx, between)
						}
						if err = errors.Join(err, between.Close(ctx), worldtest.Second(world.Agree(ctx, true))); err != nil {
							return err
						}
					}
					c, err := comm.Retry(ctx, world, func(ctx context.Context, c *comm.Comm) (err error) {
						if inStep || c != world {
							row, column, err = rowAndColumn(ctx, c)
						}
						if c == world {
							firstRow = row
						}
						if err == nil && c.Rank() == 3 {
							worldtest.Kill(c)
						}
						if err == nil {
							err = coll.Barrier(ctx, row)
						}
						if err == nil {
							err = coll.Barrier(ctx, column)
						}
						return err
					})
					if world.Rank() == 3 {
						return nil
					}
					worldtest.Equal(t, "size", c.Size(), 3)
					if inStep && firstRow != nil {
						worldtest.Is(t, probe(firstRow), faults.ErrClosed)
					} else if !inStep {
						worldtest.Is(t, probe(firstRow), faults.ErrRevoked)
						defer firstRow.Close(ctx)
					}
					err = errors.Join(err, coll.Barrier(ctx, row), coll.Barrier(ctx, column))
					c.Abort(nil) // it ends the communicators that are left
					return err
				})
			})
		})
	}
}

func TestAStepIsCancelledWhenItsAttemptFailsAnywhere(t *testing.T) {
	for name, killed := range map[string]bool{"a rank is killed": true, "a step fails": false} {
		t.Run(name, func(t *testing.T) {
			worldtest.Each(t, func(t *testing.T, path worldtest.Path) {
				stepping := make(chan struct{}, 2)
				worldtest.Together(t, path.New(t, 3), func(ctx context.Context, world *comm.Comm) error {
					c, err := comm.Retry(ctx, world, func(ctx context.Context, c *comm.Comm) error {
						switch {
						case c != world:
							return ctx.Err()
						case c.Rank() < 2:
							stepping <- struct{}{}
							<-ctx.Done()
							worldtest.Equal(t, "cause", context.Cause(ctx), faults.ErrRevoked)
							return ctx.Err()
						}
						_, _ = <-stepping, <-stepping
						if killed {
							worldtest.Kill(c)
							<-ctx.Done()
						}
						return io.EOF
					})
					switch {
					case world.Rank() < 2 && killed:
						worldtest.Is(t, err, nil)
					case world.Rank() < 2:
						worldtest.Is(t, err, faults.ErrAborted)
					case !killed:
						worldtest.Is(t, err, io.EOF)
					}
					return c.Close(ctx)
				})
			})
		})
	}
}

func TestRevokeInAStepEndsOneCommunicator(t *testing.T) {
	worldtest.Each(t, func(t *testing.T, path worldtest.Path) {
		path.Run(t, 3, func(ctx context.Context, c *comm.Comm) error {
			var dup *comm.Comm
			c, err := comm.Retry(ctx, c, func(ctx context.Context, c *comm.Comm) (err error) {
				if dup, err = c.Dup(ctx); err == nil {
					err = coll.Barrier(ctx, dup)
				}
				c.Revoke()
				return errors.Join(err, coll.Barrier(ctx, dup))
			})
			if err = errors.Join(err, coll.Barrier(ctx, dup), worldtest.Second(c.Agree(ctx, true))); err != nil {
				return err
			}
			// The successor has taken over what was derived from the old communicator.
			_, err = comm.Retry(ctx, c, func(context.Context, *comm.Comm) error { return io.EOF })
			worldtest.Is(t, err, io.EOF)
			worldtest.Is(t, probe(dup), faults.ErrRevoked)
			return nil
		})
	})
}

func TestAStepsContextOutlivesItsSuccessAndCostsItsParentNothing(t *testing.T) {
	type key struct{}
	worldtest.Inproc.Run(t, 1, func(ctx context.Context, c *comm.Comm) error {
		parent, cancel := context.WithCancelCause(ctx)
		var first context.Context
		before := worldtest.Heap()
		for i := range 5000 {
			dup, err := c.Dup(ctx)
			worldtest.Is(t, err, nil)
			dup, err = comm.Retry(context.WithValue(parent, key{}, i), dup, func(ctx context.Context, _ *comm.Comm) error {
				if first == nil {
					first = ctx
				}
				worldtest.Equal(t, "value", ctx.Value(key{}).(int), i)
				return errors.Join(ctx.Err(), first.Err())
			})
			worldtest.Is(t, errors.Join(err, dup.Close(ctx)), nil)
		}
		if grown := worldtest.Heap() - before; grown > 256<<10 {
			t.Errorf("the heap has grown by %d bytes", grown)
		}
		cancel(io.EOF)
		worldtest.Equal(t, "cause", context.Cause(first), io.EOF)
		return nil
	})
}

func TestAgreeTimeoutLeavesAHungRankBehind(t *testing.T) {
	const timeout = time.Second
	barrier := func(ctx context.Context, c *comm.Comm) error {
		if c.Size() < 4 {
			return coll.Barrier(ctx, c)
		}
		if c.Rank() == 1 {
			<-ctx.Value(hung{}).(chan struct{})
			worldtest.Is(t, probe(c), faults.ErrProcFailed, "agree_timeout")
			return ctx.Err()
		}
		ctx, cancel := context.WithTimeout(ctx, timeout/10)
		defer cancel()
		return coll.Barrier(ctx, c)
	}
	for name, recovery := range map[string]func(context.Context, *comm.Comm) (*comm.Comm, error){
		"Retry": func(ctx context.Context, c *comm.Comm) (*comm.Comm, error) { return comm.Retry(ctx, c, barrier) },
		"Shrink": func(ctx context.Context, c *comm.Comm) (*comm.Comm, error) {
			_ = barrier(ctx, c)
			return c.Shrink(ctx)
		},
		"Retry that is given up": func(ctx context.Context, c *comm.Comm) (_ *comm.Comm, err error) {
			for again := true; again; again = errors.Is(err, context.DeadlineExceeded) || errors.Is(err, faults.ErrAborted) {
				limited, cancel := context.WithTimeout(ctx, timeout/20)
				c, err = comm.Retry(limited, c, barrier)
				cancel()
			}
			return c, err
		},
	} {
		t.Run(name, func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) {
				began, othersAreDone := time.Now(), make(chan struct{})
				err := worldtest.Inproc.Try(t, 4, func(ctx context.Context, world *comm.Comm) error {
					c, err := recovery(context.WithValue(ctx, hung{}, othersAreDone), world)
					if world.Rank() == 1 {
						worldtest.Equal(t, "the body's context", errors.Is(context.Cause(ctx), faults.ErrProcFailed), true)
						return err
					}
					worldtest.Is(t, err, nil)
					worldtest.Equal(t, "size", c.Size(), 3)
					if took := time.Since(began); took < timeout || took > timeout*5/4 {
						t.Errorf("it took %v", took)
					}
					if world.Rank() == 0 {
						close(othersAreDone)
					}
					return nil
				}, comm.WithVar("agree_timeout", timeout.String()), comm.WithVar("spin", "0"))
				worldtest.Is(t, err, faults.ErrProcFailed, "rank 1", "expelled")
			})
		})
	}
}

type hung struct{}

func TestAgreeTimeoutCountsFromWhenMostHaveCome(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		worldtest.Inproc.Run(t, 4, func(ctx context.Context, c *comm.Comm) error {
			for range 2 {
				time.Sleep([]time.Duration{0, 0, 10 * time.Second, 10900 * time.Millisecond}[c.Rank()])
				worldtest.Is(t, worldtest.Second(c.Agree(ctx, true)), nil)
			}
			// A call that is given up costs nobody who comes in time, however long the next is in coming.
			worldtest.Is(t, worldtest.Second(c.Agree(worldtest.Cancelled(), true)), context.Canceled)
			time.Sleep(5 * time.Second)
			return coll.Barrier(ctx, c)
		}, comm.WithVar("agree_timeout", "1s"), comm.WithVar("spin", "0"))
	})
}

func TestAWildcardLoopEndsOnARankThatHasItselfFailed(t *testing.T) {
	for name, fail := range map[string]func(*comm.Comm){
		"killed":                    worldtest.Kill,
		"aborted for another's end": func(c *comm.Comm) { c.Abort(faults.ErrProcFailed) },
	} {
		t.Run(name, func(t *testing.T) {
			c := worldtest.Inproc.New(t, 2)[0]
			fail(c)
			c.AckFailed()
			_, err := comm.Recv(t.Context(), c, []int{}, comm.AnySource, 0)
			worldtest.Is(t, err, faults.ErrClosed)
			if errors.Is(err, faults.ErrProcFailed) {
				t.Errorf("got %v, as if another rank had failed", err)
			}
		})
	}
}
