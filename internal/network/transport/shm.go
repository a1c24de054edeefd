package transport

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"net"
	"os"
	"sync"
	"sync/atomic"

	"github.com/troupe/troupe/faults"
	"github.com/troupe/troupe/internal/network/auth"
	"github.com/troupe/troupe/internal/network/membership"
	"github.com/troupe/troupe/internal/network/transport/ring"
	"github.com/troupe/troupe/internal/sys"
	"github.com/troupe/troupe/internal/vars"
)

const maxSegmentBytes = 1 << 34

// sharedMemory is a node's trade in memory and doorbells. They pass as
// descriptors over an abstract Unix socket, one short connection for each deal.
type sharedMemory struct {
	server *auth.Server
	used   atomic.Int64
	warned atomic.Bool

	mu       sync.Mutex
	segments map[membership.MemberID]*os.File // of this process's ranks
}

// deal asks for a segment, or offers a ring. A ring's memory and doorbell follow it.
type deal struct {
	From, To     membership.MemberID
	Segment      bool // To's, and not a ring
	Bytes        int  // of the segment, or of the ring's arena
	GuardAddress uint64
	Guard        uint64
}

// dealAnswer is followed by the segment or the receiver's doorbell, unless it has a Shortage.
type dealAnswer struct{ Shortage string }

func (s *sharedMemory) close() {
	if s.server != nil {
		s.server.Close()
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	for _, segment := range s.segments {
		segment.Close()
	}
}

// listenForMemory returns the socket's name, or "" where there is no shared memory.
func (n *Node) listenForMemory() string {
	if !sys.Supported || !n.config.Stack.Native() {
		return ""
	}
	name := "@troupe-" + rand.Text()
	listener, err := net.Listen("unix", name)
	if err != nil {
		_ = n.shortage(err)
		return ""
	}
	n.shm.server = auth.Guard{Key: n.key, AcceptFailed: n.noteShortage}.Serve(listener, n.serveDeal)
	return name
}

// shortage warns, once, that shared memory can't be had.
func (n *Node) shortage(cause error) error {
	if !n.shm.warned.Swap(true) {
		n.Monitor.Raise(faults.Resources, nil, "shared memory is short, so TCP takes its place: "+cause.Error())
	}
	return cause
}

func (n *Node) createMemory(bytes int) (file *os.File, release func(), err error) {
	release = func() { n.shm.used.Add(-int64(bytes)) }
	if limit := n.config.Settings.ShmLimit; n.shm.used.Add(int64(bytes)) > int64(limit) {
		err = fmt.Errorf("variable shm_limit is %s", vars.FormatBytes(limit))
	} else {
		file, err = sys.CreateMemory(bytes)
	}
	if err != nil {
		release()
		return nil, nil, n.shortage(err)
	}
	return file, release, nil
}

func (n *Node) mapMemory(file *os.File, bytes int) ([]byte, error) {
	memory, err := sys.Map(file, bytes)
	if err != nil {
		return nil, n.shortage(err)
	}
	return memory, nil
}

// doorbell returns the rank's doorbell, made on first use.
func (e *Endpoint) doorbell() (*os.File, error) {
	e.mu.Lock()
	defer e.mu.Unlock()
	if e.closed {
		return nil, net.ErrClosed
	}
	if e.bell == nil {
		bell, err := sys.NewBell()
		if err != nil {
			return nil, e.node.shortage(err)
		}
		e.bell = bell
		e.node.tasks.Go(func() {
			for count, rang := make([]byte, 8), e.rang; ; e.Post(rang) {
				if _, err := bell.Read(count); err != nil {
					return
				}
			}
		})
	}
	return e.bell, nil
}

// makeDeal sends a deal and its files to a process, and returns the descriptor that answers it.
func (n *Node) makeDeal(ctx context.Context, with *membership.Process, request deal, files ...*os.File) (sys.Descriptor, error) {
	conn, err := dialUnix(ctx, n.CardOf(with).Socket)
	if err != nil {
		return 0, err
	}
	defer conn.Close()
	defer context.AfterFunc(ctx, func() { conn.Close() })()
	// A frozen peer is for the heartbeats to judge.
	if _, err := (auth.Guard{Key: with.Key(), Timeout: 2 * n.config.Settings.PeerTimeout}).Client(ctx, conn); err != nil {
		return 0, err
	}
	if err := auth.WriteMessage(conn, request); err != nil {
		return 0, err
	}
	for _, file := range files {
		if err := sys.SendFile(conn, file); err != nil {
			return 0, err
		}
	}
	answer, err := auth.ReadMessage[dealAnswer](conn, maxHelloBytes)
	if err != nil {
		return 0, err
	}
	if answer.Shortage != "" {
		return 0, n.shortage(errors.New(answer.Shortage))
	}
	return sys.ReceiveFile(conn)
}

func dialUnix(ctx context.Context, name string) (*net.UnixConn, error) {
	conn, err := new(net.Dialer).DialContext(ctx, "unix", name)
	if err != nil {
		return nil, err
	}
	return conn.(*net.UnixConn), nil
}

// offerRing makes a ring and has the member's process map it.
func (e *Endpoint) offerRing(to *membership.Member, shape ring.Shape, guard *atomic.Uint64) (ringEnd, error) {
	n := e.node
	ownBell, err := e.doorbell()
	if err != nil {
		return ringEnd{}, err
	}
	file, release, err := n.createMemory(shape.Bytes())
	if err != nil {
		return ringEnd{}, err
	}
	defer file.Close()
	end := ringEnd{release: release}
	if end.memory, err = n.mapMemory(file, shape.Bytes()); err == nil {
		request := deal{From: e.Self.ID, To: to.ID, Bytes: shape.ArenaBytes, GuardAddress: sys.AddressOf(guard), Guard: guard.Load()}
		if end.bell, err = n.makeDeal(n.ctx, to.Process, request, file, ownBell); err == nil {
			return end, nil
		}
		sys.Unmap(end.memory)
	}
	release()
	n.config.Logger.Debug("no ring", "to", to.ID.String(), "cause", err)
	return ringEnd{}, err
}

func (n *Node) serveDeal(accepted net.Conn) {
	conn := accepted.(*net.UnixConn)
	defer conn.Close()
	defer context.AfterFunc(n.ctx, func() { conn.Close() })()
	request, err := auth.ReadMessage[deal](conn, maxHelloBytes)
	if err != nil || !n.awaitReady() || request.Bytes <= 0 || int64(request.Bytes) > maxSegmentBytes {
		return
	}
	var file *os.File
	if request.Segment {
		file, err = n.segmentOf(request.To, request.Bytes)
	} else {
		file, err = n.acceptRing(conn, request)
	}
	switch {
	case err == nil:
		if auth.WriteMessage(conn, dealAnswer{}) == nil {
			_ = sys.SendFile(conn, file) // the other side reports what it misses
		}
	case n.shm.warned.Load():
		_ = auth.WriteMessage(conn, dealAnswer{Shortage: err.Error()})
	}
}

// awaitMember allows for a process of another job that learns of this one a little sooner than the reverse.
func (n *Node) awaitMember(id membership.MemberID) *membership.Member {
	ctx, cancel := context.WithTimeout(n.ctx, n.config.Settings.PeerTimeout)
	defer cancel()
	for pace := n.newPace(); ; pace.Pause(ctx) {
		if member := n.Monitor.Member(id); member != nil || ctx.Err() != nil {
			return member
		}
	}
}

// acceptRing maps an offered ring, and returns its receiver's doorbell.
func (n *Node) acceptRing(conn *net.UnixConn, request deal) (*os.File, error) {
	from, e := n.awaitMember(request.From), n.Endpoint(n.Monitor.Member(request.To))
	if from == nil || e == nil || request.Bytes&(request.Bytes-1) != 0 {
		return nil, errors.New("no such ring")
	}
	descriptor, err := sys.ReceiveFile(conn)
	if err != nil {
		return nil, err
	}
	file := descriptor.File()
	defer file.Close()
	r := &ringIn{guardAddress: request.GuardAddress, guard: request.Guard}
	if r.end.bell, err = sys.ReceiveFile(conn); err != nil {
		return nil, err
	}
	shape := ringShape(request.Bytes)
	if r.end.memory, err = n.mapMemory(file, shape.Bytes()); err != nil {
		r.end.bell.Close()
		return nil, err
	}
	r.reader = ring.NewReader(r.end.memory, shape)
	if pull := n.config.Settings.ShmPull; pull == "on" || pull == "auto" && sys.Unfiltered() {
		r.pid = sys.PeerProcess(conn)
		r.pull(nil, 0) // finds out whether the kernel allows it
	}
	bell, err := e.doorbell()
	if err == nil && !e.Post(func() { e.Peer(from).attachRing(r) }) {
		err = net.ErrClosed
	}
	if err != nil {
		r.close()
	}
	return bell, err
}

func (p *Peer) attachRing(r *ringIn) {
	if p.severed {
		r.close()
		return
	}
	r.peer, p.ringIn, p.sources = p, r, append(p.sources, r)
	p.endpoint.rings = append(p.endpoint.rings, r)
	p.endpoint.include(r)
}

// segmentOf returns the segment of a rank of this process, which is made when it is first asked for.
func (n *Node) segmentOf(owner membership.MemberID, bytes int) (*os.File, error) {
	if n.Endpoint(n.Monitor.Member(owner)) == nil {
		return nil, errors.New("no such segment")
	}
	n.shm.mu.Lock()
	defer n.shm.mu.Unlock()
	if n.shm.segments[owner] == nil {
		file, _, err := n.createMemory(bytes) // it counts against the limit for as long as the node lasts
		if err != nil {
			return nil, err
		}
		if n.shm.segments == nil {
			n.shm.segments = map[membership.MemberID]*os.File{}
		}
		n.shm.segments[owner] = file
	}
	return n.shm.segments[owner], nil
}

// MapSegment maps the one segment that a rank's process keeps for it, which is zeroed at first. Undo it with sys.Unmap.
func (n *Node) MapSegment(ctx context.Context, owner *membership.Member, bytes int) ([]byte, error) {
	switch {
	case owner.Process.Host != n.config.Host || n.CardOf(owner.Process).Socket == "":
		return nil, errors.ErrUnsupported
	case owner.Process == n.self:
		file, err := n.segmentOf(owner.ID, bytes)
		if err != nil {
			return nil, err
		}
		return n.mapMemory(file, bytes)
	}
	ctx, cancel := context.WithTimeout(ctx, n.config.Settings.PeerTimeout)
	defer cancel()
	descriptor, err := n.makeDeal(ctx, owner.Process, deal{To: owner.ID, Segment: true, Bytes: bytes})
	if err != nil {
		return nil, err
	}
	file := descriptor.File()
	defer file.Close()
	return n.mapMemory(file, bytes)
}
