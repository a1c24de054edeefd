package core

import (
	"errors"

	"github.com/troupe/troupe/faults"
)

// callFailed tells the launcher of an error that another rank has caused, so that it doesn't blame this process.
func (w *World) callFailed(cause error) {
	is := func(target error) bool { return errors.Is(cause, target) }
	closedHere := is(errCommClosed) || is(errRankDone)
	if is(faults.ErrProcFailed) || is(faults.ErrAborted) || is(faults.ErrRevoked) || is(faults.ErrNoQuorum) || is(faults.ErrClosed) && !closedHere {
		w.job.Affected()
	}
}
