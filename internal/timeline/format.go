// Package timeline reads and writes the ranks' calls in Chrome's trace format,
// for package trace and for troupe run.
package timeline

import (
	"bufio"
	"cmp"
	"encoding/json"
	"fmt"
	"io"
	"slices"
	"strconv"
	"time"
)

const (
	formatVersion = 1
	maxErrorBytes = 512
)

// DefaultLimit is how many of its latest calls a process keeps.
const DefaultLimit = 100_000

// Span is one call.
type Span struct {
	Op        string
	WorldRank int
	Start     time.Time
	Duration  time.Duration
	Details   Details
}

// ErrorText is what a span keeps of an error, which may be nil.
func ErrorText(err error) string {
	if err == nil {
		return ""
	}
	text := err.Error()
	return string([]rune(text[:min(len(text), maxErrorBytes)])) // a valid copy, which frees a long original
}

// Details is what a viewer shows for a selected call.
type Details struct {
	Comm        string `json:"comm"`
	Rank        int    `json:"rank"`
	Peer        int    `json:"peer"`
	Tag         int    `json:"tag"`
	Bytes       int    `json:"bytes"`
	Algorithm   string `json:"algorithm,omitempty"`
	Nonblocking bool   `json:"nonblocking,omitempty"`
	Error       string `json:"error,omitempty"`
}

type trackName struct {
	Name string `json:"name"`
}

type trackOrder struct {
	Index int `json:"sort_index"`
}

// event is an entry of traceEvents. Its times are in microseconds.
type event[Args Details | trackName | trackOrder] struct {
	Name     string  `json:"name"`
	Phase    string  `json:"ph"`
	Process  int     `json:"pid"` // the world rank plus one, since viewers reserve 0
	Thread   int     `json:"tid"`
	Start    float64 `json:"ts"`
	Duration float64 `json:"dur"`
	Args     Args    `json:"args"`
}

const (
	phaseComplete = "X"
	phaseMetadata = "M"
)

// header is the file's otherData.
type header struct {
	Version int       `json:"troupe_trace"`
	Origin  time.Time `json:"origin"` // the moment that times count from
	Dropped uint64    `json:"dropped"`
}

// Timeline is calls in any order.
type Timeline struct {
	Spans   []Span
	Dropped uint64 // older ones
}

// compareSpans is a total order, by rank and then by start.
func compareSpans(a, b Span) int {
	if order := cmp.Or(cmp.Compare(a.WorldRank, b.WorldRank), a.Start.Compare(b.Start), cmp.Compare(a.Duration, b.Duration)); order != 0 {
		return order
	}
	return cmp.Or(cmp.Compare(a.Op, b.Op), cmp.Compare(fmt.Sprintf("%#v", a.Details), fmt.Sprintf("%#v", b.Details)))
}

// Write sorts the spans and writes them.
func (t Timeline) Write(w io.Writer) error {
	slices.SortFunc(t.Spans, compareSpans)
	head := header{Version: formatVersion, Dropped: t.Dropped}
	var origin time.Time // unlike the header's, it keeps its monotonic reading
	if len(t.Spans) > 0 {
		origin = slices.MinFunc(t.Spans, func(a, b Span) int { return a.Start.Compare(b.Start) }).Start
		head.Origin = origin.UTC()
	}
	encoded, err := json.Marshal(head)
	if err != nil {
		return fmt.Errorf("trace: %w", err)
	}
	out := &eventWriter{Writer: bufio.NewWriter(w)}
	fmt.Fprintf(out, `{"displayTimeUnit":"ns","otherData":%s,"traceEvents":[`, encoded)
	var rows []time.Time // when each of the rank's rows is free again
	firstThread := 1
	for i, s := range t.Spans {
		process := s.WorldRank + 1
		if i == 0 || s.WorldRank != t.Spans[i-1].WorldRank {
			firstThread, rows = firstThread+len(rows), nil
			writeEvent(out, metadata("process_name", process, firstThread, trackName{"rank " + strconv.Itoa(s.WorldRank)}))
			writeEvent(out, metadata("process_sort_index", process, firstThread, trackOrder{s.WorldRank}))
		}
		// Viewers discard a call that overlaps another in its row without nesting.
		row := slices.IndexFunc(rows, func(free time.Time) bool { return !free.After(s.Start) })
		if row < 0 {
			row, rows = len(rows), append(rows, time.Time{})
			writeEvent(out, metadata("thread_name", process, firstThread+row, trackName{"calls"}))
		}
		rows[row] = s.Start.Add(s.Duration)
		writeEvent(out, event[Details]{
			Name: s.Op, Phase: phaseComplete, Process: process, Thread: firstThread + row,
			Start: microseconds(s.Start.Sub(origin)), Duration: microseconds(s.Duration), Args: s.Details,
		})
	}
	fmt.Fprint(out, "\n]}\n")
	return out.Flush()
}

func microseconds(d time.Duration) float64 { return float64(d) / float64(time.Microsecond) }

func metadata[Args trackName | trackOrder](name string, process, thread int, args Args) event[Args] {
	return event[Args]{Name: name, Phase: phaseMetadata, Process: process, Thread: thread, Args: args}
}

// eventWriter writes an event a line. Flush reports the first error.
type eventWriter struct {
	*bufio.Writer
	separator string
}

func writeEvent[Args Details | trackName | trackOrder](out *eventWriter, e event[Args]) {
	encoded, _ := json.Marshal(e) // it holds only text and finite numbers
	fmt.Fprintf(out, "%s\n%s", out.separator, encoded)
	out.separator = ","
}
