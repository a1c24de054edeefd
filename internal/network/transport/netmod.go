package transport

import (
	"context"
	"errors"
	"fmt"
	"net"
	"net/netip"
	"slices"
	"strings"
	"sync"
	"sync/atomic"

	"github.com/troupe/troupe/faults"
	"github.com/troupe/troupe/internal/network"
	"github.com/troupe/troupe/internal/network/auth"
	"github.com/troupe/troupe/internal/network/membership"
	"github.com/troupe/troupe/internal/sys"
	"github.com/troupe/troupe/plugins/netmod"
)

// firstTransport is the id of the netmod that a job starts with. A swap brings its own id.
const firstTransport = 1

var errNodeClosed = fmt.Errorf("%w: every rank of this process has ended", faults.ErrClosed)

// loadedNetmod is a netmod with its listener.
type loadedNetmod struct {
	id        uint64
	requested string // as the user named it
	name      string
	netmod    netmod.Netmod
	config    netmod.Config
	plugin    *netmod.Plugin
	listener  net.Listener
	server    *auth.Server
	ctx       context.Context
	cancel    context.CancelFunc

	load      sync.Once
	loadErr   error
	listening atomic.Bool
	failure   atomic.Pointer[error] // why its plugin has been given up
	users     int                   // under Node.mu
}

func newBuiltinNetmod(stack network.Stack) *loadedNetmod {
	return &loadedNetmod{name: "tcp", netmod: netmod.Netmod{
		Name: "tcp", HandOver: stack.Native(),
		Listen: func(ctx context.Context, config netmod.Config) (net.Listener, error) {
			return netmod.Bind(config, func(at netip.AddrPort) (net.Listener, error) { return stack.Listen(ctx, at.String()) })
		},
		Dial: func(ctx context.Context, _ netmod.Config, address string) (net.Conn, error) {
			return stack.Dial(ctx, address)
		},
	}}
}

// Prepare readies a netmod under an id. The ranks of a process that give the same id share it. Release undoes it.
func (n *Node) Prepare(ctx context.Context, id uint64, nameOrPath string) (*Route, error) {
	name := strings.ToLower(strings.TrimSpace(nameOrPath))
	linked := slices.IndexFunc(n.config.Linked, func(m netmod.Netmod) bool { return strings.EqualFold(m.Name, name) })
	switch {
	case linked >= 0:
	case name == "" || name == "auto":
		return &Route{kind: best}, nil
	case name == "inproc":
		return &Route{Name: name, kind: inProcess}, nil
	case name == "shm" && !sys.Supported:
		return nil, fmt.Errorf("%w: netmod shm needs Linux", faults.ErrArgument)
	case name == "shm":
		return &Route{Name: name, kind: sharedRing}, n.Listen(ctx)
	case name == "tcp":
		return &Route{Name: name, kind: streamed}, n.Listen(ctx)
	}
	// A later swap may lead back to a built-in netmod.
	if err := n.Listen(ctx); err != nil {
		return nil, err
	}
	n.mu.Lock()
	t, err := n.claimLocked(id, strings.TrimSpace(nameOrPath))
	n.mu.Unlock()
	if err != nil {
		return nil, err
	}
	t.load.Do(func() {
		if linked >= 0 {
			t.netmod = n.config.Linked[linked]
		} else if t.loadErr = n.loadPlugin(ctx, t); t.loadErr != nil {
			return
		}
		t.name = t.netmod.Name
		t.loadErr = n.serve(ctx, t)
	})
	route := &Route{Name: t.name, kind: streamed, transport: t}
	if t.loadErr != nil {
		n.Release(route)
		return nil, t.loadErr
	}
	return route, nil
}

func (n *Node) claimLocked(id uint64, nameOrPath string) (*loadedNetmod, error) {
	if n.transports == nil {
		return nil, errNodeClosed
	}
	if n.transports[id] == nil {
		n.transports[id] = &loadedNetmod{id: id, requested: nameOrPath}
	}
	t := n.transports[id]
	if !strings.EqualFold(t.requested, nameOrPath) {
		return nil, fmt.Errorf("%w: this rank swaps to %q, but another of its process to %q", faults.ErrMismatch, nameOrPath, t.requested)
	}
	t.users++
	return t, nil
}

func (n *Node) loadPlugin(ctx context.Context, t *loadedNetmod) (err error) {
	options := n.config.Plugins
	options.OnFailure = func(cause error) {
		t.failure.Store(&cause)
		n.Monitor.Raise(faults.Other, nil, cause.Error())
		n.tasks.Go(func() {
			if n.awaitReady() {
				for _, e := range n.endpoints {
					e.Post(func() { e.transportFailed(t, cause) })
				}
			}
		})
	}
	if t.plugin, err = netmod.Load(ctx, t.requested, options); err == nil {
		t.netmod = t.plugin.Netmod()
	}
	return err
}

// transportFailed fails a rank whose links can never be restored.
func (e *Endpoint) transportFailed(t *loadedNetmod, cause error) {
	if slices.ContainsFunc(e.routesInUse(), func(route *Route) bool { return route.transport == t }) {
		e.handler.Broken(cause)
	}
}

// netmodKey is what a process's netmods know of its key. Each listens with its own, and dials with the callee's.
func netmodKey(processKey []byte) []byte { return auth.Derive(processKey, "netmod") }

func (n *Node) serve(ctx context.Context, t *loadedNetmod) (err error) {
	t.config = netmod.Config{Ports: netmod.Ports(n.config.Settings.Ports), Key: netmodKey(n.key), Logger: n.config.Logger}
	if t.config.IP, err = network.Bound(n.config.Stack, n.IP()); err != nil {
		return err
	}
	var given map[string]string
	if t.plugin == nil && t.id != 0 { // a plugin got its settings when it was loaded
		given = n.config.Settings.Plugin("netmod", t.netmod.Name)
	}
	if t.config.Settings, err = t.netmod.Resolve(given); err != nil {
		return err
	}
	if t.listener, err = t.netmod.Listen(ctx, t.config); err != nil {
		return fmt.Errorf("netmod %s can't listen: %w", t.name, err)
	}
	if err := checkPort(t.listener.Addr(), t.config.Ports); err != nil {
		t.listener.Close()
		return fmt.Errorf("netmod %s can't listen: %w", t.name, err)
	}
	t.ctx, t.cancel = context.WithCancel(n.ctx)
	t.server = n.guard(n.key).Serve(t.listener, func(conn net.Conn) { n.answer(conn, t) })
	t.listening.Store(true)
	return nil
}

func (t *loadedNetmod) close() {
	if t.listening.Swap(false) {
		t.cancel()
		t.server.Close()
	}
	if t.plugin != nil {
		t.plugin.Close()
	}
}

func (n *Node) hold(route *Route) {
	if route.transport != nil {
		n.mu.Lock()
		defer n.mu.Unlock()
		route.transport.users++
	}
}

// Release undoes Prepare. The last user's call unloads the netmod.
func (n *Node) Release(route *Route) {
	t := route.transport
	if t == nil {
		return
	}
	n.mu.Lock()
	t.users--
	unused := t.users == 0
	if unused {
		delete(n.transports, t.id)
	}
	n.mu.Unlock()
	if unused {
		t.close()
	}
}

// CheckRoute says why a route can't link this process with all the members, if it can't.
func (n *Node) CheckRoute(route *Route, members []*membership.Member) error {
	for _, member := range members {
		switch {
		case route.kind == inProcess && member.Process != n.self:
			return fmt.Errorf("%w: netmod inproc can't reach rank %d, which is in another process", faults.ErrArgument, member.ID.Rank)
		case route.kind == sharedRing && member.Process.Host != n.config.Host:
			return fmt.Errorf("%w: netmod shm can't reach rank %d, which is on another host", faults.ErrArgument, member.ID.Rank)
		}
	}
	return nil
}

// CardOf returns a process's card. This process's own gains addresses when it starts to listen.
func (n *Node) CardOf(process *membership.Process) membership.Card {
	if process == n.self {
		return n.Card()
	}
	return process.Card
}

// findAddress asks each time, since a plugin that has been restarted listens elsewhere.
func (n *Node) findAddress(ctx context.Context, process *membership.Process, via *loadedNetmod, listener uint64) (address string, err error) {
	if listener == 0 {
		return n.CardOf(process).Address, nil
	}
	if process == n.self {
		address = n.listeningAt(listener)
	} else {
		address, err = n.askAddress(ctx, process, listener)
	}
	if err == nil && address == "" {
		err = errors.New("the peer doesn't listen on " + via.name)
	}
	return address, err
}

func (n *Node) askAddress(ctx context.Context, process *membership.Process, id uint64) (string, error) {
	conn, err := n.call(ctx, n.builtin, process.Address, process, hello{Netmod: id})
	if err != nil {
		return "", err
	}
	defer conn.Close()
	defer context.AfterFunc(ctx, func() { conn.Close() })()
	return auth.ReadMessage[string](conn, maxHelloBytes)
}

func (n *Node) listeningAt(id uint64) string {
	n.mu.Lock()
	t := n.transports[id]
	n.mu.Unlock()
	if t == nil || !t.listening.Load() {
		return ""
	}
	return t.listener.Addr().String()
}
