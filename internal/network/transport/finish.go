package transport

import (
	"slices"

	"github.com/troupe/troupe/internal/network/membership"
	"github.com/troupe/troupe/internal/network/transport/lifecycle"
)

// Finish starts to close the links. The rank says goodbye once every peer has
// all that was sent to it, or is lost. The caller may change the end meanwhile.
func (e *Endpoint) Finish(end *membership.End) {
	e.ending, e.closing = end, 1
	for p := range e.Peers() {
		if p.Unconfirmed() {
			p.awaited = true
			e.closing++
			p.on(lifecycle.Finish)
		}
	}
	e.linkClosed()
}

// Unconfirmed reports whether frames may be on their way to the peer. A lane's are there once sent.
func (p *Peer) Unconfirmed() bool {
	return (p.ring != nil || p.stream != nil || p.out == carried{p}) && !p.state.Final()
}

func (e *Endpoint) linkClosed() {
	e.closing--
	if e.closing > 0 {
		return
	}
	var unreached []*membership.Process
	for member := range e.peers {
		if member.Fate() == membership.Lost && !slices.Contains(unreached, member.Process) {
			unreached = append(unreached, member.Process)
		}
	}
	e.node.Monitor.Goodbye(e.Self, *e.ending, unreached)
}

// Finished reports whether all the links that Finish began to close are closed or lost.
func (e *Endpoint) Finished() bool { return e.closing == 0 }
