package transport

import (
	"bytes"
	"errors"
	"math/rand/v2"
	"slices"
	"testing"

	"github.com/troupe/troupe/internal/engine/p2p/message"
	"github.com/troupe/troupe/internal/network/wire"
)

// fakeSocket moves as many bytes in a call as limit says.
type fakeSocket struct {
	in, out *bytes.Buffer
	limit   func() int
}

func (s fakeSocket) Read(to []byte) (int, error) {
	return copy(to, s.in.Next(min(len(to), s.limit()))), nil
}

func (s fakeSocket) Write(buffers [][]byte) (int, error) {
	room, before := s.limit(), s.out.Len()
	for _, buffer := range buffers {
		n, _ := s.out.Write(buffer[:min(len(buffer), room)])
		room -= n
	}
	return s.out.Len() - before, nil
}

func (fakeSocket) Sleep(bool) {}
func (fakeSocket) Wake()      {}
func (fakeSocket) Widen()     {}
func (fakeSocket) Close()     {}

// plug connects the rank's stream with the other rank over a socket.
func (j *job) plug(rank int, socket socket, peerReceived uint64) *stream {
	s := j.ranks[rank].to(1 - rank).newStream()
	s.connect(&connection{socket: socket}, j.ranks[rank].node.builtin, peerReceived, s.generation+1)
	return s
}

func TestAStreamResumesWhereItWasCut(t *testing.T) {
	resumeAfterCuts(t, seeds(20), func(plain [2]socket) [2]socket { return plain })
}

// resumeAfterCuts sends over sockets that take any number of bytes at a time, and are replaced at any moment.
func resumeAfterCuts(t *testing.T, seeds uint64, wrap func([2]socket) [2]socket) {
	for seed := range seeds {
		j, random := newJob(t, "tcp", 2), rand.New(rand.NewPCG(seed, 0))
		limit := func() int { return random.IntN(1 + 100_000>>random.IntN(16)) }
		streams := [2]*stream{j.ranks[0].to(1).newStream(), j.ranks[1].to(0).newStream()}
		for range 30 {
			there, back := new(bytes.Buffer), new(bytes.Buffer)
			ends := wrap([2]socket{fakeSocket{back, there, limit}, fakeSocket{there, back, limit}})
			j.plug(0, ends[0], streams[1].taken)
			j.plug(1, ends[1], streams[0].taken)
			j.ranks[0].Corked = random.IntN(2) == 0
			for range random.IntN(60) {
				switch random.IntN(8) {
				case 0, 1:
					j.send(noise(random, 200_000))
				case 2:
					streams[1].sendAck()
				default:
					j.ranks[random.IntN(2)].Poll()
				}
			}
		}
		streams[1].sendAck()
		for len(j.ranks[1].frames) < len(j.sent) && j.ranks[0].broken == nil && j.ranks[1].broken == nil {
			streams[0].poll()
			streams[1].poll()
		}
		j.check(errors.Join(j.ranks[0].broken, j.ranks[1].broken))
		j.awaitSent()
	}
}

const landingID, landingBytes = 1, 20_000

// parsed returns the frames that a rank with one matched transfer gets from the bytes, and whether it objects.
func parsed(t *testing.T, input []byte, readBytes int) (frames []wire.Frame, err error) {
	j := newJob(t, "inproc", 2)
	r, peer := j.ranks[0], j.ranks[0].to(1)
	var engine message.Engine
	context := new(message.Context)
	engine.Init(r.settings)
	engine.Open(context)
	engine.Receive(&message.Op{Transfer: message.Transfer{Context: context, Data: make([]byte, landingBytes)}})
	offer := wire.Frame{Header: wire.Header{Kind: wire.Offer}, Payload: wire.Bytes(&wire.Terms{ID: landingID, Bytes: landingBytes})}
	j.check(engine.Handle(&peer.Peer, &offer))

	socket := fakeSocket{bytes.NewBuffer(input), new(bytes.Buffer), func() int { return readBytes }}
	for s := j.plug(0, socket, 0); s.poll(); {
	}
	// Stray data is refused by the stream if it comes in parts, and otherwise by the engine.
	if i := slices.IndexFunc(r.frames, func(f wire.Frame) bool { return f.Kind == wire.Data && peer.Landing(&f.Header) == nil }); i >= 0 {
		return r.frames[:i], wire.ErrBadFrame
	}
	return r.frames, r.broken
}

func FuzzStreamParser(f *testing.F) {
	encode := func(headers ...wire.Header) (encoded []byte) {
		for _, h := range headers {
			encoded = slices.Concat(encoded, wire.Bytes(&h), bytes.Repeat([]byte{1, 2, 3}, int(h.Length))[:h.Length])
		}
		return encoded
	}
	eager := wire.Header{Kind: wire.Eager, Length: 5}
	f.Add(encode(eager, wire.Header{Kind: wire.Data, Tag: landingID, Context: 7, Length: 50}, eager), uint16(6))
	f.Add(encode(eager, wire.Header{Kind: wire.Eager, Length: firstReadBytes}, eager), uint16(999))
	f.Add(encode(eager, wire.Header{Kind: wire.Data, Tag: landingID, Context: landingBytes, Length: 1}), uint16(0))
	f.Add(encode(wire.Header{Kind: wire.Eager, Epoch: 1}, wire.Header{Kind: wire.Switch}, wire.Header{Kind: wire.Close}), uint16(40))
	f.Add(encode(eager, wire.Header{Kind: wire.Ack, Stamp: 1}, eager), uint16(2))
	f.Add([]byte("GET / HTTP/1.1\r\nHost: localhost\r\nAccept: */*\r\n\r\n"), uint16(0))
	f.Fuzz(func(t *testing.T, input []byte, readBytes uint16) {
		whole, wholeErr := parsed(t, input, len(input))
		inParts, partsErr := parsed(t, input, 1+int(readBytes))
		same := slices.EqualFunc(whole, inParts, func(a, b wire.Frame) bool { return a.Header == b.Header && bytes.Equal(a.Payload, b.Payload) })
		if !same || errors.Is(wholeErr, wire.ErrBadFrame) != (partsErr != nil) || errors.Is(partsErr, wire.ErrBadFrame) != (wholeErr != nil) {
			t.Fatalf("read whole: %v, %v\nread in parts: %v, %v", whole, wholeErr, inParts, partsErr)
		}
	})
}
