package codec

import (
	"bytes"
	"slices"
)

// writer is what the library writes to. It refuses to grow past its limit.
type writer struct {
	buf   []byte
	limit int
}

func (w *writer) Write(p []byte) (int, error) {
	if len(p) > min(w.limit, cap(w.buf))-len(w.buf) {
		if err := w.writeFramed(nil, p, nil); err != nil {
			return 0, err
		}
		return len(p), nil
	}
	w.buf = append(w.buf, p...)
	return len(p), nil
}

func (w *writer) WriteByte(b byte) error {
	if len(w.buf) >= w.limit {
		return errTooLong
	}
	w.grow(1)
	w.buf = append(w.buf, b)
	return nil
}

// grow makes room for n bytes. It doubles the buffer, where append would add only a quarter to a large one.
func (w *writer) grow(n int) {
	if n > cap(w.buf)-len(w.buf) {
		w.buf = slices.Grow(w.buf, max(n, min(len(w.buf), w.limit-len(w.buf))))
	}
}

// writeFramed writes a body between two short pieces, and copies it only once.
func (w *writer) writeFramed(before, body, after []byte) error {
	n := len(before) + len(body) + len(after)
	if n > w.limit-len(w.buf) {
		return errTooLong
	}
	if n > cap(w.buf)-len(w.buf) && n > max(keptBytes, len(w.buf)) {
		// Join doesn't clear its memory first. The spare room is for the fields that follow.
		length := len(w.buf) + n
		w.buf = bytes.Join([][]byte{w.buf, before, body, after, spareRoom[:]}, nil)[:length]
		return nil
	}
	w.grow(n)
	w.buf = append(append(append(w.buf, before...), body...), after...)
	return nil
}

var spareRoom [4 << 10]byte
