package transport

import (
	"os"

	"github.com/troupe/troupe/internal/network/auth"
)

const (
	// recordBytes is the most that a TLS record holds.
	recordBytes = 16 << 10
	// batchBytes is how much is sealed for one write. More saves system calls;
	// less lets the peer start sooner to open one batch while the next is sealed.
	batchBytes = 8 * recordBytes
	// probeBytes is the size of the read that finds out whether anything has come.
	probeBytes = 2 << 10
)

// errNothingYet tells crypto/tls that the socket is empty. It is a temporary net.Error, which leaves the session usable.
var errNothingYet = os.ErrDeadlineExceeded

// tlsSocket encrypts another socket. Like that, it never blocks, and
// has no goroutine: whoever runs the rank's mailbox seals and opens the records.
//
// A record can't be taken back once it is sealed, but the socket may have no room for it.
// So Write counts bytes as written only when the whole of their record is, and a
// caller must offer the rest again, unchanged, as a stream does from its log. The stream
// thus knows when to wait for room, and the peer never has more than was counted.
type tlsSocket struct {
	socket
	session *auth.Conn
	ready   func()

	// Input.
	probe   []byte
	unread  []byte // the part of probe that the session has yet to take
	drained bool   // the last read of the socket left nothing in it
	holding bool   // the session or unread may hold input, which the socket's Sleep can't see
	readErr error

	// Output. A new batch is sealed only when the last one has gone.
	batch   []byte
	sent    int      // bytes of batch
	records []record // of batch
	counted int      // records that Write has reported
	vector  [1][]byte
}

// record is a sealed record's place in a batch.
type record struct {
	end   int // the offset after its last byte
	plain int // how many of the caller's bytes it holds; none if it is TLS's own
}

func newTLSSocket(beneath socket, session *auth.Conn, ready func()) *tlsSocket {
	// The reads of the handshake may have taken in what followed it.
	s := &tlsSocket{socket: beneath, session: session, ready: ready, probe: make([]byte, probeBytes), holding: true}
	session.Divert((*recordLayer)(s))
	return s
}

// Read opens records until to is full, or no whole record is left.
func (s *tlsSocket) Read(to []byte) (int, error) {
	if s.readErr != nil {
		return 0, s.readErr
	}
	s.drained = false
	if !s.holding {
		// Most polls find nothing, and each call of the session allocates. So the socket is asked first.
		n, err := s.receive(s.probe)
		if n == 0 {
			return 0, err
		}
		s.unread, s.holding = s.probe[:n], true
	}
	filled := 0
	for filled < len(to) && s.readErr == nil {
		n, err := s.session.Read(to[filled:])
		filled += n
		if err == errNothingYet { //nolint:errorlint // it comes back as it was given, and this is a hot path
			s.holding = false
			break
		}
		s.readErr = err
	}
	if filled > 0 {
		return filled, nil // an error waits for the next call
	}
	return 0, s.readErr
}

func (s *tlsSocket) receive(to []byte) (int, error) {
	n, err := s.socket.Read(to)
	s.drained = n < len(to)
	return n, err
}

// Write sends one batch of records, or as much of it as there is room for.
func (s *tlsSocket) Write(buffers [][]byte) (int, error) {
	if s.counted == len(s.records) {
		if err := s.seal(buffers); err != nil {
			return 0, err
		}
	}
	s.vector[0] = s.batch[s.sent:]
	n, err := s.socket.Write(s.vector[:])
	s.sent += n
	written := 0
	for ; s.counted < len(s.records) && s.records[s.counted].end <= s.sent; s.counted++ {
		written += s.records[s.counted].plain
	}
	return written, err
}

// seal makes a new batch from the start of the buffers. The log has
// already joined short frames, so each buffer can begin a record of its own.
func (s *tlsSocket) seal(buffers [][]byte) error {
	s.batch, s.records, s.sent, s.counted = s.batch[:0], s.records[:0], 0, 0
	for _, buffer := range buffers {
		for len(buffer) > 0 {
			if len(s.batch) >= batchBytes {
				return nil
			}
			n, err := s.session.Write(buffer[:min(len(buffer), recordBytes)])
			if err != nil {
				return err
			}
			s.records[len(s.records)-1].plain, buffer = n, buffer[n:]
		}
	}
	return nil
}

func (s *tlsSocket) Sleep(forRoom bool) {
	if s.holding {
		s.ready()
	} else {
		s.socket.Sleep(forRoom)
	}
}

// recordLayer is a tlsSocket as its session sees it.
type recordLayer tlsSocket

func (r *recordLayer) Read(to []byte) (n int, err error) {
	switch {
	case len(r.unread) > 0:
		n = copy(to, r.unread)
		r.unread = r.unread[n:]
	case !r.drained:
		n, err = (*tlsSocket)(r).receive(to)
	}
	if n == 0 && err == nil {
		return 0, errNothingYet
	}
	return n, err
}

// Write always takes the record, since crypto/tls never writes again after an error.
func (r *recordLayer) Write(sealed []byte) (int, error) {
	r.batch = append(r.batch, sealed...)
	r.records = append(r.records, record{end: len(r.batch)})
	return len(sealed), nil
}
