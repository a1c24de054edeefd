package launch

import (
	"bytes"
	"fmt"
	"io"
	"os"
	"reflect"
	"sync"
	"time"

	"golang.org/x/term"
)

// drawDelay is how long an unfinished line waits for its end, if it is one that
// somebody watches: a progress bar, or any line on a terminal.
const drawDelay = 50 * time.Millisecond

// maxLine is the most of one line that is held back to keep it whole. A longer
// one is passed on in pieces.
const maxLine = 16 << 20

// sink is a destination that many ranks share.
type sink struct {
	w        io.Writer
	terminal bool
	broken   chan<- error

	mu     sync.Mutex // is taken after a stream's
	failed bool
	// unfinished is the stream whose last line has no newline yet. It gets one
	// only if another's output follows, so a lone rank's bytes pass unchanged.
	unfinished *lines
	last       byte // that was written
	redrawn    bool // the unfinished line has a carriage return
}

func newSinks(stdout, stderr io.Writer, broken chan<- error) (out, err *sink) {
	out = newSink(stdout, broken)
	if sameDestination(stdout, stderr) {
		return out, out
	}
	return out, newSink(stderr, broken)
}

func newSink(w io.Writer, broken chan<- error) *sink {
	s := &sink{w: w, broken: broken, last: '\n'}
	if file, ok := w.(*os.File); ok {
		// Fd would make the file blocking, for every process that shares it.
		if raw, err := file.SyscallConn(); err == nil {
			_ = raw.Control(func(fd uintptr) { s.terminal = term.IsTerminal(int(fd)) })
		}
	}
	return s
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

// write passes on a stream's text, or the launcher's own if from is nil.
func (s *sink) write(from *lines, text []byte) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if from != nil && from.interrupted {
		from.interrupted, text = false, bytes.TrimPrefix(text, []byte("\n")) // its line has been ended for it
	}
	if s.w == nil || s.failed || len(text) == 0 {
		return
	}
	var marked []byte
	if s.unfinished != nil && s.unfinished != from {
		// On a terminal, bars are drawn over each other as they would be without a launcher.
		overdraws := s.terminal && s.redrawn && (text[0] == '\r' || s.last == '\r' && bytes.IndexByte(text, '\n') < 0)
		if !overdraws {
			marked, s.last, s.redrawn, s.unfinished.interrupted = []byte{'\n'}, '\n', false, true
		}
	}
	if from != nil && from.prefix != "" {
		text = appendPrefixed(marked, from.prefix, s.last, text)
	} else if marked != nil {
		text = append(marked, text...)
	}
	lastLine := bytes.LastIndexByte(text, '\n') + 1
	s.redrawn = s.redrawn && lastLine == 0 || bytes.IndexByte(text[lastLine:], '\r') >= 0
	s.unfinished, s.last = from, text[len(text)-1]
	if s.last == '\n' {
		s.unfinished = nil
	}
	if _, err := s.w.Write(text); err != nil {
		s.failed = true
		select {
		case s.broken <- fmt.Errorf("writing the ranks' output: %w", err):
		default:
		}
	}
}

// appendPrefixed puts the prefix before each line, and again wherever a line is drawn anew. last came before text.
func appendPrefixed(to []byte, prefix string, last byte, text []byte) []byte {
	for _, next := range text {
		if last == '\n' || last == '\r' && next != '\r' && next != '\n' {
			to = append(to, prefix...)
		}
		to, last = append(to, next), next
	}
	return to
}

// lines is a writer that passes one rank's stream to a sink in whole lines, but for those that are being drawn.
type lines struct {
	sink        *sink
	prefix      string
	interrupted bool // the sink has ended its unfinished line; under sink.mu

	mu      sync.Mutex
	held    []byte
	redrawn bool        // the present line has a carriage return
	timer   *time.Timer // set while what is held is due to be shown
}

func (l *lines) Write(p []byte) (int, error) {
	l.mu.Lock()
	defer l.mu.Unlock()
	whole := bytes.LastIndexByte(p, '\n') + 1
	if whole > 0 {
		l.held, l.redrawn = append(l.held, p[:whole]...), false
		l.flushLocked()
	}
	l.held = append(l.held, p[whole:]...)
	l.redrawn = l.redrawn || bytes.IndexByte(p[whole:], '\r') >= 0
	switch {
	case len(l.held) >= maxLine:
		l.flushLocked()
	case len(l.held) > 0 && l.timer == nil && (l.redrawn || l.sink.terminal):
		l.drawSoon()
	}
	return len(p), nil
}

func (l *lines) drawSoon() {
	var timer *time.Timer
	timer = time.AfterFunc(drawDelay, func() {
		l.mu.Lock()
		defer l.mu.Unlock()
		if l.timer == timer { // or else it was for an earlier line
			l.flushLocked()
		}
	})
	l.timer = timer
}

func (l *lines) flush() {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.flushLocked()
}

func (l *lines) flushLocked() {
	if l.timer != nil {
		l.timer.Stop()
		l.timer = nil
	}
	l.sink.write(l, l.held)
	l.held = l.held[:0]
}
