package board

import (
	"github.com/troupe/troupe/internal/kernel"
	"github.com/troupe/troupe/internal/network/wire"
	"github.com/troupe/troupe/internal/sched"
)

const (
	// wholeFoldBytes is the most that a rank reads to fold whole vectors itself,
	// rather than fold a slice and take a second round to trade the results.
	wholeFoldBytes   = 8 << 10
	keptScratchBytes = 1 << 20
)

// Call is one rank's part in a collective, with buffers as package sched describes them.
type Call struct {
	Sequence     int64
	Signature    *wire.Signature // its digests take in the other ranks'
	Hash         uint64          // of the signature
	Kind         sched.Kind
	Root         int
	BlockBytes   int
	ElementBytes int
	Src, Dst     []byte
	InPlace      bool
	Apply        kernel.Func
}

// unit is the smallest part of a block that can be dealt with alone.
func (c *Call) unit() int {
	if c.Apply != nil {
		return max(c.ElementBytes, 1)
	}
	return 1
}

func (s *Seat) offeredBlocks(kind sched.Kind) int {
	if kind == sched.Alltoall || kind == sched.Scatter || kind == sched.ReduceScatter {
		return len(s.desks)
	}
	return 1
}

// Fits reports whether the board can carry a call. All ranks that agree on the call get the same answer.
func (s *Seat) Fits(c *Call) bool {
	blocks := s.offeredBlocks(c.Kind)
	return s.loans != nil || c.BlockBytes*blocks <= s.slotBytes ||
		c.unit()*blocks <= s.slotBytes && c.BlockBytes*blocks/s.slotBytes < 1<<(roundBits-4)
}

// Run runs a call that Fits. End must follow, even after a panic.
func (s *Seat) Run(c *Call) error {
	s.call, s.now, s.hash = c, mark(c.Sequence)<<roundBits, c.Hash|1
	s.publish(&s.own.position)
	blocks, width := s.offeredBlocks(c.Kind), c.BlockBytes
	fits := width*blocks <= s.slotBytes
	if s.lending = !fits && s.loans != nil; !fits && !s.lending {
		width = s.stripeBytes(blocks)
	}
	for t := (stripe{0, width}); ; s.advance() {
		s.begin(blocks, t)
		if err := s.round(t); err != nil {
			return err
		}
		t.offset += t.bytes
		if t.bytes = min(width, c.BlockBytes-t.offset); t.bytes == 0 {
			break
		}
	}
	if !s.lending {
		return nil
	}
	if s.advance(); s.lent {
		return s.awaitAll(s.now)
	}
	return nil
}

// stripeBytes keeps stripes on whole elements, and on whole lines where it can.
func (s *Seat) stripeBytes(blocks int) int {
	room, unit := s.slotBytes/blocks, s.call.unit()
	if room >= lineBytes*unit {
		unit *= lineBytes
	}
	return room / unit * unit
}

// End lets go of all buffers, this rank's and the others'.
func (s *Seat) End() {
	if s.lending {
		s.unpin()
		if s.lent {
			s.recall()
		}
		if len(s.scratch) > keptScratchBytes {
			s.scratch = nil
		}
	}
	if s.call != nil && s.call.Apply != nil {
		clear(s.views)
	}
	s.call = nil
}

func (s *Seat) round(t stripe) error {
	c, size := s.call, len(s.desks)
	isRoot := s.rank == c.Root
	switch c.Kind {
	case sched.Bcast:
		if isRoot {
			return s.offer(c.Dst, 1, t, -1)
		}
		return s.fetch(t.of(c.Dst), c.Root, 0)
	case sched.Scatter:
		if isRoot {
			err := s.offer(c.Src, size, t, s.rank)
			copy(t.of(c.Dst), t.of(s.block(c.Src, s.rank)))
			return err
		}
		return s.fetch(t.of(c.Dst), c.Root, s.rank*s.stride)
	case sched.Gather:
		if isRoot {
			return s.collect(t, c.Src, 0)
		}
		return s.offer(c.Src, 1, t, -1)
	case sched.Barrier, sched.Allgather:
		if err := s.offer(c.Src, 1, t, -1); err != nil {
			return err
		}
		return s.collect(t, c.Src, 0)
	case sched.Alltoall:
		if err := s.offer(c.Src, size, t, s.rank); err != nil {
			return err
		}
		return s.collect(t, s.block(c.Src, s.rank), s.rank*s.stride)
	case sched.ReduceScatter:
		if err := s.offer(c.Src, size, t, s.rank); err != nil {
			return err
		}
		return s.fold(t.of(c.Dst), t.of(s.block(c.Src, s.rank)), size, s.rank*s.stride)
	case sched.Scan:
		return s.scan(t, s.rank+1)
	case sched.Exscan:
		return s.scan(t, s.rank)
	}
	return s.reduce(t, c.Kind == sched.Allreduce, isRoot)
}

func (s *Seat) block(buffer []byte, rank int) []byte { return buffer[rank*s.call.BlockBytes:] }

// collect fills each rank's block of Dst from an offset in its offer.
func (s *Seat) collect(t stripe, own []byte, offset int) error {
	size := len(s.desks)
	copy(t.of(s.block(s.call.Dst, s.rank)), t.of(own))
	for peer := s.rank + 1; peer < s.rank+size; peer++ {
		from := peer
		if from >= size {
			from -= size
		}
		if err := s.fetch(t.of(s.block(s.call.Dst, from)), from, offset); err != nil {
			return err
		}
	}
	s.floor = s.now
	return nil
}

func (s *Seat) scan(t stripe, ranks int) error {
	c := s.call
	if s.rank < len(s.desks)-1 {
		operand := c.Src
		if s.lending && c.InPlace {
			operand = grown(&s.scratch, len(c.Src))
			copy(operand, c.Src)
		}
		if err := s.offer(operand, 1, t, -1); err != nil || ranks == 0 {
			return err
		}
	}
	return s.fold(t.of(c.Dst), t.of(c.Src), ranks, 0)
}

func (s *Seat) reduce(t stripe, everywhere, isRoot bool) error {
	c, size := s.call, len(s.desks)
	// A buffer on loan may be the lender's Dst, so it can be read whole only where the lender writes nothing.
	whole := (size == 2 || size*t.bytes <= wholeFoldBytes) && (!s.lending || !everywhere)
	wantsResult := everywhere || isRoot
	if !whole || everywhere || !isRoot {
		if err := s.offer(c.Src, 1, t, -1); err != nil {
			return err
		}
	}
	switch {
	case !whole:
		return s.reduceInSlices(t, wantsResult)
	case wantsResult:
		return s.fold(t.of(c.Dst), t.of(c.Src), size, 0)
	}
	return nil
}

// reduceInSlices has each rank fold one slice of the stripe, and offer that in a second round.
func (s *Seat) reduceInSlices(t stripe, wantsResult bool) error {
	c, size := s.call, len(s.desks)
	unit := c.unit()
	if t.bytes >= size*unit*lineBytes {
		unit *= lineBytes
	}
	width := (t.bytes + size*unit - 1) / (size * unit) * unit
	slice := func(rank int) stripe {
		start := min(rank*width, t.bytes)
		return stripe{t.offset + start, min(width, t.bytes-start)}
	}
	mine := slice(s.rank)
	var result []byte
	if wantsResult {
		result = mine.of(c.Dst)
	} else {
		result = grown(&s.scratch, mine.bytes)
	}
	if err := s.fold(result, mine.of(c.Src), size, mine.offset-t.offset); err != nil {
		return err
	}
	s.advance()
	s.begin(1, stripe{0, width})
	if err := s.offer(result, 1, stripe{0, mine.bytes}, -1); err != nil || !wantsResult {
		return err
	}
	for distance := 1; distance < size; distance++ {
		peer := (s.rank + distance) % size
		if err := s.fetch(slice(peer).of(c.Dst), peer, 0); err != nil {
			return err
		}
	}
	s.floor = s.now
	return nil
}
