package wire

import (
	"bytes"
	"errors"
	"strings"
	"testing"
	"unsafe"

	"github.com/troupe/troupe/faults"
	"github.com/troupe/troupe/internal/kernel"
	"github.com/troupe/troupe/internal/sched"
)

// A change here needs a new version in the handshake.
func TestTheLayoutIsFixed(t *testing.T) {
	var h Header
	got := [...]uintptr{
		unsafe.Offsetof(h.Length), unsafe.Offsetof(h.Kind), unsafe.Offsetof(h.Element), unsafe.Offsetof(h.Source),
		unsafe.Offsetof(h.Context), unsafe.Offsetof(h.Tag),
		uintptr(HeaderBytes), uintptr(TermsBytes), uintptr(SignatureBytes), uintptr(Vote), uintptr(CloseAck),
	}
	if want := [...]uintptr{4, 8, 12, 16, 24, 32, 40, 24, 64, 16, 67}; got != want {
		t.Errorf("got %v, want %v", got, want)
	}
}

var headers = []struct {
	Header
	valid bool
}{
	{Header{Kind: Eager}, true},
	{Header{Kind: Eager, Channel: Ordered, Length: uint32(MaxPayload)}, true},
	{Header{Kind: Eager, Length: uint32(MaxPayload) + 1}, false},
	{Header{Kind: Eager, Channel: Keyed, Length: uint32(SignatureBytes) - 1}, false},
	{Header{Kind: Eager, Channel: Channels, Length: 100}, false},
	{Header{Kind: Eager, Tag: -1}, false},
	{Header{Kind: Eager, Source: -1}, false},
	{Header{Kind: Offer, Length: uint32(TermsBytes), Starved: true}, true},
	{Header{Kind: Offer, Channel: Ordered, Length: uint32(TermsBytes)}, false},
	{Header{Kind: Accept}, true},
	{Header{Kind: Accept, Length: 16}, false},
	{Header{Kind: Data, Length: 1 << 31}, false},
	{Header{Kind: Inquiry}, false},
	{Header{Kind: Passed}, true},
	{Header{Kind: Done, Length: 1}, false},
	{Header{Kind: CloseAck}, true},
	{Header{Kind: Lend, Length: uint32(TermsBytes)}, true},
	{Header{Kind: Lend}, false},
	{Header{Kind: Returned}, true},
	{Header{Kind: Returned + 1}, false},
	{Header{}, false},
}

func TestParseHeader(t *testing.T) {
	for _, c := range headers {
		var got Header
		if err := ParseHeader(&got, Bytes(&c.Header)); (err == nil) != c.valid || got != c.Header {
			t.Errorf("%+v came as %+v, %v", c.Header, got, err)
		}
	}
}

func FuzzParseHeader(f *testing.F) {
	for _, c := range headers {
		f.Add(bytes.Clone(Bytes(&c.Header)))
	}
	f.Add(bytes.Repeat([]byte{2}, HeaderBytes))
	f.Fuzz(func(t *testing.T, input []byte) {
		encoded := make([]byte, HeaderBytes)
		copy(encoded, input)
		var h Header
		if err := ParseHeader(&h, encoded); err != nil {
			if !errors.Is(err, ErrBadFrame) {
				t.Fatal(err)
			}
			return
		}
		// What the engine and the links rely on without looking.
		signed := (h.Kind == Eager || h.Kind == Offer) && h.Channel != PointToPoint
		if !bytes.Equal(Bytes(&h), encoded) || h.Length > uint32(MaxPayload) || h.Channel >= Channels ||
			encoded[unsafe.Offsetof(h.Starved)] > 1 || signed && int(h.Length) < SignatureBytes {
			t.Fatalf("%x passed as %+v", encoded, h)
		}
	})
}

func FuzzSignature(f *testing.F) {
	f.Add([]byte{})
	f.Add(bytes.Repeat([]byte{0xff}, SignatureBytes))
	f.Add(append(bytes.Repeat([]byte{0xff}, 18), 0, 0))
	f.Fuzz(func(t *testing.T, encoded []byte) {
		var theirs Signature
		copy(Bytes(&theirs), encoded)
		if err := Mismatch(0, new(Signature), 1, &theirs); !errors.Is(err, faults.ErrMismatch) {
			t.Fatal(err)
		}
	})
}

func TestAMismatchShowsBothCalls(t *testing.T) {
	element, _ := kernel.ElementOf[float64]()
	ours := Signature{Kind: sched.Reduce, Count: 3, Root: 2, Element: element.Code, Form: Nonblocking}
	ours.Operator.Set("Sum")
	text := Mismatch(4, &ours, 5, &Signature{Purpose: ForSplit}).Error()
	for _, want := range []string{`rank 4 called nonblocking reduce of 3 × float64 with operator "Sum" at root 2`, "rank 5 called Split"} {
		if !strings.Contains(text, want) {
			t.Errorf("%q lacks %q", text, want)
		}
	}
}

func TestEveryBitOfASignatureCountsInItsHash(t *testing.T) {
	seen := map[uint64]bool{new(Signature).Hash(): true}
	for bit := range 8 * SignatureBytes {
		var s Signature
		Bytes(&s)[bit/8] = 1 << (bit % 8)
		if seen[s.Hash()] {
			t.Errorf("bit %d gives a hash that was seen before", bit)
		}
		seen[s.Hash()] = true
	}
}

func TestLongOperatorNamesStayApart(t *testing.T) {
	var a, b OperatorName
	a.Set(strings.Repeat("x", 50) + "a")
	b.Set(strings.Repeat("x", 50) + "b")
	if a == b {
		t.Errorf("both are %q", a)
	}
}
