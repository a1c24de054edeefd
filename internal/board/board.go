// Package board runs the direct collectives, among ranks that share memory.
// It has no goroutine, and imports only sys and pure packages.
//
// Each rank owns a few slots that it alone writes. A collective goes in rounds,
// numbered after its sequence number. In a round a rank offers data by stamping
// a slot, and reads the slots that others have stamped. It reuses a slot once
// every other rank has moved past the stamp in it. So a rank that leaves with
// an error, or dies, leaves nothing that a later collective could mistake.
//
// Data is copied into the slot, unless the ranks share an address space and it
// is long. Then the slot only says that the rank's buffer is on loan.
package board

import (
	"sync/atomic"
	"unsafe"

	"github.com/troupe/troupe/internal/network/transport/ring"
	"github.com/troupe/troupe/internal/network/wire"
)

const (
	lineBytes = 64
	// Processors fetch lines in pairs, so words that different ranks write lie this far apart.
	apart       = 2 * lineBytes
	slots       = 4
	inlineBytes = lineBytes - 16
	roundBits   = 28
	// copiedBytes is the most that ranks of one process copy rather than lend.
	copiedBytes = 2 << 10
)

// A mark is a sequence number and a round. Marks wrap, so only before compares them.
type mark = uint64

func before(a, b mark) bool { return int64(a-b) < 0 }

type header struct {
	seated   atomic.Int32
	decision atomic.Int32
	sleepers atomic.Int32
	_        [apart - 12]byte
}

type slot struct {
	stamp     atomic.Uint64
	hash      uint64
	inline    [inlineBytes]byte
	signature wire.Signature // fills the second line
}

var _ [apart]byte = [unsafe.Sizeof(slot{})]byte{}

type desk struct {
	position atomic.Uint64 // the rank has read all that it will of earlier marks
	_        [apart - 8]byte
	awaits   atomic.Int32 // while it sleeps, the rank that it waits for, plus one
	_        [apart - 4]byte
	slots    [slots]slot
}

// Board is the memory that the ranks of one communicator share.
type Board struct {
	header     *header
	desks      []desk
	staging    []byte
	slotBytes  int
	chunkBytes int
	loans      []loan // nil unless the ranks share an address space
}

func deskBytes(size int) int {
	const page = 4 << 10
	return (int(unsafe.Sizeof(header{})) + size*int(unsafe.Sizeof(desk{})) + page - 1) &^ (page - 1)
}

// SharedChunk returns the chunk for a segment. It shrinks as the ranks grow from 4 to 16, to save memory.
func SharedChunk(size, chunkBytes int) int {
	return max(chunkBytes*4/min(max(size, 4), 16)&^(lineBytes-1), lineBytes)
}

// Bytes is how much zeroed memory [InSegment] needs.
func Bytes(size, chunkBytes int) int { return deskBytes(size) + size*slots*chunkBytes }

// InSegment returns the board in memory that several processes have mapped.
func InSegment(memory []byte, size, chunkBytes int) *Board {
	return &Board{
		header:  (*header)(unsafe.Pointer(&memory[0])),
		desks:   unsafe.Slice((*desk)(unsafe.Pointer(&memory[unsafe.Sizeof(header{})])), size),
		staging: memory[deskBytes(size):], slotBytes: chunkBytes, chunkBytes: chunkBytes,
	}
}

// InProcess returns a new board for ranks of one process.
func InProcess(size, chunkBytes int) *Board {
	b := InSegment(ring.Allocate(Bytes(size, copiedBytes)), size, copiedBytes)
	b.chunkBytes, b.loans = chunkBytes, make([]loan, size)
	return b
}

const (
	undecided = iota
	inUse
	unused
)

// Arrive says that one more rank has the board.
func (b *Board) Arrive() {
	if int(b.header.seated.Add(1)) == len(b.desks) {
		b.header.decision.CompareAndSwap(undecided, inUse)
	}
}

// Decide reports whether all ranks arrived before any asked. All get the same answer.
func (b *Board) Decide() bool {
	b.header.decision.CompareAndSwap(undecided, unused)
	return b.header.decision.Load() == inUse
}

func (b *Board) staged(rank, index int) []byte {
	return b.staging[(rank*slots+index)*b.slotBytes:][:b.slotBytes]
}
