// Package faults holds Troupe's error classes, its fault events and the bus
// that carries them. It imports nothing else of Troupe's.
package faults

import (
	"errors"
	"strconv"
	"strings"
)

// The classes of error. Test for one with [errors.Is].
var (
	// ErrArgument reports a call or setting that can't be right.
	ErrArgument = errors.New("invalid argument")
	// ErrTruncated reports a buffer too short for its message, which is consumed.
	ErrTruncated = errors.New("message truncated")
	// ErrMismatch reports ranks that disagree on a type, a collective or a setting.
	ErrMismatch = errors.New("ranks disagree")
	// ErrClosed reports that this rank, or one that the call needs, is done with the communicator.
	ErrClosed = errors.New("closed")
	// ErrAborted reports a call that another member has left or given up, or a rank that called Abort.
	ErrAborted = errors.New("aborted")
	// ErrProcFailed reports that a rank which the call needs has failed.
	ErrProcFailed = errors.New("rank failed")
	// ErrRevoked reports a call on a revoked communicator.
	ErrRevoked = errors.New("communicator revoked")
	// ErrNoQuorum reports that too few members are in reach to decide safely, or to serve.
	ErrNoQuorum = errors.New("no quorum")
)

// None stands in an [Error] for a rank, peer or tag that doesn't apply.
const None = -1

// Error is what a rank's calls fail with. Find it with errors.As, since calls
// that wait for several ranks or requests join their errors.
type Error struct {
	Op   string // the call, such as "Recv"
	Rank int    // the caller's rank, or None
	Peer int    // the other rank, or None
	Tag  int    // the message's tag, or None
	Err  error  // wraps a class, or the context's error
}

func (e *Error) Error() string {
	var text strings.Builder
	text.WriteString("troupe: " + e.Op)
	if e.Rank >= 0 {
		text.WriteString(" on rank " + strconv.Itoa(e.Rank))
	}
	if e.Peer >= 0 {
		text.WriteString(", peer " + strconv.Itoa(e.Peer))
	}
	if e.Tag >= 0 {
		text.WriteString(", tag " + strconv.Itoa(e.Tag))
	}
	if e.Err != nil {
		text.WriteString(": " + e.Err.Error())
	}
	return text.String()
}

// Unwrap returns the cause.
func (e *Error) Unwrap() error { return e.Err }
