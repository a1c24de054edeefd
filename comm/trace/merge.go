package trace

import (
	"fmt"
	"io"

	"github.com/troupe/troupe/faults"
	"github.com/troupe/troupe/internal/timeline"
)

// Merge writes one timeline with the calls of several, such as those of a job's
// processes. It aligns them by the wall clock, so hosts are as far apart as
// their clocks. If an input is not a [Recorder]'s, it writes nothing.
func Merge(w io.Writer, traces ...io.Reader) error {
	var merged timeline.Timeline
	for i, trace := range traces {
		text, err := io.ReadAll(trace)
		if err != nil {
			return fmt.Errorf("trace %d of %d: %w", i+1, len(traces), err)
		}
		if err := merged.Add(text); err != nil {
			return fmt.Errorf("%w: trace %d of %d: %w", faults.ErrArgument, i+1, len(traces), err)
		}
	}
	return merged.Write(w)
}
