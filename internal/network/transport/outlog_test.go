package transport

import (
	"bytes"
	"math/rand/v2"
	"testing"
)

// noise returns up to most bytes, and more often few than many.
func noise(random *rand.Rand, most int) []byte {
	data := make([]byte, random.IntN(1+most>>random.IntN(16)))
	var seed [32]byte
	seed[0], seed[1] = byte(random.Uint32()), byte(random.Uint32())
	_, _ = rand.NewChaCha8(seed).Read(data)
	return data
}

func TestTheLogAgreesWithAPlainSlice(t *testing.T) {
	for seed := range seeds(120) {
		random := rand.New(rand.NewPCG(seed, 0))
		between := func(low, high uint64) uint64 { return min(high, low+random.Uint64N(2*(high-low)+1)) }
		var (
			log  outLog
			all  []byte
			lent = map[uint64][]byte{} // by where each ends
		)
		for step := range 300 {
			switch action, data := random.IntN(10), noise(random, 3*blockBytes); {
			case action < 2:
				all = append(all, data...)
				log.append(data)
				clear(data)
			case action == 2 && len(data) > 0:
				all = append(all, data...)
				log.borrow(data)
				lent[log.end] = data
			case action == 3 && len(data) > 0:
				all = append(all, data...)
				log.keep(log.borrow(data))
				clear(data)
			case action < 8 && log.written < log.end:
				buffers := log.unwritten(make([][]byte, 0, 1+random.IntN(4)))
				next := bytes.Join(buffers, nil)
				if len(buffers[0]) == 0 || !bytes.HasPrefix(all[log.written:], next) {
					t.Fatalf("seed %d, step %d: wrong bytes at %d", seed, step, log.written)
				}
				log.written = between(log.written, log.written+uint64(len(next)))
			case action == 8:
				log.acknowledge(between(log.acked, log.written))
			case action == 9:
				if log.resume(log.end+1) || log.resume(log.acked-1) || !log.resume(between(log.acked, log.written)) {
					t.Fatalf("seed %d, step %d: it should resume only from %d to %d", seed, step, log.acked, log.end)
				}
			}
			for end, data := range lent {
				if end <= log.acked {
					clear(data)
					delete(lent, end)
				}
			}
		}
		if !log.resume(uint64(len(all))) || len(log.parts) > 0 || log.spareBytes > maxSpareBytes {
			t.Fatalf("seed %d: %d parts and %d spare bytes are left", seed, len(log.parts), log.spareBytes)
		}
	}
}

func TestAcknowledgingALongLogMovesEachPartOnce(t *testing.T) {
	const parts = 200_000
	var log outLog
	for range parts {
		log.borrow([]byte{1})
	}
	log.written = log.end
	moved := 0
	for upTo := uint64(1); upTo <= parts && moved <= parts; upTo++ {
		before := len(log.parts)
		log.acknowledge(upTo)
		if len(log.parts) != before {
			moved += len(log.parts)
		}
	}
	if moved > parts || len(log.parts) > 0 {
		t.Errorf("%d parts were moved, and %d are left", moved, len(log.parts))
	}
}
