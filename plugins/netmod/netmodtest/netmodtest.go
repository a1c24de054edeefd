// Package netmodtest checks, over loopback, that a netmod keeps its contract. It
// imports only the plugins folder.
package netmodtest

import (
	"bytes"
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"io"
	"log/slog"
	"maps"
	"net"
	"net/netip"
	"os"
	"sync"
	"sync/atomic"
	"syscall"
	"testing"
	"time"

	"golang.org/x/net/nettest"
	"golang.org/x/sync/errgroup"

	"github.com/troupe/troupe/plugins"
	"github.com/troupe/troupe/plugins/netmod"
)

const patience = 30 * time.Second // only so that a hang becomes a failure

// Run tests a linked-in netmod. Settings, if given, replace its defaults.
func Run(t *testing.T, n netmod.Netmod, settings ...map[string]string) {
	t.Helper()
	resolved, err := n.Resolve(merge(settings))
	if err != nil {
		t.Fatal(err)
	}
	s := suite{n, netmod.Config{
		IP: netip.MustParseAddr("127.0.0.1"), Key: []byte(rand.Text()), Settings: resolved,
		Logger: slog.New(slog.DiscardHandler),
	}}
	t.Run("Conn", func(t *testing.T) { nettest.TestConn(t, s.pipe) })
	t.Run("EitherEndSpeaksFirst", s.eitherEndSpeaksFirst)
	t.Run("CloseDeliversWhatWasWritten", s.closeDelivers)
	t.Run("WriteToClosedPeerFails", s.writeToClosedPeer)
	t.Run("ManyLinksAtOnce", s.manyLinks)
	t.Run("CloseEndsAccept", s.closeEndsAccept)
	t.Run("CancelledDialFails", s.cancelledDial)
	if n.HandOver {
		t.Run("HandOverGivesSockets", s.handOver)
	}
}

// RunExecutable tests the plugin with the given name or path.
func RunExecutable(t *testing.T, nameOrPath string, settings ...map[string]string) {
	t.Helper()
	var restarts atomic.Int64
	plugin, err := netmod.Load(t.Context(), nameOrPath, plugins.Options{
		Settings:  func(string) map[string]string { return merge(settings) },
		Logger:    slog.New(slog.NewTextHandler(t.Output(), nil)),
		OnRestart: func() { restarts.Add(1) },
	})
	if err != nil {
		t.Fatal(err)
	}
	defer plugin.Close()
	Run(t, plugin.Netmod())
	if n := restarts.Load(); n > 0 {
		t.Errorf("the plugin had to be restarted %d times", n)
	}
}

func merge(layers []map[string]string) map[string]string {
	merged := map[string]string{}
	for _, layer := range layers {
		maps.Copy(merged, layer)
	}
	return merged
}

type suite struct {
	netmod netmod.Netmod
	config netmod.Config
}

// listen and dial end their contexts on return, which must not harm the result.
func (s suite) listen() (net.Listener, error) {
	ctx, cancel := context.WithTimeout(context.Background(), patience)
	defer cancel()
	return s.netmod.Listen(ctx, s.config)
}

func (s suite) dial(listener net.Listener) (net.Conn, error) {
	ctx, cancel := context.WithTimeout(context.Background(), patience)
	defer cancel()
	return s.netmod.Dial(ctx, s.config, listener.Addr().String())
}

func (s suite) pipe() (dialled, accepted net.Conn, stop func(), err error) {
	listener, err := s.listen()
	if err != nil {
		return nil, nil, nil, err
	}
	defer time.AfterFunc(patience, func() { listener.Close() }).Stop()
	var group errgroup.Group
	group.Go(func() (err error) { accepted, err = listener.Accept(); return err })
	if dialled, err = s.dial(listener); err != nil {
		listener.Close()
	}
	if err = errors.Join(err, group.Wait()); err != nil {
		listener.Close()
		return nil, nil, nil, err
	}
	return dialled, accepted, func() {
		var closing sync.WaitGroup
		closing.Go(func() { dialled.Close() })
		accepted.Close()
		closing.Wait()
		listener.Close()
	}, nil
}

// bothWays runs a check from the dialling end to the accepting end, then the reverse on a new link.
func (s suite) bothWays(t *testing.T, check func(from, to net.Conn) error) {
	for _, direction := range []string{"from the dialler", "from the listener"} {
		from, to, stop, err := s.pipe()
		if err != nil {
			t.Fatal(err)
		}
		if direction == "from the listener" {
			from, to = to, from
		}
		deadline := time.Now().Add(patience)
		if err := errors.Join(from.SetDeadline(deadline), to.SetDeadline(deadline), check(from, to)); err != nil {
			t.Errorf("%s: %v", direction, err)
		}
		stop()
	}
}

func randomBytes(n int) []byte {
	data := make([]byte, n)
	_, _ = rand.Read(data)
	return data
}

// transfer writes data at one end and expects it at the other.
func transfer(from io.Writer, to io.Reader, data []byte) error {
	var group errgroup.Group
	group.Go(func() error { _, err := from.Write(data); return err })
	got := make([]byte, len(data))
	_, err := io.ReadFull(to, got)
	if err == nil && !bytes.Equal(got, data) {
		err = errors.New("the bytes read are not those written")
	}
	return errors.Join(err, group.Wait())
}

func (s suite) eitherEndSpeaksFirst(t *testing.T) {
	s.bothWays(t, func(from, to net.Conn) error { return transfer(from, to, randomBytes(1)) })
}

func (s suite) closeDelivers(t *testing.T) {
	s.bothWays(t, func(from, to net.Conn) error {
		data := randomBytes(5<<20 + 1)
		var group errgroup.Group
		group.Go(func() error { _, err := from.Write(data); return errors.Join(err, from.Close()) })
		got, err := io.ReadAll(to)
		if !bytes.Equal(got, data) {
			err = errors.Join(err, fmt.Errorf("the %d bytes read are not the %d written", len(got), len(data)))
		}
		return errors.Join(err, group.Wait())
	})
}

func (s suite) writeToClosedPeer(t *testing.T) {
	s.bothWays(t, func(from, to net.Conn) error {
		to.Close()
		for block := make([]byte, 64<<10); ; {
			if _, err := from.Write(block); os.IsTimeout(err) {
				return errors.New("writes to a closed peer never failed")
			} else if err != nil {
				return nil
			}
		}
	})
}

func (s suite) manyLinks(t *testing.T) {
	listener, err := s.listen()
	if err != nil {
		t.Fatal(err)
	}
	var echoes sync.WaitGroup
	defer echoes.Wait()
	defer listener.Close()
	echoes.Go(func() {
		for {
			conn, err := listener.Accept()
			if err != nil {
				return
			}
			echoes.Go(func() {
				defer conn.Close()
				_ = conn.SetDeadline(time.Now().Add(patience))
				_, _ = io.Copy(conn, conn) // the dialler sees any failure
			})
		}
	})
	var diallers errgroup.Group
	for range 16 {
		diallers.Go(func() error {
			conn, err := s.dial(listener)
			if err != nil {
				return err
			}
			defer conn.Close()
			return errors.Join(conn.SetDeadline(time.Now().Add(patience)), transfer(conn, conn, randomBytes(100_000)))
		})
	}
	if err := diallers.Wait(); err != nil {
		t.Error(err)
	}
}

func (s suite) closeEndsAccept(t *testing.T) {
	listener, err := s.listen()
	if err != nil {
		t.Fatal(err)
	}
	result := make(chan error, 1)
	go func() { _, err := listener.Accept(); result <- err }()
	listener.Close()
	select {
	case err := <-result:
		if err == nil {
			t.Error("Accept succeeded on a closed listener")
		}
	case <-time.After(patience):
		t.Error("Accept still waits after Close")
	}
}

func (s suite) cancelledDial(t *testing.T) {
	listener, err := s.listen()
	if err != nil {
		t.Fatal(err)
	}
	defer listener.Close()
	ctx, cancel := context.WithCancel(t.Context())
	cancel()
	if conn, err := s.netmod.Dial(ctx, s.config, listener.Addr().String()); err == nil {
		conn.Close()
		t.Error("Dial succeeded with a cancelled context")
	}
}

func (s suite) handOver(t *testing.T) {
	s.bothWays(t, func(from, _ net.Conn) error {
		socket, ok := from.(syscall.Conn)
		if !ok {
			return fmt.Errorf("HandOver is set, but a %T has no SyscallConn method", from)
		}
		_, err := socket.SyscallConn()
		return err
	})
}
