package transport

import (
	"context"
	"net"
	"net/netip"
	"sync"

	"github.com/troupe/troupe/internal/network"
	"github.com/troupe/troupe/internal/network/auth"
)

// Door is the TCP port at which a process takes visitors, who look for a group. It is a service's replica's
// only port, so it also takes the connections of each node that the replica has in turn. All prove the
// user's own secret, so one that has been replaced opens nothing. It is safe for concurrent use, and mu is a leaf.
type Door struct {
	stack    network.Stack
	guard    auth.Guard
	listener net.Listener
	server   *auth.Server
	ctx      context.Context
	cancel   context.CancelFunc

	mu    sync.Mutex
	nodes map[string]*tenant // by job
}

type tenant struct {
	node      *Node
	builtin   *loadedNetmod
	answering sync.WaitGroup
}

// NewDoor takes a listener over. Nobody is answered before Serve.
func NewDoor(stack network.Stack, listener net.Listener, keys auth.Secrets, tls *auth.TLS) *Door {
	d := &Door{stack: stack, listener: listener, nodes: map[string]*tenant{}}
	d.guard = auth.Guard{Key: keys.Current, PreviousKey: keys.Previous, TLS: tls, AcceptFailed: d.noteShortage}
	d.ctx, d.cancel = context.WithCancel(context.Background())
	return d
}

// Addr returns the address that the door is bound to.
func (d *Door) Addr() *net.TCPAddr { return d.listener.Addr().(*net.TCPAddr) }

// Serve calls host for each visitor, on a goroutine of its own. The connection is closed when that returns, or by Close.
func (d *Door) Serve(host func(net.Conn)) {
	d.server = d.guard.Serve(d.listener, func(conn net.Conn) {
		greeting, ok := readHello(d.ctx, conn)
		switch {
		case !ok:
		case greeting.Visit:
			defer conn.Close()
			defer context.AfterFunc(d.ctx, func() { conn.Close() })()
			host(conn)
		default:
			d.pass(conn, greeting)
		}
	})
}

// pass gives a connection to the node that it is for. An earlier node at this address must not seem to live on in a later one.
func (d *Door) pass(conn net.Conn, greeting hello) {
	d.mu.Lock()
	t := d.nodes[greeting.Job]
	if t != nil {
		t.answering.Add(1)
	}
	d.mu.Unlock()
	if t == nil {
		conn.Close()
		return
	}
	defer t.answering.Done()
	t.node.take(conn, t.builtin, greeting)
}

// Visit connects to the host function of another door.
func (d *Door) Visit(ctx context.Context, address string) (net.Conn, error) {
	conn, err := d.stack.Dial(ctx, address)
	if err != nil {
		return nil, err
	}
	guard := d.guard
	guard.Loopback = auth.IsLoopback(address)
	return greet(ctx, conn, guard, hello{Visit: true})
}

// attach is Node.Listen for a node that has a door.
func (d *Door) attach(n *Node, builtin *loadedNetmod) (err error) {
	at := d.Addr().AddrPort()
	builtin.config.IP, builtin.ctx = at.Addr().Unmap(), n.ctx
	if builtin.config.IP.IsUnspecified() {
		if builtin.config.IP, err = network.Bound(d.stack, n.config.IP); err != nil {
			return err
		}
	}
	n.builtin, n.card.Socket = builtin, n.listenForMemory()
	advertise(&n.card, n.config.IP, net.TCPAddrFromAddrPort(netip.AddrPortFrom(builtin.config.IP, at.Port())))
	d.mu.Lock()
	defer d.mu.Unlock()
	d.nodes[n.config.Job] = &tenant{node: n, builtin: builtin}
	return nil
}

// detach is for a node whose context has ended.
func (d *Door) detach(n *Node) {
	d.mu.Lock()
	t := d.nodes[n.config.Job]
	delete(d.nodes, n.config.Job)
	d.mu.Unlock()
	if t != nil {
		t.answering.Wait()
	}
}

func (d *Door) noteShortage(cause error) {
	var nodes []*Node
	d.mu.Lock()
	for _, t := range d.nodes {
		nodes = append(nodes, t.node)
	}
	d.mu.Unlock()
	for _, n := range nodes {
		n.noteShortage(cause)
	}
}

// Close frees the port, and waits for the calls of host. The nodes must be closed.
func (d *Door) Close() {
	d.cancel()
	if d.server == nil {
		d.listener.Close()
		return
	}
	d.server.Close()
}
