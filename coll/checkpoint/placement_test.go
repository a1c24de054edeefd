package checkpoint

import (
	"math/rand/v2"
	"slices"
	"testing"
)

func distinct(of, ranks []int) int {
	groups := map[int]bool{}
	for _, rank := range ranks {
		groups[of[rank]] = true
	}
	return len(groups)
}

func TestCopiesAreAsFarApartAsTheyCanBe(t *testing.T) {
	for seed := range uint64(500) {
		random := rand.New(rand.NewPCG(seed, 0))
		var hostOf, processOf []int
		hosts, processes := 1+random.IntN(4), 0
		for host := range hosts {
			for range 1 + random.IntN(3) {
				for range 1 + random.IntN(3) {
					hostOf, processOf = append(hostOf, host), append(processOf, processes)
				}
				processes++
			}
		}
		size, copies := len(hostOf), 1+random.IntN(6)
		random.Shuffle(size, func(a, b int) {
			hostOf[a], hostOf[b], processOf[a], processOf[b] = hostOf[b], hostOf[a], processOf[b], processOf[a]
		})
		s := spreadOver(hostOf, processOf, copies)
		for owner := range size {
			keepers := s.choose(owner, random.Perm(size)[:random.IntN(min(size, 4))], 1)
			got := [...]int{keepers[0], len(keepers), distinct(s.position, keepers), distinct(processOf, keepers), distinct(hostOf, keepers)}
			if want := [...]int{owner, min(copies, size), min(copies, size), min(copies, processes), min(copies, hosts)}; got != want {
				t.Fatalf("seed %d: the owner and the counts of keepers, ranks, processes and hosts are %v, not %v", seed, got, want)
			}
			again := s.choose(owner, keepers, 1)
			if !slices.Equal(again, keepers) {
				t.Fatalf("seed %d: copies move from %v to %v for no reason", seed, keepers, again)
			}
		}
	}
}

func TestEqualHostsShareTheLoadEqually(t *testing.T) {
	for _, hosts := range []int{1, 2, 3, 4, 6} {
		for copies := 2; copies <= 4; copies++ {
			var hostOf, processOf []int
			for rank := range 12 {
				hostOf, processOf = append(hostOf, rank%hosts), append(processOf, rank)
			}
			s := spreadOver(hostOf, processOf, copies)
			for owner := range hostOf {
				s.choose(owner, nil, 1)
			}
			if slices.Max(s.load) != copies-1 {
				t.Errorf("with %d copies on %d hosts, the loads are %v", copies, hosts, s.load)
			}
		}
	}
}

func TestDealingIsEvenAndChangesTheFewestOwners(t *testing.T) {
	for seed := range uint64(1000) {
		random := rand.New(rand.NewPCG(seed, 0))
		ranks, shards := 1+random.IntN(7), make([]located, random.IntN(30))
		before, after := make([]int, ranks), make([]int, ranks)
		for i := range shards {
			shards[i] = located{owner: random.IntN(ranks+1) - 1, holders: []int{random.IntN(ranks)}}
			if shards[i].owner != nobody {
				before[shards[i].owner]++
			}
		}
		stayed := 0
		for i, owner := range deal(shards, ranks) {
			after[owner]++
			if owner == shards[i].owner {
				stayed++
			}
		}
		// The most stay if the larger shares go to those who had the most.
		slices.Sort(before)
		slices.Sort(after)
		most := 0
		for i := range ranks {
			most += min(before[i], after[i])
		}
		if after[ranks-1]-after[0] > 1 || stayed != most {
			t.Fatalf("seed %d: from %v to %v, %d shards stayed and %d could have", seed, before, after, stayed, most)
		}
	}
}
