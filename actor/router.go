package actor

import (
	"slices"
	"strconv"
	"strings"
	"sync"

	protoactor "github.com/asynkron/protoactor-go/actor"

	"github.com/troupe/troupe/internal/engine/core"
	"github.com/troupe/troupe/internal/engine/pipe"
	"github.com/troupe/troupe/internal/network/membership"
)

const addressPrefix = "troupe://"

// addressOf returns the address in the PIDs of a member's actors.
func addressOf(id membership.MemberID) string { return addressPrefix + id.String() }

// memberAt is the reverse of addressOf.
func memberAt(address string) (id membership.MemberID, valid bool) {
	text := strings.TrimPrefix(address, addressPrefix)
	colon := strings.LastIndexByte(text, ':')
	rank, err := strconv.Atoi(text[colon+1:])
	id = membership.MemberID{Job: text[:max(colon, 0)], Rank: rank}
	return id, err == nil && addressOf(id) == address
}

// router is the process behind every PID that has a member's address. It finds the link anew
// for each message, since a PID keeps its process for ever, and links come and go.
type router struct {
	system   *protoactor.ActorSystem
	types    types
	shadowed bool // an earlier resolver claims the members' addresses

	routes sync.Map // the *link for each address that has been sent to; written under mu

	mu    sync.Mutex // guards nodes and their fields, and is taken before a link's lock
	nodes []*node    // oldest first. The first that reaches a member carries all that is sent to it, which keeps the order.
}

// node is a rank that carries the system's messages.
type node struct {
	router  *router
	pipes   *pipe.Set
	address string

	scopes []*scope
	links  map[*pipe.Pipe]*link
}

// scope is the members that one Remote reaches through a node. It never changes.
type scope struct {
	node   *node
	comm   *core.Comm                                   // any communicator of the rank
	member func(membership.MemberID) *membership.Member // nil for one outside the scope
}

func newRouter(system *protoactor.ActorSystem) *router {
	r := &router{system: system}
	_, r.shadowed = system.ProcessRegistry.Get(protoactor.NewPID(addressPrefix, ""))
	if !r.shadowed { // otherwise it would never be asked, and the system may be in use
		system.ProcessRegistry.RegisterAddressResolver(func(pid *protoactor.PID) (protoactor.Process, bool) {
			return r, strings.HasPrefix(pid.Address, addressPrefix)
		})
	}
	return r
}

// open has c's rank carry messages to and from some members.
func (r *router) open(c *core.Comm, member func(membership.MemberID) *membership.Member) (*scope, error) {
	pipes := c.Pipes()
	switch {
	case r.shadowed:
		return nil, errShadowed
	case pipes == nil:
		return nil, errSimulated
	}
	r.mu.Lock() // before Attach, so that the records which are waiting find the scope
	defer r.mu.Unlock()
	fresh := &node{router: r, pipes: pipes, address: addressOf(c.Members()[c.Rank()].ID), links: map[*pipe.Pipe]*link{}}
	n, _ := pipes.Attach(fresh).(*node)
	switch {
	case n == nil:
		return nil, errRankEnded
	case n.router != r:
		return nil, errOtherSystem
	case n == fresh:
		r.nodes = append(r.nodes, n)
	}
	s := &scope{node: n, comm: c, member: member}
	n.scopes = append(n.scopes, s)
	for _, l := range n.links {
		if member(l.pipe.Member.ID) != nil {
			l.open.Store(true)
		}
	}
	return s, nil
}

// close parts the system from the members that only this scope reached.
func (r *router) close(s *scope) {
	var notices []func()
	n := s.node
	r.mu.Lock()
	n.scopes = slices.DeleteFunc(n.scopes, func(other *scope) bool { return other == s })
	for _, l := range n.links {
		if n.member(l.pipe.Member.ID) == nil {
			r.routes.CompareAndDelete(l.address, l)
			notices = append(notices, l.part())
		}
	}
	r.mu.Unlock()
	for _, notify := range notices {
		notify()
	}
}

// route returns the link to an address, or nil if no Remote reaches it.
func (r *router) route(address string) *link {
	if known, found := r.routes.Load(address); found {
		return known.(*link)
	}
	id, valid := memberAt(address)
	if !valid {
		return nil
	}
	r.mu.Lock()
	defer r.mu.Unlock()
	if known, found := r.routes.Load(address); found {
		return known.(*link)
	}
	for _, n := range r.nodes {
		member := n.member(id)
		if member == nil {
			continue
		}
		p := n.pipes.To(member)
		if p != nil {
			l := n.link(p)
			r.routes.Store(address, l)
			return l
		}
	}
	return nil
}

// SendUserMessage implements protoactor.Process.
func (r *router) SendUserMessage(pid *protoactor.PID, message any) {
	switch bare := protoactor.UnwrapEnvelopeMessage(message).(type) {
	case *protoactor.Watch, *protoactor.Unwatch, *protoactor.Stop: // as in remote, the type decides
		r.SendSystemMessage(pid, bare)
		return
	}
	l := r.route(pid.Address)
	sent := l != nil && l.send(pid, message)
	if !sent {
		r.system.DeadLetter.SendUserMessage(pid, message)
	}
}

// SendSystemMessage implements protoactor.Process.
func (r *router) SendSystemMessage(pid *protoactor.PID, message any) {
	if ended, is := message.(*protoactor.Terminated); is {
		r.tellWatcher(pid, ended)
		return
	}
	l := r.route(pid.Address)
	switch m := message.(type) {
	case *protoactor.Watch:
		if m.GetWatcher() == nil {
			return
		}
		watching := l != nil && l.watch(m.Watcher, pid)
		if !watching {
			r.terminated(m.Watcher, pid, protoactor.TerminatedReason_AddressTerminated)
		}
	case *protoactor.Unwatch:
		if l != nil {
			l.unwatch(m.GetWatcher().GetId(), pid.Id)
		}
	default:
		_, stops := message.(*protoactor.Stop)
		sent := stops && l != nil && l.control(stopKind, pid.Id, "", 0)
		if !sent {
			r.system.DeadLetter.SendSystemMessage(pid, message)
		}
	}
}

// Stop implements protoactor.Process.
func (r *router) Stop(pid *protoactor.PID) { r.SendSystemMessage(pid, &protoactor.Stop{}) }

// tellWatcher passes a local actor's end on by the link that the watch came by. With several nodes, that may not be the route.
func (r *router) tellWatcher(watcher *protoactor.PID, ended *protoactor.Terminated) {
	key := watch{watcher: watcher.Id, watchee: ended.GetWho().GetId()}
	usual := r.route(watcher.Address)
	told := usual != nil && usual.answer(key, ended.GetWhy())
	if told {
		return
	}
	r.mu.Lock()
	defer r.mu.Unlock()
	for _, n := range r.nodes {
		for _, l := range n.links {
			if l.address == watcher.Address {
				l.answer(key, ended.GetWhy())
			}
		}
	}
}

// terminated tells a local watcher. It goes as a user message, since a system message would overtake the watchee's last ones.
func (r *router) terminated(watcher, watchee *protoactor.PID, why protoactor.TerminatedReason) {
	process, alive := r.system.ProcessRegistry.Get(watcher)
	if alive {
		process.SendUserMessage(watcher, &protoactor.Terminated{Who: watchee, Why: why})
	}
}

// member returns one that some scope reaches, or nil. The router's lock is held.
func (n *node) member(id membership.MemberID) *membership.Member {
	for _, s := range n.scopes {
		if member := s.member(id); member != nil {
			return member
		}
	}
	return nil
}

// link returns the link that uses a pipe. The router's lock is held.
func (n *node) link(p *pipe.Pipe) *link {
	l := n.links[p]
	if l == nil {
		l = &link{router: n.router, node: n, pipe: p, address: addressOf(p.Member.ID)}
		l.open.Store(n.member(p.Member.ID) != nil)
		n.links[p] = l
	}
	return l
}

// forget drops a link whose pipe has ended.
func (n *node) forget(l *link) {
	n.router.mu.Lock()
	defer n.router.mu.Unlock()
	delete(n.links, l.pipe)
	n.router.routes.CompareAndDelete(l.address, l)
}

// Open implements pipe.Consumer.
func (n *node) Open(p *pipe.Pipe) pipe.Reader {
	n.router.mu.Lock()
	defer n.router.mu.Unlock()
	return &reader{link: n.link(p)}
}

// Closed implements pipe.Consumer.
func (n *node) Closed() {
	r := n.router
	r.mu.Lock()
	defer r.mu.Unlock()
	r.nodes = slices.DeleteFunc(r.nodes, func(other *node) bool { return other == n })
}
