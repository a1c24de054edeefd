//go:build !purego

package kernel

import (
	"reflect"
	"unsafe"

	"golang.org/x/sys/cpu"
)

//go:generate go run ./gen -out avx2_amd64.s -pkg kernel

const vectorBytes = 32

// Vectorised reports whether Sum, Min and Max use vector instructions.
func Vectorised() bool { return cpu.X86.HasAVX2 }

// accelerate leaves to the portable kernels only what doesn't fill a vector.
func accelerate(kinds, vector byKind) byKind {
	for kind, bulk := range vector {
		if bulk != nil && Vectorised() {
			kinds[kind] = inBlocks(preemptible(bulk), vectorBytes, kinds[kind], int(basicSizes[kind]))
		}
	}
	return kinds
}

// preemptible returns to Go between pieces. The runtime can't interrupt
// assembly, so one long call would hold up the host's garbage collector.
func preemptible(bulk Func) Func {
	const piece = 256 << 10
	return func(dst, a, b unsafe.Pointer, vectors int) {
		for ; vectors > piece/vectorBytes; vectors -= piece / vectorBytes {
			bulk(dst, a, b, piece/vectorBytes)
			dst, a, b = unsafe.Add(dst, piece), unsafe.Add(a, piece), unsafe.Add(b, piece)
		}
		bulk(dst, a, b, vectors)
	}
}

func vectorSum(portable byKind) byKind {
	return accelerate(portable, byKind{
		reflect.Int32: sumInt32, reflect.Uint32: sumInt32,
		reflect.Int64: sumInt64, reflect.Uint64: sumInt64,
		reflect.Int: sumInt64, reflect.Uint: sumInt64, reflect.Uintptr: sumInt64,
		reflect.Float32: sumFloat32, reflect.Complex64: sumFloat32,
		reflect.Float64: sumFloat64, reflect.Complex128: sumFloat64,
	})
}

func vectorMin(portable byKind) byKind {
	return accelerate(portable, byKind{
		reflect.Int32: minInt32, reflect.Int64: minInt64, reflect.Int: minInt64,
		reflect.Float32: minFloat32, reflect.Float64: minFloat64,
	})
}

func vectorMax(portable byKind) byKind {
	return accelerate(portable, byKind{
		reflect.Int32: maxInt32, reflect.Int64: maxInt64, reflect.Int: maxInt64,
		reflect.Float32: maxFloat32, reflect.Float64: maxFloat64,
	})
}

// The generated loops. Each counts in vectors, not elements.

func sumInt32(dst, a, b unsafe.Pointer, vectors int)
func sumInt64(dst, a, b unsafe.Pointer, vectors int)
func sumFloat32(dst, a, b unsafe.Pointer, vectors int)
func sumFloat64(dst, a, b unsafe.Pointer, vectors int)
func minInt32(dst, a, b unsafe.Pointer, vectors int)
func minInt64(dst, a, b unsafe.Pointer, vectors int)
func minFloat32(dst, a, b unsafe.Pointer, vectors int)
func minFloat64(dst, a, b unsafe.Pointer, vectors int)
func maxInt32(dst, a, b unsafe.Pointer, vectors int)
func maxInt64(dst, a, b unsafe.Pointer, vectors int)
func maxFloat32(dst, a, b unsafe.Pointer, vectors int)
func maxFloat64(dst, a, b unsafe.Pointer, vectors int)
