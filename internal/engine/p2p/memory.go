package p2p

import (
	"unsafe"
)

// Bytes returns the memory of a slice.
func Bytes[T any](data []T) []byte {
	return unsafe.Slice((*byte)(unsafe.Pointer(unsafe.SliceData(data))), len(data)*int(unsafe.Sizeof(data[0])))
}

// Payload returns what travels for a slice whose length the receiver doesn't know.
func Payload[T any](data []T) []byte {
	if unsafe.Sizeof(data[0]) == 0 {
		return EncodeLength(len(data))
	}
	return Bytes(data)
}

// Elements is the reverse of Payload, for a T without pointers.
func Elements[T any](data []byte) []T {
	var zero T
	switch {
	case len(data) == 0:
		return nil
	case unsafe.Sizeof(zero) == 0:
		return make([]T, DecodeLength(data))
	}
	return unsafe.Slice((*T)(unsafe.Pointer(&data[0])), len(data)/int(unsafe.Sizeof(zero)))
}

// Overlap reports whether two buffers share any memory.
func Overlap(a, b []byte) bool {
	startA, startB := uintptr(unsafe.Pointer(unsafe.SliceData(a))), uintptr(unsafe.Pointer(unsafe.SliceData(b)))
	return len(a) > 0 && len(b) > 0 && startA < startB+uintptr(len(b)) && startB < startA+uintptr(len(a))
}
