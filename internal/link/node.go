// Package link carries frames between ranks, and finds out when a rank is gone.
// It imports the pure packages, auth, sys and plugins.
//
// A [Node] is a world's presence in one process. It has an [Endpoint] for each
// of its ranks, and each of those a [Peer] for every rank that it deals with. A
// peer's frames take one of three paths: a lane in this process, a ring in
// shared memory, or a stream over a netmod. Beside them, one control connection
// to each process carries heartbeats and the news of ends. So a broken path is
// only ever dialled again, and never mistaken for a death.
//
// An endpoint and its peers have no lock. They belong to whoever runs the rank's
// mailbox, and other goroutines reach them through [Endpoint.Post].
package link

import (
	"context"
	"crypto/tls"
	"fmt"
	"log/slog"
	"net/netip"
	"runtime"
	"sync"
	"sync/atomic"

	"github.com/troupe/troupe/faults"
	"github.com/troupe/troupe/internal/auth"
	"github.com/troupe/troupe/internal/network"
	"github.com/troupe/troupe/internal/sys"
	"github.com/troupe/troupe/internal/vars"
	"github.com/troupe/troupe/plugins"
	"github.com/troupe/troupe/plugins/netmod"
)

// Config describes a node.
type Config struct {
	Job      string
	Index    int
	Ranks    int
	Host     string
	IP       netip.Addr
	Secret   []byte
	TLS      *tls.Config
	Settings vars.Settings
	Linked   []netmod.Netmod // netmods that names refer to before any plugin
	Plugins  plugins.Options
	Bus      *faults.Bus
	Logger   *slog.Logger
	Stack    network.Stack // nil is the system's
	Carrier  Carrier       // nil outside a simulation
	// Noticed is given the notices of other processes, in the order of each sender's.
	Noticed func(Notice)
}

// Node is safe for concurrent use.
type Node struct {
	config Config
	key    []byte
	ctx    context.Context // ends with the node
	cancel context.CancelFunc
	tasks  sync.WaitGroup
	ready  chan struct{} // closed once the job's processes are known

	route   *Route // the one that the job starts with
	builtin *transport
	shm     sharedMemory

	// Reconnects counts the streams that were restored after a break.
	Reconnects       atomic.Uint64
	swapping         atomic.Int32
	outOfDescriptors atomic.Bool
	crowded          atomic.Bool

	listening sync.Mutex // held through Listen
	card      Card
	hospitality

	mu         sync.Mutex
	self       *Process
	processes  map[processID]*Process
	members    map[MemberID]*Member
	followers  map[*Endpoint]Interest
	transports map[uint64]*transport
	poller     *sys.Poller
	ticking    bool
}

// Open makes a node and loads the netmod that the settings name. Call Start next.
func Open(ctx context.Context, config Config) (*Node, error) {
	config.Stack = network.OrSystem(config.Stack)
	n := &Node{
		config:     config,
		key:        auth.Derive(config.Secret, "link", config.Job),
		ready:      make(chan struct{}),
		processes:  map[processID]*Process{},
		members:    map[MemberID]*Member{},
		followers:  map[*Endpoint]Interest{},
		transports: map[uint64]*transport{},
		card: Card{
			Job: config.Job, Index: config.Index, Ranks: config.Ranks, Host: config.Host,
			CPUs: sys.CPUs(), Threads: min(config.Ranks, runtime.GOMAXPROCS(0)),
		},
	}
	n.ctx, n.cancel = context.WithCancel(context.Background())
	route, err := n.Prepare(ctx, firstTransport, config.Settings.Netmod, n.key)
	if err != nil {
		n.Close()
		return nil, err
	}
	n.route, n.card.Netmod = route, route.Name
	return n, nil
}

// Card describes this process. It has addresses once Listen has been called.
func (n *Node) Card() Card {
	n.listening.Lock()
	defer n.listening.Unlock()
	card := n.card
	if n.self != nil {
		card.First = n.self.First
	}
	return card
}

// Listen lets other processes reach this one. Later calls do nothing.
func (n *Node) Listen(ctx context.Context) error {
	n.listening.Lock()
	defer n.listening.Unlock()
	if n.ctx.Err() != nil {
		return errNodeClosed
	}
	if n.builtin != nil {
		return nil
	}
	builtin := newBuiltinTransport(n.config.Stack)
	if err := n.serve(ctx, builtin, n.key); err != nil {
		return err
	}
	n.builtin, n.card.Address, n.card.Socket = builtin, builtin.listener.Addr().String(), n.listenForMemory()
	return nil
}

// Start takes the cards of the job's processes, in order, and returns the world's members.
func (n *Node) Start(cards []Card) ([]*Member, error) {
	NumberRanks(cards)
	var world []*Member
	for _, card := range cards {
		if card.Netmod != n.card.Netmod {
			return nil, fmt.Errorf("%w: variable netmod is %q in process %d, but %q in process %d",
				faults.ErrMismatch, n.card.Netmod, n.card.Index, card.Netmod, card.Index)
		}
		process := n.Admit(card, n.key)
		world = append(world, process.Members...)
		if card.Index == n.config.Index {
			n.self = process
		}
	}
	for _, member := range n.self.Members {
		member.endpoint = newEndpoint(n, member)
	}
	n.Release(n.route) // the endpoints hold it now
	return world, n.CheckRoute(n.route, world)
}

// Serve starts to take connections, once every endpoint has its handler.
func (n *Node) Serve() {
	close(n.ready)
	n.mu.Lock()
	defer n.mu.Unlock()
	if len(n.processes) <= n.config.Settings.WatchAll {
		for _, process := range n.processes {
			n.watchLocked(process)
		}
	}
}

// Admit makes a process known, or returns the one that already is.
func (n *Node) Admit(card Card, key []byte) *Process {
	n.mu.Lock()
	defer n.mu.Unlock()
	process := &Process{Card: card, key: key, living: card.Ranks}
	if known := n.processes[process.id()]; known != nil {
		return known
	}
	n.processes[process.id()] = process
	for i := range card.Ranks {
		member := &Member{ID: MemberID{card.Job, card.First + i}, Process: process}
		process.Members = append(process.Members, member)
		n.members[member.ID] = member
	}
	if card.Host == n.config.Host {
		n.measureCrowdingLocked()
	}
	process.tentative = card.Job != n.config.Job
	return process
}

func (n *Node) measureCrowdingLocked() {
	threads, cpus := 0, map[int]bool{}
	for _, process := range n.processes {
		if process.Host == n.config.Host && process.living > 0 {
			threads += process.Threads
			for _, cpu := range process.CPUs {
				cpus[cpu] = true
			}
		}
	}
	n.crowded.Store(threads > len(cpus))
}

// Self returns this process.
func (n *Node) Self() *Process { return n.self }

// Member returns a known member, or nil.
func (n *Node) Member(id MemberID) *Member {
	n.mu.Lock()
	defer n.mu.Unlock()
	return n.members[id]
}

// Process returns a known process, or nil.
func (n *Node) Process(job string, index int) *Process {
	n.mu.Lock()
	defer n.mu.Unlock()
	return n.processes[processID{job, index}]
}

// Endpoint returns the endpoint of a member in this process.
func (m *Member) Endpoint() *Endpoint { return m.endpoint }

func (n *Node) guard(key []byte) auth.Guard { return auth.Guard{Key: key, TLS: n.config.TLS} }

// Close releases everything. The endpoints must be closed.
func (n *Node) Close() {
	n.cancel()
	n.mu.Lock()
	transports := n.transports
	n.transports = nil
	n.mu.Unlock()
	for _, transport := range transports {
		transport.load.Do(func() { transport.loadErr = errNodeClosed }) // a swap may be loading it
		transport.close()
	}
	n.listening.Lock()
	builtin := n.builtin
	n.listening.Unlock()
	if builtin != nil {
		builtin.close()
	}
	n.shm.close()
	n.tasks.Wait()
	if n.poller != nil {
		n.poller.Close()
	}
}
