package rpc

import (
	"context"
	"errors"
	"fmt"
	"strings"

	"github.com/troupe/troupe/faults"
)

// Why a handler did not run.
var (
	ErrOverloaded    = errors.New("overloaded")
	ErrUnknownMethod = errors.New("unknown method")
)

const maxErrorBytes = 4 << 10

// status is how a call has ended at the member that was called. The values travel, so they never change.
type status uint8

const (
	succeeded status = iota
	failed           // and so is any that a later release adds
	canceled
	timedOut
	overloaded
	unknownMethod
	unfit
)

var classes = map[status]error{
	canceled: context.Canceled, timedOut: context.DeadlineExceeded,
	overloaded: ErrOverloaded, unknownMethod: ErrUnknownMethod, unfit: faults.ErrMismatch,
}

// unfitRequest is a request that a handler can't take.
type unfitRequest struct{ error }

func (u *unfitRequest) Unwrap() error { return u.error }

// statusOf keeps only the classes that are about the call itself. If a handler passed on the
// ErrOverloaded of a call that it had made, its own caller would believe that it had not run.
func statusOf(err error) status {
	switch _, isUnfit := err.(*unfitRequest); { //nolint:errorlint // only an outermost one is about this call
	case err == nil:
		return succeeded
	case isUnfit:
		return unfit
	case errors.Is(err, context.DeadlineExceeded):
		return timedOut
	case errors.Is(err, context.Canceled):
		return canceled
	}
	return failed
}

func errorBody(text string) *buffer {
	return copyOf([]byte(strings.ToValidUTF8(text[:min(len(text), maxErrorBytes)], "")))
}

// remoteError is another member's error.
type remoteError struct {
	text  string
	class error // may be nil
}

func (r *remoteError) Error() string { return r.text }
func (r *remoteError) Unwrap() error { return r.class }

func errorFrom(link *Link, s status, text []byte) error {
	return &remoteError{fmt.Sprintf("member %v: %s", link.ID, text), classes[s]}
}

// userError is a call's error as its caller gets it.
func userError(op, method string, cause error) error {
	if cause == nil {
		return nil
	}
	return &faults.Error{Op: fmt.Sprintf("%s %.80q", op, method), Rank: faults.None, Peer: faults.None, Tag: faults.None, Err: cause}
}
