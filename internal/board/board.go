// Package board lets a rank show data to several others through memory. It has no
// goroutine or clock, and none of its calls waits for another rank.
//
// Each rank owns one [Board] for all its communicators, and alone posts on it, through
// its [Poster]. A post takes the slot that follows from its call and round, so a reader
// polls one known cache line. Short data lies in that line, and longer data in the
// board's staging pages. Within a process, a slot may instead stand for a buffer on loan.
//
// Each reader has a row on the board, in which it acknowledges the posts that it is
// done with. A slot and its pages are reused only once all the post's readers have
// acknowledged it or have ended, so nobody reads memory that is being written. The
// poster looks at the rows only when it needs room, and then frees many slots at once.
//
// Having room is never promised. A poster that finds none sends messages instead,
// which is its caller's job, and recalls the posts that are in the way: a reader that
// will never want one then acknowledges it.
//
// A Poster and its [Peer]s belong to whoever runs their rank's mailbox. All that ranks
// share is ordered by the atomic words in the board. The one lock, Board.mu, is a leaf.
package board

import (
	"sync"
	"sync/atomic"
	"unsafe"

	"github.com/troupe/troupe/internal/network/transport/ring"
	"github.com/troupe/troupe/internal/network/wire"
)

const (
	lineBytes = 64
	// Processors fetch lines in pairs, so words that different ranks write lie this far apart.
	apart = 2 * lineBytes

	// Consecutive calls take consecutive lanes, and a call's rounds go through its lane's slots.
	lanes     = 16
	laneSlots = 4
	slots     = lanes * laneSlots // one for each bit of a mask
	pages     = 64                // likewise

	inlineBytes = lineBytes - 32
	// A slot's word is a stamp, which names the post, and in its low bits a ticket, which counts the slot's posts.
	ticketMask = 1<<12 - 1
	onLoan     = 1<<32 - 1 // in place of a slot's offset
)

type header struct {
	sleepers atomic.Int32  // rows whose asleep is set
	flags    atomic.Uint32 // a reader looks at them after each acknowledgement
	_        [apart - 8]byte
}

const (
	awaitsAcks = 1 << iota // the poster sleeps until a post has been read
	hasEvicted             // some reader has lost its row
)

// slot is written by the poster, its word last.
type slot struct {
	word           atomic.Uint64
	hash           uint64 // of the signature, which saves reading the second line
	offset, length uint32 // of the data, in the staging pages unless it fits inline
	// These two parts of the signature differ for each call with a key. Having them here saves writing the second line.
	use       uint32
	calls     [wire.Ledgers]uint16
	inline    [inlineBytes]byte
	signature wire.Signature
}

func (s *slot) wholeSignature() wire.Signature {
	signature := s.signature
	signature.Use, signature.Digests.Calls = s.use, s.calls
	return signature
}

// Hashes stand for a post's signature. Neither is 0.
type Hashes struct {
	Whole   uint64
	Lasting uint64 // leaves out its Use and its digests of calls
}

// row is one reader's part of a board.
type row struct {
	acks   [slots]atomic.Uint32 // the ticket of each slot's latest post that it is done with
	owner  atomic.Uint64        // the reader's id, or 0
	asleep atomic.Bool          // it wants to be woken by the next post for it
	_      [apart - 12]byte
}

var (
	_ [apart]byte     = [unsafe.Sizeof(slot{})]byte{}
	_ [3 * apart]byte = [unsafe.Sizeof(row{})]byte{}
)

// Loan is memory of the poster's that its readers use in place.
type Loan struct {
	Data   []byte
	Blocks [][]byte // instead, where each block has a length of its own
	pins   atomic.Int32
	_      [lineBytes - 52]byte
}

// Board is a process's handle on one rank's board.
type Board struct {
	header    *header
	slots     *[slots]slot
	staging   []byte
	pageBytes int

	rows []row // of a board that processes share

	// A board on the heap has loans, and makes a row for any reader.
	loans *[slots]Loan
	mu    sync.Mutex
	rowOf map[uint64]*row // under mu
}

// Shape is the size of a board that processes share. All must give the same.
type Shape struct {
	Readers   int
	PostBytes int // four posts of this length fit at once
}

func (s Shape) pageBytes() int {
	const least = 4 << 10
	return max((4*s.PostBytes/pages+lineBytes-1)&^(lineBytes-1), least)
}

const frontBytes = int(unsafe.Sizeof(header{}) + slots*unsafe.Sizeof(slot{}))

// Bytes is how much zeroed memory [Mapped] needs.
func (s Shape) Bytes() int {
	return frontBytes + s.Readers*int(unsafe.Sizeof(row{})) + pages*s.pageBytes()
}

// Mapped returns the board in memory that several processes map.
func Mapped(memory []byte, shape Shape) *Board {
	b := within(memory, shape.pageBytes())
	b.rows = unsafe.Slice((*row)(unsafe.Pointer(&memory[frontBytes])), shape.Readers)
	return b
}

// OnHeap returns a new board for readers in this process. Each of its lanes can stage a post of postBytes.
func OnHeap(postBytes int) *Board {
	pageBytes := postBytes * lanes / pages
	b := within(ring.Allocate(frontBytes+pages*pageBytes), pageBytes)
	b.loans, b.rowOf = new([slots]Loan), map[uint64]*row{}
	return b
}

func within(memory []byte, pageBytes int) *Board {
	return &Board{
		header:  (*header)(unsafe.Pointer(&memory[0])),
		slots:   (*[slots]slot)(unsafe.Pointer(&memory[unsafe.Sizeof(header{})])),
		staging: memory[len(memory)-pages*pageBytes:], pageBytes: pageBytes,
	}
}

// findRow returns the row of a reader, or nil if it has yet to take one.
func (b *Board) findRow(id uint64) *row {
	if b.loans != nil {
		return b.takeRow(id) // a reader in this process needs no mapping, so the poster may act for it
	}
	for i := range b.rows {
		if b.rows[i].owner.Load() == id {
			return &b.rows[i]
		}
	}
	return nil
}

// takeRow gives a reader a row, or returns nil if there is none left.
func (b *Board) takeRow(id uint64) *row {
	for i := range b.rows {
		if b.rows[i].owner.CompareAndSwap(0, id) {
			return &b.rows[i]
		}
	}
	if b.loans == nil {
		return nil
	}
	b.mu.Lock()
	defer b.mu.Unlock()
	if b.rowOf[id] == nil {
		b.rowOf[id] = new(row)
		b.rowOf[id].owner.Store(id)
	}
	return b.rowOf[id]
}

// Call names a collective, as the rank that posts for it sees it.
type Call struct {
	Context uint64
	Tag     int64
	Source  int32 // the poster's rank
	Channel wire.Channel
}

// Address is where a post lies, and how it is known there.
type Address struct {
	stamp uint64
	slot  uint
}

// Origin is what the addresses of one call's posts have in common.
type Origin struct {
	stamp uint64
	lane  uint
}

// Origin returns what the addresses of the call's posts follow from.
func (c *Call) Origin() Origin {
	return Origin{c.Context + uint64(c.Tag)*0x9e3779b97f4a7c15 + uint64(c.Channel)*0xc2b2ae3d27d4eb4f, uint(c.Context+uint64(c.Tag)) % lanes}
}

// At returns the address of the posts of a round. readers is any number that stands for who reads them.
func (o Origin) At(round, readers int) Address {
	stamp := o.stamp + uint64(round)*0xd6e8feb86659fd93 + uint64(readers)*0xa0761d6478bd642f
	// One round's slots are neighbours, so that a line of acknowledgements serves many short calls.
	return Address{stamp&^ticketMask | 1<<63, uint(round)%laneSlots*lanes + o.lane}
}
