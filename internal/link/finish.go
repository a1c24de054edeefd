package link

import (
	"github.com/troupe/troupe/internal/lifecycle"
)

// Finish starts to close the links. Each process is told of the rank's end as
// soon as its ranks have all that was sent to them. The caller may change the end meanwhile.
func (e *Endpoint) Finish(end *End) {
	e.ending, e.closing = end, map[*Process]int{}
	for p := range e.Peers() {
		if p.Unconfirmed() {
			p.awaited = true
			e.closing[p.Member.Process]++
			p.on(lifecycle.Finish)
		}
	}
	e.announceEnd()
}

// Unconfirmed reports whether frames may be on their way to the peer. A lane's are there once sent.
func (p *Peer) Unconfirmed() bool {
	return (p.ring != nil || p.stream != nil || p.out == carried{p}) && !p.state.Final()
}

// announceEnd tells the processes with which the rank has no link left to close.
func (e *Endpoint) announceEnd() {
	n := e.node
	n.mu.Lock()
	defer n.mu.Unlock()
	for _, process := range n.processes {
		if e.closing[process] == 0 && !process.tentative {
			n.announceLocked(process, e.Self, *e.ending)
		}
	}
}

func (e *Endpoint) linkClosed(process *Process) {
	if e.closing[process]--; e.closing[process] == 0 {
		if delete(e.closing, process); process == e.node.self {
			e.announceEnd() // a process that has come through a port meanwhile has heard nothing
			return
		}
		e.node.mu.Lock()
		defer e.node.mu.Unlock()
		e.node.announceLocked(process, e.Self, *e.ending)
	}
}

// Finished reports whether all the links that Finish began to close are closed or lost.
func (e *Endpoint) Finished() bool { return len(e.closing) == 0 }
