package stack

import (
	"context"
	"fmt"
	"log/slog"
	"strings"
	"sync"
	"time"
)

// history is what happened in a trial. The watchdog reads it from outside the bubble, so it has no channel.
type history struct {
	began time.Time

	mu         sync.Mutex
	lines      []line
	calls      []*call
	expulsions []expulsion
	noQuorum   map[int]bool          // the processes that said they had lost their quorum
	gone       map[int]time.Duration // when each member failed, or its process ended
	storeCalls []*storeCall
	loaded     map[int]*storeCall // by epoch, one that has succeeded
	counts     map[string]int
	violations []string
}

// line is formatted only if the trial fails, so its arguments must not change.
type line struct {
	at          time.Duration
	who, format string
	arguments   []any
}

// call is one member's part in a round.
type call struct {
	member     *member
	round      *round
	start, end time.Duration
	returned   bool
	expiry     time.Duration // when its context ends, or forGood
	stepEnd    time.Duration // when its latest step returned
	outcome
}

// outcome is what a workload gives one member.
type outcome struct {
	// decision must be the same for all who get one. It is empty for the others.
	decision string
	// tentative is for a call that may also fail just because this member is cut off.
	tentative bool
	err       error
}

type expulsion struct{ by, of int } // processes

func (h *history) now() time.Duration { return time.Since(h.began) }

func (h *history) update(change func()) {
	h.mu.Lock()
	defer h.mu.Unlock()
	change()
}

func (h *history) note(who, format string, arguments ...any) {
	h.update(func() { h.lines = append(h.lines, line{h.now(), who, format, arguments}) })
}

func (h *history) count(what string) { h.update(func() { h.counts[what]++ }) }

func (h *history) violate(format string, arguments ...any) {
	h.update(func() { h.violations = append(h.violations, fmt.Sprintf(format, arguments...)) })
}

func (h *history) noteGone(member int) {
	h.update(func() {
		if _, known := h.gone[member]; !known {
			h.gone[member] = h.now()
		}
	})
}

// stuck names the calls that have not returned.
func (h *history) stuck() (names []string) {
	h.mu.Lock()
	defer h.mu.Unlock()
	for _, c := range h.calls {
		if !c.returned {
			names = append(names, fmt.Sprintf("%s in round %d (%s) since %v", c.member.name, c.round.number, c.round.workload.name, c.start))
		}
	}
	return names
}

// String leaves out a process's log line when it has just had the same one, as it does while it dials again.
func (h *history) String() string {
	h.mu.Lock()
	defer h.mu.Unlock()
	var b strings.Builder
	printed := map[string]time.Duration{}
	for _, l := range h.lines {
		text := fmt.Sprintf("%-6s %s", l.who, fmt.Sprintf(l.format, l.arguments...))
		if at, seen := printed[text]; !seen || l.at-at > peerTimeout || l.format != logFormat {
			printed[text] = l.at
			fmt.Fprintf(&b, "%10.6f %s\n", l.at.Seconds(), text)
		}
	}
	return b.String()
}

const logFormat = "log: %s %v"

// logHandler puts a process's log in the history.
type logHandler struct {
	process    *process
	attributes []slog.Attr
}

func (logHandler) Enabled(context.Context, slog.Level) bool { return true }
func (l logHandler) WithGroup(string) slog.Handler          { return l }

func (l logHandler) WithAttrs(attributes []slog.Attr) slog.Handler {
	return logHandler{l.process, append(attributes, l.attributes...)}
}

func (l logHandler) Handle(_ context.Context, record slog.Record) error {
	p, h := l.process, l.process.trial.history
	if p.killed() || record.Message == "a handler has failed" { // as it was asked to, and its stack is long
		return nil
	}
	attributes := append(make([]slog.Attr, 0, len(l.attributes)+record.NumAttrs()), l.attributes...)
	record.Attrs(func(attribute slog.Attr) bool {
		attributes = append(attributes, attribute)
		return true
	})
	h.note(p.name, logFormat, record.Message, attributes)
	if p.index == p.trial.plan.slowLog && record.Level >= slog.LevelInfo && !p.wasSlow.Swap(true) {
		h.count(slowLog)
		h.note("FAULT", "%s in %s", slowLog, p.name)
		p.trial.pause(2 * peerTimeout)
	}
	return nil
}
