//go:build !purego

package kernel

import (
	"reflect"
	"unsafe"

	"golang.org/x/sys/cpu"
)

//go:generate go run ./gen -out avx2_amd64.s -pkg kernel

const (
	vectorBytes = 32
	// piece is how many bytes a loop takes before it returns to Go. The runtime can't
	// interrupt assembly, so one long call would hold up the host's garbage collector.
	piece = 256 << 10
)

// Vectorised reports whether Sum, Min and Max use vector instructions.
func Vectorised() bool { return cpu.X86.HasAVX2 && cpu.X86.HasF16C }

// accelerate leaves to the portable kernels only what doesn't fill a vector.
func accelerate(kinds, vector byKind) byKind {
	for kind, bulk := range vector {
		if bulk != nil && Vectorised() {
			kinds[kind] = inBlocks(preemptible(bulk), vectorBytes, kinds[kind], int(basicSizes[kind]))
		}
	}
	return kinds
}

// preemptible returns to Go between pieces.
func preemptible(bulk Func) Func {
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
		float16Kind: sumFloat16, bfloat16Kind: sumBFloat16,
	})
}

func vectorProd(portable byKind) byKind {
	return accelerate(portable, byKind{float16Kind: prodFloat16, bfloat16Kind: prodBFloat16})
}

func vectorMin(portable byKind) byKind {
	return accelerate(portable, byKind{
		reflect.Int32: minInt32, reflect.Int64: minInt64, reflect.Int: minInt64,
		reflect.Float32: minFloat32, reflect.Float64: minFloat64,
		float16Kind: minFloat16, bfloat16Kind: minBFloat16,
	})
}

func vectorMax(portable byKind) byKind {
	return accelerate(portable, byKind{
		reflect.Int32: maxInt32, reflect.Int64: maxInt64, reflect.Int: maxInt64,
		reflect.Float32: maxFloat32, reflect.Float64: maxFloat64,
		float16Kind: maxFloat16, bfloat16Kind: maxBFloat16,
	})
}

func vectorAverage(kind reflect.Kind, portable scaledFunc) scaledFunc {
	if !Vectorised() {
		return portable
	}
	size, bulk := int(basicSizes[kind]), [kindCount]scaledFunc{
		reflect.Float32: addAndDivideFloat32, reflect.Float64: addAndDivideFloat64,
		float16Kind: blendFloat16, bfloat16Kind: blendBFloat16,
	}[kind]
	return func(dst, a, b unsafe.Pointer, n int, p, q float32) {
		whole := n * size &^ (vectorBytes - 1)
		for done := 0; done < whole; done += piece {
			bulk(unsafe.Add(dst, done), unsafe.Add(a, done), unsafe.Add(b, done), min(whole-done, piece)/vectorBytes, p, q)
		}
		if whole < n*size {
			portable(unsafe.Add(dst, whole), unsafe.Add(a, whole), unsafe.Add(b, whole), n-whole/size, p, q)
		}
	}
}

// convertedTogether is how many elements are in a conversion's vector.
const convertedTogether = vectorBytes / 4

// convertible returns how many of n elements fill vectors.
func convertible(n int) int {
	if !Vectorised() {
		return 0
	}
	return n &^ (convertedTogether - 1)
}

// widenVectors converts the first of n elements, and returns how many. It calls the
// loops by name, as narrowVectors does, so that the caller's buffers don't escape.
func widenVectors(h Half, dst, src unsafe.Pointer, n int) int {
	n = convertible(n)
	for done := 0; done < n; done += piece / 4 {
		to, from, vectors := unsafe.Add(dst, 4*done), unsafe.Add(src, 2*done), min(n-done, piece/4)/convertedTogether
		if h == Float16 {
			widenFloat16(to, from, vectors)
		} else {
			widenBFloat16(to, from, vectors)
		}
	}
	return n
}

func narrowVectors(h Half, dst, src unsafe.Pointer, n int) int {
	n = convertible(n)
	for done := 0; done < n; done += piece / 4 {
		to, from, vectors := unsafe.Add(dst, 2*done), unsafe.Add(src, 4*done), min(n-done, piece/4)/convertedTogether
		if h == Float16 {
			narrowFloat16(to, from, vectors)
		} else {
			narrowBFloat16(to, from, vectors)
		}
	}
	return n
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
func sumFloat16(dst, a, b unsafe.Pointer, vectors int)
func sumBFloat16(dst, a, b unsafe.Pointer, vectors int)
func prodFloat16(dst, a, b unsafe.Pointer, vectors int)
func prodBFloat16(dst, a, b unsafe.Pointer, vectors int)
func minFloat16(dst, a, b unsafe.Pointer, vectors int)
func minBFloat16(dst, a, b unsafe.Pointer, vectors int)
func maxFloat16(dst, a, b unsafe.Pointer, vectors int)
func maxBFloat16(dst, a, b unsafe.Pointer, vectors int)

func addAndDivideFloat32(dst, a, b unsafe.Pointer, vectors int, p, q float32)
func addAndDivideFloat64(dst, a, b unsafe.Pointer, vectors int, p, q float32)
func blendFloat16(dst, a, b unsafe.Pointer, vectors int, p, q float32)
func blendBFloat16(dst, a, b unsafe.Pointer, vectors int, p, q float32)

//go:noescape
func widenFloat16(dst, src unsafe.Pointer, vectors int)

//go:noescape
func widenBFloat16(dst, src unsafe.Pointer, vectors int)

//go:noescape
func narrowFloat16(dst, src unsafe.Pointer, vectors int)

//go:noescape
func narrowBFloat16(dst, src unsafe.Pointer, vectors int)
