// Package transport carries frames between ranks. It reports what it sees of a peer
// to package membership, and never judges one.
//
// A [Node] is a world's presence in one process. It has an [Endpoint] for each
// of its ranks, and each of those a [Peer] for every rank that it deals with. A
// peer's frames take one of three paths: a lane in this process, a ring in
// shared memory, or a stream over a netmod. A broken path is only ever dialled
// again, until the monitor says that the peer has ended.
//
// An endpoint and its peers have no lock. They belong to whoever runs the rank's
// mailbox, and other goroutines reach them through [Endpoint.Post]. The order
// of locks is the mailbox, the monitor's, Node.mu and Endpoint.mu.
package transport

import (
	"context"
	"fmt"
	"log/slog"
	"net"
	"net/netip"
	"runtime"
	"sync"
	"sync/atomic"

	"github.com/troupe/troupe/faults"
	"github.com/troupe/troupe/internal/network"
	"github.com/troupe/troupe/internal/network/auth"
	"github.com/troupe/troupe/internal/network/membership"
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
	TLS      *auth.TLS // nil is encrypt=off
	Settings vars.Settings
	Linked   []netmod.Netmod // netmods that names refer to before any plugin
	Plugins  plugins.Options
	Bus      *faults.Bus
	Logger   *slog.Logger
	Stack    network.Stack // nil is the system's
	Carrier  Carrier       // nil outside a simulation
	Door     *Door         // if set, it stands in for the built-in listener
	// Noticed is given the notices of other processes, in the order of each sender's.
	Noticed func(membership.Notice)
	// Describe answers AskStatus, and leaves the connection open.
	Describe func(net.Conn)
}

// Node is safe for concurrent use.
type Node struct {
	Monitor *membership.Monitor

	config Config
	key    []byte
	ctx    context.Context // ends with the node
	cancel context.CancelFunc
	tasks  sync.WaitGroup
	ready  chan struct{} // closed once the job's processes are known

	route   *Route // the one that the job starts with
	builtin *loadedNetmod
	shm     sharedMemory

	// Reconnects counts the streams that were restored after a break.
	Reconnects atomic.Uint64
	swapping   atomic.Int32
	shortages  atomic.Uint64 // of descriptors, so far
	crowded    atomic.Bool

	listening sync.Mutex // held through Listen
	card      membership.Card
	outward

	// Set by Start.
	self      *membership.Process
	endpoints []*Endpoint // of its members

	mu         sync.Mutex
	linked     map[*membership.Member][]*Peer // those to tell of each member's end
	followers  map[*Endpoint]struct{}
	transports map[uint64]*loadedNetmod
	poller     *sys.Poller
}

// Open makes a node and loads the netmod that the settings name. Call Start next.
func Open(ctx context.Context, config Config) (*Node, error) {
	config.Stack = network.OrSystem(config.Stack)
	n := &Node{
		config:     config,
		key:        auth.Derive(config.Secret, "link", config.Job),
		ready:      make(chan struct{}),
		linked:     map[*membership.Member][]*Peer{},
		followers:  map[*Endpoint]struct{}{},
		transports: map[uint64]*loadedNetmod{},
		card: membership.Card{
			Job: config.Job, Index: config.Index, Ranks: config.Ranks, Host: config.Host,
			CPUs: sys.CPUs(), Quotas: sys.Quotas(), Threads: min(config.Ranks, runtime.GOMAXPROCS(0)), WatchAll: config.Settings.WatchAll,
			PeerTimeout: config.Settings.PeerTimeout,
		},
	}
	n.ctx, n.cancel = context.WithCancel(context.Background())
	n.Monitor = membership.New(membership.Config{
		Job: config.Job, Index: config.Index, PeerTimeout: config.Settings.PeerTimeout, TrustLifelines: config.Settings.Lifeline == "confirm",
		Stack: config.Stack, Bus: config.Bus, Logger: config.Logger, Noticed: config.Noticed,
	}, (*monitored)(n))
	route, err := n.Prepare(ctx, firstTransport, config.Settings.Netmod)
	if err != nil {
		n.Close()
		return nil, err
	}
	n.route, n.card.Netmod = route, route.Name
	return n, nil
}

// Card describes this process. It has addresses once Listen has been called.
func (n *Node) Card() membership.Card {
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
	builtin := newBuiltinNetmod(n.config.Stack)
	if n.config.Door != nil {
		return n.config.Door.attach(n, builtin)
	}
	if err := n.serve(ctx, builtin); err != nil {
		return err
	}
	n.builtin, n.card.Socket = builtin, n.listenForMemory()
	advertise(&n.card, n.config.IP, builtin.listener.Addr())
	return nil
}

// Start takes the cards of the job's processes, in order, and returns the world's members.
func (n *Node) Start(cards []membership.Card) ([]*membership.Member, error) {
	for _, card := range cards {
		if card.Netmod != n.card.Netmod {
			return nil, fmt.Errorf("%w: variable netmod is %q in process %d, but %q in process %d",
				faults.ErrMismatch, n.card.Netmod, n.card.Index, card.Netmod, card.Index)
		}
	}
	world := n.Monitor.Start(cards, n.key)
	n.self = n.Monitor.Self()
	for _, member := range n.self.Members {
		n.endpoints = append(n.endpoints, newEndpoint(n, member))
	}
	n.MeasureCrowding()
	n.Release(n.route) // the endpoints hold it now
	return world, n.CheckRoute(n.route, world)
}

// Serve starts to take connections, once every endpoint has its handler.
func (n *Node) Serve() {
	n.Monitor.Serve()
	close(n.ready)
}

// awaitReady reports false if the node is closed before it has started.
func (n *Node) awaitReady() bool {
	select {
	case <-n.ready:
		return true
	case <-n.ctx.Done():
		return false
	}
}

// Endpoint returns a member's endpoint, or nil if the member is nil or in another process.
func (n *Node) Endpoint(member *membership.Member) *Endpoint {
	if member == nil || member.Process != n.self {
		return nil
	}
	return n.endpoints[member.ID.Rank-n.self.First]
}

func (n *Node) guard(key []byte) auth.Guard {
	return auth.Guard{Key: key, TLS: n.config.TLS, AcceptFailed: n.noteShortage}
}

// isOnLoopback reports whether no traffic with a process leaves this host. A loopback
// address on another host's card is a tunnel's, which may not encrypt.
func (n *Node) isOnLoopback(process *membership.Process) bool {
	return process.Host == n.config.Host && auth.IsLoopback(n.CardOf(process).Address)
}

// Close releases everything. The endpoints must be closed.
func (n *Node) Close() {
	n.Monitor.Close()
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
	if n.config.Door != nil {
		n.config.Door.detach(n)
	}
	n.shm.close()
	n.tasks.Wait()
	if n.poller != nil {
		n.poller.Close()
	}
}
