package checkpoint

import (
	"bytes"
	"context"
	"fmt"
	"maps"
	"slices"

	"github.com/troupe/troupe/comm"
	"github.com/troupe/troupe/faults"
	"github.com/troupe/troupe/internal/engine/core"
)

// Save makes a checkpoint of the shards that the members pass, in place of the one before. It is
// collective. Each member passes the same step and the shards that it owns, which it may change
// again afterwards. A shard that two members give is ErrArgument.
//
// After an error, a Load gives either this checkpoint or the one before.
func (s *Store[T]) Save(ctx context.Context, c *comm.Comm, step int, shards map[int]T) error {
	return s.call(ctx, c, "Save", func(x *session) error {
		var given []*shard
		if x.mistake == nil {
			x.own.Step, x.own.Confirmed.ID = step, s.confirmed.identity()
			given, x.mistake = s.encodeAll(shards, core.ValueLimit((*core.Comm)(c)))
		}
		for _, own := range given {
			x.own.Given = append(x.own.Given, own.label)
		}
		reports, err := x.exchangeReports()
		if err != nil {
			return err
		}
		numbers, err := listGiven(reports)
		if err != nil {
			return err
		}
		s.adopt(reports)
		s.generation++
		v := &version{id: versionID{s.generation, reports[0].Nonce}, step: step, numbers: numbers, held: map[int]*shard{}}
		s.replicate(x, v, reports, given)
		return s.commit(x, v)
	})
}

func (s *Store[T]) encodeAll(shards map[int]T, maxValue int) (given []*shard, err error) {
	for _, number := range slices.Sorted(maps.Keys(shards)) {
		if !isNumbers[T]() {
			delete(s.spare, number) // an encoding brings its own memory
		}
		encoded, err := encode(number, shards[number], maxValue)
		if err != nil {
			return nil, fmt.Errorf("shard %d: %w", number, err)
		}
		given = append(given, encoded)
	}
	return given, nil
}

// listGiven returns the numbers of all the shards, in order.
func listGiven(reports []report) (numbers []int, err error) {
	for _, r := range reports {
		for _, given := range r.Given {
			numbers = append(numbers, given.Number)
		}
	}
	slices.Sort(numbers)
	for i := 1; i < len(numbers); i++ {
		if numbers[i] != numbers[i-1] {
			continue
		}
		var givers []int
		for rank, r := range reports {
			if slices.ContainsFunc(r.Given, func(given label) bool { return given.Number == numbers[i] }) {
				givers = append(givers, rank)
			}
		}
		return nil, fmt.Errorf("%w: shard %d is given by both rank %d and rank %d", faults.ErrArgument, numbers[i], givers[0], givers[1])
	}
	return numbers, nil
}

// replicate starts the transfers that fill a version. All of an owner's shards go to the same
// members, which leaves the fewest sets of members whose failure together loses a shard.
func (s *Store[T]) replicate(x *session, v *version, reports []report, given []*shard) {
	self, spread := x.comm.Rank(), newSpread(x.comm, s.copies)
	var partners []int
	for owner, r := range reports {
		if len(r.Given) == 0 {
			continue
		}
		others := spread.choose(owner, nil, len(r.Given))[1:]
		if owner == self {
			partners = others
		}
		if !slices.Contains(others, self) {
			continue
		}
		for _, theirs := range r.Given {
			theirs.Owned = false
			held := &shard{theirs, s.takeSpare(theirs)}
			if held.data == nil {
				held.data = make([]byte, held.Bytes)
			}
			v.held[held.Number] = held
			x.receive(held, owner)
		}
	}
	for _, own := range given {
		for _, partner := range partners {
			x.send(own, partner)
		}
	}
	// The transfers advance meanwhile.
	for _, own := range given {
		held := &shard{own.label, s.takeSpare(own.label)}
		switch {
		case !isNumbers[T]():
			held.data = own.data
		case held.data == nil:
			held.data = bytes.Clone(own.data)
		default:
			copy(held.data, own.data)
		}
		v.held[held.Number] = held
	}
	s.spare = nil
}

// takeSpare returns memory for a shard, or nil if there is none of about its size.
func (h *holdings) takeSpare(l label) []byte {
	spare := h.spare[l.Number]
	delete(h.spare, l.Number)
	if cap(spare) < l.Bytes || cap(spare)-l.Bytes > l.Bytes/4 {
		return nil
	}
	return spare[:l.Bytes]
}

func (h *holdings) commit(x *session, v *version) error {
	if err := x.wait(); err != nil {
		return err
	}
	h.tentative = v
	if err := x.barrier(); err != nil {
		return err
	}
	h.confirm()
	return x.barrier()
}
