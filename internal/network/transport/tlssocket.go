package transport

import (
	"os"
	"slices"
	"sync"

	"github.com/troupe/troupe/internal/network/auth"
)

const (
	// recordBytes is the most that a TLS record holds.
	recordBytes = 16 << 10
	// batchBytes is how much is sealed for one write. More saves system calls;
	// less lets the peer start sooner to open one batch while the next is sealed.
	// Eleven records just fit three of the 64 KiB packets in which Linux passes TCP down.
	batchBytes = 11 * recordBytes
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
	batch  *batch // nil when it has
	vector [1][]byte
}

// batch is the sealed records of one write.
type batch struct {
	bytes   []byte
	sent    int // of bytes
	records []record
	counted int // records that Write has reported
}

// A socket holds a batch only until the kernel has taken it, so a rank with many peers needs few, and those stay in the cache.
var batches = sync.Pool{New: func() any { return new(batch) }}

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
	if s.batch == nil {
		if err := s.seal(buffers); err != nil {
			return 0, err
		}
	}
	b := s.batch
	s.vector[0] = b.bytes[b.sent:]
	n, err := s.socket.Write(s.vector[:])
	s.vector[0] = nil
	b.sent += n
	written := 0
	for ; b.counted < len(b.records) && b.records[b.counted].end <= b.sent; b.counted++ {
		written += b.records[b.counted].plain
	}
	if b.sent == len(b.bytes) {
		s.batch, *b = nil, batch{bytes: b.bytes[:0], records: b.records[:0]}
		batches.Put(b)
	}
	return written, err
}

// seal makes a new batch from the start of the buffers. The log has
// already joined short frames, so each buffer can begin a record of its own.
func (s *tlsSocket) seal(buffers [][]byte) error {
	for _, buffer := range buffers {
		for plain := range slices.Chunk(buffer, recordBytes) {
			if _, err := s.session.Write(plain); err != nil {
				return err
			}
			b := s.batch
			b.records[len(b.records)-1].plain = len(plain)
			if len(b.bytes) >= batchBytes {
				return nil
			}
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
	if r.batch == nil {
		r.batch = batches.Get().(*batch)
	}
	b := r.batch
	b.bytes = append(b.bytes, sealed...)
	b.records = append(b.records, record{end: len(b.bytes)})
	return len(sealed), nil
}
