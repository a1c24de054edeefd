// Package lifecycle is the state machine of a link between two ranks, after
// the virtual connections of MPICH's ch3 device. It imports nothing of Troupe's.
package lifecycle

// State is where a link is in its life.
type State uint8

// Closed and Moribund are final.
const (
	Inactive State = iota
	Active
	LocalClose
	RemoteClose
	CloseAcked
	Closed
	Moribund
	States
)

func (s State) String() string {
	return [States]string{"inactive", "active", "local-close", "remote-close", "close-acked", "closed", "moribund"}[s]
}

// Final reports whether nothing more can happen to the link.
func (s State) Final() bool { return s == Closed || s == Moribund }

// Event is something that happens to a link.
type Event uint8

// Lost means for good, not a connection that can be dialled again.
const (
	Used Event = iota
	Finish
	PeerClose
	PeerCloseAck
	Lost
)

// Reply is the frame that a transition sends.
type Reply uint8

// The replies.
const (
	Nothing Reply = iota
	SendClose
	SendCloseAck
)

// On returns the next state and what to send. An event that doesn't apply changes nothing.
func (s State) On(event Event) (State, Reply) {
	type transition struct {
		from State
		on   Event
	}
	switch (transition{s, event}) {
	case transition{Inactive, Used}:
		return Active, Nothing
	case transition{Inactive, Finish}, transition{CloseAcked, PeerCloseAck}:
		return Closed, Nothing
	case transition{Active, Finish}:
		return LocalClose, SendClose
	case transition{Inactive, PeerClose}, transition{Active, PeerClose}:
		return RemoteClose, Nothing
	case transition{RemoteClose, Finish}, transition{LocalClose, PeerClose}:
		return CloseAcked, SendCloseAck
	case transition{LocalClose, PeerCloseAck}:
		return Closed, SendCloseAck
	}
	if event == Lost && s != Closed {
		return Moribund, Nothing
	}
	return s, Nothing
}

// Wins reports whether a connection that a peer has dialled replaces what this
// end has. When both dial at once, the greater member's connection wins. The
// lesser's counts only if it knew of this end's latest connection, so that the
// loser of a race can't come late and displace the winner.
func Wins(peerIsGreater, dialling bool, peerGeneration, generation uint64) bool {
	return peerIsGreater || !dialling && peerGeneration > generation
}
