package sys

import (
	"time"
	"unsafe"
)

const (
	lineBytes = 64
	// trialBytes are copied each way in a trial. A copy that is too short for one is always plain.
	trialBytes = 4 << 10
	trialEvery = 8 // copies
	// Plain stores were measured at 3 times the cost of uncached ones within a
	// chiplet, where the reader wins that back, and at 14 times between two.
	farRatio = 6
)

// Sharer copies data into memory that another process will read. The zero value copies plainly.
//
// A plain store first takes its line from the last reader's cache. Between
// sockets or chiplets that is much slower than going past the caches. Threads
// and virtual CPUs move, so a Sharer keeps timing both ways.
type Sharer struct {
	timing   bool
	distance int // above 0 while uncached stores are used
	copies   uint
	uncached *uint64
}

// NewSharer returns a Sharer for a value of variable shm_uncached. It counts the bytes that go past the caches.
func NewSharer(mode string, uncached *uint64) Sharer {
	if mode == "on" {
		return Sharer{distance: 1, uncached: uncached}
	}
	return Sharer{timing: mode == "auto", uncached: uncached}
}

// Copy copies from into the start of to, which must not overlap it.
func (s *Sharer) Copy(to, from []byte) {
	if len(from) < 2*trialBytes {
		copy(to, from)
		return
	}
	to = to[:len(from)]
	if s.copies++; s.timing && s.copies%trialEvery == 0 {
		s.try(to, from)
		to, from = to[2*trialBytes:], from[2*trialBytes:]
	}
	if s.distance > 0 {
		*s.uncached += uint64(len(from))
		copyUncached(to, from)
	} else {
		copy(to, from)
	}
}

// try copies the first two trialBytes. It takes two trials to overturn a settled choice, since one may be interrupted.
func (s *Sharer) try(to, from []byte) {
	start := time.Now()
	copyUncached(to[:trialBytes], from[:trialBytes])
	uncached := time.Since(start)
	copy(to[trialBytes:2*trialBytes], from[trialBytes:])
	if plain := time.Since(start) - uncached; plain > farRatio*uncached {
		s.distance = min(s.distance+1, 2)
	} else {
		s.distance = max(s.distance-1, -1)
	}
}

func copyUncached(to, from []byte) {
	head := copy(to[:min(len(to), int(-uintptr(unsafe.Pointer(unsafe.SliceData(to)))%lineBytes))], from)
	tail := len(from) - (len(from)-head)%lineBytes
	copyLinesUncached(to[head:tail], from[head:tail])
	copy(to[tail:], from[tail:])
}
