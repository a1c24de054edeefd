package core

import (
	"cmp"
	"context"
	"fmt"
	"math/rand/v2"
	"net/netip"
	"slices"
	"strings"

	"github.com/troupe/troupe/faults"
	"github.com/troupe/troupe/internal/codec"
	"github.com/troupe/troupe/internal/engine/calls"
	"github.com/troupe/troupe/internal/engine/collective"
	"github.com/troupe/troupe/internal/engine/mailbox"
	"github.com/troupe/troupe/internal/network/membership"
	"github.com/troupe/troupe/internal/network/rendezvous"
	"github.com/troupe/troupe/internal/network/wire"
	"github.com/troupe/troupe/internal/vars"
)

// meeting is one member's part in an Accept or a Connect. The roots talk over
// the port's connection, and each shares what it learns with its own group.
//
// After an error a member still takes every step, to no effect but that the
// others hear of it and all have counted the same number of collectives.
type meeting struct {
	ctx  context.Context
	comm *Comm
	root int
	role role
	err  error
	netmods

	parley *rendezvous.Parley // at the root, until the other root has been told of an error
	met    []*membership.Process
	inter  *Comm
}

// role is the side that a group takes in a meeting.
type role uint8

const (
	accepts role = iota
	connects
)

// greeting is the first thing that the roots tell each other.
type greeting struct {
	Terms   []vars.Assignment
	Host    string
	Outward string // the root's IP address, if its group spans hosts
	Context uint64 // the accepting root's counts
	Netmod  string // that its group has forced
	Setting string // the variable netmod, with which its job began
}

// briefing is what a root tells its group before the cards are collected.
type briefing struct {
	IP      string // at which the other group reaches the root's host
	Context uint64
	Netmod  string // that joins the groups
}

// word is a root's message, or why it has none.
type word[T any] struct {
	Value   T
	Problem string
	Class   int
}

// run returns the intercommunicator. reach is how the root finds the other. releaseRoute must follow.
func (m *meeting) run(reach func(context.Context) (*rendezvous.Parley, error)) (*Comm, error) {
	c := m.comm
	if c.isInter() {
		return nil, collective.ErrInter
	}
	if c.belongsToGroup() {
		return nil, errGroupOwns
	}
	if err := c.self.world.config.Platform.CanMeet(); err != nil {
		return nil, err
	}
	if err := held(c, func() error { return c.scope.Unusable }); err != nil {
		return nil, err
	}
	defer m.hangUp()
	m.checkRoots()
	m.findForced()
	var brief briefing
	if m.isRoot() && m.err == nil {
		m.err = m.aside(func(ctx context.Context) (err error) {
			m.parley, err = reach(ctx)
			return err
		})
		brief = m.greet()
	}
	brief = fromRoot(m, brief)
	cards := m.collectCards(brief)
	m.prepareRoute(brief)
	remote := m.introduce(cards)
	m.open(brief.Context, remote)

	// Nobody may call a process before that knows it, or send in the context before it is open everywhere.
	share(m, true)
	trade(m, true)
	share(m, true)
	return m.finish(remote)
}

func (m *meeting) isRoot() bool { return m.comm.Rank() == m.root }

func (m *meeting) op() string {
	if m.role == accepts {
		return "Accept"
	}
	return "Connect"
}

func (m *meeting) hangUp() {
	if m.parley != nil {
		m.parley.Close()
		m.parley = nil
	}
}

// share gives each member every member's value, by rank. After an error they are all zero.
func share[T any](m *meeting, own T) []T {
	encoded, err := codec.Marshal(own)
	d := m.comm.allgather(encoded, wire.ForPort)
	d.Op, d.Invalid = m.op(), cmp.Or(m.err, err)
	m.err = cmp.Or(d.Invalid, m.comm.collectives.Call(m.ctx, d))
	values := make([]T, m.comm.Size())
	for rank := 0; rank < len(values) && m.err == nil; rank++ {
		values[rank], m.err = codec.Unmarshal[T](d.Blocks.Dst[rank])
	}
	return values
}

// fromRoot gives every member the root's value. The others must pass a zero one.
func fromRoot[T any](m *meeting, own T) (value T) {
	if values := share(m, own); m.err == nil {
		value = values[m.root]
	}
	return value
}

// trade gives a root the other root's value, or its error. On other members it does nothing.
func trade[T any](m *meeting, own T) (theirs T) {
	if m.parley == nil {
		return theirs
	}
	if m.err != nil {
		class := membership.ClassOf(m.err)
		rendezvous.Farewell(m.parley, word[T]{Problem: membership.Summary(m.err), Class: max(class, 0)})
		m.hangUp()
		return theirs
	}
	var answer word[T]
	m.err = m.aside(func(ctx context.Context) (err error) {
		answer, err = rendezvous.Trade(ctx, m.parley, word[T]{Value: own})
		return err
	})
	if m.err == nil && answer.Problem != "" {
		class := membership.Class(answer.Class)
		m.err = fmt.Errorf("%w: in the other group: %s", class, strings.TrimPrefix(answer.Problem, class.Error()+": "))
	}
	return answer.Value
}

// aside runs the root's talk with another job. It cuts that short once the group's next collective is bound to fail.
func (m *meeting) aside(talk func(context.Context) error) error {
	c, r := m.comm, m.comm.self
	ctx, cancel := context.WithCancel(m.ctx)
	defer cancel()
	r.Enter()
	if err := c.scope.Unusable; err != nil {
		r.Leave()
		return err
	}
	var over bool
	outcome := make(chan error, 1)
	go func() {
		outcome <- talk(ctx)
		r.Endpoint.Post(func() { over = true })
	}()
	k := c.scope.NewCall(m.ctx, &calls.Note{Op: m.op(), Peer: faults.None, Tag: faults.None}, calls.Other)
	k.Work = &rootWait{c, k}
	_ = r.Await(context.Background(), &k.Signal, mailbox.When(func() bool { return over || c.obstacle() != nil }))
	obstacle := c.obstacle()
	if !k.Signal.Raised {
		k.Finish(nil)
	}
	k.Recycle()
	r.Leave()
	cancel()
	err := <-outcome
	return cmp.Or(obstacle, err)
}

// watchAll finds the members that have closed c, for a root that waits at a port.
func (c *Comm) watchAll() {
	for index, member := range c.members {
		if partner := c.context.Partner(index); index != c.context.Rank && member.Fate() == membership.Alive {
			c.self.Engine.Watch(&c.context.Context, partner)
		}
	}
}

// rootWait is the work of a root that waits for the other side. If it lasts, it watches every member.
type rootWait struct {
	comm *Comm
	call *calls.Call
}

func (w *rootWait) Cancel(cause error)                    { w.call.Finish(cause) }
func (w *rootWait) Awaits([]int) (direct, ultimate []int) { return nil, nil }
func (w *rootWait) Inquire([]int)                         { w.comm.watchAll() }

// obstacle says why c's next collective can't succeed, if that is known.
func (c *Comm) obstacle() error {
	if err := cmp.Or(c.scope.Unusable, c.collectives.NextAborted()); err != nil {
		return err
	}
	for partner := range c.context.Partners() {
		if err := partner.Gone(); err != nil {
			return err
		}
	}
	return nil
}

// checkRoots also keeps the root from taking a caller before all the members have come.
func (m *meeting) checkRoots() {
	if m.root < 0 || m.root >= m.comm.Size() {
		m.err = fmt.Errorf("%w: there is no root %d among %d ranks", faults.ErrArgument, m.root, m.comm.Size())
	}
	calls := share(m, fmt.Sprintf("%s with root %d", m.op(), m.root))
	if other := slices.IndexFunc(calls, func(call string) bool { return call != calls[0] }); other > 0 && m.err == nil {
		m.err = fmt.Errorf("%w: rank 0 called %s, but rank %d called %s", faults.ErrMismatch, calls[0], other, calls[other])
	}
}

// greet checks that the two jobs can work together.
func (m *meeting) greet() briefing {
	c, w := m.comm, m.comm.self.world
	ours := greeting{Host: w.job.Host, Context: rand.Uint64(), Netmod: m.forced, Setting: w.settings.Netmod}
	ours.Terms = append(rendezvous.BuildTerms(), held(c, func() []vars.Assignment { return w.mustAgree(&c.self.Settings) })...)
	if c.topology.Placement.Hosts() > 1 {
		ours.Outward = w.node.IP().String()
	}
	theirs := trade(m, ours)
	if m.err != nil {
		return briefing{}
	}
	accepting, connecting := ours, theirs
	if m.role != accepts {
		accepting, connecting = theirs, ours
	}
	// A replacement is started as the job was, and can't know of a swap since.
	if connecting.Setting != "" && connecting.Setting == accepting.Setting {
		connecting.Netmod = cmp.Or(accepting.Netmod, connecting.Netmod)
	}
	brief := briefing{IP: m.parley.IP().String(), Context: accepting.Context, Netmod: cmp.Or(accepting.Netmod, connecting.Netmod)}
	// A group that has forced no netmod takes the other's.
	terms := func(g greeting) []vars.Assignment {
		return append(g.Terms, vars.Assignment{Name: "netmod", Value: cmp.Or(g.Netmod, brief.Netmod)})
	}
	m.err = compareTerms(terms(accepting), terms(connecting))
	if m.parley.IP().IsLoopback() && theirs.Host == ours.Host {
		brief.IP = theirs.Outward
	}
	return brief
}

func compareTerms(accepting, connecting []vars.Assignment) error {
	valueIn := func(terms []vars.Assignment, name string) string {
		if at := slices.IndexFunc(terms, func(term vars.Assignment) bool { return term.Name == name }); at >= 0 {
			return terms[at].Value
		}
		return "unknown"
	}
	var differences []string
	for _, term := range slices.Concat(accepting, connecting) {
		a, b := valueIn(accepting, term.Name), valueIn(connecting, term.Name)
		text := fmt.Sprintf("%s is %q in the job that accepts and %q in the job that connects", term.Name, a, b)
		if a != b && !slices.Contains(differences, text) {
			differences = append(differences, text)
		}
	}
	if len(differences) == 0 {
		return nil
	}
	return fmt.Errorf("%w: %s", faults.ErrMismatch, strings.Join(differences, "; "))
}

// collectCards has each process listen where the other group can reach it.
func (m *meeting) collectCards(brief briefing) []membership.Card {
	c := m.comm
	var card membership.Card
	if m.err == nil {
		ip, _ := netip.ParseAddr(brief.IP) // none is needed if all are on one host
		if c.members[m.root].Process.Host != c.self.member.Process.Host {
			ip = netip.Addr{}
		}
		m.err = m.whileOpen(func() (err error) {
			card, err = c.self.world.node.CardAt(m.ctx, ip)
			return err
		})
	}
	return share(m, card)
}

// whileOpen keeps the rank from ending, and the node with it, during some short work.
func (m *meeting) whileOpen(work func() error) error {
	return held(m.comm, func() error {
		if m.comm.scope.Unusable != nil {
			return m.comm.scope.Unusable
		}
		return work()
	})
}

func (m *meeting) open(context uint64, remote []*membership.Member) {
	if m.err == nil {
		m.err = m.comm.self.world.node.CheckRoute(m.route, remote)
	}
	if m.err == nil {
		m.err = m.whileOpen(func() error {
			m.linkGroups(remote)
			m.inter = m.comm.self.newComm(familyID{context: context}, m.comm)
			m.inter.scope.Name = m.comm.scope.Name + "/" + m.op()
			return nil
		})
	}
}

// finish forms the intercommunicator, whose accepting group comes first, or discards it.
func (m *meeting) finish(remote []*membership.Member) (*Comm, error) {
	r, inter, local := m.comm.self, m.inter, m.comm.members
	r.Enter()
	m.err = cmp.Or(m.err, r.ending)
	if r.world.node.Monitor.Part(m.met, m.err == nil); m.err != nil {
		r.Leave()
		return inter.complete(m.ctx, m.err, nil)
	}
	defer r.Leave()
	if m.role == accepts {
		inter.form(func() []*membership.Member { return slices.Concat(local, remote) })
		inter.setGroups(span{0, len(local)}, span{len(local), len(remote)})
	} else {
		inter.form(func() []*membership.Member { return slices.Concat(remote, local) })
		inter.setGroups(span{len(remote), len(local)}, span{0, len(remote)})
	}
	inter.collectives.Swapped(m.route.Name)
	r.world.node.Monitor.Relay(inter.context.ID, inter.processes)
	return inter, nil
}
