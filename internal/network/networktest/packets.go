package networktest

import "time"

type packetKind uint8

const (
	dataPacket packetKind = iota
	finPacket
	resetPacket
)

type packet struct {
	kind packetKind
	data []byte
	due  time.Time
}

// sender is a socket's outgoing half. Packets leave its queue in order, when
// they arrive, and meet the faults that are in force at that moment.
type sender struct {
	forward, back *path
	queue         []packet
	queuedBytes   int
	timer         *time.Timer
	scheduled     bool      // the timer will call deliverLocked
	troubled      time.Time // when a packet, or its acknowledgement, was first lost
	stalled       bool      // a packet was lost, and nothing moves until resumeLocked
	silent        bool
	released      bool // the kernel has closed the socket, and answers data with a reset
}

func (s *socket) sendLocked(p packet) {
	p.due = time.Now().Add(s.network.transitLocked(s.host, s.peer.host))
	s.queue = append(s.queue, p)
	s.queuedBytes += len(p.data)
	if len(s.queue) == 1 && !s.scheduled {
		s.deliverLocked()
	}
}

// deliverLocked delivers the packets that are due, and sets the timer for the next.
func (s *socket) deliverLocked() {
	for len(s.queue) > 0 && !s.stalled {
		p := s.queue[0]
		if wait := time.Until(p.due); wait > 0 {
			s.scheduleLocked(wait)
			return
		}
		switch {
		case !s.passesLocked():
			s.stalled = true
			if s.reset {
				s.dropQueueLocked() // a socket that has sent a reset retransmits nothing
			}
		case s.forward.rejections > 0:
			s.takeResetLocked()
			s.peer.takeResetLocked()
		default:
			s.queue = s.queue[1:]
			s.queuedBytes -= len(p.data)
			s.peer.receiveLocked(p)
		}
	}
}

// passesLocked reports whether a packet gets through now. When only the
// acknowledgements are lost, packets pass until the first one is retransmitted.
func (s *socket) passesLocked() bool {
	if s.forward.losses == 0 && s.back.losses == 0 {
		s.troubled = time.Time{}
		return !s.silent
	}
	if s.troubled.IsZero() {
		s.troubled = time.Now()
	}
	return !s.silent && s.forward.losses == 0 && time.Since(s.troubled) <= s.network.config.Retransmit
}

func (s *socket) scheduleLocked(wait time.Duration) {
	s.scheduled = true
	if s.timer != nil {
		s.timer.Reset(wait)
		return
	}
	s.timer = time.AfterFunc(wait, func() {
		s.network.mu.Lock()
		defer s.network.mu.Unlock()
		s.scheduled = false
		s.deliverLocked()
	})
}

// resumeLocked lets a stalled socket go on at its next retransmission, if nothing is being lost any more.
func (s *socket) resumeLocked() {
	switch {
	case s.silent || s.forward.losses > 0 || s.back.losses > 0:
	case s.stalled:
		s.stalled = false
		s.scheduleLocked(s.network.untilRetransmission(s.troubled))
	default:
		s.troubled = time.Time{}
	}
}

func (s *socket) receiveLocked(p packet) {
	switch {
	case p.kind == resetPacket:
		s.takeResetLocked()
	case s.reset || s.released && p.kind == dataPacket:
		s.sendResetLocked()
	case p.kind == finPacket:
		s.ended = true
	default:
		s.input.Write(p.data)
	}
	s.changed.Broadcast()
	if s.released && s.peer.writing {
		s.peer.changed.Broadcast() // the bytes were dropped, which makes room
	}
}

// takeResetLocked ends the connection here. What has been received can still be read.
func (s *socket) takeResetLocked() {
	s.reset = true
	s.dropQueueLocked()
	s.changed.Broadcast()
}

// sendResetLocked sends a reset behind the packets that are in flight. Those that were lost are given up.
func (s *socket) sendResetLocked() {
	if s.stalled {
		s.dropQueueLocked()
	}
	s.reset = true
	s.sendLocked(packet{kind: resetPacket})
}

func (s *socket) dropQueueLocked() { s.queue, s.queuedBytes, s.stalled = nil, 0, false }

// releaseLocked is the kernel's close.
func (s *socket) releaseLocked() {
	unread := s.input.Len() > 0
	s.released = true
	s.input.Reset()
	switch {
	case s.reset:
	case s.abortive || unread:
		s.sendResetLocked()
	default:
		s.sendLocked(packet{kind: finPacket})
	}
	if s.peer.writing {
		s.peer.changed.Broadcast()
	}
}
