package faults

import (
	"bufio"
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"iter"
)

const (
	formatVersion = 1
	maxLogLine    = 16 << 10
)

type eventFields Event // without the methods, so that they don't recurse

type versionedEvent struct {
	Version int `json:"version"`
	eventFields
}

// MarshalJSON writes the event as one object, with the format's version.
func (e Event) MarshalJSON() ([]byte, error) {
	return json.Marshal(versionedEvent{formatVersion, eventFields(e)})
}

// UnmarshalJSON reads what MarshalJSON wrote. It refuses another version of
// the format, and an event that [Bus.Publish] would refuse.
func (e *Event) UnmarshalJSON(data []byte) error {
	var stored versionedEvent
	err := json.Unmarshal(data, &stored)
	switch {
	case stored.Version != formatVersion && stored.Version != 0:
		return fmt.Errorf("%w: event has format version %d, and this program reads version %d",
			ErrArgument, stored.Version, formatVersion)
	case err != nil:
		return err
	case stored.Version == 0:
		return fmt.Errorf("%w: not an event, since it has no version", ErrArgument)
	}
	event := Event(stored.eventFields)
	if err := event.validate(); err != nil {
		return err
	}
	*e = event
	return nil
}

// ReadLog yields the events of a log that has one JSON object a line. A line
// that is no event, or is over 16 KiB, yields an [ErrArgument] with its number,
// and reading goes on. An error from r is yielded last.
func ReadLog(r io.Reader) iter.Seq2[Event, error] {
	return func(yield func(Event, error) bool) {
		lines := bufio.NewReaderSize(r, maxLogLine)
		for number := 1; ; number++ {
			line, err := lines.ReadSlice('\n')
			if errors.Is(err, bufio.ErrBufferFull) {
				if !yield(Event{}, fmt.Errorf("line %d: %w: over %d bytes", number, ErrArgument, maxLogLine)) {
					return
				}
				for line = nil; errors.Is(err, bufio.ErrBufferFull); {
					_, err = lines.ReadSlice('\n')
				}
			}
			if err != nil && !errors.Is(err, io.EOF) {
				yield(Event{}, err)
				return
			}
			line = bytes.TrimSpace(bytes.TrimPrefix(line, []byte("\uFEFF")))
			if len(line) > 0 && !yield(parseLogLine(line, number)) || err != nil {
				return
			}
		}
	}
}

func parseLogLine(line []byte, number int) (Event, error) {
	var event Event
	err := event.UnmarshalJSON(line)
	if err == nil {
		return event, nil
	}
	if !errors.Is(err, ErrArgument) {
		err = fmt.Errorf("%w: %w", ErrArgument, err)
	}
	return Event{}, fmt.Errorf("line %d: %w", number, err)
}
