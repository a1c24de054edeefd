package auth

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"log/slog"
	"net"
	"net/http"
	"net/http/httptest"
	"os"
	"strings"
	"sync"
	"syscall"
	"testing"
	"testing/iotest"
	"testing/synctest"
	"time"

	"go.uber.org/goleak"

	"github.com/troupe/troupe/faults"
	"github.com/troupe/troupe/internal/network/auth/authtest"
)

func TestMain(m *testing.M) { goleak.VerifyTestMain(m) }

var key = []byte("open sesame")

const greeting = "welcome"

func listen(t *testing.T) net.Listener {
	t.Helper()
	l, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { l.Close() })
	return l
}

// greet serves a greeting to each proven connection, and reports the dropped ones.
func greet(t *testing.T, g Guard, l net.Listener) (net.Addr, <-chan error) {
	dropped := make(chan error, 100)
	g.Dropped = func(_ net.Addr, why error) { dropped <- why }
	t.Cleanup(g.Serve(l, func(conn net.Conn) {
		_, _ = io.WriteString(conn, greeting)
		conn.Close()
	}).Close)
	return l.Addr(), dropped
}

func connect(t *testing.T, addr net.Addr) net.Conn {
	t.Helper()
	conn, err := net.Dial("tcp", addr.String())
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { conn.Close() })
	return conn
}

func visit(t *testing.T, g Guard, raw net.Conn) error {
	conn, err := g.Client(t.Context(), raw)
	if err != nil {
		return err
	}
	if encrypted := conn != raw; encrypted != g.TLS.Encrypts(g.Loopback) {
		return fmt.Errorf("the connection is a %T", conn)
	}
	if got, err := io.ReadAll(conn); string(got) != greeting {
		return errors.Join(fmt.Errorf("read %q", got), err)
	}
	return nil
}

func wantRefused(t *testing.T, err error, words string) {
	t.Helper()
	if !errors.Is(err, ErrRefused) || !strings.Contains(err.Error(), words) {
		t.Errorf("got %v, want ErrRefused with %q", err, words)
	}
}

func TestWrongKeyIsRefusedAtBothEnds(t *testing.T) {
	addr, dropped := greet(t, Guard{Key: key}, listen(t))
	wantRefused(t, visit(t, Guard{Key: []byte("other")}, connect(t, addr)), "another secret")
	wantRefused(t, <-dropped, "another secret")
}

func TestBurstGetsThrough(t *testing.T) {
	g := Guard{Key: key}
	addr, _ := greet(t, g, listen(t))
	var conns []net.Conn
	for range 400 {
		conns = append(conns, connect(t, addr))
	}
	var dialers sync.WaitGroup
	for _, conn := range conns {
		dialers.Go(func() {
			if err := visit(t, g, conn); err != nil {
				t.Error(err)
			}
		})
	}
	dialers.Wait()
}

func TestSilentConnectionsAreEvictedOldestFirst(t *testing.T) {
	g := Guard{Key: key, MaxPending: 3, Timeout: time.Hour}
	addr, dropped := greet(t, g, listen(t))
	oldest, _, newest := connect(t, addr), connect(t, addr), connect(t, addr)
	if err := visit(t, g, connect(t, addr)); err != nil {
		t.Fatal(err)
	}
	if why := <-dropped; !errors.Is(why, errEvicted) {
		t.Errorf("dropped for %v", why)
	}
	if err := visit(t, g, oldest); err == nil || errors.Is(err, ErrRefused) {
		t.Errorf("the evicted dialer got %v, want an I/O error", err)
	}
	if err := visit(t, g, newest); err != nil {
		t.Error(err)
	}
}

func TestHTTPIsToldApartInBothDirections(t *testing.T) {
	addr, dropped := greet(t, Guard{Key: key}, listen(t))
	fmt.Fprint(connect(t, addr), "GET / HTTP/1.0\r\n\r\n")
	wantRefused(t, <-dropped, "protocol")

	web := httptest.NewServer(http.NotFoundHandler())
	defer web.Close()
	wantRefused(t, visit(t, Guard{Key: key}, connect(t, web.Listener.Addr())), "protocol")
	wantRefused(t, visit(t, Guard{Key: key, TLS: byDefault}, connect(t, web.Listener.Addr())), "protocol")
}

// script is a peer that says the same whatever it hears.
type script struct {
	net.Conn
	says  io.Reader
	heard bytes.Buffer
}

func (s *script) Read(p []byte) (int, error)  { return s.says.Read(p) }
func (s *script) Write(p []byte) (int, error) { return s.heard.Write(p) }

func TestOtherVersionNamesBoth(t *testing.T) {
	future := newHello(roleDialer, modeOff)
	future[versionAt+1] = 9
	_, dialErr := Guard{}.dial(&script{says: iotest.OneByteReader(bytes.NewReader(future[:]))})
	dialer := &script{says: bytes.NewReader(future[:])}
	_, answerErr := Guard{}.answer(dialer, nil)
	for _, err := range []error{dialErr, answerErr} {
		wantRefused(t, err, fmt.Sprint(wireVersion, " here and 9"))
		if !errors.Is(err, faults.ErrMismatch) {
			t.Errorf("%v is not ErrMismatch", err)
		}
	}
	if dialer.heard.Len() != helloSize {
		t.Error("the dialer wasn't told the listener's version")
	}
}

func TestEchoIsRefused(t *testing.T) {
	for _, fixRole := range []bool{false, true} {
		here, there := net.Pipe()
		go func() {
			var h hello
			_, _ = io.ReadFull(there, h[:])
			if fixRole {
				h[roleAt] = roleListener
			}
			_, _ = there.Write(h[:])
			_, _ = io.Copy(there, there)
		}()
		wantRefused(t, visit(t, Guard{Key: key}, here), "")
	}
}

func TestTimeLimits(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		g := Guard{Key: key}
		here, _ := net.Pipe()
		if _, err := g.Client(t.Context(), here); !errors.Is(err, os.ErrDeadlineExceeded) || errors.Is(err, ErrRefused) {
			t.Errorf("silence gave %v", err)
		}

		here, _ = net.Pipe()
		ctx, cancel := context.WithCancel(t.Context())
		time.AfterFunc(time.Second, cancel)
		if _, err := g.Client(ctx, here); !errors.Is(err, context.Canceled) {
			t.Errorf("cancelling gave %v", err)
		}

		here, there := net.Pipe()
		go func() {
			_, _ = g.answer(there, func() error { return nil })
			time.Sleep(2 * DefaultTimeout)
			_, _ = io.WriteString(there, greeting)
			there.Close()
		}()
		if err := visit(t, g, here); err != nil {
			t.Errorf("the deadline outlived the handshake: %v", err)
		}
	})
}

type exhaustedListener struct {
	net.Listener
	failures int
}

func (l *exhaustedListener) Accept() (net.Conn, error) {
	if l.failures > 0 {
		l.failures--
		return nil, syscall.EMFILE
	}
	return l.Listener.Accept()
}

func TestServerSurvivesAcceptErrors(t *testing.T) {
	g := Guard{Key: key}
	addr, _ := greet(t, g, &exhaustedListener{listen(t), 3})
	if err := visit(t, g, connect(t, addr)); err != nil {
		t.Error(err)
	}
}

func TestCloseDropsPendingAndWaitsForHandlers(t *testing.T) {
	g, l := Guard{Key: key, Timeout: time.Hour}, listen(t)
	release, handled := make(chan struct{}), false
	server := g.Serve(l, func(conn net.Conn) {
		<-release
		handled = true
		conn.Close()
	})
	silent := connect(t, l.Addr())
	if _, err := g.Client(t.Context(), connect(t, l.Addr())); err != nil {
		t.Fatal(err)
	}
	go func() {
		_, _ = io.ReadAll(silent)
		close(release)
	}()
	server.Close()
	if !handled {
		t.Error("Close returned before the handler")
	}
}

func TestDeriveSeparatesPurposes(t *testing.T) {
	seen := map[string]bool{string(Derive(nil, "a")): true}
	for _, purpose := range [][]string{nil, {""}, {"a"}, {"a", ""}, {"ab", "c"}, {"a", "bc"}} {
		derived := string(Derive(key, purpose...))
		if seen[derived] || derived != string(Derive(key, purpose...)) {
			t.Errorf("%q: not a key of its own", purpose)
		}
		seen[derived] = true
	}
}

func TestKeyIsNeverPrinted(t *testing.T) {
	var out bytes.Buffer
	g := Guard{Key: key}
	fmt.Fprintf(&out, "%v %+v %#v %s", g, &g, g, g)
	fmt.Fprintf(&out, "%v %#v", g.keys(), g.keys())
	slog.New(slog.NewJSONHandler(&out, nil)).Info("", "secrets", g.keys())
	slog.New(slog.NewJSONHandler(&out, nil)).Info("", "guard", g)
	if strings.Count(out.String(), "auth.Guard{TLS: false}") != 5 || strings.Count(out.String(), "auth.Secrets") != 3 || strings.Contains(out.String(), "Current") {
		t.Error(out.String())
	}
}

func FuzzHandshake(f *testing.F) {
	guards := []Guard{
		modeOff: {Key: key}, modeLoopback: {Key: key, TLS: byDefault, Loopback: true},
		modeAnonymous: {Key: key, TLS: byDefault}, modeAuthority: {Key: key, TLS: load(f, authtest.Dir(f))},
	}
	for m := range byte(len(guards)) {
		for _, role := range []byte{roleDialer, roleListener} {
			h := newHello(role, mode(m))
			f.Add(append(h[:], make([]byte, offerSize)...), m)
		}
	}
	f.Fuzz(func(t *testing.T, input []byte, m byte) {
		g := guards[int(m)%len(guards)]
		if _, err := g.dial(&script{says: bytes.NewReader(input)}); err == nil {
			t.Error("the dialer was convinced")
		}
		if _, err := g.answer(&script{says: bytes.NewReader(input)}, func() error { return nil }); err == nil {
			t.Error("the listener was convinced")
		}
	})
}
