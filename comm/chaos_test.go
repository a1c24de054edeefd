package comm_test

import (
	"context"
	"errors"
	"flag"
	"fmt"
	"math/rand/v2"
	"slices"
	"sync"
	"testing"
	"time"

	"github.com/troupe/troupe/coll"
	"github.com/troupe/troupe/comm"
	"github.com/troupe/troupe/faults"
	"github.com/troupe/troupe/internal/worldtest"
)

var chaosSeeds = flag.Uint64("chaos-seeds", 2, "how many worlds TestChaos runs on each path")

var errWrongResult = errors.New("a wrong result")

// A step is one call of a script that all ranks follow. It may return a new communicator to go on with.
type step func(ctx context.Context, c *comm.Comm, number, length int) (*comm.Comm, error)

func checked(err error, right bool) (*comm.Comm, error) {
	if err == nil && !right {
		return nil, errWrongResult
	}
	return nil, err
}

func summingStep(start func(context.Context, *comm.Comm, []int64, int) error) step {
	return func(ctx context.Context, c *comm.Comm, number, length int) (*comm.Comm, error) {
		sum := worldtest.Filled(length, number)
		defer clear(sum)
		err := start(ctx, c, sum, number)
		return checked(err, worldtest.All(sum, number*c.Size()))
	}
}

var steps = []step{
	summingStep(func(ctx context.Context, c *comm.Comm, sum []int64, _ int) error {
		return coll.Allreduce(ctx, c, sum, sum, coll.Sum)
	}),
	summingStep(func(ctx context.Context, c *comm.Comm, sum []int64, number int) error {
		return coll.Allreduce(ctx, c, sum, sum, coll.Sum, coll.Key(number))
	}),
	summingStep(func(ctx context.Context, c *comm.Comm, sum []int64, _ int) error {
		request := coll.Iallreduce(ctx, c, sum, sum, coll.Sum, coll.Algorithm("ring"))
		<-request.Done()
		return comm.WaitAll(request)
	}),
	func(ctx context.Context, c *comm.Comm, number, length int) (*comm.Comm, error) {
		got, sent := make([]int64, length), worldtest.Filled(length, number)
		defer clear(sent)
		_, err := comm.Sendrecv(ctx, c, got, (c.Rank()+1)%c.Size(), number, sent, (c.Rank()+c.Size()-1)%c.Size(), number)
		return checked(err, worldtest.All(got, number))
	},
	func(ctx context.Context, c *comm.Comm, number, length int) (*comm.Comm, error) {
		got, sent := make([]int64, length), worldtest.Filled(length, number)
		defer clear(sent)
		requests := []*comm.Request{comm.Issend(ctx, c, sent, (c.Rank()+1)%c.Size(), number), comm.Irecv(ctx, c, got, comm.AnySource, number)}
		if _, _, err := comm.WaitAny(requests...); err != nil {
			c.Revoke() // or the other request may wait for good
		}
		err := comm.WaitAll(requests...)
		return checked(err, worldtest.All(got, number))
	},
	func(ctx context.Context, c *comm.Comm, _, _ int) (*comm.Comm, error) { return c.Dup(ctx) },
	func(ctx context.Context, c *comm.Comm, _, _ int) (*comm.Comm, error) {
		return c.Split(ctx, 0, -c.Rank())
	},
}

// follow runs a script on c, and recovers from whatever fails, until the script or the rank ends.
func follow(ctx context.Context, c *comm.Comm, seed uint64) error {
	defer func() { _ = c.Close(ctx) }()
	script, own := rand.New(rand.NewPCG(seed, 0)), rand.New(rand.NewPCG(seed, uint64(1+c.Rank())))
	for number := range 30 {
		run, length := steps[script.IntN(len(steps))], []int{1, 500, 20_000}[script.IntN(3)]
		brief, cancel := context.WithTimeout(ctx, []time.Duration{time.Duration(own.IntN(200_000)), time.Hour}[min(own.IntN(15), 1)])
		next, err := run(brief, c, number, length)
		if cancel(); errors.Is(err, errWrongResult) {
			return fmt.Errorf("step %d: %w", number, err)
		} else if err != nil {
			c.Revoke()
		}
		agreed, err := c.Agree(ctx, err == nil)
		if !agreed {
			_ = next.Close(ctx)
			next, err = c.Shrink(ctx)
		}
		if err != nil {
			return err
		}
		if next != nil {
			_ = c.Close(ctx)
			c = next
		}
	}
	return nil
}

// Each rank's goroutines follow scripts on communicators of their own, while contexts end and one rank dies.
func TestChaos(t *testing.T) {
	const size, goroutines = 4, 3
	worldtest.Each(t, func(t *testing.T, path worldtest.Path) {
		for seed := uint64(0); seed < *chaosSeeds && !t.Failed(); seed++ {
			t.Run(fmt.Sprint(seed), func(t *testing.T) {
				ranks, random := path.New(t, size, comm.WithVar("credit", "16KiB")), rand.New(rand.NewPCG(seed, 0))
				var scripts sync.WaitGroup
				var families [goroutines][]*comm.Comm
				for i := range families {
					families[i] = duplicates(t, ranks)
				}
				victim := random.IntN(size)
				for i, family := range families {
					scripts.Go(func() {
						errs := worldtest.Errors(worldtest.Context(t), family, func(ctx context.Context, c *comm.Comm) error {
							return follow(ctx, c, seed*goroutines+uint64(i))
						})
						if errs[victim] != nil {
							worldtest.Is(t, errs[victim], faults.ErrProcFailed)
						}
						worldtest.Is(t, errors.Join(slices.Delete(errs, victim, victim+1)...), nil)
					})
				}
				time.Sleep(time.Duration(random.IntN(20_000_000)))
				worldtest.Kill(ranks[victim])
				scripts.Wait()
			})
		}
	})
}
