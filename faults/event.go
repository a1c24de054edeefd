package faults

import (
	"fmt"
	"slices"
	"strconv"
	"strings"
	"time"
	"unicode/utf8"
)

// Space is the event space of Troupe's own events.
const Space = "ftb.mpi.troupe"

// MaxPayload is the longest payload of an event, in bytes.
const MaxPayload = 368

const maxLabel = 64 // bytes in an event's space, name or client

// The names of Troupe's own events, which but for the last two are those of the Fault Tolerance Backplane.
const (
	// ProcsUnreachable says that a rank's process is gone, has been
	// expelled, or is out of reach of one that has no quorum.
	ProcsUnreachable = "FTB_MPI_PROCS_UNREACHABLE"
	// ProcsCommError says that a link broke or carried a bad frame.
	ProcsCommError = "FTB_MPI_PROCS_COMM_ERROR"
	// ProcsAborted says that a rank of this process aborted.
	ProcsAborted = "FTB_MPI_PROCS_ABORTED"
	// ProcsDead says that a rank's supervisor, process or launcher saw it end
	// abnormally. A crash that its peers notice first is ProcsUnreachable.
	ProcsDead = "FTB_MPI_PROCS_DEAD"
	// Resources says that descriptors, memory or shared-memory space ran out.
	Resources = "FTB_MPICH_RESOURCES"
	// Other is any other fault.
	Other = "FTB_MPICH_OTHER"
	// Expelled says that a quorum has expelled a process, which may be this one.
	// The payload names its first rank, and then whose reports led to that.
	Expelled = "FTB_TROUPE_EXPELLED"
	// QuorumLost says that this process can't reach a quorum. The payload says whom it misses.
	QuorumLost = "FTB_TROUPE_QUORUM_LOST"
)

// EventsDropped is the name of the event that a subscriber or publisher gets,
// whatever its filter, in the place of events that it has missed. The payload
// is their number, in decimal. The sequence number is that of the last of them.
const EventsDropped = "FTB_TROUPE_EVENTS_DROPPED"

// Severity says how bad an event is.
type Severity string

// The severities, mildest first.
const (
	SeverityInfo    Severity = "info"
	SeverityWarning Severity = "warning"
	SeverityError   Severity = "error"
	SeverityFatal   Severity = "fatal"
)

func parseSeverity(text string) (Severity, error) {
	severity := Severity(strings.ToLower(strings.TrimSpace(text)))
	if !slices.Contains([]Severity{SeverityInfo, SeverityWarning, SeverityError, SeverityFatal}, severity) {
		return "", fmt.Errorf("%w: severity %q is not info, warning, error or fatal", ErrArgument, text)
	}
	return severity, nil
}

func defaultSeverity(name string) Severity {
	switch strings.ToUpper(name) {
	case ProcsAborted:
		return SeverityFatal
	case ProcsUnreachable, ProcsCommError, ProcsDead, Resources, Other, Expelled, QuorumLost:
		return SeverityError
	}
	return SeverityInfo
}

// Event reports a fault, or anything else that a program tells its operators.
// Name, Client and each dot-separated part of Space hold ASCII letters, digits,
// '_' and '-', and each field at most 64 of them.
type Event struct {
	Space    string   `json:"space"` // region.category.component
	Name     string   `json:"name"`
	Severity Severity `json:"severity"`
	Client   string   `json:"client"`  // the software that raised the event
	Payload  string   `json:"payload"` // UTF-8, at most MaxPayload bytes

	// The bus sets the rest.
	JobID    string    `json:"job_id"`
	Host     string    `json:"host"`
	PID      int       `json:"pid"`
	Sequence uint64    `json:"sequence"` // counts a bus's events from 1
	Time     time.Time `json:"time"`
}

// RankPayload returns the payload of an event about a rank.
func RankPayload(job string, rank int) string {
	return "[id: {" + job + ":{" + strconv.Itoa(rank) + "}}]"
}

// String returns the event on one line, safe to print on a terminal.
func (e Event) String() string {
	return fmt.Sprintf("%s %s %s %s job=%s host=%s pid=%d seq=%d %q",
		e.Time.UTC().Format("2006-01-02T15:04:05.000Z"), word(string(e.Severity)), word(e.Space), word(e.Name),
		word(e.JobID), word(e.Host), e.PID, e.Sequence, e.Payload)
}

func word(text string) string {
	if isSpace(text) {
		return text
	}
	return strconv.Quote(text)
}

func (e *Event) validate() (err error) {
	const rule = "1 to 64 letters, digits, '_' and '-'"
	switch {
	case !isLabel(e.Name):
		return fmt.Errorf("%w: event name %.80q is not %s", ErrArgument, e.Name, rule)
	case !isSpace(e.Space):
		return fmt.Errorf("%w: event space %.80q is not %s, with dots between parts", ErrArgument, e.Space, rule)
	case e.Client != "" && !isLabel(e.Client):
		return fmt.Errorf("%w: client name %.80q is not %s", ErrArgument, e.Client, rule)
	case len(e.Payload) > MaxPayload:
		return fmt.Errorf("%w: payload of %d bytes is over the limit of %d", ErrArgument, len(e.Payload), MaxPayload)
	case !utf8.ValidString(e.Payload):
		return fmt.Errorf("%w: payload is not UTF-8", ErrArgument)
	}
	e.Severity, err = parseSeverity(string(e.Severity))
	return err
}

func isLabel(text string) bool {
	return text != "" && len(text) <= maxLabel && !strings.ContainsFunc(text, func(r rune) bool {
		allowed := 'a' <= r && r <= 'z' || 'A' <= r && r <= 'Z' || '0' <= r && r <= '9' || r == '_' || r == '-'
		return !allowed
	})
}

func isSpace(text string) bool {
	if len(text) > maxLabel {
		return false
	}
	for part := range strings.SplitSeq(text, ".") {
		if !isLabel(part) {
			return false
		}
	}
	return true
}
