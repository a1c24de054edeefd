// Package checkpoint keeps a job's state in its members' memory, so that it comes back after some of them fail.
//
// The state is numbered shards. Each member has a [Store], and passes the shards that it owns to
// [Store.Save]. After a failure, [Store.Load] deals them out among whoever is left or has joined.
// Both work inside a step of [comm.Retry], and their messages never meet the program's.
package checkpoint

import (
	"cmp"
	"errors"
	"sync/atomic"
)

// ErrLost reports that every copy of some shards is gone. The error names them.
var ErrLost = errors.New("checkpoint lost")

// Store is one member's part of the job's saved state. It holds at most two checkpoints,
// and takes one call at a time.
//
// Shards travel as in [comm.SendValue]. If T is a slice of numbers they travel as in
// [comm.Send] instead, at its speed and whatever the variable max_value.
type Store[T any] struct {
	copies int
	busy   atomic.Bool // whoever sets it owns the rest
	holdings
}

// NewStore returns an empty Store. Each shard is kept by copies members, its owner among them, or by all
// if they are fewer. Those are on different hosts where there are any, and else in different processes.
// So the state survives copies-1 failures between one Save or Load and the next. All members must pass the same number.
func NewStore[T any](copies int) *Store[T] { return &Store[T]{copies: copies} }

// State is a checkpoint as one member gets it.
type State[T any] struct {
	Step   int
	Shards map[int]T   // this member's, as copies that it may change
	Owners map[int]int // every shard's rank in the communicator
}

// A Save moves a version through two states on each member, with a barrier after each:
//
//  1. It is tentative once the member has all the copies that it is to hold.
//  2. It is confirmed once the member knows that all have them, and then replaces the one before.
//
// So a version that is confirmed anywhere is complete on every member, and one whose Save
// has returned nil anywhere is confirmed on every member. Each call begins by adopting the
// latest that any member has confirmed. Nobody can need another, so a Save has room for its own.

// holdings is what a member keeps between calls.
type holdings struct {
	confirmed, tentative *version       // either may be nil
	generation           uint64         // the latest that it has heard of
	spare                map[int][]byte // the memory of the version before, by shard, for the next to use
}

// version is one member's part of one checkpoint.
type version struct {
	id      versionID
	step    int
	numbers []int // of all the checkpoint's shards, in order
	held    map[int]*shard
}

// versionID orders the versions. The zero one stands for none.
type versionID struct {
	Generation uint64
	Nonce      uint64 // tells apart those of members that never met
}

func (id versionID) compare(other versionID) int {
	return cmp.Or(cmp.Compare(id.Generation, other.Generation), cmp.Compare(id.Nonce, other.Nonce))
}

func (v *version) identity() versionID {
	if v == nil {
		return versionID{}
	}
	return v.id
}

// adopt keeps the latest version that any member has confirmed, if this one has it, and no other.
func (h *holdings) adopt(reports []report) (latest versionID) {
	for _, r := range reports {
		h.generation = max(h.generation, r.Generation)
		if r.Confirmed.ID.compare(latest) > 0 {
			latest = r.Confirmed.ID
		}
	}
	if h.tentative != nil && h.tentative.id == latest {
		h.confirm()
	}
	h.retire(h.tentative)
	h.tentative = nil
	if h.confirmed.identity() != latest {
		h.retire(h.confirmed)
		h.confirmed = nil
	}
	return latest
}

func (h *holdings) confirm() {
	h.retire(h.confirmed)
	h.confirmed, h.tentative = h.tentative, nil
}

// retire keeps a version's memory, since fresh pages would cost a Save more than its copying does.
func (h *holdings) retire(v *version) {
	if v == nil {
		return
	}
	h.spare = make(map[int][]byte, len(v.held))
	for number, s := range v.held {
		h.spare[number] = s.data
	}
}
