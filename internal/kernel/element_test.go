package kernel

import (
	"errors"
	"hash/fnv"
	"strings"
	"testing"
	"time"
	"unsafe"

	"github.com/troupe/troupe/faults"
)

func codeOf[T any](t *testing.T) uint32 {
	t.Helper()
	var zero T
	element, err := ElementOf[T]()
	if err != nil || element.Size != int(unsafe.Sizeof(zero)) {
		t.Fatalf("%T: got %+v, %v", zero, element, err)
	}
	if allocs := testing.AllocsPerRun(10, func() { _, _ = ElementOf[T]() }); allocs != 0 {
		t.Errorf("%T: %v allocations", zero, allocs)
	}
	return element.Code
}

func TestCodesFollowStructure(t *testing.T) {
	type point struct{ X, Y int64 }
	if codeOf[point](t) != codeOf[struct{ X, Y time.Duration }](t) || CodeName(codeOf[time.Duration](t)) != "int64" {
		t.Error("a type's name changes its code")
	}
	seen := map[string]bool{}
	for _, code := range []uint32{
		0, CodeValue, codeOf[bool](t), codeOf[byte](t), codeOf[int](t), codeOf[int64](t), codeOf[float64](t),
		codeOf[complex128](t), codeOf[point](t), codeOf[struct{ Y, X int64 }](t), codeOf[struct{ X, Y uint64 }](t),
		codeOf[[2]int64](t), codeOf[[2][3]int8](t), codeOf[[3][2]int8](t), codeOf[struct{}](t),
	} {
		if seen[CodeName(code)] {
			t.Errorf("two types are called %s", CodeName(code))
		}
		seen[CodeName(code)] = true
	}
}

func TestCodesNeverChange(t *testing.T) {
	hash := fnv.New32a()
	hash.Write([]byte("(25 8 A 0(17 8 2(13 4)))"))
	if codeOf[float64](t) != 14 || codeOf[struct{ A [2]float32 }](t) != hash.Sum32()|composite {
		t.Error("programs built earlier would disagree on a code")
	}
}

func TestPointersAreRefused(t *testing.T) {
	for i, describe := range []func() (Element, error){
		ElementOf[string], ElementOf[*int], ElementOf[[]byte], ElementOf[any], ElementOf[map[int]int], ElementOf[func()],
		ElementOf[chan int], ElementOf[unsafe.Pointer], ElementOf[time.Time], ElementOf[[2]struct{ Name string }],
	} {
		if _, err := describe(); !errors.Is(err, faults.ErrArgument) || !strings.Contains(err.Error(), "SendValue") {
			t.Errorf("type %d: got %v", i, err)
		}
	}
}

func BenchmarkElementOf(b *testing.B) {
	b.Run("basic", func(b *testing.B) {
		for b.Loop() {
			_, _ = ElementOf[time.Duration]()
		}
	})
	b.Run("struct", func(b *testing.B) {
		for b.Loop() {
			_, _ = ElementOf[struct{ X, Y float64 }]()
		}
	})
}
