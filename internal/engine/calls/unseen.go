package calls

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
	scope      *Scope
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
func (k *Call) spoiledMessage() bool {
	return errors.Is(k.Err, faults.ErrTruncated) || errors.Is(k.Err, faults.ErrMismatch)
}

// recordFailure counts a nonblocking call whose failure is a loss, unless the program has no need to hear of it.
func (k *Call) recordFailure() {
	s := k.Scope
	kind := failureKind{scope: s, collective: k.Kind == Collective, class: classOf(k.Err)}
	switch {
	case k.waiters > 0: // the waiter gets the error
		return
	case k.cancelled, !s.Closing && errors.Is(k.Ctx.Err(), context.Canceled): // another cause may have overtaken that
		return
	case kind.class == faults.ErrRevoked, kind.class == faults.ErrAborted && kind.collective: //nolint:errorlint // a class is not wrapped
		return // a member chose that, or has the error itself
	case s.Closing && !s.Reported && !k.inBacklog:
		return // it lost a race with Close, so its caller has had no time to wait
	}
	if !kind.collective {
		kind.peer = k.Note.Peer
	}
	all := &s.table.unseen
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

func (k *Call) describeFailure() error {
	if k.Kind == Collective {
		return fmt.Errorf("%s on %q: %w", k.Note.Op, k.Scope.Name, k.Err)
	}
	direction := "from"
	if k.Kind == Send {
		direction = "to"
	}
	return fmt.Errorf("%s %s rank %d with tag %d on %q: %w", k.Note.Op, direction, k.Note.Peer, k.Note.Tag, k.Scope.Name, k.Err)
}

// seen notes that the program gets the error of a call that has failed.
func (k *Call) seen() {
	s, group := k.Scope, k.group
	if errors.Is(k.Err, faults.ErrProcFailed) {
		s.noteFailuresSeen(k.Note.Peer, k.Kind.IsTransfer())
	}
	if group == nil {
		return
	}
	k.group = nil
	group.count--
	if groups := s.table.unseen.groups; group.count == 0 && groups[group.failureKind] == group {
		delete(groups, group.failureKind)
	}
}

func (s *Scope) noteFailuresSeen(peer int, isTransfer bool) {
	if isTransfer && peer >= 0 && peer < len(s.Peers) {
		s.table.unseen.knownFailed.Store(s.Peers[peer], true)
	} else {
		s.NoteFailuresSeen()
	}
}

// NoteFailuresSeen says that the program knows which of the members have failed so far.
// Losing messages to them is then no news. It needs no mailbox.
func (s *Scope) NoteFailuresSeen() {
	for _, member := range s.Members {
		if member.Fate().Failed() {
			s.table.unseen.knownFailed.Store(member, true)
		}
	}
}

// ForgetFailed drops the notes on the chosen members, but for those that an unseen failure may still need.
func (t *Table) ForgetFailed(chosen func(*membership.Member) bool) {
	for key := range t.unseen.knownFailed.Range {
		member := key.(*membership.Member)
		useless := chosen(member)
		for kind := range t.unseen.groups {
			useless = useless && !slices.Contains(kind.scope.Members, member)
		}
		if useless {
			t.unseen.knownFailed.Delete(member)
		}
	}
}

// expected reports whether the program has learnt in another way that the group's calls were in vain.
func (g *failureGroup) expected() bool {
	s := g.scope
	known := func(member *membership.Member) bool {
		_, told := s.table.unseen.knownFailed.Load(member)
		return told
	}
	switch {
	case s.Revoked:
		return true
	case g.class != faults.ErrProcFailed: //nolint:errorlint // a class is not wrapped
		return false
	case g.collective:
		return slices.ContainsFunc(s.Members, known)
	}
	return g.peer >= 0 && g.peer < len(s.Peers) && known(s.Peers[g.peer])
}

// TakeUnseen returns an error that counts the unseen failures on the chosen communicators, or nil, and forgets them.
func (t *Table) TakeUnseen(chosen func(*Scope) bool) error {
	var groups []*failureGroup
	for kind, group := range t.unseen.groups {
		if !chosen(kind.scope) {
			continue
		}
		delete(t.unseen.groups, kind)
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
			causes = JoinCauses(causes, group.cause)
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

// JoinCauses is errors.Join on one line, since other ranks get only the first line of a cause.
func JoinCauses(first, second error) error {
	switch {
	case first == nil:
		return second
	case second == nil:
		return first
	}
	return fmt.Errorf("%w; %w", first, second)
}
