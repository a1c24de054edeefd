package launch

import (
	"bytes"
	"fmt"
	"io"
	"os"
	"reflect"
	"sync"
)

// maxLine is the most of one line that is held back to keep it whole. A longer
// one is passed on in pieces.
const maxLine = 16 << 20

// sink is a destination that many ranks share.
type sink struct {
	mu     sync.Mutex
	w      io.Writer
	broken chan<- error

	failed bool
	// unfinished is the stream whose last line has no newline yet. It gets one
	// only if another's output follows, so a lone rank's bytes pass unchanged.
	unfinished *lines
}

func newSinks(stdout, stderr io.Writer, broken chan<- error) (out, err *sink) {
	out = &sink{w: stdout, broken: broken}
	if sameDestination(stdout, stderr) {
		return out, out
	}
	return out, &sink{w: stderr, broken: broken}
}

func sameDestination(a, b io.Writer) bool {
	fileA, isFileA := a.(*os.File)
	fileB, isFileB := b.(*os.File)
	if !isFileA || !isFileB {
		return reflect.ValueOf(a).Comparable() && a == b
	}
	infoA, errA := fileA.Stat()
	infoB, errB := fileB.Stat()
	return errA == nil && errB == nil && os.SameFile(infoA, infoB)
}

func (s *sink) write(from *lines, prefix string, text []byte) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.w == nil || s.failed || len(text) == 0 {
		return
	}
	continues := s.unfinished != nil && s.unfinished == from
	interrupts := s.unfinished != nil && !continues
	if prefix != "" || interrupts {
		var marked []byte
		if interrupts {
			marked = append(marked, '\n')
		}
		for line := range bytes.Lines(text) {
			if !continues {
				marked = append(marked, prefix...)
			}
			marked, continues = append(marked, line...), false
		}
		text = marked
	}
	if s.unfinished = nil; text[len(text)-1] != '\n' {
		s.unfinished = from
	}
	if _, err := s.w.Write(text); err != nil {
		s.failed = true
		select {
		case s.broken <- fmt.Errorf("writing the ranks' output: %w", err):
		default:
		}
	}
}

// lines is a writer that passes one rank's stream to a sink in whole lines.
type lines struct {
	sink   *sink
	prefix string
	held   []byte
}

func (l *lines) Write(p []byte) (int, error) {
	whole := bytes.LastIndexByte(p, '\n') + 1
	if whole > 0 {
		l.held = append(l.held, p[:whole]...)
		l.flush()
	}
	if l.held = append(l.held, p[whole:]...); len(l.held) >= maxLine {
		l.flush()
	}
	return len(p), nil
}

func (l *lines) flush() {
	l.sink.write(l, l.prefix, l.held)
	l.held = l.held[:0]
}
