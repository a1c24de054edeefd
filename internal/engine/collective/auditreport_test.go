package collective

import (
	"errors"
	"testing"

	"github.com/troupe/troupe/internal/kernel"
	"github.com/troupe/troupe/internal/network/wire"
)

func FuzzDecodeReport(f *testing.F) {
	whole := (&Report{{recent: make([]reportedCall, 2)}}).Encode()
	f.Add(whole)
	f.Add(whole[:len(whole)-1])
	f.Add(whole[:len(whole)/2])
	f.Fuzz(func(t *testing.T, encoded []byte) {
		merged, err := mergeEncodedReports(encoded, whole, kernel.Weights{})
		if err != nil {
			if !errors.Is(err, wire.ErrBadFrame) {
				t.Fatal(err)
			}
			return
		}
		if _, err := DecodeReport(merged); err != nil {
			t.Fatalf("a merged report can't be read: %v", err)
		}
	})
}
