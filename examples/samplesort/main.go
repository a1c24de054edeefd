// Samplesort sorts keys that are spread over the ranks, so that each rank ends
// up with one run of the sorted whole. Rank 0 picks the bounds of the runs from
// samples, and one all-to-all takes every key to its rank. Given a platform
// file, the same function runs on a simulated cluster.
//
//	go run ./examples/samplesort -n 4
//	troupe run -n 4 -- ./samplesort
//	go run ./examples/samplesort -n 1024 -platform bench/sim/testdata/flat.xml
package main

import (
	"context"
	"flag"
	"fmt"
	"log"
	"math/bits"
	"math/rand/v2"
	"os"
	"slices"
	"time"

	"github.com/troupe/troupe/bench/sim"
	"github.com/troupe/troupe/coll"
	"github.com/troupe/troupe/comm"
)

const (
	samplesPerRank = 32
	// Blocks with fewer keys are better forwarded together than sent one by one.
	smallBlock = 32
	// comparisonTime matters only to the simulator.
	comparisonTime = 5 * time.Nanosecond
)

// makeKeys makes a rank's part of the keys, which as a whole are the same for any number of ranks.
func makeKeys(total, rank, size int) (keys []uint64) {
	for i := rank; i < total; i += size {
		keys = append(keys, rand.NewPCG(1, uint64(i)).Uint64())
	}
	return keys
}

func sortLocally(ctx context.Context, keys []uint64) error {
	slices.Sort(keys)
	return sim.Compute(ctx, time.Duration(len(keys)*bits.Len(uint(len(keys))))*comparisonTime)
}

// sampleSort returns this rank's run. total is about how many keys all ranks have together.
func sampleSort(ctx context.Context, c *comm.Comm, keys []uint64, total int) ([]uint64, error) {
	samples := make([]uint64, min(len(keys), samplesPerRank))
	for i := range samples {
		samples[i] = keys[i*len(keys)/len(samples)]
	}
	bounds, err := chooseBounds(ctx, c, samples)
	if err != nil {
		return nil, err
	}
	outgoing := make([][]uint64, c.Size())
	for _, key := range keys {
		owner, _ := slices.BinarySearch(bounds, key)
		outgoing[owner] = append(outgoing[owner], key)
	}
	algorithm := "auto"
	if total/c.Size()/c.Size() < smallBlock {
		algorithm = "bruck"
	}
	incoming, err := coll.Alltoallv(ctx, c, outgoing, coll.Algorithm(algorithm))
	if err != nil {
		return nil, err
	}
	run := slices.Concat(incoming...)
	return run, sortLocally(ctx, run)
}

// chooseBounds returns the greatest key that each rank but the last is to have.
func chooseBounds(ctx context.Context, c *comm.Comm, samples []uint64) ([]uint64, error) {
	gathered, err := coll.Gatherv(ctx, c, samples, 0)
	if err != nil {
		return nil, err
	}
	bounds := make([]uint64, c.Size()-1)
	if all := slices.Concat(gathered...); len(all) > 0 {
		if err := sortLocally(ctx, all); err != nil {
			return nil, err
		}
		for i := range bounds {
			bounds[i] = all[(i+1)*len(all)/c.Size()]
		}
	}
	return bounds, coll.Bcast(ctx, c, bounds, 0)
}

// sortAndCheck compares the runs with a serial sort on rank 0.
func sortAndCheck(ctx context.Context, c *comm.Comm, total int) error {
	keys := makeKeys(total, c.Rank(), c.Size())
	start := sim.Now(ctx)
	run, err := sampleSort(ctx, c, keys, total)
	if err != nil {
		return err
	}
	took, err := coll.AllreduceValue(ctx, c, sim.Now(ctx).Sub(start), coll.Max)
	if err != nil {
		return err
	}
	runs, err := coll.Gatherv(ctx, c, run, 0)
	if err != nil || c.Rank() != 0 {
		return err
	}
	serial := makeKeys(total, 0, 1)
	if slices.Sort(serial); !slices.Equal(slices.Concat(runs...), serial) {
		return fmt.Errorf("%d ranks and a serial sort disagree", c.Size())
	}
	fmt.Printf("%d ranks sorted %d keys in %v, and agree with a serial sort\n", c.Size(), total, took)
	return nil
}

func simulate(ctx context.Context, path string, ranks int, body func(context.Context, *comm.Comm) error) error {
	file, err := os.Open(path)
	if err != nil {
		return err
	}
	defer file.Close()
	platform, err := sim.ReadPlatform(file)
	if err != nil {
		return fmt.Errorf("%s: %w", path, err)
	}
	_, err = sim.Run(ctx, platform, sim.Job{Ranks: ranks}, body)
	return err
}

func main() {
	log.SetFlags(0)
	n := flag.Int("n", 1, "ranks in this process")
	total := flag.Int("keys", 1_000_000, "keys on all ranks together")
	platform := flag.String("platform", "", "simulate the cluster in this SimGrid `file`")
	if flag.Parse(); *total < 0 {
		log.Fatal("-keys must be 0 or more")
	}
	body := func(ctx context.Context, c *comm.Comm) error { return sortAndCheck(ctx, c, *total) }
	var err error
	if *platform != "" {
		err = simulate(context.Background(), *platform, *n, body)
	} else {
		err = comm.Run(context.Background(), *n, body, comm.Launched())
	}
	if err != nil {
		log.Fatal(err)
	}
}
