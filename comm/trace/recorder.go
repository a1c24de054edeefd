// Package trace records the ranks' calls as a timeline in Chrome's trace
// format, which Perfetto opens. `troupe run --trace FILE` writes the same for a
// whole job, with no change to the program.
package trace

import (
	"io"
	"slices"
	"sync"

	"github.com/troupe/troupe/comm"
	"github.com/troupe/troupe/internal/timeline"
)

// Recorder keeps the latest calls that it has observed. The zero value is
// ready to use, and it is safe for concurrent use.
type Recorder struct {
	// Limit is how many calls are kept, at about 150 bytes each. Less than 1
	// stands for 100,000. Set it before the first call.
	Limit int

	mu      sync.Mutex
	spans   []timeline.Span
	dropped uint64
}

// Observe records a call. Give it to [comm.WithObserver].
func (r *Recorder) Observe(call comm.Call) {
	s := timeline.Span{
		Op: call.Op, WorldRank: call.WorldRank, Start: call.Start, Duration: max(call.End.Sub(call.Start), 0),
		Details: timeline.Details{
			Comm: call.Comm, Rank: call.Rank, Peer: call.Peer, Tag: call.Tag, Bytes: call.Bytes,
			Algorithm: call.Algorithm, Nonblocking: call.Nonblocking, Error: timeline.ErrorText(call.Err),
		},
	}
	r.mu.Lock()
	defer r.mu.Unlock()
	limit := r.Limit
	if limit < 1 {
		limit = timeline.DefaultLimit
	}
	if len(r.spans) < limit {
		r.spans = append(r.spans, s)
		return
	}
	r.spans[r.dropped%uint64(len(r.spans))] = s
	r.dropped++
}

// Dropped returns how many of the oldest calls have made way for later ones.
func (r *Recorder) Dropped() uint64 {
	r.mu.Lock()
	defer r.mu.Unlock()
	return r.dropped
}

// WriteJSON writes the timeline so far, while recording goes on. Equal calls
// give equal bytes, in whatever order they were observed.
func (r *Recorder) WriteJSON(w io.Writer) error {
	r.mu.Lock()
	t := timeline.Timeline{Spans: slices.Clone(r.spans), Dropped: r.dropped}
	r.mu.Unlock()
	return t.Write(w)
}
