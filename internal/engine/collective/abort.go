package collective

import (
	"errors"
	"fmt"
	"slices"
	"sort"

	"github.com/troupe/troupe/faults"
	"github.com/troupe/troupe/internal/network/membership"
	"github.com/troupe/troupe/internal/network/wire"
)

// aborts is what a communicator knows of collectives that it isn't running.
type aborts struct {
	aborted    abortedCalls
	lastNotice *membership.Notice // of the latest collective that this rank left with an error
}

// relayed is the error of a collective that another rank has aborted.
type relayed struct{ notice membership.Notice }

func (e *relayed) Error() string { return e.notice.Text }
func (e *relayed) Unwrap() error { return membership.Class(e.notice.Class) }

// abort tells the members that this rank leaves a collective, and returns the rank's own error.
func (c *Context) abort(id callID, op string, cause error) error {
	// A closed rank still tells of a round, whose outcome depends on why it has failed.
	if c.scope.Closed && id.channel != wire.Retiring || c.scope.Revoked || errors.Is(cause, faults.ErrRevoked) {
		if errors.Is(cause, faults.ErrRevoked) {
			c.host.Revoke()
		}
		return cause // the members hear of that instead
	}
	if told, ok := errors.AsType[*relayed](cause); ok {
		c.lastNotice = &told.notice
		return cause
	}
	if _, known := errors.AsType[*relayedLongAgo](cause); known {
		return cause
	}
	class := membership.ClassOf(cause)
	notice := membership.Notice{
		Channel: id.channel, Tag: id.tag, Use: id.use,
		Class: max(class, 0), Text: membership.Summary(cause),
	}
	if class < 0 {
		notice.Text = fmt.Sprintf("%v: rank %d left %s: %s", faults.ErrAborted, c.messages.Rank, op, notice.Text)
	} else if errors.Is(cause, faults.ErrProcFailed) {
		notice.Text = faults.ErrProcFailed.Error() + ": " + notice.Text
	}
	first, isFirst := c.host.Publish(notice)
	c.lastNotice = &first
	if !isFirst && (errors.Is(cause, faults.ErrAborted) || errors.Is(cause, faults.ErrClosed) || errors.Is(cause, faults.ErrProcFailed)) {
		return &relayed{first} // the awaited rank left for that reason
	}
	return cause
}

// LastNotice returns the notice of the latest collective that this rank left with an error, or nil.
func (c *Context) LastNotice() *membership.Notice { return c.lastNotice }

// Noticed takes the news that a member has left a collective.
func (c *Context) Noticed(notice membership.Notice) {
	id, cause := callID{notice.Tag, notice.Use, notice.Channel}, &relayed{notice}
	if x := c.find(id); x != nil {
		x.fail(cause)
	} else {
		c.noteAborted(id, cause)
	}
}

// NextAborted says why the next collective without a key must fail, if a member has left it already.
func (c *Context) NextAborted() error { return c.aborted.cause(c.sequence + 1) }

// noteAborted makes a collective that isn't running fail when this rank calls it, unless it has already.
func (c *Context) noteAborted(id callID, cause error) {
	switch {
	case c.scope.Closed:
	case id.channel == wire.Keyed:
		c.keyTable().aborted(id, cause)
	case id.channel == wire.Retiring:
		c.keyTable().roundAborted(id.tag, cause)
	case id.tag > c.sequence && c.aborted.cause(id.tag) == nil:
		c.aborted.add(id.tag, cause)
		c.dropStrays(id)
	}
}

// mostAbortCauses is for how many aborted calls a rank that is behind keeps the whole cause.
const mostAbortCauses = 64

// abortedCalls lists the collectives without a key that were aborted before this rank called them, in order.
type abortedCalls []abortedRun

// abortedRun is consecutive sequence numbers with one cause.
type abortedRun struct {
	first, last int64
	cause       error
}

// farBehind has, for each class, the cause that stands for any of a call that is too far ahead to keep its own.
var farBehind = func() (causes [len(membership.Classes)]error) {
	for i, class := range membership.Classes {
		causes[i] = &relayedLongAgo{class}
	}
	return causes
}()

// relayedLongAgo is like relayed, once the notice has been dropped.
type relayedLongAgo struct{ class error }

func (e *relayedLongAgo) Error() string {
	return e.class.Error() + ": another rank left the collective long before this one called it"
}

func (e *relayedLongAgo) Unwrap() error { return e.class }

func (a abortedCalls) search(sequence int64) int {
	return sort.Search(len(a), func(i int) bool { return a[i].last >= sequence })
}

func (a abortedCalls) cause(sequence int64) error {
	if at := a.search(sequence); at < len(a) && a[at].first <= sequence {
		return a[at].cause
	}
	return nil
}

func (a *abortedCalls) add(sequence int64, cause error) {
	runs, at := *a, a.search(sequence)
	if at >= mostAbortCauses {
		cause = farBehind[max(membership.ClassOf(cause), 0)]
	}
	if at > 0 && runs[at-1].last == sequence-1 && runs[at-1].cause == cause { //nolint:errorlint // the same value, not one that wraps it
		runs[at-1].last = sequence
		return
	}
	*a = slices.Insert(runs, at, abortedRun{sequence, sequence, cause})
}

// claim returns the error that awaits the collective which this rank is starting, if any.
func (a *abortedCalls) claim(sequence int64) error {
	runs := *a
	if len(runs) == 0 || runs[0].first > sequence {
		return nil
	}
	cause := runs[0].cause
	switch {
	case runs[0].last > sequence:
	case len(runs) == 1:
		*a = nil
	default:
		runs[0], *a = abortedRun{}, runs[1:]
	}
	return cause
}
