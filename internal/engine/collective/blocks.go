package collective

import (
	"encoding/binary"
	"fmt"
	"math"
	"unsafe"

	"github.com/troupe/troupe/faults"
	"github.com/troupe/troupe/internal/board"
	"github.com/troupe/troupe/internal/engine/p2p"
	"github.com/troupe/troupe/internal/engine/p2p/message"
	"github.com/troupe/troupe/internal/kernel"
	"github.com/troupe/troupe/internal/network/wire"
	"github.com/troupe/troupe/internal/sched"
)

// Blocks are the buffers of a collective in which each block has a length of its own. A
// schedule sees a block as one element. Dst gets new memory, or may end up with blocks of Src.
type Blocks struct {
	Src, Dst [][]byte
	// Merge combines two blocks, in a reduction of values.
	Merge func(a, b []byte, weights kernel.Weights) ([]byte, error)

	// appends says that each block of Dst is filled in place instead, and grown only if it is too short.
	appends bool
}

func (x *operation) blocksOf(s sched.Span) [][]byte {
	switch {
	case s.Len == 0:
		return nil
	case s.Buffer == sched.Src:
		return x.Blocks.Src[s.Offset:][:s.Len]
	case s.Buffer == sched.Dst:
		return x.Blocks.Dst[s.Offset:][:s.Len]
	}
	return x.blocks[s.Offset:][:s.Len]
}

// fillsInPlace reports whether a span's blocks are the caller's own memory.
func (x *operation) fillsInPlace(s sched.Span) bool {
	return x.Blocks.appends && s.Buffer == sched.Dst
}

// setBlock gives the i-th block of a span data that lasts as long as the call.
func (x *operation) setBlock(s sched.Span, i int, data []byte) {
	if block := &x.blocksOf(s)[i]; x.fillsInPlace(s) {
		*block = append((*block)[:0], data...)
	} else {
		*block = data
	}
}

// copyBlock gives it a copy of data.
func (x *operation) copyBlock(s sched.Span, i int, data []byte) {
	if !x.fillsInPlace(s) {
		data = append([]byte(nil), data...)
	}
	x.setBlock(s, i, data)
}

func (x *operation) mergeBlocks(step *sched.Step, weights kernel.Weights) {
	to, a, b := x.blocksOf(step.To), x.blocksOf(step.From), x.blocksOf(step.With)
	for i := range to {
		merged, err := x.merge(a[i], b[i], weights)
		if err != nil {
			x.fail(err)
			return
		}
		to[i] = merged
	}
}

// hold returns a buffer that lasts as long as the call.
func (x *operation) hold(bytes int) []byte {
	buffer := x.self.pool.get(bytes)
	x.held = append(x.held, buffer)
	return buffer
}

// In a message, several blocks travel each behind its length, padded so that all stay aligned. One travels as it is.
const wordBytes = 8

func padded(bytes int) int { return (bytes + wordBytes - 1) &^ (wordBytes - 1) }

func packedLimit(blocks, blockLimit int) int {
	switch {
	case blocks <= 1:
		return blockLimit
	case blockLimit > math.MaxInt/blocks-2*wordBytes:
		return math.MaxInt
	}
	return blocks * (blockLimit + 2*wordBytes)
}

func (x *operation) pack(blocks [][]byte) []byte {
	if len(blocks) == 1 {
		return blocks[0]
	}
	total := 0
	for _, block := range blocks {
		total += wordBytes + padded(len(block))
	}
	packed := x.hold(total)[:0]
	var padding [wordBytes]byte
	for _, block := range blocks {
		packed = append(binary.NativeEndian.AppendUint64(packed, uint64(len(block))), block...)
		packed = append(packed, padding[:padded(len(block))-len(block)]...)
	}
	return packed
}

// Room implements message.Allocator. A lone block lands where it belongs.
func (x *operation) Room(op *message.Op, bytes int) []byte {
	to := x.target(op)
	switch {
	case !x.Blocks.appends:
	case to.Len != 1 || !x.fillsInPlace(to):
		return x.hold(bytes)
	case cap(x.blocksOf(to)[0]) >= bytes:
		return x.blocksOf(to)[0][:bytes]
	}
	return make([]byte, bytes)
}

func (x *operation) unpack(to sched.Span, packed []byte) error {
	if to.Len == 1 {
		x.blocksOf(to)[0] = packed
		return nil
	}
	for i := range to.Len {
		if len(packed) < wordBytes || len(packed)%wordBytes != 0 || binary.NativeEndian.Uint64(packed) > uint64(len(packed)-wordBytes) {
			return fmt.Errorf("%w: block %d of %d is cut short", wire.ErrBadFrame, i, to.Len)
		}
		end := wordBytes + int(binary.NativeEndian.Uint64(packed))
		x.setBlock(to, i, packed[wordBytes:end:end])
		packed = packed[padded(end):]
	}
	return nil
}

// On a board, the blocks follow a table of where each starts and the last ends, so that a reader finds its own at once.
const boundBytes = 4

// tableBytes keeps the blocks aligned, for an operator that reads them where they lie.
func tableBytes(blocks int) int { return padded((blocks + 1) * boundBytes) }

// postedBlock returns the i-th block of a post, or nothing if only this rank would read it.
func (x *operation) postedBlock(step *sched.Step, i int) []byte {
	if step.Layout.Stride > 0 && i/step.Layout.Stride == x.plan.Member {
		return nil
	}
	return x.blocksOf(step.From)[i]
}

func (x *operation) stagedBlockBytes(step *sched.Step) int {
	bytes := tableBytes(step.From.Len)
	for i := range step.From.Len {
		bytes += len(x.postedBlock(step, i))
	}
	return bytes
}

func (x *operation) stageBlocks(room []byte, step *sched.Step) {
	bound := tableBytes(step.From.Len)
	binary.NativeEndian.PutUint32(room, uint32(bound))
	for i := range step.From.Len {
		block := x.postedBlock(step, i)
		x.copyToShare(room[bound:], block)
		bound += len(block)
		binary.NativeEndian.PutUint32(room[(i+1)*boundBytes:], uint32(bound))
	}
}

// stagedBlock returns the i-th block of what stageBlocks has made, and whether there is one.
func stagedBlock(staged []byte, i int) (block []byte, ok bool) {
	if (i+2)*boundBytes > len(staged) {
		return nil, false
	}
	start, end := binary.NativeEndian.Uint32(staged[i*boundBytes:]), binary.NativeEndian.Uint32(staged[(i+1)*boundBytes:])
	if start > end || uint(end) > uint(len(staged)) {
		return nil, false
	}
	return staged[start:end], true
}

// readBlocks fills a span from a post's blocks, beginning with the first, and reports whether it could.
func (x *operation) readBlocks(to sched.Span, post board.Post, first int) bool {
	var loan *board.Loan
	if post.Lent() {
		loan = post.Pin()
		if loan == nil {
			return false
		}
		defer loan.Unpin()
	}
	for i := range to.Len {
		var block []byte
		ok := true
		if loan != nil {
			block = loan.Blocks[first+i]
		} else {
			block, ok = stagedBlock(post.Data(), first+i)
		}
		if ok && x.Element.IsValue() && len(block) > x.self.Settings.MaxValue {
			x.fail(fmt.Errorf("%w: the value takes %d bytes, more than variable max_value allows", faults.ErrTruncated, len(block)))
			return false
		}
		if !ok {
			return false
		}
		x.copyBlock(to, i, block)
	}
	return true
}

// Slice is the header of one of the caller's slices, whose elements hold no pointers.
type Slice struct {
	data     unsafe.Pointer
	len, cap int // in elements
}

// Slices returns the headers of blocks, in place.
func Slices[T any](blocks [][]T) []Slice {
	return unsafe.Slice((*Slice)(unsafe.Pointer(unsafe.SliceData(blocks))), len(blocks))
}

// Uneven is the buffers of a collective on slices of any length. Each of Dst is filled as by append(Dst[i][:0], block...).
type Uneven struct {
	Set      bool
	Src, Dst []Slice // without Src, the call's own Src is the one block, if it needs one; likewise Dst, in a reduction
}

// viewUneven makes Blocks of the caller's slices, in memory that the next call uses again.
func (x *operation) viewUneven() {
	b, size := &x.uneven, x.Element.Size
	b.Src, b.Dst, b.appends, x.Blocks = b.Src[:0], b.Dst[:0], true, b
	if x.Uneven.Src == nil {
		b.Src = append(b.Src, x.Src)
	}
	for _, s := range x.Uneven.Src {
		block := unsafe.Slice((*byte)(s.data), s.len*size)
		if size == 0 {
			block = p2p.EncodeLength(s.len)
		}
		b.Src = append(b.Src, block)
	}
	if x.Kind.Reduces() {
		b.Dst = append(b.Dst, x.Dst[:0])
	}
	for _, s := range x.Uneven.Dst {
		b.Dst = append(b.Dst, unsafe.Slice((*byte)(s.data), s.cap*size)[:0])
	}
}

// deliverUneven gives the caller's slices what has been received, if they are the call's Blocks.
func (x *operation) deliverUneven() {
	if x.Blocks != &x.uneven || x.Kind.Reduces() {
		return
	}
	size := x.Element.Size
	for i, block := range x.uneven.Dst {
		switch s := &x.Uneven.Dst[i]; {
		case len(block) == 0:
			s.len = 0
		case size == 0:
			length := p2p.DecodeLength(block)
			*s = Slice{unsafe.Pointer(&block[0]), length, max(s.cap, length)}
		default:
			*s = Slice{unsafe.Pointer(&block[0]), len(block) / size, cap(block) / size}
		}
	}
}
