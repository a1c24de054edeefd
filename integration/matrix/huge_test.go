package matrix

import (
	"hash/crc32"
	"math"
	"math/rand/v2"
	"runtime/debug"
	"testing"

	"github.com/troupe/troupe/coll"
	"github.com/troupe/troupe/internal/sched"
)

// TestHuge moves one byte more than 32 signed bits can count.
func TestHuge(t *testing.T) {
	if !*huge || math.MaxInt == math.MaxInt32 {
		t.Skip("it needs a 64-bit machine with 10 GiB of memory, and the flag -huge")
	}
	for _, over := range transports {
		if over.regular.processes == 0 {
			continue
		}
		t.Run(over.name, func(t *testing.T) {
			defer debug.FreeOSMemory()
			l := layout{2, 1}
			if over.regular.processes == 1 {
				l = layout{1, 2}
			}
			over.run(t, l, nil, []scenario{{"bcast and scatter", hugeCollectives}})
		})
	}
}

func hugeCollectives(r *rank, _ *sampler) {
	length := min(1<<31+1, math.MaxInt)
	var src []byte
	sums := make([]uint32, r.Size())
	if r.Rank() == 0 {
		src = make([]byte, r.Size()*length)
		_, _ = rand.NewChaCha8([32]byte{}).Read(src) // it never fails
		sums = fromEach(r, func(rank int) uint32 { return crc32.ChecksumIEEE(src[rank*length:][:length]) })
	}
	r.ok(coll.Bcast(r.ctx, r.Comm, sums, 0))
	dst := make([]byte, length)
	for _, algorithm := range algorithms() {
		x := trial{algorithm: algorithm, count: length, element: octets.name}
		switch r.doing = x; algorithm.Kind {
		case sched.Bcast:
			if clear(dst); r.Rank() == 0 {
				copy(dst, src)
			}
			r.ok(call(r, x, dst, nil, nil))
			same(r, "the checksum", crc32.ChecksumIEEE(dst), sums[0])
		case sched.Scatter:
			clear(dst)
			r.ok(call(r, x, dst, src, nil))
			same(r, "the checksum", crc32.ChecksumIEEE(dst), sums[r.Rank()])
		}
	}
}
