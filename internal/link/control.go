package link

import (
	"context"
	"errors"
	"fmt"
	"net"
	"sync"
	"sync/atomic"

	"github.com/troupe/troupe/faults"
	"github.com/troupe/troupe/internal/auth"
	"github.com/troupe/troupe/internal/sys"
	"github.com/troupe/troupe/internal/wire"
)

const (
	ticksPerTimeout = 10
	maxBatch        = 256
	maxControlBytes = 1 << 20
	// MaxTextBytes bounds the cause in an End and the text of a Notice.
	MaxTextBytes = 1024
)

// Notice tells the members of a communicator that it is revoked, or that one of its collectives is aborted.
type Notice struct {
	Context uint64
	Group   uint64 // tells apart the communicators of one Split
	Revoke  bool
	Channel wire.Channel
	Tag     int64
	Class   int
	Text    string
}

// request is one item on a control connection. An empty one is a heartbeat.
// Each may be sent twice, if the connection breaks before its reply.
type request struct {
	Rank      int     `msgpack:",omitempty"`
	End       *End    `msgpack:",omitempty"`
	Past      bool    `msgpack:",omitempty"` // the end came before the two processes met, so it is no event
	Notice    *Notice `msgpack:",omitempty"`
	Transport uint64  `msgpack:",omitempty"` // asks for its address

	answered chan string `msgpack:"-"`
}

// reply answers a batch of requests, or says unasked that the caller is given up.
type reply struct {
	Answers  []string
	Expelled bool
}

// control is this process's connection to another. Each side dials its own.
type control struct {
	node    *Node
	process *Process
	ctx     context.Context // ends when the process has no living member
	stop    context.CancelFunc
	silent  atomic.Int32 // ticks since it last replied
	wake    chan struct{}

	mu    sync.Mutex
	queue []request // the first ones may be on their way
}

// watchLocked starts the control connection to a process, and returns it unless there is no need for one.
func (n *Node) watchLocked(process *Process) *control {
	if process == n.self || process.living == 0 {
		return nil
	}
	if process.control == nil {
		c := &control{node: n, process: process, wake: make(chan struct{}, 1)}
		c.ctx, c.stop = context.WithCancel(n.ctx)
		process.control = c
		n.tasks.Go(c.run)
		n.startTickingLocked()
		n.confirmLocked(process)
	}
	return process.control
}

// Watch makes sure that this process hears when the members end.
func (n *Node) Watch(members []*Member) {
	n.mu.Lock()
	defer n.mu.Unlock()
	for _, member := range members {
		n.watchLocked(member.Process)
	}
}

// Tell sends a notice to the other processes. It doesn't wait.
func (n *Node) Tell(processes []*Process, notice Notice) {
	n.mu.Lock()
	defer n.mu.Unlock()
	for _, process := range processes {
		if c := n.watchLocked(process); c != nil {
			c.enqueue(request{Notice: &notice})
		}
	}
}

func (n *Node) announceLocked(to *Process, member *Member, end End) {
	if to == n.self {
		n.endLocked(member, end)
	} else if c := n.watchLocked(to); c != nil {
		c.enqueue(request{Rank: member.ID.Rank, End: &end})
	}
}

// Flush waits until each process has all that was told to it, or is gone.
func (n *Node) Flush(ctx context.Context) error {
	var waits []func(context.Context) (string, error)
	n.mu.Lock()
	for _, process := range n.processes {
		if c := process.control; c != nil && process.living > 0 {
			waits = append(waits, c.ask(request{}))
		}
	}
	n.mu.Unlock()
	for _, wait := range waits {
		if _, err := wait(ctx); err != nil && ctx.Err() != nil {
			return ctx.Err()
		}
	}
	return nil
}

func (c *control) enqueue(r request) {
	c.mu.Lock()
	c.queue = append(c.queue, r)
	c.mu.Unlock()
	select {
	case c.wake <- struct{}{}:
	default:
	}
}

// ask queues a request, and returns the function that waits for its answer.
func (c *control) ask(r request) func(context.Context) (string, error) {
	r.answered = make(chan string, 1)
	c.enqueue(r)
	return func(ctx context.Context) (string, error) {
		select {
		case answer := <-r.answered:
			return answer, nil
		case <-c.ctx.Done():
			return "", errors.New("the process is gone")
		case <-ctx.Done():
			return "", ctx.Err()
		}
	}
}

func (c *control) run() {
	n, self := c.node, c.node.self.id()
	for c.ctx.Err() == nil {
		retry(c.ctx, func() bool {
			conn, err := n.call(c.ctx, n.builtin, c.process.Address, c.process, hello{Caller: &self})
			switch {
			case err == nil:
				return c.converse(conn)
			case errors.Is(err, sys.ErrConnectionRefused), errors.Is(err, auth.ErrRefused):
				// Its listener is open for as long as it has a rank, so the port is free or another's.
				n.Lose(c.process, End{Dead, "its process is gone"}, faults.ProcsUnreachable)
			default:
				n.noteDialFailure(c.process, err)
			}
			return false
		})
	}
}

// converse sends batches until the connection ends, and reports whether any was answered.
func (c *control) converse(conn net.Conn) (answered bool) {
	defer context.AfterFunc(c.ctx, func() { conn.Close() })()
	replies := make(chan reply)
	go c.read(conn, replies)
	defer func() {
		conn.Close()
		for range replies {
		}
	}()
	c.enqueue(request{})
	for sent := 0; ; {
		c.mu.Lock()
		batch := c.queue[:min(len(c.queue), maxBatch)]
		c.mu.Unlock()
		if sent == 0 && len(batch) > 0 {
			sent = len(batch)
			_ = auth.WriteMessage(conn, batch) // the reader fails too, after any last word from the peer
		}
		select {
		case <-c.wake:
		case r, open := <-replies:
			if !open || len(r.Answers) != sent {
				return answered
			}
			c.answer(r.Answers)
			sent, answered = 0, true
		}
	}
}

func (c *control) read(conn net.Conn, replies chan<- reply) {
	defer close(replies)
	for {
		r, err := auth.ReadMessage[reply](conn, maxControlBytes)
		if r.Expelled {
			c.node.Lose(c.process, End{Suspected, "it has given this process up as failed"}, faults.ProcsUnreachable)
		}
		if err != nil || r.Expelled {
			return
		}
		c.silent.Store(0)
		replies <- r
	}
}

func (c *control) answer(answers []string) {
	c.mu.Lock()
	defer c.mu.Unlock()
	for i, answer := range answers {
		if answered := c.queue[i].answered; answered != nil {
			answered <- answer
		}
	}
	clear(c.queue[:len(answers)])
	c.queue = c.queue[len(answers):]
}

// startTickingLocked starts the heartbeats. Silence is counted in ticks and not
// by the clock, so that time in which this process didn't run doesn't count.
func (n *Node) startTickingLocked() {
	if n.ticking {
		return
	}
	n.ticking = true
	n.tasks.Go(func() {
		for {
			select {
			case <-n.config.Stack.After(n.config.Settings.PeerTimeout / ticksPerTimeout):
				n.tick()
			case <-n.ctx.Done():
				return
			}
		}
	})
}

func (n *Node) tick() {
	var silent []*Process
	n.mu.Lock()
	for _, process := range n.processes {
		if c := process.control; c != nil && process.living > 0 {
			if ticks := c.silent.Add(1); ticks > ticksPerTimeout {
				silent = append(silent, process)
			} else if ticks == 1 {
				c.enqueue(request{})
			}
		}
	}
	n.mu.Unlock()
	for _, process := range silent {
		cause := fmt.Sprintf("its process has been silent for %v", n.config.Settings.PeerTimeout)
		n.Lose(process, End{Suspected, cause}, faults.ProcsUnreachable)
	}
	for _, member := range n.self.Members {
		if e := member.endpoint; e.hasStreams.Load() && !e.tickPending.Swap(true) {
			e.Post(e.tick)
		}
	}
}
