package codec

import (
	"errors"
	"fmt"
)

// leaveOut is the way to send a struct without one of its fields.
const leaveOut = "leave it out with the tag `msgpack:\"-\"`"

var (
	errShort   = errors.New("the data ends early")
	errTooLong = errors.New("the encoding is too long")
	errTooDeep = fmt.Errorf("it is nested more than %d deep", MaxDepth)
	errCyclic  = fmt.Errorf("it is cyclic, or nested more than %d deep", MaxDepth)
	errSparse  = fmt.Errorf("it would take over %d times as much memory as its encoding", MaxExpansion)
)

// fieldError says where in a value something is wrong.
type fieldError struct {
	path  string
	cause error
}

// maxPathBytes keeps deep input from making a long message. The innermost fields are the ones named.
const maxPathBytes = 80

func (e *fieldError) Error() string { return "field " + e.path + ": " + e.cause.Error() }
func (e *fieldError) Unwrap() error { return e.cause }

// inField puts the name of a field before the path that err has so far.
func inField(name string, err error) error {
	inner, ok := err.(*fieldError) //nolint:errorlint // one that is wrapped has a path into another value
	switch {
	case !ok:
		return &fieldError{name, err}
	case len(inner.path) > maxPathBytes:
		return inner
	}
	return &fieldError{name + "." + inner.path, inner.cause}
}

// catch turns a panic into an error. It is deferred wherever a user's method runs.
func catch(err *error) {
	if cause := recover(); cause != nil {
		*err = fmt.Errorf("panic: %v", cause)
	}
}
