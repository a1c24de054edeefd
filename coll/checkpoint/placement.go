package checkpoint

import (
	"cmp"
	"slices"

	"github.com/troupe/troupe/comm"
	"github.com/troupe/troupe/internal/engine/core"
	"github.com/troupe/troupe/internal/network/membership"
)

// This file decides who owns a shard and who keeps it. Every member computes the same answer.

// deal returns an owner for each shard, so that the ranks' numbers of shards differ by at most one.
// As many as possible stay with their owners. Of the rest, a shard goes first to a rank that has a copy.
func deal(shards []located, ranks int) (owners []int) {
	owners, counts := slices.Repeat([]int{nobody}, len(shards)), make([]int, ranks)
	share, extras := len(shards)/ranks, len(shards)%ranks
	offer := func(i, rank int) {
		if owners[i] != nobody || rank == nobody || counts[rank] > share || counts[rank] == share && extras == 0 {
			return
		}
		if counts[rank] == share {
			extras--
		}
		owners[i] = rank
		counts[rank]++
	}
	for i, s := range shards {
		offer(i, s.owner)
	}
	for i, s := range shards {
		for _, holder := range s.holders {
			offer(i, holder)
		}
	}
	for i, rank := 0, 0; i < len(shards); {
		offer(i, rank)
		if owners[i] == nobody {
			rank++ // it is full, and stays so
		} else {
			i++
		}
	}
	return owners
}

// spread chooses the ranks that keep copies.
type spread struct {
	copies int
	// domains are the ways in which ranks fail together, widest first: by host, by process, and alone.
	domains  [3]domains
	ring     []int // the ranks, with those of each domain side by side
	position []int // of each rank in the ring
	load     []int // how many shards each rank keeps for others
}

// domains divides the ranks into groups, which are numbered from 0.
type domains struct {
	of    []int  // by rank
	taken []bool // by group: it has a copy of the shard that is being placed
	free  int
}

func newSpread(c *comm.Comm, copies int) *spread {
	processOf, numbers := make([]int, c.Size()), map[*membership.Process]int{}
	for rank, member := range (*core.Comm)(c).Members() {
		if _, known := numbers[member.Process]; !known {
			numbers[member.Process] = len(numbers)
		}
		processOf[rank] = numbers[member.Process]
	}
	return spreadOver(c.Placement().HostOf, processOf, copies)
}

func spreadOver(hostOf, processOf []int, copies int) *spread {
	size := len(hostOf)
	s := &spread{copies: min(copies, size), position: make([]int, size), load: make([]int, size)}
	for rank := range size {
		s.ring = append(s.ring, rank)
	}
	for level, of := range [...][]int{hostOf, processOf, slices.Clone(s.ring)} {
		groups := slices.Max(of) + 1
		s.domains[level] = domains{of, make([]bool, groups), groups}
	}
	slices.SortFunc(s.ring, func(a, b int) int { return cmp.Or(hostOf[a]-hostOf[b], processOf[a]-processOf[b], a-b) })
	for position, rank := range s.ring {
		s.position[rank] = position
	}
	return s
}

// choose returns the keepers of some shards, with their owner first. Each further one is in a group that has no
// copy yet, of the widest domains that have such a group. Among those it prefers the ranks that hold the shards already.
func (s *spread) choose(owner int, holders []int, shards int) (keepers []int) {
	if s.copies == len(s.ring) {
		return slices.Concat(s.ring[s.position[owner]:], s.ring[:s.position[owner]])
	}
	keepers = append(make([]int, 0, s.copies), owner)
	s.mark(owner, true)
	for len(keepers) < s.copies {
		next := s.next(owner, holders)
		keepers = append(keepers, next)
		s.mark(next, true)
		s.load[next] += shards
	}
	for _, keeper := range keepers {
		s.mark(keeper, false)
	}
	return keepers
}

func (s *spread) mark(rank int, taken bool) {
	for level := range s.domains {
		d := &s.domains[level]
		switch group := d.of[rank]; {
		case taken && !d.taken[group]:
			d.taken[group], d.free = true, d.free-1
		case !taken && d.taken[group]:
			d.taken[group], d.free = false, d.free+1
		}
	}
}

func (s *spread) next(owner int, holders []int) int {
	d := &s.domains[slices.IndexFunc(s.domains[:], func(d domains) bool { return d.free > 0 })]
	fits := func(rank int) bool { return !d.taken[d.of[rank]] }
	after := func(distance int) int { return s.ring[(s.position[owner]+distance)%len(s.ring)] }
	if i := slices.IndexFunc(holders, fits); i >= 0 {
		return holders[i]
	}
	// Equal steps round the ring give each rank the same load, and leave the owner's group unless that is large.
	for i := 1; i < s.copies; i++ {
		if rank := after(i * (len(s.ring) / s.copies)); fits(rank) {
			return rank
		}
	}
	best := nobody
	for distance := range s.ring {
		if rank := after(distance); fits(rank) && (best == nobody || s.load[rank] < s.load[best]) {
			best = rank
		}
	}
	return best
}
