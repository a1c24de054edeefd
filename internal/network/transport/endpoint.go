package transport

import (
	"maps"
	"os"
	"slices"
	"sync"
	"sync/atomic"

	"golang.org/x/sys/cpu"

	"github.com/troupe/troupe/internal/network/membership"
	"github.com/troupe/troupe/internal/network/wire"
	"github.com/troupe/troupe/internal/vars"
)

// maxPolled is how many sources a rank polls. The others report when they have something.
const maxPolled = 64

// keptPosts is the longest list of posts whose memory is used again. A burst leaves no more behind.
const keptPosts = 1024

// Handler is the rank that an endpoint serves.
type Handler interface {
	// Notify says, from any goroutine, that Poll has work.
	Notify()
	// Deliver takes the next frame from a peer.
	Deliver(from *Peer, f *wire.Frame)
	// Lost says that a peer has ended, after its last frame.
	Lost(peer *Peer)
	// Broken says that the rank can't go on.
	Broken(cause error)
}

// source is something that an endpoint polls.
type source interface {
	// poll does a little work, if there is any, and reports whether there was.
	poll() bool
	// sleep arranges for a call of Endpoint.signal when there is work, or reports false if there already is.
	sleep() bool
	// wake takes back sleep, where that saves a peer the cost of signalling.
	wake()
	close()
	state() *sourceState
}

// Watcher is shared memory, other than the links, that a rank polls along with them.
type Watcher interface {
	// Poll reports whether it has found work.
	Poll() bool
	// Sleep arranges for a frame to come when there is work, or reports false if there already is. It may send.
	Sleep() bool
}

type sourceState struct {
	polled, closed bool
	armed          bool // it is a stream whose socket will signal, and has yet to
}

func (s *sourceState) state() *sourceState { return s }

type post struct {
	source source
	run    func()
}

// Traffic counts the messages that a rank has sent over one netmod.
type Traffic struct {
	Messages, Bytes uint64
	_               [48]byte // a cache line to itself
}

// Endpoint is one rank's end of all its links.
type Endpoint struct {
	_    cpu.CacheLinePad
	Self *membership.Member
	// Corked lets streams hold small frames back until the next Poll or Sleep.
	Corked  bool
	Traffic map[string]*Traffic
	// Watcher may be nil.
	Watcher Watcher
	// UncachedBytes were written to shared memory past the caches.
	UncachedBytes uint64

	node     *Node
	handler  Handler
	settings *vars.Settings
	peers    map[*membership.Member]*Peer
	polled   []source
	frame    wire.Frame
	header   wire.Header
	taken    []post

	route      *Route
	overrides  map[*membership.Member]link // from swaps and meetings
	routes     []*Route                    // those that it holds
	swappingTo []*Route                    // those of the swaps under way

	streams     []*stream
	pumped      int // streams whose sockets are served by goroutines
	relayed     int // streams that another process relays
	rings       []*ringIn
	backlogged  []*ringOut // the rings that frames are waiting for
	avoidsRings bool       // see AvoidMemory
	asleep      bool       // the sources have been told to signal
	oversized   bool       // a lane or a stream's log has grown large since the last Trim
	ending      *membership.End
	closing     int // links that the goodbye waits for
	tickPending atomic.Bool
	heldUp      atomic.Bool // the process has been since the last tick
	hasStreams  atomic.Bool
	// detours counts its answers to ranks of this process that went by socket or ring. After a swap, one may
	// concern a loan, and only this counter orders the two ranks' uses of that in Go's memory model.
	detours atomic.Uint64

	_       cpu.CacheLinePad // what follows is written by other cores
	hasPost atomic.Bool
	mu      sync.Mutex
	posts   []post
	bell    *os.File
	closed  bool
	_       cpu.CacheLinePad
}

func newEndpoint(n *Node, self *membership.Member) *Endpoint {
	n.hold(n.route)
	return &Endpoint{
		Self: self, node: n, route: n.route, routes: []*Route{n.route},
		peers: map[*membership.Member]*Peer{}, Traffic: map[string]*Traffic{},
	}
}

// Attach gives the endpoint its rank, and the settings that it reads as it goes.
func (e *Endpoint) Attach(handler Handler, settings *vars.Settings) {
	e.handler, e.settings = handler, settings
}

// Post has run called by whoever next polls, and reports false if the endpoint
// is closed. Any goroutine may call it. Posts run in order.
func (e *Endpoint) Post(run func()) bool { return e.enqueue(post{run: run}) }

// signal has a source polled again. Any goroutine may call it.
func (e *Endpoint) signal(s source) { e.enqueue(post{source: s}) }

// revisit has a source polled that has more to wait for than when it was put to sleep.
func (e *Endpoint) revisit(s source) {
	if e.asleep || !s.state().polled {
		e.signal(s)
	}
}

// HasStreams reports whether any link has gone over a netmod.
func (e *Endpoint) HasStreams() bool { return len(e.streams) > 0 }

// Flush sends what was held back while the endpoint was Corked.
func (e *Endpoint) Flush() {
	for _, s := range e.streams {
		s.flush()
	}
}

func (e *Endpoint) enqueue(p post) bool {
	e.mu.Lock()
	open := !e.closed
	if open {
		e.posts = append(e.posts, p)
		e.hasPost.Store(true)
	}
	e.mu.Unlock()
	if open {
		e.handler.Notify()
	}
	return open
}

// HasPost reports whether runPosts has work.
func (e *Endpoint) HasPost() bool { return e.hasPost.Load() }

// runPosts runs what has been posted.
func (e *Endpoint) runPosts() {
	e.mu.Lock()
	posts := e.posts
	e.posts, e.taken = e.taken[:0], nil
	e.hasPost.Store(false)
	e.mu.Unlock()
	for _, p := range posts {
		if p.source != nil {
			e.include(p.source)
		} else {
			p.run()
		}
	}
	clear(posts)
	if cap(posts) <= keptPosts {
		e.taken = posts
	}
	e.evict()
}

// evict has the sources that were included longest ago make way, while they are idle.
func (e *Endpoint) evict() {
	for len(e.polled) > maxPolled && e.polled[0].sleep() {
		e.polled[0].state().polled = false
		e.polled = slices.Delete(e.polled, 0, 1)
	}
}

func (e *Endpoint) include(s source) {
	s.state().armed = false
	if state := s.state(); !state.polled && !state.closed {
		if l, ok := s.(*lane); ok && !l.introduce() {
			return
		}
		state.polled = true
		e.polled = append(e.polled, s)
	}
}

// discard closes a source for good. It must not be called while sources are being polled.
func (e *Endpoint) discard(s source) {
	if state := s.state(); !state.closed {
		state.closed = true
		e.polled = slices.DeleteFunc(e.polled, func(other source) bool { return other == s })
		e.rings = slices.DeleteFunc(e.rings, func(r *ringIn) bool { return r.closed })
		s.close()
	}
}

// Poll runs the posts and looks at each source once, and reports whether there was any work.
func (e *Endpoint) Poll() bool {
	worked := e.hasPost.Load()
	if worked {
		e.runPosts()
	}
	for _, s := range e.polled {
		worked = s.poll() || worked
	}
	return e.pollRest(worked)
}

// pollRest ends a poll that has looked at the sources.
func (e *Endpoint) pollRest(worked bool) bool {
	if len(e.backlogged) > 0 {
		worked = e.pollBacklogs() || worked
	}
	if !worked && len(e.polled) > maxPolled {
		e.evict()
	}
	return e.Watcher != nil && e.Watcher.Poll() || worked
}

// Sleep arranges for Handler.Notify to be called when there is work, or reports false if there already is.
func (e *Endpoint) Sleep() bool {
	e.asleep = true
	if e.Watcher != nil && !e.Watcher.Sleep() {
		return false
	}
	for _, s := range e.polled {
		if !s.sleep() {
			return false
		}
	}
	for _, r := range e.backlogged {
		if !r.sleep() {
			return false
		}
	}
	return !e.hasPost.Load()
}

// Wake says that the rank polls again, so that peers needn't signal.
func (e *Endpoint) Wake() {
	e.asleep = false
	for _, s := range e.polled {
		s.wake()
	}
}

// Polling is how a waiter best polls an endpoint.
type Polling uint8

// The ways to poll.
const (
	PollMemory  Polling = iota // a poll takes nanoseconds
	PollSockets                // a poll is a system call
	PollCrowded                // what is awaited needs a CPU that the waiter may be holding
	PollNever                  // goroutines bring the frames, and polling only keeps them from running
)

// Polling says how to poll now.
func (e *Endpoint) Polling() Polling {
	switch {
	case e.pumped > 0:
		return PollNever
	case e.relayed > 0 || e.node.crowded.Load():
		return PollCrowded
	case len(e.streams) > 0:
		return PollSockets
	}
	return PollMemory
}

// Oversized reports whether Trim has much to free.
func (e *Endpoint) Oversized() bool { return e.oversized }

// Trim starts wide lanes afresh, and drops the streams' spare buffers.
func (e *Endpoint) Trim() {
	e.oversized, e.frame.Payload = false, nil // it may point into a lane that its sender is leaving
	for _, p := range e.peers {
		if p.lane != nil && p.lane.wide() {
			p.lane.moveTo(firstStretch)
		}
	}
	for _, s := range e.streams {
		s.log.spare, s.log.spareBytes = nil, 0
	}
}

// Close releases the endpoint's sockets and memory.
func (e *Endpoint) Close() {
	e.mu.Lock()
	e.closed = true
	bell := e.bell
	e.mu.Unlock()
	e.runPosts() // some carry sockets and memory
	e.polled = nil
	for _, peer := range e.peers {
		peer.sever()
	}
	if bell != nil {
		bell.Close()
	}
}

// ReleaseRoutes lets go of the netmods of a closed endpoint. It may block, so the mailbox must not be held.
func (e *Endpoint) ReleaseRoutes() {
	for _, route := range e.routes {
		e.node.Release(route)
	}
}

// Forget drops what is left of the links with forgotten members.
func (e *Endpoint) Forget() {
	maps.DeleteFunc(e.peers, func(member *membership.Member, p *Peer) bool { return member.Forgotten() && p.Lost() != nil })
	maps.DeleteFunc(e.overrides, func(member *membership.Member, _ link) bool { return member.Forgotten() })
}
