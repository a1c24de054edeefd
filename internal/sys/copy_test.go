package sys

import (
	"bytes"
	"math/rand/v2"
	"testing"
)

func TestSharerCopiesAsCopyDoes(t *testing.T) {
	random, source := rand.New(rand.NewPCG(1, 2)), make([]byte, 4*trialBytes)
	_, _ = rand.NewChaCha8([32]byte{}).Read(source)
	for _, mode := range []string{"auto", "on", "off"} {
		var uncached uint64
		sharer := NewSharer(mode, &uncached)
		for range 2000 {
			from, offset := source[random.IntN(lineBytes):][:2*trialBytes-lineBytes+random.IntN(5*lineBytes)], random.IntN(lineBytes)
			got, want := make([]byte, 3*trialBytes), make([]byte, 3*trialBytes)
			copy(want[offset:], from)
			if sharer.Copy(got[offset:], from); !bytes.Equal(got, want) {
				t.Fatalf("%s: %d bytes at offset %d differ", mode, len(from), offset)
			}
		}
		if mode != "auto" && (uncached > 0) != (mode == "on") {
			t.Errorf("%s: %d bytes went past the caches", mode, uncached)
		}
	}
}
