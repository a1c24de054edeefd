package transport

import (
	"bytes"
	"math"
	"math/rand/v2"
	"net"
	"testing"

	"github.com/troupe/troupe/internal/network/auth"
	"github.com/troupe/troupe/internal/network/auth/authtest"
	"github.com/troupe/troupe/internal/sys"
)

// encrypter returns a function that puts the two ends of a new TLS session over two sockets.
func encrypter(t *testing.T) func([2]socket) [2]socket {
	check := (&job{t: t}).check
	tls, err := auth.NewTLS(true, "", nil)
	check(err)
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	check(err)
	guard, accepted := auth.Guard{Key: []byte("key"), TLS: tls}, make(chan net.Conn, 1)
	t.Cleanup(guard.Serve(listener, func(conn net.Conn) { accepted <- conn }).Close)
	return func(ends [2]socket) [2]socket {
		raw, err := net.Dial("tcp", listener.Addr().String())
		check(err)
		dialled, err := guard.Client(t.Context(), raw)
		check(err)
		for i, conn := range []net.Conn{dialled, <-accepted} {
			ends[i] = newTLSSocket(ends[i], conn.(*auth.Conn), func() {})
			conn.Close()
		}
		return ends
	}
}

func TestAnEncryptedStreamResumesWhereItWasCut(t *testing.T) {
	resumeAfterCuts(t, 1+seeds(4), encrypter(t))
}

// newEncryptedPair returns two ends with room for anything, and what is on its way from the first to the second.
func newEncryptedPair(encrypt func([2]socket) [2]socket) (from, to socket, wire *bytes.Buffer) {
	there, back, unlimited := new(bytes.Buffer), new(bytes.Buffer), func() int { return math.MaxInt32 }
	ends := encrypt([2]socket{fakeSocket{back, there, unlimited}, fakeSocket{there, back, unlimited}})
	return ends[0], ends[1], there
}

func TestNothingBeyondAFlippedByteIsRead(t *testing.T) {
	const overhead = 22 // of a record: its header, its type and its tag
	encrypt, first, second := encrypter(t), []byte("first"), []byte("second")
	for at := range len(second) + overhead {
		from, to, wire := newEncryptedPair(encrypt)
		// A length that has grown is found out once that many bytes have come.
		_, _ = from.Write([][]byte{first, second, make([]byte, recordBytes)})
		wire.Bytes()[len(first)+overhead+at] ^= 1
		got := make([]byte, 2*recordBytes)
		n, _ := to.Read(got)
		if more, err := to.Read(got[n:]); !bytes.Equal(got[:n+more], first) || err == nil {
			t.Errorf("with byte %d flipped, it read %d bytes, and then %v", at, n+more, err)
		}
	}
}

func TestAnIdleEncryptedSocketAllocatesNothing(t *testing.T) {
	_, to, _ := newEncryptedPair(encrypter(t))
	buffer := make([]byte, 100)
	if allocations := testing.AllocsPerRun(100, func() { _, _ = to.Read(buffer) }); allocations > 0 {
		t.Errorf("a poll allocates %v times", allocations)
	}
}

// The kernel can't wake a rank for what TLS has already taken from the socket.
func TestInputThatTheSessionHoldsWakesTheRank(t *testing.T) {
	from, to, wire := newEncryptedPair(encrypter(t))
	woken := false
	to.(*tlsSocket).ready = func() { woken = true }
	_, _ = from.Write([][]byte{[]byte("ab"), []byte("c")})
	for _, want := range "abc" {
		got := make([]byte, 1)
		if n, err := to.Read(got); n != 1 || rune(got[0]) != want || wire.Len() > 0 {
			t.Fatalf("it read %q, %v, and left %d bytes in the socket", got[:n], err, wire.Len())
		}
		woken = false
		if to.Sleep(false); !woken && want != 'c' {
			t.Fatalf("the rank sleeps after %q", want)
		}
	}
	_, _ = to.Read(make([]byte, 1))
	woken = false
	if to.Sleep(false); woken {
		t.Error("the rank can't sleep, with nothing to read")
	}
}

func TestAnEncryptedStreamIsPolledAndFillsItsSocket(t *testing.T) {
	tls, err := auth.NewTLS(true, authtest.Dir(t), nil)
	j, random := newJobWithTLS(t, tls, "tcp", 1, 1), rand.New(rand.NewPCG(1, 0))
	j.check(err)
	j.sendSome(random, 1)
	j.awaitSent()
	s := j.ranks[0].to(1).stream
	for !s.blocked {
		j.sendSome(random, 10)
	}
	j.awaitSent()
	made := s.socket.(*connection)
	if _, encrypted := made.socket.(*tlsSocket); !encrypted || made.pumped == sys.Supported {
		t.Errorf("the socket is a %T, and whether goroutines pump it is %t", made.socket, made.pumped)
	}
}
