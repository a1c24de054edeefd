package link

import (
	"net"
	"sync"
	"time"

	"github.com/troupe/troupe/faults"
	"github.com/troupe/troupe/internal/auth"
)

// caller is the answering end of another process's control connection.
type caller struct {
	conn net.Conn
	mu   sync.Mutex // held while writing
}

func (c *caller) write(r reply) error {
	c.mu.Lock()
	defer c.mu.Unlock()
	return auth.WriteMessage(c.conn, r)
}

// expel leaves word for a process that was given up. If it wakes after this one
// has exited, it then knows better than to count this one as dead.
func (c *caller) expel() {
	_ = c.conn.SetWriteDeadline(time.Now().Add(time.Second))
	_ = c.write(reply{Expelled: true})
	c.conn.Close()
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

// awaitMember allows for a process of another job that learns of this one a little sooner than the reverse.
func (n *Node) awaitMember(id MemberID) (member *Member) {
	deadline := time.Now().Add(n.config.Settings.PeerTimeout)
	retry(n.ctx, func() bool {
		member = n.Member(id)
		return member != nil || time.Now().After(deadline)
	})
	return member
}

func (n *Node) serveControl(conn net.Conn, id processID) {
	defer conn.Close()
	c := &caller{conn: conn}
	n.mu.Lock()
	process := n.processes[id]
	expelled := process != nil && process.expelled
	if process != nil && !expelled {
		if process.callers == nil {
			process.callers = map[*caller]struct{}{}
		}
		process.callers[c] = struct{}{}
		n.watchLocked(process)
	}
	n.mu.Unlock()
	if expelled {
		c.expel()
	}
	if process == nil || expelled {
		return
	}
	defer func() {
		n.mu.Lock()
		defer n.mu.Unlock()
		delete(process.callers, c)
	}()
	for {
		batch, err := auth.ReadMessage[[]request](conn, maxControlBytes)
		if err != nil {
			return
		}
		answers := make([]string, len(batch))
		for i, r := range batch {
			answers[i] = n.serveRequest(process, r)
		}
		if c.write(reply{Answers: answers}) != nil {
			return
		}
	}
}

func (n *Node) serveRequest(from *Process, r request) string {
	n.mu.Lock()
	expelled := from.expelled
	if index := r.Rank - from.First; r.End != nil && r.End.Fate != Alive && index >= 0 && index < len(from.Members) {
		if member := from.Members[index]; r.End.Fate.Failed() && !r.Past {
			n.failLocked(member, *r.End, faults.ProcsDead)
		} else {
			n.endLocked(member, *r.End)
		}
	}
	n.mu.Unlock()
	if r.Notice != nil && !expelled {
		n.config.Noticed(*r.Notice)
	}
	if r.Transport != 0 {
		return n.listeningAt(r.Transport)
	}
	return ""
}
