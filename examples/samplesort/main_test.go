package main

import (
	"context"
	"flag"
	"slices"
	"testing"

	"github.com/troupe/troupe/comm"
)

var simulatedRanks = flag.Int("simulated-ranks", 128, "ranks of the simulated cluster, up to 1,024")

func TestEqualsASerialSort(t *testing.T) {
	random := makeKeys(20_000, 0, 1)
	sorted := slices.Sorted(slices.Values(random))
	for name, keys := range map[string][]uint64{
		"random": random, "sorted": sorted, "equal": make([]uint64, 500), "few": {3, 1 << 63, 0}, "none": nil,
	} {
		for _, ranks := range []int{1, 4, 7} {
			runs := make([][]uint64, ranks)
			err := comm.Run(t.Context(), ranks, func(ctx context.Context, c *comm.Comm) (err error) {
				own := keys[c.Rank()*len(keys)/ranks : (c.Rank()+1)*len(keys)/ranks]
				runs[c.Rank()], err = sampleSort(ctx, c, own, len(keys))
				return err
			})
			if err != nil || !slices.Equal(slices.Concat(runs...), slices.Sorted(slices.Values(keys))) {
				t.Errorf("%s keys on %d ranks differ from a serial sort: %v", name, ranks, err)
			}
			for _, run := range runs {
				if len(keys) == len(random) && len(run) > 2*len(keys)/ranks {
					t.Errorf("one of %d ranks got %d of %d %s keys", ranks, len(run), len(keys), name)
				}
			}
		}
	}
}

func TestOnASimulatedCluster(t *testing.T) {
	err := simulate(t.Context(), "../../bench/sim/testdata/flat.xml", *simulatedRanks, func(ctx context.Context, c *comm.Comm) error {
		return sortAndCheck(ctx, c, 50_000)
	})
	if err != nil {
		t.Fatal(err)
	}
}
