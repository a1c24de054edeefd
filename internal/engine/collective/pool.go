package collective

import (
	"math/bits"
	"slices"

	"github.com/troupe/troupe/internal/network/transport/ring"
)

const (
	mostPooled = 256
	// leastPoolBytes may be kept even by a rank that has never needed so much at once.
	leastPoolBytes = 1 << 20
)

// pool keeps a rank's scratch buffers between calls. It holds no more than twice what
// its calls have needed at one time, and the rank empties it a while after a burst.
type pool struct {
	spare               [][]byte // the longest unused first
	spareBytes          int
	usedBytes, peakUsed int
}

// get returns a buffer that starts on a cache line, and holds anything. Give it back with put.
func (p *pool) get(bytes int) []byte {
	if bytes == 0 {
		return nil
	}
	best := -1
	for i, buffer := range slices.Backward(p.spare) {
		if cap(buffer) >= bytes && cap(buffer)/2 <= max(bytes, 4<<10) {
			best = i
			break
		}
	}
	var buffer []byte
	if best >= 0 {
		buffer = p.spare[best]
		p.spare = slices.Delete(p.spare, best, best+1)
		p.spareBytes -= cap(buffer)
	} else {
		// Rounding up, by at most an eighth, lets lengths that vary a little share a buffer.
		step := 1 << max(bits.Len(uint(bytes))-4, 6)
		buffer = slices.Clip(ring.Allocate((bytes + step - 1) &^ (step - 1)))
	}
	p.usedBytes += cap(buffer)
	p.peakUsed = max(p.peakUsed, p.usedBytes)
	return buffer[:bytes]
}

func (p *pool) put(buffer []byte) {
	if cap(buffer) == 0 {
		return
	}
	p.usedBytes -= cap(buffer)
	p.spare, p.spareBytes = append(p.spare, buffer), p.spareBytes+cap(buffer)
	for len(p.spare) > mostPooled || p.spareBytes > max(2*p.peakUsed, leastPoolBytes) {
		p.spareBytes -= cap(p.spare[0])
		p.spare = slices.Delete(p.spare, 0, 1)
	}
}

func (p *pool) empty() { p.spare, p.spareBytes, p.peakUsed = nil, 0, p.usedBytes }
