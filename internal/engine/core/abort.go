package core

import (
	"errors"
	"fmt"
	"slices"
	"sort"
	"time"

	"github.com/troupe/troupe/faults"
	"github.com/troupe/troupe/internal/network/membership"
	"github.com/troupe/troupe/internal/network/wire"
)

// recentAborts are remembered by each process, so that ranks which fail together tell the members once.
const recentAborts = 16

// classes are those that a notice can carry, by index. Any other error is the first to the members.
var classes = [...]error{faults.ErrAborted, faults.ErrMismatch, faults.ErrProcFailed, faults.ErrClosed}

// aborts is what a communicator knows of collectives that it isn't running.
type aborts struct {
	aborted    abortedCalls
	lastNotice *membership.Notice // of the latest collective that this rank left with an error
}

type abortRecord struct {
	notice membership.Notice
	at     time.Time
}

// relayed is the error of a collective that another rank has aborted.
type relayed struct{ notice membership.Notice }

func (e *relayed) Error() string { return e.notice.Text }
func (e *relayed) Unwrap() error { return classes[uint(e.notice.Class)%uint(len(classes))] }

// abort tells the members that this rank leaves a collective, and returns the rank's own error.
func (c *Comm) abort(id callID, op string, cause error) error {
	// A closed rank still tells of a round, whose outcome depends on why it has failed.
	if c.closed && id.channel != wire.Retiring || c.scope.Revoked || errors.Is(cause, faults.ErrRevoked) {
		if errors.Is(cause, faults.ErrRevoked) {
			c.applyRevoke()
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
	class := classOf(cause)
	notice := membership.Notice{
		Context: c.family.id.context, Group: c.family.id.group, Channel: id.channel, Tag: id.tag, Use: id.use,
		Class: max(class, 0), Text: summary(cause),
	}
	if class < 0 {
		notice.Text = fmt.Sprintf("%v: rank %d left %s: %s", faults.ErrAborted, c.context.Rank, op, notice.Text)
	} else if errors.Is(cause, faults.ErrProcFailed) {
		notice.Text = faults.ErrProcFailed.Error() + ": " + notice.Text
	}
	first, isFirst := c.self.world.spread(notice)
	if c.lastNotice = &first; isFirst {
		c.self.world.node.Monitor.Tell(c.processes, notice)
	} else if errors.Is(cause, faults.ErrAborted) || errors.Is(cause, faults.ErrClosed) || errors.Is(cause, faults.ErrProcFailed) {
		return &relayed{first} // the awaited rank left for that reason
	}
	return cause
}

// repeatNotices tells again what this rank knows, before it goes, since the first teller may not have lasted.
func (c *Comm) repeatNotices() (told bool) {
	node := c.self.world.node
	if c.scope.Revoked {
		node.Monitor.Tell(c.processes, c.revokeNotice())
	} else if c.lastNotice != nil {
		node.Monitor.Tell(c.processes, *c.lastNotice)
	}
	return len(c.processes) > 1 && (c.scope.Revoked || c.lastNotice != nil)
}

// spread gives a notice to this process's members, unless they have had one on
// the same matter. It returns the first of them.
func (w *World) spread(notice membership.Notice) (first membership.Notice, isFirst bool) {
	w.mu.Lock()
	defer w.mu.Unlock()
	f := w.families[familyID{notice.Context, notice.Group}]
	if f == nil || f.revoked {
		return notice, false
	}
	f.revoked = notice.Revoke
	for _, record := range f.recent {
		if earlier := record.notice; !notice.Revoke && earlier.Channel == notice.Channel && earlier.Tag == notice.Tag &&
			(notice.Channel != wire.Keyed || w.now().Sub(record.at) < w.settings.KeyExpiry/2) {
			return earlier, false
		}
	}
	f.recent = append(f.recent[max(0, len(f.recent)-recentAborts+1):], abortRecord{notice, w.now()})
	for _, c := range f.sortedHandles() {
		c.self.Endpoint.Post(func() { c.noticed(notice) })
	}
	return notice, true
}

func (c *Comm) noticed(notice membership.Notice) {
	id, cause := callID{notice.Tag, notice.Use, notice.Channel}, &relayed{notice}
	switch x := c.find(id); {
	case notice.Revoke:
		c.applyRevoke()
	case x != nil:
		x.fail(cause)
	default:
		c.noteAborted(id, cause)
	}
}

// noteAborted makes a collective that isn't running fail when this rank calls it, unless it has already.
func (c *Comm) noteAborted(id callID, cause error) {
	switch {
	case c.closed:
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
var farBehind = func() (causes [len(classes)]error) {
	for i, class := range classes {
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
		cause = farBehind[max(classOf(cause), 0)]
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

// classOf returns an error's index in classes, or -1.
func classOf(cause error) int {
	return slices.IndexFunc(classes[:], func(class error) bool { return errors.Is(cause, class) })
}
