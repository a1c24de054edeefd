package trace

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"math"
	"time"

	"github.com/troupe/troupe/faults"
)

// longestMicroseconds is a century, well within a time.Duration.
const longestMicroseconds = 100 * 365 * 24 * 3600 * 1e6

// Merge writes one timeline with the calls of several, such as those of a job's
// processes. It aligns them by the wall clock, so hosts are as far apart as
// their clocks. If an input is not a [Recorder]'s, it writes nothing.
func Merge(w io.Writer, traces ...io.Reader) error {
	var merged timeline
	for i, trace := range traces {
		text, err := io.ReadAll(trace)
		if err != nil {
			return fmt.Errorf("trace %d of %d: %w", i+1, len(traces), err)
		}
		if err := merged.add(text); err != nil {
			return fmt.Errorf("%w: trace %d of %d: %w", faults.ErrArgument, i+1, len(traces), err)
		}
	}
	return merged.write(w)
}

func (t *timeline) add(text []byte) error {
	var file struct {
		Header header           `json:"otherData"`
		Events []event[details] `json:"traceEvents"`
	}
	err := json.Unmarshal(bytes.TrimPrefix(text, []byte("\ufeff")), &file)
	switch version := file.Header.Version; {
	case version > formatVersion:
		return fmt.Errorf("it has version %d, and this program reads only version %d", version, formatVersion)
	case err != nil:
		return err
	case version != formatVersion:
		return errors.New("it was not written by package trace")
	}
	t.dropped += file.Header.Dropped
	for i, e := range file.Events {
		if e.Phase != phaseComplete {
			continue
		}
		if min(e.Start, e.Duration) < 0 || max(e.Start, e.Duration) > longestMicroseconds {
			return fmt.Errorf("event %d starts at %g and lasts %g microseconds, which is out of range", i+1, e.Start, e.Duration)
		}
		t.spans = append(t.spans, span{
			op: e.Name, worldRank: e.Process - 1, details: e.Args,
			start: file.Header.Origin.Add(duration(e.Start)), duration: duration(e.Duration),
		})
	}
	return nil
}

func duration(microseconds float64) time.Duration {
	return time.Duration(math.Round(microseconds * float64(time.Microsecond)))
}
