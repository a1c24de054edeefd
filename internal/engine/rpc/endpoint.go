// Package rpc carries a service's method calls between the ranks of its members.
//
// A [Service] is a process's methods, and lasts as long as its group. An [Endpoint]
// is the calls of one of its ranks, and has a [Link] with each member. Calls have a
// context of their own, and so go on whatever becomes of any communicator.
//
// A call never waits for the mailbox or for a peer's credit. It leaves a frame in the
// outbox, which the mailbox's next holder sends, and waits on a channel. Every request
// is answered, even a cancelled one. So a limit on the unanswered requests of a link
// bounds what a frozen member can cost.
//
// Endpoint.mu guards the state of calls, and the mailbox guards what touches the
// engine. The order of locks is the mailbox, Endpoint.mu and request.mu. No code of
// the user's runs under any of them.
package rpc

import (
	"fmt"
	"log/slog"
	"sync"
	"sync/atomic"
	"time"

	"github.com/troupe/troupe/faults"
	"github.com/troupe/troupe/internal/engine/mailbox"
	"github.com/troupe/troupe/internal/engine/p2p/message"
	"github.com/troupe/troupe/internal/network/membership"
	"github.com/troupe/troupe/internal/network/transport"
)

// The limits, past which a call is ErrOverloaded.
const (
	// MaxHandlers is how many calls a member serves at once.
	MaxHandlers = 4096
	// MaxUnanswered and MaxUnansweredBytes bound the requests that one member has yet to answer. One of any size may always go.
	MaxUnanswered      = 2 * MaxHandlers
	MaxUnansweredBytes = 64 << 20
)

// Member is the other end of a call.
type Member struct {
	ID   membership.MemberID
	Meta map[string]string
}

// Link is an endpoint's dealings with one member.
type Link struct {
	Member
	traced bool // both ends have FeatureTrace

	// Under the mailbox.
	peer      *transport.Peer
	transfers map[*message.Op]struct{} // of long bodies, in both directions

	// Under Endpoint.mu.
	closed          error // why no new call may go to it
	lost            bool  // nothing more passes, in either direction
	unanswered      map[int64]sent
	unansweredBytes int
	served          map[int64]*request
	departure
}

// sent is a request that has yet to be answered.
type sent struct {
	call  *call // nil once its caller has given up
	bytes int
}

// Endpoint is one rank's calls. Unless a method says otherwise, the mailbox must be held.
type Endpoint struct {
	service *Service
	box     *mailbox.Mailbox
	logger  *slog.Logger
	context message.Context
	// Copies of the rank's settings, for goroutines that lack the mailbox.
	maxValue, spin atomic.Int64
	releaseDelay   time.Duration

	// Under the mailbox.
	byMember map[*membership.Member]*Link
	scratch  scratch

	mu      sync.Mutex
	self    Member
	closed  error
	refusal error // why the view takes no calls
	links   map[membership.MemberID]*Link
	roster  []*Link // the view's members; it is replaced, never changed
	lastID  int64
	waiting int // calls whose callers have not given up
	callers pollingRecord
	outbox
	workers
	leaving

	// woken counts the callers that have their replies, but have yet to run.
	woken atomic.Int32
	// spareCalls is not global, since under testing/synctest a channel belongs to one test.
	spareCalls sync.Pool
}

// NewEndpoint starts to take a service's calls in a context. They are made there from the first SetView on.
func NewEndpoint(s *Service, box *mailbox.Mailbox, context uint64, logger *slog.Logger) *Endpoint {
	e := &Endpoint{
		service: s, box: box, logger: logger, releaseDelay: min(longestReleaseDelay, box.Settings.PeerTimeout/10),
		byMember: map[*membership.Member]*Link{}, links: map[membership.MemberID]*Link{},
	}
	e.context.ID, e.context.Host, e.postedWrite = context, (*contextHost)(e), e.writePosted
	e.spareCalls.New = newLoneCall
	e.Retune()
	box.Engine.Open(&e.context)
	return e
}

// Retune applies changed settings.
func (e *Endpoint) Retune() {
	e.maxValue.Store(int64(e.box.Settings.MaxValue))
	e.spin.Store(int64(e.box.Settings.Spin))
}

// Link returns the link with a member, and makes it if there is none. That must come before the member can send.
func (e *Endpoint) Link(member *membership.Member, meta map[string]string, traced bool) *Link {
	if link := e.byMember[member]; link != nil {
		return link
	}
	link := &Link{
		Member: Member{member.ID, meta}, traced: traced, peer: e.box.Endpoint.Peer(member),
		transfers: map[*message.Op]struct{}{}, unanswered: map[int64]sent{}, served: map[int64]*request{},
	}
	e.mu.Lock()
	defer e.mu.Unlock()
	if cause := link.peer.Lost(); cause != nil {
		link.closed, link.lost = endOf(member), true
		return link
	}
	e.byMember[member], e.links[member.ID] = link, link
	if member == e.box.Endpoint.Self {
		e.self = link.Member
	}
	return link
}

// SetView says whom All asks. If refusal isn't nil, it is the error of every new call.
func (e *Endpoint) SetView(roster []*Link, refusal error) {
	e.mu.Lock()
	defer e.mu.Unlock()
	old := e.roster
	e.roster, e.refusal = roster, refusal
	for _, link := range old {
		link.inView = false
	}
	for _, link := range roster {
		link.inView = true
	}
	for _, link := range old {
		e.releaseIfDue(link)
	}
	e.service.current.Store(e)
}

// Lose takes the news that a member has ended, after its last frame.
func (e *Endpoint) Lose(member *membership.Member) {
	if link := e.byMember[member]; link != nil {
		e.lose(link, endOf(member))
	}
}

func endOf(member *membership.Member) error {
	if end := member.End(); end.Fate.Failed() {
		return fmt.Errorf("%w: member %v: %s", faults.ErrProcFailed, member.ID, end.Cause)
	}
	return hasLeft(member.ID)
}

func hasLeft(id membership.MemberID) error {
	return fmt.Errorf("%w: member %v has left", faults.ErrClosed, id)
}

// lose fails the calls to a member, and cancels those from it.
func (e *Endpoint) lose(link *Link, cause error) {
	delete(e.byMember, link.peer.Member)
	for op := range link.transfers {
		e.box.Engine.Cancel(op, cause)
	}
	e.mu.Lock()
	defer e.mu.Unlock()
	delete(e.links, link.ID)
	link.closed, link.lost = cause, true
	for id := range link.unanswered {
		e.complete(link, id, nil, cause)
	}
	for _, r := range link.served {
		r.cancel(cause)
	}
	e.noteProgress()
}

// Close fails all calls, now and later, and cancels the handlers. Engine.Report must follow.
// If the rank is to live on, tell has the members know, since no news of its end will.
func (e *Endpoint) Close(cause error, tell bool) {
	e.mu.Lock()
	again := e.closed != nil
	if !again {
		e.closed = cause
		e.dismissWorkers()
	}
	e.mu.Unlock()
	if again {
		return
	}
	for _, link := range e.byMember {
		if tell && !e.isSelf(link) {
			e.send(&frame{link: link, kind: goneFrame})
		}
		e.lose(link, cause)
	}
	e.box.Engine.Close(&e.context)
}

// isSelf needs no lock.
func (e *Endpoint) isSelf(link *Link) bool { return link.peer.Member == e.box.Endpoint.Self }
