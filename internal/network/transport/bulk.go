package transport

import (
	"slices"

	"github.com/troupe/troupe/internal/network/wire"
)

// The Data of long messages enters a stream's log a frame at a time, as the socket
// takes it, and the stream reads in between. Other frames thus get ahead of the
// rest. Otherwise, when two ranks send to each other, the Accept that starts one
// direction could wait behind the whole of the other, and the link would be half idle.

// bulkData is the part of an accepted message that is not yet in the log.
type bulkData struct {
	id     int64
	offset uint64
	rest   []byte
}

// mayOvertake reports whether a frame means the same if it arrives before Data that was sent earlier.
// Messages are matched in the order of their Eager and Offer frames, which stays as it is.
func mayOvertake(kind wire.Kind) bool {
	switch kind {
	case wire.Eager, wire.Offer, wire.Accept, wire.Done, wire.Credit, wire.Watch, wire.Call, wire.Piped, wire.Ack:
		return true
	default:
		return false
	}
}

func (s *stream) sendData(id int64, data []byte) {
	if len(data) == 0 {
		return
	}
	s.bulk = append(s.bulk, bulkData{id: id, rest: data})
	// The poll that is delivering an Accept first answers the frames that came with it, and then writes.
	if !s.parsing {
		s.writeBulk()
		s.peer.endpoint.revisit(s)
	}
}

// writeBulk writes about one frame's worth of Data, if there is room, and reports whether it wrote anything.
func (s *stream) writeBulk() bool {
	if s.blocked || s.socket == nil {
		return false
	}
	s.logBulk(wire.MaxData)
	return s.flush()
}

// logBulk moves Data to the log until so many bytes there are unwritten.
func (s *stream) logBulk(unwritten uint64) {
	for len(s.bulk) > 0 && s.log.end-s.log.written < unwritten {
		first, h := &s.bulk[s.nextBulk], &s.bulkHeader
		piece := first.rest[:min(len(first.rest), wire.MaxData)]
		*h = wire.Header{Kind: wire.Data, Tag: first.id, Context: first.offset}
		s.appendHeader(h, len(piece))
		s.log.add(piece)
		first.offset, first.rest = first.offset+uint64(len(piece)), first.rest[len(piece):]
		if len(first.rest) == 0 {
			s.dropFirstBulk()
		}
	}
}

// dropFirstBulk closes the queue up only once half of it has gone, so that the time stays linear.
func (s *stream) dropFirstBulk() {
	s.bulk[s.nextBulk] = bulkData{}
	s.nextBulk++
	if s.nextBulk > len(s.bulk)/2 {
		s.bulk, s.nextBulk = slices.Delete(s.bulk, 0, s.nextBulk), 0
	}
}
