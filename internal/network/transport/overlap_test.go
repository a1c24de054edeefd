package transport

import (
	"bytes"
	"math/rand/v2"
	"slices"
	"testing"

	"github.com/troupe/troupe/internal/engine/p2p/message"
	"github.com/troupe/troupe/internal/network/wire"
)

// accept makes the rank expect the Data of a transfer from the other rank, as if it had accepted its offer.
func (j *job) accept(rank int, id int64, into []byte) {
	var engine message.Engine
	context := new(message.Context)
	engine.Init(j.ranks[rank].settings)
	engine.Open(context)
	engine.Receive(&message.Op{Transfer: message.Transfer{Context: context, Data: into}})
	offer := wire.Frame{Header: wire.Header{Kind: wire.Offer}, Payload: wire.Bytes(&wire.Terms{ID: id, Bytes: int64(len(into))})}
	j.check(engine.Handle(&j.ranks[rank].to(1-rank).Peer, &offer))
}

// turn is one run of a computing rank's mailbox: it does what it can with no help from the other rank.
func (r *recorder) turn() {
	for r.Poll() || !r.Sleep() {
	}
}

// data puts together the Data frames that the rank has got of a transfer, each byte of which must come once.
func (r *recorder) data(id int64) (whole []byte) {
	frames := slices.DeleteFunc(slices.Clone(r.frames), func(f wire.Frame) bool { return f.Kind != wire.Data || f.Tag != id })
	for _, f := range frames {
		if f.Context != uint64(len(whole)) {
			return nil
		}
		whole = append(whole, f.Payload...)
	}
	return whole
}

func longNoise(seed byte, length int) []byte {
	data := make([]byte, length)
	_, _ = rand.NewChaCha8([32]byte{seed}).Read(data) // it never fails
	return data
}

// ringJob has two processes, with their rings open both ways.
func ringJob(t *testing.T) (j *job, sender, receiver *recorder) {
	j = newJob(t, "", 1, 1)
	sender, receiver = j.ranks[0], j.ranks[1]
	sender.to(1).tell(wire.Kick)
	receiver.to(0).tell(wire.Kick)
	j.await(func() bool { return len(sender.frames) > 0 && len(receiver.frames) > 0 })
	if in := receiver.to(0).ringIn; in == nil || in.pid == 0 {
		t.Skip("needs shared memory, and a kernel that lets a process read another's")
	}
	receiver.settings.ShmPullMin = 1 << 30 // so that accept asks for the Data
	return j, sender, receiver
}

func TestLongMessagesCrossARingInOneTurnOfEachRank(t *testing.T) {
	j, sender, receiver := ringJob(t)
	messages := [][]byte{longNoise(1, 3<<20+5), longNoise(2, 200_000), longNoise(3, 2<<20)}
	for id, data := range messages {
		j.accept(1, int64(id), make([]byte, len(data)))
		sender.to(1).SendData(int64(id), data)
	}
	sender.settings.ShmPullMin = 32 << 10
	sender.turn()
	receiver.turn()
	for id, data := range messages {
		if got := receiver.data(int64(id)); !bytes.Equal(got, data) {
			t.Errorf("message %d of %d bytes came as %d, or as others", id, len(data), len(got))
		}
	}
	sender.turn()
	if lent := sender.to(1).ring.lent; len(lent) > 0 {
		t.Errorf("the sender still holds %d messages", len(lent))
	}
}

func TestWhatAReceiverCannotReadGoesThroughTheRing(t *testing.T) {
	j, sender, receiver := ringJob(t)
	messages := [][]byte{longNoise(1, 1<<20+5), longNoise(2, 200_000)}
	for id, data := range messages {
		j.accept(1, int64(id), make([]byte, len(data)))
		sender.to(1).SendData(int64(id), data)
	}
	sender.settings.ShmPullMin = 32 << 10
	receiver.to(0).ringIn.pid = 0
	sender.turn()
	j.await(func() bool { return len(receiver.data(1)) == len(messages[1]) })
	for id, data := range messages {
		if got := receiver.data(int64(id)); !bytes.Equal(got, data) {
			t.Errorf("message %d of %d bytes came as %d, or as others", id, len(data), len(got))
		}
	}
	if !sender.to(1).ring.unreadable {
		t.Error("the sender would lend again")
	}
}

func TestALoanBeyondItsTransferIsRefused(t *testing.T) {
	for _, length := range []int64{-1, 0, 101, 1 << 40} {
		j, _, receiver := ringJob(t)
		j.accept(1, 1, make([]byte, 100))
		loan := wire.Frame{Header: wire.Header{Kind: wire.Lend, Tag: 1}, Payload: wire.Bytes(&wire.Terms{Bytes: length})}
		if err := receiver.to(0).ringIn.readLent(&loan); err == nil {
			t.Errorf("a loan of %d bytes was taken for a transfer of 100", length)
		}
	}
}

// roomySocket is a fakeSocket whose limit is for writing only. It counts the times that it is widened.
type roomySocket struct {
	fakeSocket
	widened int
}

func (s *roomySocket) Read(to []byte) (int, error) { return copy(to, s.in.Next(len(to))), nil }

func (s *roomySocket) Widen() { s.widened++ }

// streamJob has two ranks, whose sockets each hold so many unread bytes.
func streamJob(t *testing.T, room int) (*job, [2]*roomySocket) {
	j, wires := newJob(t, "tcp", 2), [2]*bytes.Buffer{new(bytes.Buffer), new(bytes.Buffer)}
	var sockets [2]*roomySocket
	for rank, r := range j.ranks {
		out := wires[rank]
		sockets[rank] = &roomySocket{fakeSocket: fakeSocket{wires[1-rank], out, func() int { return room - out.Len() }}}
		s := r.to(1 - rank).newStream()
		s.connect(&connection{socket: sockets[rank]}, r.node.builtin, 0, 1)
	}
	return j, sockets
}

func TestEachTurnFillsOrEmptiesAStreamsSocket(t *testing.T) {
	const room = 3 << 20
	j, sockets := streamJob(t, room)
	data := longNoise(1, 4*room-1000)
	j.accept(1, 1, make([]byte, len(data)))
	j.ranks[0].to(1).SendData(1, data)
	for range 4 {
		j.ranks[0].turn()
		j.ranks[1].turn()
	}
	if got := j.ranks[1].data(1); !bytes.Equal(got, data) {
		t.Errorf("after four turns, %d bytes came as %d, or as others", len(data), len(got))
	}
	if sockets[0].widened != 1 || sockets[1].widened != 1 {
		t.Errorf("the sockets were widened %d and %d times, want once each", sockets[0].widened, sockets[1].widened)
	}
}

func TestAnAcceptOvertakesDataButACloseDoesNot(t *testing.T) {
	j, _ := streamJob(t, 100_000)
	sender, receiver := j.ranks[0], j.ranks[1]
	data := longNoise(1, 5*wire.MaxData)
	j.accept(1, 1, make([]byte, len(data)))
	sender.to(1).SendData(1, data)
	sender.turn()
	sender.to(1).tell(wire.Accept)
	sender.to(1).tell(wire.Closed)
	for range 100 {
		sender.turn()
		receiver.turn()
	}
	var kinds []wire.Kind
	for _, f := range receiver.frames {
		kinds = append(kinds, f.Kind)
	}
	want := []wire.Kind{wire.Data, wire.Accept, wire.Data, wire.Data, wire.Data, wire.Data, wire.Closed}
	if !slices.Equal(kinds, want) || !bytes.Equal(receiver.data(1), data) {
		t.Errorf("the frames came as %v, want %v with the same bytes", kinds, want)
	}
}
