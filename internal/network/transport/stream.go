package transport

import (
	"context"
	"fmt"
	"math"
	"slices"

	"github.com/troupe/troupe/internal/network/wire"
)

const (
	firstReadBytes = 8 << 10
	mostReadBytes  = 128 << 10 // to which a run of method calls makes the buffer grow
	ackBytes       = 256 << 10 // how much may be received before an acknowledgement goes by itself
	corkBytes      = 32 << 10  // how much may be held back
	borrowBytes    = 8 << 10   // from this length a message is written first and copied for the log after
)

// wantsAck, in the Element of an Ack, asks for one in return.
const wantsAck = 1

// stream is the path over a netmod, in both directions. It outlives its
// connections: see dial.go for how they are made and replaced.
type stream struct {
	sourceState
	peer *Peer

	socket         socket // nil between connections
	widened        bool   // Widen has been called on the socket
	transport      *loadedNetmod
	generation     uint64
	stopDial       context.CancelFunc // set while dialling
	broke          bool               // since the last connection
	silent         int                // ticks since anything came
	reportedSilent bool               // the monitor holds a report of that
	shortages      uint64             // the node's, when the stream was last not overdue
	stranded       bool               // it has been given up for lack of descriptors
	sentLately     bool

	log        outLog
	bulk       []bulkData  // what has yet to enter the log: see bulk.go
	nextBulk   int         // the first of bulk that is left
	bulkHeader wire.Header // not the endpoint's, which may hold the frame that is being sent
	parsing    bool        // frames are being delivered
	vectors    [][]byte
	blocked    bool // the socket was full at the last write
	inBurst    bool // a frame has been written since the last poll
	writeDead  bool
	drained    bool // the last read has left nothing in the socket

	taken      uint64 // bytes read, which is where a new connection resumes
	received   uint64 // bytes of whole frames
	reported   uint64 // as last told to the peer
	stamped    uint64 // the peer's latest acknowledgement, of which a frame has the low half
	buffer     []byte
	start, end int // of what is unread in buffer
	frame      wire.Frame
	landing    []byte // the rest of a Data frame that is being read into place
}

func (s *stream) appendHeader(h *wire.Header, length int) {
	h.Stamp, h.Length, s.reported, s.sentLately = uint32(s.received), uint32(length), s.received, true
	s.log.append(wire.Bytes(h))
}

func (s *stream) send(h *wire.Header, data, trailer []byte, _ *wire.Loan) {
	if len(s.bulk) > 0 && !mayOvertake(h.Kind) {
		s.logBulk(math.MaxUint64)
	}
	s.appendHeader(h, len(data)+len(trailer))
	if len(data) >= borrowBytes {
		borrowed := s.log.borrow(data)
		s.log.append(trailer)
		s.flush()
		s.log.keep(borrowed)
		return
	}
	s.log.append(data)
	s.log.append(trailer)
	// The first frame of a burst goes at once, so that a lone one is never late.
	if !s.peer.endpoint.Corked || !s.inBurst || !s.polled || s.log.end-s.log.written >= corkBytes {
		s.inBurst = true
		s.flush()
	}
}

func (s *stream) wantsToWrite() bool {
	return s.log.written < s.log.end && s.socket != nil && !s.writeDead
}

func (s *stream) flush() (worked bool) {
	for s.wantsToWrite() {
		s.vectors = s.log.unwritten(s.vectors[:0])
		n, err := s.socket.Write(s.vectors)
		clear(s.vectors)
		// After an error, reading goes on: the peer's last frames may still be there.
		s.writeDead = err != nil
		if n == 0 {
			if !s.blocked {
				s.blocked = true
				s.peer.endpoint.revisit(s)
			}
			return worked
		}
		s.log.written += uint64(n)
		worked = true
	}
	s.blocked = false
	return worked
}

func (s *stream) poll() bool {
	if s.socket == nil {
		return false
	}
	s.inBurst = false
	worked := s.flush()
	worked = s.read() || worked
	if len(s.bulk) > 0 {
		worked = s.writeBulk() || worked
	}
	return worked
}

// read takes what one call of the socket gives, and reports whether that was anything.
func (s *stream) read() bool {
	into := s.landing
	if into == nil {
		into = s.buffer[s.end:]
	}
	n, err := s.socket.Read(into)
	s.drained = n < len(into)
	if err != nil {
		s.broken(err)
		return true
	}
	if n == 0 {
		return false
	}
	s.silent, s.taken = 0, s.taken+uint64(n)
	s.cancelDial()
	s.parsing = true
	if s.landing == nil {
		s.end += n
		err = s.parse()
	} else if s.landing = s.landing[n:]; len(s.landing) == 0 {
		s.landing = nil
		err = s.complete()
	}
	s.parsing = false
	if err != nil {
		s.disconnect()
		s.dropUnread()
		s.peer.Violated(err)
	} else if s.received-s.reported >= ackBytes {
		s.sendAck()
	}
	return true
}

func (s *stream) sendAck() {
	s.peer.endpoint.header = wire.Header{Kind: wire.Ack}
	s.send(&s.peer.endpoint.header, nil, nil, nil)
}

// parse handles the whole frames in the buffer, and makes room for the next.
func (s *stream) parse() error {
	needed := wire.HeaderBytes
	for s.end-s.start >= wire.HeaderBytes {
		if err := wire.ParseHeader(&s.frame.Header, s.buffer[s.start:]); err != nil {
			return err
		}
		payload, length := s.buffer[s.start+wire.HeaderBytes:s.end], int(s.frame.Length)
		if len(payload) >= length {
			s.start += wire.HeaderBytes + length
			s.frame.Payload = payload[:length]
			if err := s.complete(); err != nil {
				return err
			}
			continue
		}
		if s.frame.Kind != wire.Data {
			needed += length
			break
		}
		place := s.peer.Landing(&s.frame.Header)
		if place == nil {
			return fmt.Errorf("%w: data for unknown transfer %d", wire.ErrBadFrame, s.frame.Tag)
		}
		s.landing, s.frame.Payload, s.start = place[copy(place, payload):], nil, s.end
	}
	unread := s.buffer[s.start:s.end]
	if needed > len(s.buffer) {
		s.buffer = make([]byte, needed+firstReadBytes)
	} else if !s.drained && s.landing == nil && s.frame.Kind == wire.Call && len(s.buffer) < mostReadBytes {
		s.buffer = make([]byte, 2*len(s.buffer))
	} else if len(unread) > 0 && s.start+needed <= len(s.buffer) {
		return nil
	}
	s.start, s.end = 0, copy(s.buffer, unread)
	return nil
}

// complete handles the frame that has just been read.
func (s *stream) complete() error {
	s.received += uint64(wire.HeaderBytes) + uint64(s.frame.Length)
	// A frame that is sent again carries an old acknowledgement.
	if s.stamped += uint64(s.frame.Stamp - uint32(s.stamped)); s.stamped > s.log.acked {
		if s.stamped > s.log.written {
			return fmt.Errorf("%w: it acknowledges bytes that were never sent", wire.ErrBadFrame)
		}
		if s.log.acknowledge(s.stamped); s.log.spareBytes > maxSpareBytes/8 {
			s.peer.endpoint.oversized = true
		}
	}
	if s.frame.Kind != wire.Ack {
		s.peer.arrive(&s.frame)
	} else if s.frame.Element == wantsAck {
		s.sendAck()
	}
	return nil
}

func (s *stream) sleep() bool {
	if s.socket != nil {
		s.flush()
		for s.writeBulk() {
		}
		s.inBurst = false
		// In the middle of a long message, the kernel has to keep the link busy until the rank is back.
		// If the program computes on its only thread, that is when Go next preempts it, in about 20 ms.
		if !s.widened && (s.wantsToWrite() || s.landing != nil) {
			s.widened = true
			s.socket.Widen()
		}
		s.arm()
	}
	return true
}

func (s *stream) wake() {}

func (s *stream) dropUnread() { s.landing, s.start, s.end = nil, 0, 0 }

func (s *stream) close() {
	s.disconnect()
	s.dropUnread()
	s.cancelDial()
	s.log, s.buffer, s.frame.Payload = outLog{}, nil, nil // the peer is remembered for a long time
	s.bulk, s.nextBulk = nil, 0
	e := s.peer.endpoint
	e.streams = slices.DeleteFunc(e.streams, func(other *stream) bool { return other == s })
}
