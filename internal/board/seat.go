package board

import (
	"sync/atomic"

	"golang.org/x/sys/cpu"

	"github.com/troupe/troupe/internal/network/wire"
	"github.com/troupe/troupe/internal/sys"
)

// Waiter is how a seat waits for the other ranks, and wakes them.
type Waiter interface {
	// Await returns nil once the seat is Met. Before it sleeps it calls the seat's Sleep.
	Await(peer int) error
	// Kick wakes a rank that sleeps in Await.
	Kick(peer int)
}

// Seat is one rank's use of a board, for one collective at a time.
type Seat struct {
	_ cpu.CacheLinePad
	*Board
	// Spins is how often a word is read before the Waiter is asked.
	Spins int
	// Sharer copies offers into slots.
	Sharer sys.Sharer

	rank   int
	own    *desk
	waiter Waiter
	floor  mark // no other rank's position is before it
	stamps [slots]mark
	hashes [slots]uint64

	// The wait in progress.
	word   *atomic.Uint64
	wanted mark
	peer   int
	asleep bool

	// The collective in progress.
	call    *Call
	now     mark
	hash    uint64
	lending bool
	lent    bool
	stride  int      // between the blocks of this round's offers
	length  int      // of this round's offers
	views   [][]byte // by rank, what is being folded
	pinned  []int
	tile    []byte
	scratch []byte
	_       cpu.CacheLinePad
}

// Seat returns a rank's seat.
func (b *Board) Seat(rank int, waiter Waiter) *Seat {
	return &Seat{Board: b, rank: rank, own: &b.desks[rank], waiter: waiter, views: ownLines[[]byte](len(b.desks)), pinned: ownLines[int](len(b.desks))[:0]}
}

// ownLines returns a slice that shares no cache line with another rank's.
func ownLines[T int | []byte](n int) []T {
	const margin = lineBytes / 8
	return make([]T, margin+n+margin)[margin:][:n]
}

// Met reports whether what the seat waits for has happened.
func (s *Seat) Met() bool { return !before(s.word.Load(), s.wanted) }

// Sleep asks the awaited rank for a Kick. Check Met after it.
func (s *Seat) Sleep() {
	if !s.asleep {
		s.asleep = true
		s.header.sleepers.Add(1)
	}
	s.own.awaits.Store(int32(s.peer + 1))
}

func (s *Seat) await(peer int, word *atomic.Uint64, wanted mark) error {
	for spins := 0; ; spins++ {
		if !before(word.Load(), wanted) {
			return nil
		}
		if spins == s.Spins {
			break
		}
		sys.Pause()
	}
	s.word, s.wanted, s.peer = word, wanted, peer
	err := s.waiter.Await(peer)
	if s.asleep {
		s.asleep = false
		s.own.awaits.Store(0)
		s.header.sleepers.Add(-1)
	}
	return err
}

// publish changes a word that others may be waiting on.
func (s *Seat) publish(word *atomic.Uint64) {
	word.Store(s.now)
	if s.header.sleepers.Load() != 0 {
		s.kickSleepers()
	}
}

func (s *Seat) kickSleepers() {
	for peer := range s.desks {
		if awaits := &s.desks[peer].awaits; awaits.Load() == int32(s.rank+1) && awaits.CompareAndSwap(int32(s.rank+1), 0) {
			s.waiter.Kick(peer)
		}
	}
}

// advance ends a round.
func (s *Seat) advance() {
	s.now++
	s.publish(&s.own.position)
}

// awaitAll waits until every other rank has reached a mark.
func (s *Seat) awaitAll(wanted mark) error {
	floor := s.now
	for peer := range s.desks {
		if peer == s.rank {
			continue
		}
		position := &s.desks[peer].position
		if err := s.await(peer, position, wanted); err != nil {
			return err
		}
		if reached := position.Load(); before(reached, floor) {
			floor = reached
		}
	}
	s.floor = floor
	return nil
}

func (s *Seat) slotIndex() int { return int(s.now>>roundBits+s.now) & (slots - 1) }

// place returns where a rank's data of this round lies.
func (s *Seat) place(rank int) []byte {
	if s.length <= inlineBytes {
		return s.desks[rank].slots[s.slotIndex()].inline[:]
	}
	return s.staged(rank, s.slotIndex())
}

// claim waits until this round's slot is free.
func (s *Seat) claim() error {
	if old := s.stamps[s.slotIndex()]; old != 0 && !before(old, s.floor) {
		return s.awaitAll(old + 1)
	}
	return nil
}

// stamp publishes this round's slot.
func (s *Seat) stamp() {
	index := s.slotIndex()
	own := &s.own.slots[index]
	if s.hashes[index] != s.hash {
		s.hashes[index], own.hash, own.signature = s.hash, s.hash, *s.call.Signature
	}
	s.stamps[index] = s.now
	s.publish(&own.stamp)
}

// awaitOffer waits for a rank's slot of this round.
func (s *Seat) awaitOffer(peer int) error {
	theirs := &s.desks[peer].slots[s.slotIndex()]
	if err := s.await(peer, &theirs.stamp, s.now); err != nil {
		return err
	}
	if theirs.stamp.Load() != s.now {
		return wire.Left(peer) // it never used the slot in this round, and has moved on
	}
	if theirs.hash != s.hash {
		signature := theirs.signature
		if !s.call.Signature.Meet(&signature) {
			return wire.Mismatch(s.rank, s.call.Signature, peer, &signature)
		}
	}
	return nil
}
