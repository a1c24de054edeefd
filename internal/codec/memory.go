package codec

import (
	"reflect"
	"unsafe"
)

// This file has all of the package's unsafe code.

// at returns the memory of the addressable v as a T, which must have the same layout.
// It keeps the bits of a 32-bit NaN, which reflect's conversions to 64 bits change.
func at[T any](v reflect.Value) *T { return (*T)(unsafe.Pointer(v.UnsafeAddr())) }

// expose returns an addressable, unexported field as if it were exported.
func expose(v reflect.Value) reflect.Value {
	return reflect.NewAt(v.Type(), unsafe.Pointer(v.UnsafeAddr())).Elem()
}

// memoryOf returns the elements of a slice or an addressable array, which must hold no pointers.
func memoryOf(v reflect.Value) []byte {
	if v.Kind() == reflect.Array {
		return unsafe.Slice(at[byte](v), v.Type().Size())
	}
	return unsafe.Slice((*byte)(v.UnsafePointer()), v.Len()*int(v.Type().Elem().Size()))
}

// isAligned reports whether memory can hold any kind of number.
func isAligned(memory []byte) bool {
	return uintptr(unsafe.Pointer(unsafe.SliceData(memory)))%alignment == 0
}

// setMemory makes memory the elements of the addressable slice v. Unless memory is empty, they must hold no pointers.
func setMemory(v reflect.Value, memory []byte) {
	n := len(memory) / max(int(v.Type().Elem().Size()), 1)
	*at[[]byte](v) = memory[:n:n] // every slice has the same header, which counts elements
}
