package match

import (
	"fmt"
	"math/rand/v2"
	"slices"
	"testing"
)

type matcher interface {
	Add(*Entry[int])
	Remove(*Entry[int])
	Find(Key) *Entry[int]
	Len() int
}

func randomKey(random *rand.Rand, spread int64, wild bool) Key {
	key := Key{random.Int64N(spread), random.Int64N(spread)}
	if wild {
		key = key.in(max(exact, random.IntN(2*lists)-lists))
	}
	return key
}

func TestQueuesAgreeWithALinearSearch(t *testing.T) {
	for seed := range uint64(200) {
		random := rand.New(rand.NewPCG(seed, 0))
		spread, holdsPatterns := 1+random.Int64N(8), seed%2 == 0
		var queue matcher = new(Messages[int])
		if holdsPatterns {
			queue = new(Receives[int])
		}
		var naive []*Entry[int]
		for step := range 2000 {
			filling := step/250%2 == 0
			at := -1
			switch choice := random.IntN(10); {
			case choice < 2 || filling && choice < 7:
				entry := &Entry[int]{Key: randomKey(random, spread, holdsPatterns), Value: step}
				queue.Add(entry)
				naive = append(naive, entry)
			case choice == 9 && len(naive) > 0:
				at = random.IntN(len(naive))
			default:
				key := randomKey(random, spread, !holdsPatterns)
				at = slices.IndexFunc(naive, func(e *Entry[int]) bool {
					return holdsPatterns && e.Key.Accepts(key) || !holdsPatterns && key.Accepts(e.Key)
				})
				if got := queue.Find(key); (got == nil) != (at < 0) || got != nil && got != naive[at] {
					t.Fatalf("seed %d, step %d: Find(%v) = %v, want entry %d", seed, step, key, got, at)
				}
			}
			if at >= 0 {
				queue.Remove(naive[at])
				naive = slices.Delete(naive, at, at+1)
			}
			if queue.Len() != len(naive) {
				t.Fatalf("seed %d, step %d: %d entries, want %d", seed, step, queue.Len(), len(naive))
			}
		}
	}
}

func BenchmarkFindBehindWaitingMessages(b *testing.B) {
	for _, waiting := range []int64{100, 100_000} {
		b.Run(fmt.Sprint(waiting), func(b *testing.B) {
			var queue Messages[int]
			for tag := range waiting {
				queue.Add(&Entry[int]{Key: Key{tag % 7, tag}})
			}
			newest := &Entry[int]{Key: Key{3, waiting}}
			queue.Find(newest.Key)
			for b.Loop() {
				queue.Add(newest)
				queue.Remove(queue.Find(newest.Key))
			}
		})
	}
}
