// Package trace records the ranks' calls as a timeline in Chrome's trace
// format, which Perfetto opens. Of Troupe's packages it imports comm and faults.
package trace

import (
	"io"
	"slices"
	"sync"

	"github.com/troupe/troupe/comm"
)

const (
	defaultLimit  = 100_000
	maxErrorBytes = 512
)

// Recorder keeps the latest calls that it has observed. The zero value is
// ready to use, and it is safe for concurrent use.
type Recorder struct {
	// Limit is how many calls are kept, at about 150 bytes each. Less than 1
	// stands for 100,000. Set it before the first call.
	Limit int

	mu      sync.Mutex
	spans   []span
	dropped uint64
}

// Observe records a call. Give it to [comm.WithObserver].
func (r *Recorder) Observe(call comm.Call) {
	s := span{
		op: call.Op, worldRank: call.WorldRank, start: call.Start, duration: max(call.End.Sub(call.Start), 0),
		details: details{
			Comm: call.Comm, Rank: call.Rank, Peer: call.Peer, Tag: call.Tag, Bytes: call.Bytes,
			Algorithm: call.Algorithm, Nonblocking: call.Nonblocking,
		},
	}
	if call.Err != nil {
		text := call.Err.Error()
		s.Error = string([]rune(text[:min(len(text), maxErrorBytes)])) // a valid copy, which frees a long original
	}
	r.mu.Lock()
	defer r.mu.Unlock()
	limit := r.Limit
	if limit < 1 {
		limit = defaultLimit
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
	t := timeline{spans: slices.Clone(r.spans), dropped: r.dropped}
	r.mu.Unlock()
	return t.write(w)
}
