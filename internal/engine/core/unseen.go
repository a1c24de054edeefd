package core

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"sync"

	"github.com/troupe/troupe/faults"
	"github.com/troupe/troupe/internal/network/membership"
)

// unseen is a rank's record of the nonblocking calls that have lost a message or a collective, and whose
// errors no wait has returned. Close and the rank's end report them. It holds counts and not
// calls, so a program that drops failed requests for ever doesn't grow.
type unseen struct {
	groups map[failureKind]*failureGroup
	made   int // how many groups there have been
	// knownFailed has each *membership.Member whose failure the program has been told of. It needs no mailbox.
	knownFailed sync.Map
}

// failureKind is what the calls of one group have in common.
type failureKind struct {
	comm       *Comm
	collective bool
	peer       int   // of a send or receive
	class      error // one of failureClasses, or nil
}

type failureGroup struct {
	failureKind
	order int
	count int
	cause error // the first call's
}

// failureClasses has the contexts' errors first, since the cause of giving up also has another class.
var failureClasses = [...]error{
	context.DeadlineExceeded, context.Canceled,
	faults.ErrProcFailed, faults.ErrRevoked, faults.ErrClosed, faults.ErrMismatch, faults.ErrTruncated, faults.ErrAborted,
}

func classOf(err error) error {
	for _, class := range failureClasses {
		if errors.Is(err, class) {
			return class
		}
	}
	return nil
}

// spoiledMessage reports whether a failed receive has consumed a message that didn't fit it.
func (k *call) spoiledMessage() bool {
	return errors.Is(k.err, faults.ErrTruncated) || errors.Is(k.err, faults.ErrMismatch)
}

// recordFailure counts a nonblocking call whose failure is a loss, unless the program has no need to hear of it.
func (k *call) recordFailure() {
	c := k.comm
	kind := failureKind{comm: c, collective: k.isCollective, class: classOf(k.err)}
	switch {
	case k.waiters > 0: // the waiter gets the error
		return
	case k.cancelled, !c.closing && errors.Is(k.ctx.Err(), context.Canceled): // another cause may have overtaken that
		return
	case kind.class == faults.ErrRevoked, kind.class == faults.ErrAborted && kind.collective: //nolint:errorlint // a class is not wrapped
		return // a member chose that, or has the error itself
	case c.closing && !c.reported && !k.inBacklog:
		return // it lost a race with Close, so its caller has had no time to wait
	}
	if !kind.collective {
		kind.peer = k.note.Peer
	}
	all := &c.self.unseen
	k.group = all.groups[kind]
	if k.group == nil {
		if all.groups == nil {
			all.groups = map[failureKind]*failureGroup{}
		}
		all.made++
		k.group = &failureGroup{failureKind: kind, order: all.made, cause: k.describeFailure()}
		all.groups[kind] = k.group
	}
	k.group.count++
}

func (k *call) describeFailure() error {
	if k.isCollective {
		return fmt.Errorf("%s on %q: %w", k.note.Op, k.comm.name, k.err)
	}
	direction := "from"
	if k.outgoing {
		direction = "to"
	}
	return fmt.Errorf("%s %s rank %d with tag %d on %q: %w", k.note.Op, direction, k.note.Peer, k.note.Tag, k.comm.name, k.err)
}

// seen notes that the program gets the error of a call that has failed.
func (k *call) seen() {
	c, group := k.comm, k.group
	if errors.Is(k.err, faults.ErrProcFailed) {
		c.noteFailuresSeen(k.note.Peer, k.op != nil)
	}
	if group == nil {
		return
	}
	k.group = nil
	group.count--
	if groups := c.self.unseen.groups; group.count == 0 && groups[group.failureKind] == group {
		delete(groups, group.failureKind)
	}
}

func (c *Comm) noteFailuresSeen(peer int, isTransfer bool) {
	if isTransfer && peer >= 0 {
		c.self.unseen.knownFailed.Store(c.Peers()[peer], true)
	} else {
		c.NoteFailuresSeen()
	}
}

// NoteFailuresSeen says that the program knows which of c's members have failed so far.
// Losing messages to them is then no news. It needs no mailbox.
func (c *Comm) NoteFailuresSeen() {
	if c == nil {
		return
	}
	for _, member := range c.members {
		if member.Fate().Failed() {
			c.self.unseen.knownFailed.Store(member, true)
		}
	}
}

// expected reports whether the program has learnt in another way that the group's calls were in vain.
func (g *failureGroup) expected() bool {
	c := g.comm
	known := func(member *membership.Member) bool {
		_, told := c.self.unseen.knownFailed.Load(member)
		return told
	}
	switch {
	case c.revoked:
		return true
	case g.class != faults.ErrProcFailed: //nolint:errorlint // a class is not wrapped
		return false
	case g.collective:
		return slices.ContainsFunc(c.members, known)
	}
	return g.peer >= 0 && g.peer < c.remote.count && known(c.Peers()[g.peer])
}

// takeUnseen returns an error that counts the unseen failures on the chosen communicators, or nil, and forgets them.
func (r *Rank) takeUnseen(chosen func(*Comm) bool) error {
	var groups []*failureGroup
	for kind, group := range r.unseen.groups {
		if !chosen(kind.comm) {
			continue
		}
		delete(r.unseen.groups, kind)
		if !group.expected() {
			groups = append(groups, group)
		}
	}
	if len(groups) == 0 {
		return nil
	}
	slices.SortFunc(groups, func(a, b *failureGroup) int { return a.order - b.order })
	var sends, collectives int
	var causes error
	named := map[error]bool{}
	for _, group := range groups {
		if group.collective {
			collectives += group.count
		} else {
			sends += group.count
		}
		if !named[group.class] { // one example of each keeps the text short
			named[group.class] = true
			causes = joinCauses(causes, group.cause)
		}
	}
	return fmt.Errorf("%s: %w", describeLosses(sends, collectives), causes)
}

func describeLosses(sends, collectives int) string {
	var parts []string
	if sends == 1 {
		parts = append(parts, "1 message was not delivered")
	} else if sends > 1 {
		parts = append(parts, fmt.Sprintf("%d messages were not delivered", sends))
	}
	if collectives == 1 {
		parts = append(parts, "1 nonblocking collective failed")
	} else if collectives > 1 {
		parts = append(parts, fmt.Sprintf("%d nonblocking collectives failed", collectives))
	}
	return strings.Join(parts, ", and ")
}

// joinCauses is errors.Join on one line, since other ranks get only the first line of a cause.
func joinCauses(first, second error) error {
	switch {
	case first == nil:
		return second
	case second == nil:
		return first
	}
	return fmt.Errorf("%w; %w", first, second)
}
