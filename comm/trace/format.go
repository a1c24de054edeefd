package trace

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

const formatVersion = 1

// span is one call.
type span struct {
	op        string
	worldRank int
	start     time.Time
	duration  time.Duration
	details
}

// details is what a viewer shows for a selected call.
type details struct {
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
type event[Args details | trackName | trackOrder] struct {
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

type timeline struct {
	spans   []span
	dropped uint64
}

// compareSpans is a total order, by rank and then by start.
func compareSpans(a, b span) int {
	if order := cmp.Or(cmp.Compare(a.worldRank, b.worldRank), a.start.Compare(b.start), cmp.Compare(a.duration, b.duration)); order != 0 {
		return order
	}
	return cmp.Or(cmp.Compare(a.op, b.op), cmp.Compare(fmt.Sprintf("%#v", a.details), fmt.Sprintf("%#v", b.details)))
}

func (t timeline) write(w io.Writer) error {
	slices.SortFunc(t.spans, compareSpans)
	head := header{Version: formatVersion, Dropped: t.dropped}
	var origin time.Time // unlike the header's, it keeps its monotonic reading
	if len(t.spans) > 0 {
		origin = slices.MinFunc(t.spans, func(a, b span) int { return a.start.Compare(b.start) }).start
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
	for i, s := range t.spans {
		process := s.worldRank + 1
		if i == 0 || s.worldRank != t.spans[i-1].worldRank {
			firstThread, rows = firstThread+len(rows), nil
			writeEvent(out, metadata("process_name", process, firstThread, trackName{"rank " + strconv.Itoa(s.worldRank)}))
			writeEvent(out, metadata("process_sort_index", process, firstThread, trackOrder{s.worldRank}))
		}
		// Viewers discard a call that overlaps another in its row without nesting.
		row := slices.IndexFunc(rows, func(free time.Time) bool { return !free.After(s.start) })
		if row < 0 {
			row, rows = len(rows), append(rows, time.Time{})
			writeEvent(out, metadata("thread_name", process, firstThread+row, trackName{"calls"}))
		}
		rows[row] = s.start.Add(s.duration)
		writeEvent(out, event[details]{
			Name: s.op, Phase: phaseComplete, Process: process, Thread: firstThread + row,
			Start: microseconds(s.start.Sub(origin)), Duration: microseconds(s.duration), Args: s.details,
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

func writeEvent[Args details | trackName | trackOrder](out *eventWriter, e event[Args]) {
	encoded, _ := json.Marshal(e) // it holds only text and finite numbers
	fmt.Fprintf(out, "%s\n%s", out.separator, encoded)
	out.separator = ","
}
