package coll_test

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"os"
	"runtime"
	"testing"
	"time"

	"github.com/troupe/troupe/coll"
	"github.com/troupe/troupe/comm"
	"github.com/troupe/troupe/faults"
	"github.com/troupe/troupe/internal/worldtest"
)

func allocated() int {
	var stats runtime.MemStats
	runtime.ReadMemStats(&stats)
	return int(stats.TotalAlloc)
}

// sliceCalls has each form of call on slices, for one rank's buffers.
func sliceCalls(ctx context.Context, c *comm.Comm, block int) map[string]func() error {
	all, other, sum := make([]int64, c.Size()*block), make([]int64, c.Size()*block), coll.Sum[int64]
	one, own := other[:block], all[c.Rank()*block:][:block]
	into, from := make([][]int64, c.Size()), blocksBy(c.Size(), func(i int) []int64 { return all[i*block:][:block-i] })
	return map[string]func() error{
		"Bcast":                  func() error { return coll.Bcast(ctx, c, all, 1) },
		"Reduce":                 func() error { return coll.Reduce(ctx, c, all, all, sum, 1) },
		"Allreduce in place":     func() error { return coll.Allreduce(ctx, c, all, all, sum) },
		"keyed Allreduce":        func() error { return coll.Allreduce(ctx, c, other, all, sum, coll.Key(1)) },
		"Iallgather in place":    func() error { return comm.WaitAll(coll.Iallgather(ctx, c, all, own)) },
		"Alltoall in place":      func() error { return coll.Alltoall(ctx, c, all, all) },
		"Gather":                 func() error { return coll.Gather(ctx, c, all, one, 0) },
		"Scatter":                func() error { return coll.Scatter(ctx, c, one, all, 2) },
		"ReduceScatter in place": func() error { return coll.ReduceScatter(ctx, c, own, all, sum) },
		"Scan in place":          func() error { return coll.Scan(ctx, c, all, all, sum) },
		"Exscan in place":        func() error { return coll.Exscan(ctx, c, all, all, sum) },
		"AlltoallvInto":          func() error { return coll.AlltoallvInto(ctx, c, into, from) },
		"Iallgatherv":            func() error { return comm.WaitAll(coll.Iallgatherv(ctx, c, into, own)) },
		"GathervInto":            func() error { return coll.GathervInto(ctx, c, into, own, 1) },
		"ScattervInto":           func() error { return coll.ScattervInto(ctx, c, &into[0], from, 1) },
	}
}

func TestLongCollectivesAllocateNothingThatGrowsWithTheirBuffers(t *testing.T) {
	if testing.Short() {
		t.Skip("it measures only memory, and takes seconds")
	}
	const size, blockBytes, calls = 3, 1 << 20, 2
	worldtest.Each(t, func(t *testing.T, path worldtest.Path) {
		ranks := path.New(t, size)
		var byRank []map[string]func() error
		for _, c := range ranks {
			byRank = append(byRank, sliceCalls(worldtest.Context(t), c, blockBytes/8))
		}
		for name := range byRank[0] {
			// Links and pools grow in the first calls, and in a later one whose acknowledgements come late.
			// Six links keep up to 1 MiB each, which is enough to put 48 tries over the limit.
			least := blockBytes
			for try := 0; try < 50 && least > blockBytes/16; try++ {
				before := allocated()
				for range calls {
					worldtest.Together(t, ranks, func(_ context.Context, c *comm.Comm) error { return byRank[c.Rank()][name]() })
				}
				least = min(least, (allocated()-before)/calls)
			}
			if least > blockBytes/16 {
				t.Errorf("%s allocates %d bytes or more a call, with blocks of %d", name, least, blockBytes)
			}
		}
	})
}

func TestAlltoallOnAThousandRanksTakesLittleMemory(t *testing.T) {
	const size = 1000
	before := allocated()
	worldtest.Inproc.Run(t, size, func(ctx context.Context, c *comm.Comm) error {
		dst, src := make([]byte, size), make([]byte, size)
		for to := range src {
			src[to] = byte(3*c.Rank() + to)
		}
		err := coll.Alltoall(ctx, c, dst, src)
		for from, got := range dst {
			if got != byte(3*from+c.Rank()) {
				return errors.Join(err, fmt.Errorf("block %d is wrong", from))
			}
		}
		return err
	})
	if taken := allocated() - before; taken > 200<<20 {
		t.Errorf("the job has allocated %d MiB", taken>>20)
	}
}

func TestCallsThatARankAbandonsLeaveLittleBehind(t *testing.T) {
	const most = 3 << 20
	calls := 10_000 * *worldtest.Scale
	ranks := worldtest.Inproc.New(t, 8)
	abandon := func(ctx context.Context, c *comm.Comm) error {
		for range calls {
			if coll.Barrier(ctx, c) == nil {
				return errors.New("a barrier has succeeded without a member")
			}
		}
		return nil
	}
	worldtest.Together(t, ranks, sumsRight)
	before := worldtest.Heap()
	worldtest.Is(t, abandon(worldtest.Cancelled(), ranks[7]), nil)
	worldtest.Until(t, "the ranks that are behind keep little", func() bool { return worldtest.Heap()-before < most })
	worldtest.Together(t, ranks[:7], abandon)
	worldtest.Together(t, ranks, sumsRight)
	if grown := worldtest.Heap() - before; grown > most {
		t.Errorf("memory has grown by %d bytes", grown)
	}
}

// Another communicator's unread posts fill the board, and the keys start in opposite orders.
func TestCollectivesGoOnWhenTheBoardIsFull(t *testing.T) {
	const keys = 300
	worldtest.Each(t, func(t *testing.T, path worldtest.Path) {
		path.Run(t, 3, func(ctx context.Context, c *comm.Comm) error {
			other, err := c.Dup(ctx)
			if err != nil {
				return err
			}
			broadcast := func() {
				for step := range 40 {
					worldtest.Is(t, keyedStep(ctx, t, other, true, step), nil)
				}
			}
			if c.Rank() == 0 {
				broadcast()
			}
			sums, requests := make([][]int64, keys), make([]*comm.Request, keys)
			for i := range keys {
				key := [...]int{i, keys - 1 - i, i * 7 % keys}[c.Rank()]
				sums[key] = worldtest.Filled(1+key%3*700, key+c.Rank())
				requests[key] = coll.Iallreduce(ctx, c, sums[key], sums[key], coll.Sum, coll.Key(key))
			}
			err = comm.WaitAll(requests...)
			for key, sum := range sums {
				worldtest.Equal(t, fmt.Sprint("sum ", key, " is right"), worldtest.All(sum, total(3, key)), true)
			}
			if c.Rank() != 0 {
				broadcast()
			}
			return errors.Join(err, other.Close(ctx))
		})
	})
}

// resources counts the process's descriptors, and its mappings of shared memory.
func resources(t *testing.T) [2]int {
	t.Helper()
	descriptors, err := os.ReadDir("/proc/self/fd")
	if err != nil {
		t.Skip("the system doesn't list descriptors")
	}
	maps, _ := os.ReadFile("/proc/self/maps") // it is there if the descriptors are
	return [2]int{len(descriptors), bytes.Count(maps, []byte("memfd:troupe"))}
}

func TestDupMapsAndOpensNothing(t *testing.T) {
	ranks := worldtest.Processes.New(t, 2)
	keepOpen := func(c *comm.Comm) { t.Cleanup(func() { worldtest.Is(t, c.Close(context.Background()), nil) }) }
	dupAndUse := func(ctx context.Context, c *comm.Comm) error {
		twin, err := c.Dup(ctx)
		if err != nil {
			return err
		}
		keepOpen(twin)
		return sumsRight(ctx, twin)
	}
	worldtest.Together(t, ranks, dupAndUse)
	before := resources(t)
	for range 110 {
		ctx, cancel := context.WithTimeout(context.Background(), 200*time.Microsecond)
		worldtest.Is(t, worldtest.Second(ranks[0].Dup(ctx)), context.DeadlineExceeded)
		cancel()
		late, err := ranks[1].Dup(worldtest.Context(t)) // its part may be done before it hears
		if late == nil {
			worldtest.Is(t, err, faults.ErrAborted)
		} else {
			keepOpen(late)
		}
		worldtest.Together(t, ranks, dupAndUse)
	}
	if after := resources(t); after[0] > before[0] || after[1] > before[1] {
		t.Errorf("descriptors and mappings have gone from %v to %v", before, after)
	}
}
