//go:build !amd64 || purego

package kernel

import (
	"reflect"
	"unsafe"
)

// Vectorised reports whether Sum, Min and Max use vector instructions.
func Vectorised() bool { return false }

func vectorSum(portable byKind) byKind  { return portable }
func vectorProd(portable byKind) byKind { return portable }
func vectorMin(portable byKind) byKind  { return portable }
func vectorMax(portable byKind) byKind  { return portable }

func vectorAverage(_ reflect.Kind, portable scaledFunc) scaledFunc { return portable }

func widenVectors(Half, unsafe.Pointer, unsafe.Pointer, int) int  { return 0 }
func narrowVectors(Half, unsafe.Pointer, unsafe.Pointer, int) int { return 0 }
