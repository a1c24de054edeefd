package kernel

import "unsafe"

// CopyStrided copies count runs of bytes, which start a stride apart in each buffer and don't overlap.
func CopyStrided(dst []byte, dstStride int, src []byte, srcStride, run, count int) {
	if run == 0 || count == 0 {
		return
	}
	_, _ = dst[(count-1)*dstStride+run-1], src[(count-1)*srcStride+run-1] // the only checks of bounds
	to, from := first(dst), first(src)
	// A column of a grid has runs of a number or two, for which a call of copy would cost more than the move.
	switch run {
	case 1:
		moveStrided[[1]byte](to, dstStride, from, srcStride, count)
	case 2:
		moveStrided[[2]byte](to, dstStride, from, srcStride, count)
	case 4:
		moveStrided[[4]byte](to, dstStride, from, srcStride, count)
	case 8:
		moveStrided[[8]byte](to, dstStride, from, srcStride, count)
	case 16:
		moveStrided[[16]byte](to, dstStride, from, srcStride, count)
	default:
		for i := range count {
			copy(dst[i*dstStride:][:run], src[i*srcStride:])
		}
	}
}

func moveStrided[Run any](to unsafe.Pointer, toStride int, from unsafe.Pointer, fromStride, count int) {
	for t, f := 0, 0; count > 0; count-- {
		*(*Run)(unsafe.Add(to, t)) = *(*Run)(unsafe.Add(from, f))
		t, f = t+toStride, f+fromStride
	}
}
