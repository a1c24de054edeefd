package collective

import (
	"maps"
	"math/rand/v2"
	"testing"
)

func TestKeyStatesBehaveLikeAMap(t *testing.T) {
	random, want := rand.New(rand.NewPCG(3, 4)), map[int64]keyState{}
	var states keyStates
	for step := range 50_000 {
		key := random.Int64N(1+int64(step%3000)) << (step / 10_000 * 12)
		switch choice := random.IntN(1000); {
		case choice == 0:
			states.compact(random.IntN(100))
			got := map[int64]keyState{}
			for key, state := range states.all {
				got[key] = *state
			}
			if !maps.Equal(got, want) {
				t.Fatalf("step %d: it has %d keys, want %d, or other states", step, len(got), len(want))
			}
		case choice < 500:
			states.remove(key, random.IntN(8))
			delete(want, key)
		default:
			want[key] = keyState{next: uint32(step)}
			states.set(key, want[key])
		}
		wanted, present := want[key]
		if got, known := states.lookup(key); got != wanted || known != present || states.live != len(want) {
			t.Fatalf("step %d: key %d has %v, want %v", step, key, got, wanted)
		}
	}
}
