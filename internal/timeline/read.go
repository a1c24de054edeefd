package timeline

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"math"
	"time"
)

// longestMicroseconds is a century, well within a time.Duration.
const longestMicroseconds = 100 * 365 * 24 * 3600 * 1e6

// Add adds the calls of a file that Write has made.
func (t *Timeline) Add(text []byte) error {
	var file struct {
		Header header           `json:"otherData"`
		Events []event[Details] `json:"traceEvents"`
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
	t.Dropped += file.Header.Dropped
	for i, e := range file.Events {
		if e.Phase != phaseComplete {
			continue
		}
		if min(e.Start, e.Duration) < 0 || max(e.Start, e.Duration) > longestMicroseconds {
			return fmt.Errorf("event %d starts at %g and lasts %g microseconds, which is out of range", i+1, e.Start, e.Duration)
		}
		t.Spans = append(t.Spans, Span{
			Op: e.Name, WorldRank: e.Process - 1, Details: e.Args,
			Start: file.Header.Origin.Add(duration(e.Start)), Duration: duration(e.Duration),
		})
	}
	return nil
}

func duration(microseconds float64) time.Duration {
	return time.Duration(math.Round(microseconds * float64(time.Microsecond)))
}
