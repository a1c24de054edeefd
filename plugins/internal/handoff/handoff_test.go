//go:build unix

package handoff

import (
	"bytes"
	"errors"
	"io"
	"math/rand/v2"
	"net"
	"os"
	"sync"
	"testing"
	"time"

	"go.uber.org/goleak"
	"golang.org/x/net/nettest"
)

func TestMain(m *testing.M) { goleak.VerifyTestMain(m) }

func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}

// wrapped is no plain socket, so it takes the portable pump.
type wrapped struct{ hostConn }

type path struct {
	loopback, wrap, handOver bool
}

// forEachPath gives check a way to move a connection into the host, by each path in turn.
func forEachPath(t *testing.T, check func(*testing.T, *Sender, func(net.Conn) net.Conn)) {
	for name, path := range map[string]path{
		"handed over": {handOver: true}, "relayed": {}, "pumped": {wrap: true},
		"loopback": {loopback: true, wrap: true},
	} {
		t.Run(name, func(t *testing.T) {
			receiver, sender := &Receiver{}, &Sender{}
			if !path.loopback {
				var files []*os.File
				var err error
				if receiver, files, err = NewReceiver(); err != nil {
					t.Fatal(err)
				}
				sender = must(newSender(files[0]))
				defer sender.channel.Close()
			}
			defer receiver.Close()
			defer sender.Drain()
			check(t, sender, func(conn net.Conn) net.Conn {
				if path.wrap {
					conn = wrapped{conn.(hostConn)}
				}
				return must(receiver.Receive(t.Context(), func(ticket Ticket) (Receipt, error) {
					return sender.Send(ticket, conn, path.handOver)
				}))
			})
		})
	}
}

func link() (net.Conn, net.Conn) {
	near, far, err := socketPair()
	return near, must(intoConn(must(far, err)))
}

func TestBehavesAsAConn(t *testing.T) {
	forEachPath(t, func(t *testing.T, _ *Sender, move func(net.Conn) net.Conn) {
		nettest.TestConn(t, func() (net.Conn, net.Conn, func(), error) {
			a, b := link()
			a, b = move(a), move(b)
			return a, b, func() { a.Close(); b.Close() }, nil
		})
	})
}

func TestFullDuplexPastEveryBufferThenHalfClose(t *testing.T) {
	data := make([]byte, 16<<20)
	_, _ = rand.NewChaCha8([32]byte{1}).Read(data)
	forEachPath(t, func(t *testing.T, _ *Sender, move func(net.Conn) net.Conn) {
		a, b := link()
		var ends sync.WaitGroup
		for _, end := range []net.Conn{move(a), move(b)} {
			defer end.Close()
			ends.Go(func() {
				must(end.Write(data))
				_ = end.(hostConn).CloseWrite()
			})
			ends.Go(func() {
				got := make([]byte, len(data)+1)
				if n, err := io.ReadFull(end, got); !errors.Is(err, io.ErrUnexpectedEOF) || !bytes.Equal(got[:n], data) {
					t.Errorf("read %d bytes, %v", n, err)
				}
			})
		}
		ends.Wait()
	})
}

// The end of a stream may arrive with its last bytes, at any length, and epoll reports the two once.
func TestEndThatArrivesWithTheDataIsPassedOn(t *testing.T) {
	forEachPath(t, func(t *testing.T, _ *Sender, move func(net.Conn) net.Conn) {
		for _, length := range []int{0, 1, 16<<10 - 1, 16 << 10, 16<<10 + 1, 100_000} {
			data := make([]byte, length)
			_, _ = rand.NewChaCha8([32]byte{2}).Read(data)
			a, peer := link()
			must(peer.Write(data))
			must(0, peer.(hostConn).CloseWrite())
			host := move(a)
			_ = host.SetReadDeadline(time.Now().Add(30 * time.Second))
			if got, err := io.ReadAll(host); !bytes.Equal(got, data) || err != nil {
				t.Errorf("read %d of %d bytes, %v", len(got), length, err)
			}
			host.Close()
			peer.Close()
		}
	})
}

func TestDrainForwardsWhatWasWritten(t *testing.T) {
	forEachPath(t, func(t *testing.T, sender *Sender, move func(net.Conn) net.Conn) {
		a, peer := link()
		defer peer.Close()
		host := move(a)
		must(host.Write([]byte("last words")))
		sender.Drain()
		host.Close()
		if got, err := io.ReadAll(peer); string(got) != "last words" || err != nil {
			t.Errorf("read %q, %v", got, err)
		}
	})
}

func TestEndsThatCloseWhileFullAreFreed(t *testing.T) {
	forEachPath(t, func(t *testing.T, sender *Sender, move func(net.Conn) net.Conn) {
		a, b := link()
		ends := []net.Conn{move(a), move(b)}
		for _, end := range ends {
			_ = end.SetWriteDeadline(time.Now().Add(50 * time.Millisecond))
			for block := make([]byte, 1<<20); ; {
				if _, err := end.Write(block); err != nil {
					break
				}
			}
		}
		for _, end := range ends {
			end.Close()
		}
		sender.Drain()
		if left := len(sender.pumps.running) + len(sender.pumps.relay.drain()); left > 0 {
			t.Errorf("%d pumps are left", left)
		}
	})
}

func TestLoopbackIgnoresOtherConnections(t *testing.T) {
	var plugin net.Conn
	host := must((&Receiver{}).Receive(t.Context(), func(ticket Ticket) (Receipt, error) {
		must(net.Dial("tcp", ticket.Loopback)).Close()
		plugin = must(net.Dial("tcp", ticket.Loopback))
		return Receipt{From: plugin.LocalAddr().String()}, nil
	}))
	defer host.Close()
	defer plugin.Close()
	if host.RemoteAddr().String() != plugin.LocalAddr().String() {
		t.Errorf("took %v, not %v", host.RemoteAddr(), plugin.LocalAddr())
	}
}

func TestAbandonedConnectionIsClosed(t *testing.T) {
	receiver, files, err := NewReceiver()
	sender := must(newSender(must(files, err)[0]))
	defer sender.channel.Close()
	defer receiver.Close()
	a, peer := link()
	defer peer.Close()
	if _, err := receiver.Receive(t.Context(), func(ticket Ticket) (Receipt, error) {
		return must(sender.Send(ticket, a, true)), os.ErrClosed
	}); !errors.Is(err, os.ErrClosed) {
		t.Fatal(err)
	}
	if _, err := peer.Read(make([]byte, 1)); !errors.Is(err, io.EOF) {
		t.Errorf("the peer read %v", err)
	}
}
