package netmod_test

import (
	"context"
	"crypto/rand"
	"errors"
	"io"
	"net"
	"net/netip"
	"os"
	"strconv"
	"strings"
	"testing"
	"time"

	"go.uber.org/goleak"

	"github.com/troupe/troupe/faults"
	"github.com/troupe/troupe/plugins"
	"github.com/troupe/troupe/plugins/internal/handoff"
	"github.com/troupe/troupe/plugins/internal/plugintest"
	"github.com/troupe/troupe/plugins/netmod"
	"github.com/troupe/troupe/plugins/netmod/netmodtest"
	"github.com/troupe/troupe/plugins/netmod/quic"
	"github.com/troupe/troupe/plugins/netmod/tcp"
)

// otherRoles are the programs, other than plugins, that this binary stands in for.
var otherRoles = map[string]func(){}

func TestMain(m *testing.M) {
	if play := otherRoles[plugintest.Role()]; play != nil {
		play()
		return
	}
	n := tcp.New()
	switch strings.TrimPrefix(plugintest.Role(), "troupe-netmod-") {
	case "":
		goleak.VerifyTestMain(m)
	case "quic":
		n = quic.New()
	case "pumped":
		n.HandOver = false
	case "unix":
		n = unixSockets()
	case "incomplete":
		netmod.Serve(netmod.Netmod{Name: "incomplete"})
	}
	netmod.Serve(obedient(n))
}

func unixSockets() netmod.Netmod {
	return netmod.Netmod{
		Name:   "unix",
		Listen: func(context.Context, netmod.Config) (net.Listener, error) { return net.Listen("unix", "@"+rand.Text()) },
		Dial: func(_ context.Context, _ netmod.Config, address string) (net.Conn, error) {
			return net.Dial("unix", address)
		},
	}
}

// obedient takes some addresses as orders.
func obedient(n netmod.Netmod) netmod.Netmod {
	dial := n.Dial
	n.Settings = append(n.Settings, netmod.Setting{Name: "colour", Default: "red"})
	listen := n.Listen
	n.Listen = func(ctx context.Context, config netmod.Config) (net.Listener, error) {
		delete(config.Settings, "colour")
		return listen(ctx, config)
	}
	n.Dial = func(ctx context.Context, config netmod.Config, address string) (net.Conn, error) {
		switch address {
		case "pid":
			return nil, errors.New(strconv.Itoa(os.Getpid()))
		case "colour":
			return nil, errors.New(config.Settings["colour"])
		case "crash":
			panic("boom")
		case "hang":
			select {}
		}
		delete(config.Settings, "colour")
		return dial(ctx, config, address)
	}
	return n
}

func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}

func config() netmod.Config {
	return netmod.Config{IP: netip.MustParseAddr("127.0.0.1"), Key: []byte("key")}
}

func load(t *testing.T, name string, options plugins.Options) netmod.Netmod {
	plugin := must(netmod.Load(t.Context(), plugintest.Install(t, "troupe-netmod-"+name), options))
	t.Cleanup(plugin.Close)
	return plugin.Netmod()
}

func kill(t *testing.T, n netmod.Netmod) {
	_, answer := n.Dial(t.Context(), config(), "pid")
	if err := must(os.FindProcess(must(strconv.Atoi(answer.Error())))).Kill(); err != nil {
		t.Fatal(err)
	}
}

func connect(t *testing.T, n netmod.Netmod, listener net.Listener) (dialled, accepted net.Conn) {
	dialled = must(n.Dial(t.Context(), config(), listener.Addr().String()))
	accepted = must(listener.Accept())
	t.Cleanup(func() { dialled.Close(); accepted.Close() })
	return dialled, accepted
}

func send(t *testing.T, from, to net.Conn) {
	t.Helper()
	must(from.Write([]byte("hello")))
	got := make([]byte, 5)
	if _, err := io.ReadFull(to, got); err != nil || string(got) != "hello" {
		t.Fatalf("read %q, %v", got, err)
	}
}

func TestPumpedSockets(t *testing.T) {
	netmodtest.RunExecutable(t, plugintest.Install(t, "troupe-netmod-pumped"))
}

func TestListenerSurvivesKills(t *testing.T) {
	restarted := make(chan bool)
	dialler := load(t, "quic", plugins.Options{})
	victim := load(t, "quic", plugins.Options{OnRestart: func() { restarted <- true }})
	listener := must(victim.Listen(t.Context(), config()))
	defer listener.Close()
	for range 20 {
		dialled, accepted := connect(t, dialler, listener)
		send(t, dialled, accepted)
		kill(t, victim)
		if _, err := accepted.Read(make([]byte, 1)); err == nil {
			t.Fatal("a pumped link outlived its plugin")
		}
		_, _ = dialled.Write([]byte("anyone there?"))
		if _, err := dialled.Read(make([]byte, 1)); err == nil {
			t.Fatal("the dialler read from a dead peer")
		}
		<-restarted
	}
}

func TestHandedOverLinkOutlivesItsPlugin(t *testing.T) {
	if !handoff.PassesDescriptors {
		t.Skip("this system can't pass descriptors")
	}
	peer := must(tcp.New().Listen(t.Context(), config()))
	defer peer.Close()
	n := load(t, "tcp", plugins.Options{})
	dialled, accepted := connect(t, n, peer)
	kill(t, n)
	connect(t, n, peer) // which waits for the restart
	send(t, dialled, accepted)
	if _, ok := dialled.(*net.TCPConn); !ok || !n.HandOver {
		t.Errorf("got a %T, with HandOver %v", dialled, n.HandOver)
	}
}

func TestDialAndAcceptReturnWhyTheSupervisorGaveUp(t *testing.T) {
	n := load(t, "tcp", plugins.Options{})
	listener := must(n.Listen(t.Context(), config()))
	defer listener.Close()
	accepted := make(chan error)
	go func() { _, err := listener.Accept(); accepted <- err }()
	_, dialled := n.Dial(t.Context(), config(), "crash")
	for _, err := range []error{dialled, <-accepted} {
		if !errors.Is(err, plugins.ErrFailed) || !strings.Contains(err.Error(), "panic: boom") {
			t.Errorf("got %v", err)
		}
	}
}

func TestDialEndsWithItsContext(t *testing.T) {
	n := load(t, "tcp", plugins.Options{})
	ctx, cancel := context.WithTimeout(t.Context(), 20*time.Millisecond)
	defer cancel()
	if _, err := n.Dial(ctx, config(), "hang"); !errors.Is(err, context.DeadlineExceeded) {
		t.Errorf("got %v", err)
	}
}

func TestSettingsAndErrorClassesCrossTheBoundary(t *testing.T) {
	n := load(t, "tcp", plugins.Options{Settings: func(name string) map[string]string {
		return map[string]map[string]string{"tcp": {"colour": "blue"}}[name]
	}})
	for _, settings := range []map[string]string{nil, must(n.Resolve(nil))} {
		if _, got := n.Dial(t.Context(), netmod.Config{Settings: settings}, "colour"); got.Error() != "blue" {
			t.Errorf("given %v, the colour is %v", settings, got)
		}
	}
	if _, err := n.Listen(t.Context(), netmod.Config{}); !errors.Is(err, faults.ErrArgument) {
		t.Errorf("Listen without an address: %v", err)
	}
}

func TestIncompleteNetmodSaysWhatItLacks(t *testing.T) {
	_, err := netmod.Load(t.Context(), plugintest.Install(t, "troupe-netmod-incomplete"), plugins.Options{})
	if err == nil || !strings.Contains(err.Error(), "a Listen and a Dial") {
		t.Errorf("got %v", err)
	}
}
