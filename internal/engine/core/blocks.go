package core

import (
	"encoding/binary"
	"fmt"
	"math"

	"github.com/troupe/troupe/internal/network/wire"
	"github.com/troupe/troupe/internal/sched"
)

// Blocks are the buffers of a collective in which each block has a length of
// its own. A schedule sees a block as one element. Dst may end up with blocks of Src.
type Blocks struct {
	Src, Dst [][]byte
	// Merge combines two blocks, in a reduction.
	Merge func(a, b []byte) ([]byte, error)
}

func (x *collective) blocksOf(s sched.Span) [][]byte {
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

func (x *collective) mergeBlocks(step *sched.Step) {
	to, a, b := x.blocksOf(step.To), x.blocksOf(step.From), x.blocksOf(step.With)
	for i := range to {
		merged, err := x.merge(a[i], b[i])
		if err != nil {
			x.fail(err)
			return
		}
		to[i] = merged
	}
}

// Several blocks travel each behind its length, padded so that all stay aligned. One travels as it is.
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

func pack(blocks [][]byte) []byte {
	if len(blocks) == 1 {
		return blocks[0]
	}
	total := 0
	for _, block := range blocks {
		total += wordBytes + padded(len(block))
	}
	packed := make([]byte, 0, total)
	for _, block := range blocks {
		packed = append(binary.NativeEndian.AppendUint64(packed, uint64(len(block))), block...)
		packed = packed[:padded(len(packed))]
	}
	return packed
}

func unpack(blocks [][]byte, packed []byte) error {
	if len(blocks) == 1 {
		blocks[0] = packed
		return nil
	}
	for i := range blocks {
		if len(packed) < wordBytes || len(packed)%wordBytes != 0 || binary.NativeEndian.Uint64(packed) > uint64(len(packed)-wordBytes) {
			return fmt.Errorf("%w: block %d of %d is cut short", wire.ErrBadFrame, i, len(blocks))
		}
		end := wordBytes + int(binary.NativeEndian.Uint64(packed))
		blocks[i], packed = packed[wordBytes:end:end], packed[padded(end):]
	}
	return nil
}
