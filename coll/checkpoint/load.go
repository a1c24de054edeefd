package checkpoint

import (
	"context"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/troupe/troupe/coll"
	"github.com/troupe/troupe/comm"
)

// Load gives every member its part of the same checkpoint, which is whole, and no older than any
// whose Save has returned nil on any member. It is collective, on any communicator of survivors and
// of newcomers with empty Stores. Before any Save it gives the zero State.
//
// The members' numbers of shards differ by at most one, and as few shards as that allows change
// their owner. Once Load has returned nil, each has all its copies again. If every member
// that held some shard is missing, the error is [ErrLost].
func (s *Store[T]) Load(ctx context.Context, c *comm.Comm) (State[T], error) {
	var state State[T]
	err := s.call(ctx, c, "Load", func(x *session) error {
		if x.mistake == nil {
			x.own.Confirmed, x.own.Tentative = s.confirmed.inventory(), s.tentative.inventory()
		}
		reports, err := x.exchangeReports()
		if err != nil {
			return err
		}
		latest := s.adopt(reports)
		if latest == (versionID{}) {
			return nil
		}
		found := takeCensus(reports, latest)
		if len(found.shards) < found.total {
			return s.describeLoss(x, found)
		}
		owners := deal(found.shards, c.Size())
		if err := s.restore(x, found, owners, s.copies); err != nil {
			return err
		}
		state, err = stateOf[T](s.confirmed, owners)
		return err
	})
	return state, err
}

// census is where the copies of a version are. Every member comes to the same one.
type census struct {
	id          versionID
	step, total int
	witness     int       // a rank that has the version
	shards      []located // those that have a copy, in order
}

// located is a shard and the ranks that have it.
type located struct {
	label
	owner   int // or nobody
	holders []int
}

const nobody = -1

func takeCensus(reports []report, id versionID) census {
	found, byNumber := census{id: id}, map[int]*located{}
	for rank, r := range reports {
		has := r.Confirmed
		if has.ID != id {
			has = r.Tentative
		}
		if has.ID != id {
			continue
		}
		found.step, found.total, found.witness = has.Step, has.Shards, rank
		for _, held := range has.Held {
			s := byNumber[held.Number]
			if s == nil {
				s = &located{label: held, owner: nobody}
				byNumber[held.Number] = s
			}
			s.holders = append(s.holders, rank)
			if held.Owned { // two may claim it after a Load that failed on some
				s.owner = rank
			}
		}
	}
	for _, number := range slices.Sorted(maps.Keys(byNumber)) {
		found.shards = append(found.shards, *byNumber[number])
	}
	return found
}

func (c census) numbers() []int {
	numbers := make([]int, len(c.shards))
	for i, s := range c.shards {
		numbers[i] = s.Number
	}
	return numbers
}

// describeLoss asks a member that has the version, since a newcomer doesn't know which shards there were.
func (h *holdings) describeLoss(x *session, found census) error {
	var lost []int
	if x.comm.Rank() == found.witness {
		left := found.numbers()
		lost = slices.DeleteFunc(slices.Clone(h.confirmed.numbers), func(number int) bool {
			_, has := slices.BinarySearch(left, number)
			return has
		})
	}
	names, err := coll.BcastValue(x.ctx, x.comm, nameShards(lost), found.witness)
	if err != nil {
		return x.check(err)
	}
	return fmt.Errorf("%w: every copy of %s of step %d is gone", ErrLost, names, found.step)
}

func nameShards(numbers []int) string {
	const most = 64
	names := strings.ReplaceAll(strings.Trim(fmt.Sprint(numbers[:min(len(numbers), most)]), "[]"), " ", ", ")
	switch {
	case len(numbers) == 1:
		return "shard " + names
	case len(numbers) > most:
		return fmt.Sprintf("shards %s and %d more", names, len(numbers)-most)
	}
	return "shards " + names
}

// restore brings each shard to its owner, and to as many others as make up its copies. A member
// lets go of a copy only once all the new ones are in place, so a failure meanwhile costs no shard.
func (h *holdings) restore(x *session, found census, owners []int, copies int) error {
	self, spread := x.comm.Rank(), newSpread(x.comm, copies)
	if h.confirmed == nil {
		h.confirmed = &version{id: found.id, step: found.step, numbers: found.numbers(), held: map[int]*shard{}}
	}
	held := h.confirmed.held
	var arriving []*shard
	var surplus []int
	for i, s := range found.shards {
		keepers, source := spread.choose(owners[i], s.holders, 1), s.holders[i%len(s.holders)]
		for _, keeper := range keepers {
			switch {
			case self != source && self != keeper, slices.Contains(s.holders, keeper):
			case self == source:
				x.send(held[s.Number], keeper)
			default:
				h.spare = nil
				fresh := &shard{s.label, make([]byte, s.Bytes)}
				fresh.Owned, arriving = false, append(arriving, fresh)
				x.receive(fresh, source)
			}
		}
		if held[s.Number] != nil && !slices.Contains(keepers, self) {
			surplus = append(surplus, s.Number)
		}
	}
	if err := x.wait(); err != nil {
		return err
	}
	for _, fresh := range arriving {
		held[fresh.Number] = fresh
	}
	if err := x.barrier(); err != nil {
		return err
	}
	for _, number := range surplus {
		delete(held, number)
	}
	for i, s := range found.shards {
		if own := held[s.Number]; own != nil {
			own.Owned = owners[i] == self
		}
	}
	return nil
}

// stateOf takes the owners of a version's shards, in order.
func stateOf[T any](v *version, owners []int) (state State[T], err error) {
	state = State[T]{Step: v.step, Shards: map[int]T{}, Owners: make(map[int]int, len(owners))}
	for i, number := range v.numbers {
		state.Owners[number] = owners[i]
		if s := v.held[number]; s != nil && s.Owned {
			state.Shards[number], err = decode[T](s)
		}
		if err != nil {
			return State[T]{}, fmt.Errorf("shard %d: %w", number, err)
		}
	}
	return state, nil
}
