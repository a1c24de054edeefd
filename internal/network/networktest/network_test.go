package networktest_test

import (
	"context"
	"errors"
	"io"
	"net"
	"net/netip"
	"os"
	"syscall"
	"testing"
	"testing/synctest"
	"time"

	"golang.org/x/net/nettest"

	"github.com/troupe/troupe/internal/network/networktest"
)

const latency, retransmit, bufferBytes = time.Millisecond, 200 * time.Millisecond, 1 << 10

// pair is a connection from process a to a listener of process b.
type pair struct {
	*testing.T
	*networktest.Network
	a, b      *networktest.Process
	listener  net.Listener
	near, far net.Conn
}

func connect(t *testing.T, config networktest.Config) *pair {
	p := &pair{T: t, Network: networktest.New(config)}
	p.a, p.b = p.Start(netip.MustParseAddr("192.0.2.1")), p.Start(netip.MustParseAddr("192.0.2.2"))
	var err error
	p.listener, err = p.b.Listen(t.Context(), "192.0.2.2:0")
	p.is(err, nil)
	p.near, err = p.dial()
	p.is(err, nil)
	p.far, err = p.listener.Accept()
	p.is(err, nil)
	return p
}

func (p *pair) is(err, want error) {
	p.Helper()
	if !errors.Is(err, want) {
		p.Fatalf("got %v, want %v", err, want)
	}
}

func (p *pair) dial() (net.Conn, error) {
	ctx, cancel := context.WithTimeout(p.Context(), time.Second)
	defer cancel()
	return p.a.Dial(ctx, p.listener.Addr().String())
}

func (p *pair) dials(want error) {
	p.Helper()
	_, err := p.dial()
	p.is(err, want)
}

func (p *pair) write(conn net.Conn, text string) {
	p.Helper()
	_, err := io.WriteString(conn, text)
	p.is(err, nil)
}

// quiet is how a second of reading ends on a connection that stays open.
var quiet = os.ErrDeadlineExceeded

// reads reads for up to a second. An orderly end is a nil error.
func (p *pair) reads(conn net.Conn, want string, end error) {
	p.Helper()
	p.is(conn.SetReadDeadline(time.Now().Add(time.Second)), nil)
	got, err := io.ReadAll(conn)
	if string(got) != want || !errors.Is(err, end) {
		p.Fatalf("read %q and %v, want %q and %v", got, err, want, end)
	}
}

var scripts = map[string]func(p *pair){
	"a close follows the data": func(p *pair) {
		p.write(p.near, "last")
		p.near.Close()
		p.reads(p.far, "last", nil)
		p.write(p.far, "unwanted")
		time.Sleep(4 * latency)
		_, err := p.far.Write([]byte("more"))
		p.is(err, syscall.ECONNRESET)
		p.reads(p.far, "", nil)
	},
	"a close with unread input resets": func(p *pair) {
		p.write(p.far, "unread")
		time.Sleep(2 * latency)
		p.write(p.near, "last")
		p.near.Close()
		time.Sleep(2 * latency)
		p.reads(p.far, "last", syscall.ECONNRESET)
	},
	"a close without lingering resets": func(p *pair) {
		p.is(p.near.(interface{ SetLinger(int) error }).SetLinger(0), nil)
		p.near.Close()
		p.reads(p.far, "", syscall.ECONNRESET)
	},
	"a closed listener resets its backlog and refuses": func(p *pair) {
		waiting, _ := p.dial()
		p.listener.Close()
		p.reads(waiting, "", syscall.ECONNRESET)
		_, err := p.dial()
		if _, ok := errors.AsType[*net.OpError](err); !ok || !errors.Is(err, syscall.ECONNREFUSED) {
			p.Fatalf("got %#v", err)
		}
	},
	"loopback stays on its host": func(p *pair) {
		_, err := p.b.Listen(p.Context(), ":7400")
		p.is(err, nil)
		_, err = p.b.Listen(p.Context(), ":7400")
		p.is(err, syscall.EADDRINUSE)
		_, err = p.b.Dial(p.Context(), "127.0.0.1:7400")
		p.is(err, nil)
		_, err = p.a.Dial(p.Context(), "127.0.0.1:7400")
		p.is(err, syscall.ECONNREFUSED)
	},
	"buffers are bounded": func(p *pair) {
		p.is(p.near.SetWriteDeadline(time.Now().Add(time.Second)), nil)
		n, err := p.near.Write(make([]byte, 2*bufferBytes))
		if p.is(err, os.ErrDeadlineExceeded); n != bufferBytes {
			p.Fatalf("wrote %d bytes", n)
		}
	},
	"loss one way stalls both, and heals after a back-off": func(p *pair) {
		heal := p.Lose(p.a, p.b)
		p.write(p.near, "held")
		p.write(p.far, "early")
		p.reads(p.near, "early", quiet)
		p.write(p.far, "late")
		p.reads(p.near, "", quiet)
		p.dials(context.DeadlineExceeded)
		p.reads(p.far, "", quiet)
		heal() // after 4s, and the tries are at 3s and 6.2s
		p.dials(nil)
		p.reads(p.far, "", quiet)
		time.Sleep(time.Second)
		p.reads(p.far, "held", quiet)
		p.reads(p.near, "late", quiet)
	},
	"a lost reset is repeated only in answer to data": func(p *pair) {
		p.write(p.far, "unread")
		time.Sleep(2 * latency)
		heal := p.Lose(p.a, p.b)
		p.near.Close()
		time.Sleep(2 * latency)
		heal()
		p.reads(p.far, "", quiet)
		p.write(p.far, "hello?")
		p.reads(p.far, "", syscall.ECONNRESET)
	},
	"a firewall refuses, and turns a close into a reset": func(p *pair) {
		heal := p.Reject(p.b, p.a)
		p.dials(syscall.ECONNREFUSED)
		p.far.Close()
		p.reads(p.near, "", syscall.ECONNRESET)
		heal()
		p.dials(nil)
	},
	"a reset reaches both ends": func(p *pair) {
		p.Reset(p.a, p.b, 1)
		p.reads(p.near, "", syscall.ECONNRESET)
		p.reads(p.far, "", syscall.ECONNRESET)
	},
	"silence spares new connections": func(p *pair) {
		p.Silence(p.a, p.b, 1)
		p.write(p.near, "never")
		p.near.Close()
		p.Lose(p.a, p.b)()
		p.reads(p.far, "", quiet)
		p.dials(nil)
	},
	"a delay keeps the order": func(p *pair) {
		heal := p.Delay(p.a, p.b, 1500*time.Millisecond)
		p.write(p.near, "1")
		heal()
		p.write(p.near, "2")
		p.reads(p.far, "", quiet)
		p.reads(p.far, "12", quiet)
	},
	"a freeze holds the process but not its kernel": func(p *pair) {
		thaw := p.b.Freeze()
		p.dials(nil)
		p.write(p.near, "x")
		calls := []func(){
			func() { _, _ = p.far.Read(make([]byte, 1)) },
			func() { _, _ = p.far.Write([]byte("y")) },
			func() { _, _ = p.listener.Accept() },
			func() { _, _ = p.b.Dial(p.Context(), "192.0.2.1:1") },
			func() { <-p.b.After(latency) },
			p.b.AwaitThaw,
		}
		returned := make(chan struct{}, len(calls))
		for _, call := range calls {
			go func() { call(); returned <- struct{}{} }()
		}
		if p.reads(p.near, "", quiet); len(returned) > 0 {
			p.Fatalf("%d calls of a frozen process returned", len(returned))
		}
		thaw()
		if p.reads(p.near, "y", quiet); len(returned) < len(calls) {
			p.Fatalf("only %d calls returned", len(returned))
		}
	},
	"a frozen process closes when it thaws": func(p *pair) {
		thaw := p.b.Freeze()
		p.far.Close()
		p.reads(p.near, "", quiet)
		thaw()
		p.reads(p.near, "", nil)
	},
	"a kill closes everything, and a restart takes the address": func(p *pair) {
		p.write(p.far, "last")
		p.b.Freeze()
		p.b.Kill()
		_, err := p.far.Write([]byte("posthumous"))
		p.is(err, net.ErrClosed)
		p.reads(p.near, "last", nil)
		time.Sleep(3 * latency)
		p.dials(syscall.ECONNREFUSED)
		_, err = p.Start(p.b.IP()).Listen(p.Context(), "192.0.2.2:0")
		p.is(err, nil)
		p.dials(nil)
	},
	"without descriptors, connections wait in the backlog": func(p *pair) {
		heal := p.b.ExhaustDescriptors()
		p.dials(nil)
		_, err := p.listener.Accept()
		p.is(err, syscall.EMFILE)
		_, err = p.b.Dial(p.Context(), "192.0.2.1:1")
		p.is(err, syscall.EMFILE)
		heal()
		_, err = p.listener.Accept()
		p.is(err, nil)
	},
}

func TestScripts(t *testing.T) {
	for name, script := range scripts {
		t.Run(name, func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) {
				script(connect(t, networktest.Config{Latency: latency, Retransmit: retransmit, BufferBytes: bufferBytes}))
			})
		})
	}
}

func TestAKillClosesInAnyOrder(t *testing.T) {
	answered := map[bool]int{}
	for seed := range uint64(200) {
		synctest.Test(t, func(t *testing.T) {
			p := connect(t, networktest.Config{Seed: seed, Latency: latency})
			p.b.Kill()
			p.reads(p.near, "", nil)
			_, err := p.dial()
			answered[err == nil]++
		})
	}
	if len(answered) != 2 {
		t.Errorf("whether the listener still answered after a connection had ended: %v", answered)
	}
}

func TestConnectionsConform(t *testing.T) {
	nettest.TestConn(t, func() (near, far net.Conn, stop func(), err error) {
		p := connect(t, networktest.Config{})
		return p.near, p.far, func() { p.near.Close(); p.far.Close() }, nil
	})
}
