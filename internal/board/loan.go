package board

import (
	"runtime"
	"sync/atomic"

	"github.com/troupe/troupe/internal/network/wire"
)

const (
	pinBits = 24
	pinMask = 1<<pinBits - 1
)

// loan is a rank's buffers while others may read them. A reader pins them for
// one chunk at a time, so a lender that has to leave doesn't wait long.
type loan struct {
	access  atomic.Uint64 // the collective's sequence number while the loan stands, then the pins
	buffers [2][]byte     // by round
	_       [apart - 56]byte
}

func (s *Seat) standing() uint64 { return s.now >> roundBits << pinBits }

func (s *Seat) lend(buffer []byte) {
	own := &s.loans[s.rank]
	own.buffers[s.now&1] = buffer
	if !s.lent {
		s.lent = true
		own.access.Store(s.standing())
	}
}

// recall ends this rank's loan, and returns when nobody reads its buffers.
func (s *Seat) recall() {
	own := &s.loans[s.rank]
	for own.access.And(pinMask); own.access.Load() != 0; {
		runtime.Gosched()
	}
	own.buffers, s.lent = [2][]byte{}, false
}

// pin returns what a rank has lent in this round, to be read until unpin.
func (s *Seat) pin(peer int) ([]byte, error) {
	theirs := &s.loans[peer]
	for {
		access := theirs.access.Load()
		if access&^pinMask != s.standing() {
			return nil, wire.Left(peer)
		}
		if theirs.access.CompareAndSwap(access, access+1) {
			s.pinned = append(s.pinned, peer)
			return theirs.buffers[s.now&1], nil
		}
	}
}

func (s *Seat) unpin() {
	for _, peer := range s.pinned {
		s.loans[peer].access.Add(^uint64(0))
	}
	s.pinned = s.pinned[:0]
}
