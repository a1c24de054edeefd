package sim

import (
	"context"
	"fmt"
	"math"
	"slices"
)

// progressEvery is how many transfers end between two reports.
const progressEvery = 1 << 14

// replay runs every rank's script over a network.
type replay struct {
	scripts []script
	network *network
	ready   []int32 // ranks whose round has just ended
}

func (r *replay) run(ctx context.Context, transfers int, progress func(done, total int)) error {
	if progress == nil {
		progress = func(int, int) {}
	}
	for rank := range r.scripts {
		r.ready = append(r.ready, int32(rank))
	}
	if err := r.postReady(); err != nil {
		return err
	}
	for done := 0; done < transfers; {
		if err := ctx.Err(); err != nil {
			return err
		}
		finished := r.network.advance(math.Inf(1))
		if len(finished) == 0 {
			return fmt.Errorf("the schedules deadlock after %d of %d transfers", done, transfers)
		}
		for _, ranks := range finished {
			r.finishOne(int(ranks >> 32))
			r.finishOne(int(uint32(ranks)))
			if done++; done%progressEvery == 0 && done < transfers {
				progress(done, transfers)
			}
		}
		if err := r.postReady(); err != nil {
			return err
		}
	}
	progress(transfers, transfers)
	return nil
}

func (r *replay) finishOne(rank int) {
	if r.scripts[rank].unfinished--; r.scripts[rank].unfinished == 0 {
		r.ready = append(r.ready, int32(rank))
	}
}

// postReady goes by rank, which is also the order of scripts and links in memory.
// Taken as they end, a hypercube's ranks drift into bit-reversed order, and every access misses the cache.
func (r *replay) postReady() error {
	slices.Sort(r.ready)
	for _, rank := range r.ready { // a loop of its own, so that its cache misses overlap
		r.scripts[rank].fetchRound()
	}
	for _, rank := range r.ready {
		if err := r.postRound(int(rank)); err != nil {
			return err
		}
	}
	r.ready = r.ready[:0]
	return nil
}

// fetchRound puts the next postings in the capacity of s.round, where peers don't see them yet.
func (s *script) fetchRound() {
	s.unfinished = 1 + slices.IndexFunc(s.rest, func(p posting) bool { return p.endsRound })
	if s.round = s.rest[:0]; s.unfinished <= len(s.short) {
		s.round = append(s.short[:0], s.rest[:s.unfinished]...)[:0]
	}
	s.rest = s.rest[s.unfinished:]
}

// postRound starts those of a rank's next transfers for which the peer is ready.
// The peers start the others when they get there.
func (r *replay) postRound(rank int) error {
	s := &r.scripts[rank]
	s.round = s.round[:s.unfinished]
	for i := range s.round {
		mine := &s.round[i]
		if mine.matched = r.scripts[mine.peer].match(posting{peer: int32(rank), sends: !mine.sends}); !mine.matched {
			continue
		}
		from, to := int(mine.peer), rank
		if mine.sends {
			from, to = to, from
		}
		route, err := r.network.route(from, to)
		if err != nil {
			return err
		}
		r.network.start(route, mine.bytes, uint64(from)<<32|uint64(to), nil)
	}
	return nil
}

// match claims the first unmatched posting with the wanted peer and direction.
func (s *script) match(wanted posting) bool {
	i, _ := slices.BinarySearchFunc(s.round, wanted, posting.compare)
	for ; i < len(s.round) && s.round[i].compare(wanted) == 0; i++ {
		if !s.round[i].matched {
			s.round[i].matched = true
			return true
		}
	}
	return false
}
