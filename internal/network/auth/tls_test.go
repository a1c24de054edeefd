package auth

import (
	"bytes"
	"crypto/tls"
	"errors"
	"io"
	"log/slog"
	"net"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"golang.org/x/text/encoding/unicode"

	"github.com/troupe/troupe/faults"
	"github.com/troupe/troupe/internal/network/auth/authtest"
)

var byDefault = must(NewTLS(true, "", nil))

func must[T any](v T, err error) T {
	if err != nil {
		panic(err)
	}
	return v
}

func check(t testing.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func load(t testing.TB, dir string) *TLS {
	t.Helper()
	loaded, err := NewTLS(true, dir, slog.New(slog.DiscardHandler))
	check(t, err)
	return loaded
}

func TestWhoGetsIn(t *testing.T) {
	ca := authtest.NewAuthority(t)
	member := Guard{Key: key, TLS: load(t, ca.Dir(t))}
	// It trusts the job's authority, but the job doesn't trust its own.
	outsider := Guard{Key: key, TLS: load(t, authtest.NewAuthority(t).Dir(t, ca))}
	off, far, near := Guard{Key: key}, Guard{Key: key, TLS: byDefault}, Guard{Key: key, TLS: byDefault, Loopback: true}
	const (
		onHere, offHere    = `encrypt is "on" here and "off" at the other end`, `encrypt is "off" here and "on" at the other end`
		setHere, unsetHere = "tls_dir is set here and unset at the other end", "tls_dir is unset here and set at the other end"
	)
	for name, c := range map[string]struct {
		dialer, listener     Guard
		atDialer, atListener string
	}{
		"between hosts":             {far, far, "", ""},
		"on loopback":               {near, far, "", ""},
		"the listener has no say":   {far, near, "", ""},
		"members":                   {Guard{Key: key, TLS: load(t, ca.Dir(t)), Loopback: true}, member, "", ""},
		"wrong key":                 {Guard{TLS: byDefault}, far, "another secret", "another secret"},
		"member with the wrong key": {Guard{TLS: member.TLS}, member, "another secret", "another secret"},
		"outsider dials":            {outsider, member, "certificate", "certificate"},
		"outsider listens":          {member, outsider, "certificate", "certificate"},
		"off dials":                 {off, far, offHere, onHere},
		"off listens":               {far, off, onHere, offHere},
		"off listens on loopback":   {near, off, onHere, offHere},
		"tls_dir dials":             {member, far, setHere, unsetHere},
		"tls_dir listens":           {far, member, unsetHere, setHere},
		"tls_dir is dialled plain":  {near, member, unsetHere, setHere},
		"both differ":               {off, member, offHere + "; " + unsetHere, onHere + "; " + setHere},
	} {
		t.Run(name, func(t *testing.T) {
			addr, dropped := greet(t, c.listener, listen(t))
			err := visit(t, c.dialer, connect(t, addr))
			if c.atDialer == "" {
				check(t, err)
				return
			}
			wantRefused(t, err, c.atDialer)
			wantRefused(t, <-dropped, c.atListener)
			if differ := strings.Contains(c.atDialer, " here "); errors.Is(err, faults.ErrMismatch) != differ {
				t.Errorf("whether %v is ErrMismatch should be %t", err, differ)
			}
		})
	}
}

func TestOnlyALoopbackAddressIsLoopback(t *testing.T) {
	for address, want := range map[string]bool{
		"127.0.0.1:1": true, "127.0.1.1:1": true, "[::1]:1": true, "[::ffff:127.0.0.1]:1": true,
		"10.0.0.1:1": false, "[fe80::1%lo]:1": false, "0.0.0.0:1": false, "localhost:1": false, "": false,
	} {
		if IsLoopback(address) != want {
			t.Errorf("IsLoopback(%q) is not %t", address, want)
		}
	}
}

// A relay that ends TLS makes two sessions, and a proof holds for one only.
func TestProofIsBoundToTheTLSSession(t *testing.T) {
	for _, g := range []Guard{{Key: key, TLS: byDefault}, {Key: key, TLS: load(t, authtest.Dir(t))}} {
		addr, dropped := greet(t, g, listen(t))
		back, relay := connect(t, addr), listen(t)
		here, front := connect(t, relay.Addr()), must(relay.Accept())
		go func() {
			defer front.Close()
			theirs, _ := readHello(front)
			beneath := newCarrier(back, &theirs, func() error { _, err := io.CopyN(front, back, int64(helloSize)); return err })
			secureFront, secureBack := tls.Server(front, g.TLS.config()), tls.Client(beneath, g.TLS.config())
			_ = secureBack.Handshake()
			_, _ = io.CopyN(secureBack, secureFront, offerSize)
			_, _ = io.CopyN(secureFront, secureBack, proofSize)
		}()
		wantRefused(t, visit(t, g, here), "another secret")
		wantRefused(t, <-dropped, "another secret")
	}
}

// delayed is a connection on which an answer takes a second.
type delayed struct {
	net.Conn
	asked bool
}

func (c *delayed) Write(b []byte) (int, error) {
	c.asked = true
	return c.Conn.Write(b)
}

func (c *delayed) Read(b []byte) (int, error) {
	if c.asked {
		c.asked = false
		time.Sleep(time.Second)
	}
	return c.Conn.Read(b)
}

// The time that a dial may take is a fraction of peer_timeout, whether or not it encrypts.
func TestTheKeyExchangeIsPostQuantum(t *testing.T) {
	g := Guard{Key: key, TLS: byDefault}
	address, _ := greet(t, g, listen(t))
	conn, err := g.Client(t.Context(), connect(t, address))
	check(t, err)
	defer conn.Close()
	if exchange := conn.(*Conn).ConnectionState().CurveID; exchange != tls.SecP256r1MLKEM768 {
		t.Errorf("it is %v", exchange)
	}
}

func TestEncryptingAddsNoRoundTrip(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		for _, g := range []Guard{{Key: key}, {Key: key, TLS: byDefault}, {Key: key, TLS: load(t, authtest.Dir(t))}} {
			here, there := net.Pipe()
			go func() { _, _ = g.answer(there, func() error { return nil }) }()
			began := time.Now()
			_, err := g.Client(t.Context(), &delayed{Conn: here})
			if took := time.Since(began); err != nil || took != 2*time.Second {
				t.Errorf("%v took %v: %v", g, took, err)
			}
		}
	})
}

func TestNewConnectionsUseTheFilesNowInTheDirectory(t *testing.T) {
	old, next := authtest.NewAuthority(t), authtest.NewAuthority(t)
	dir, log := old.Dir(t), new(bytes.Buffer)
	lasting := Guard{Key: key, TLS: must(NewTLS(true, dir, slog.New(slog.NewTextHandler(log, nil))))}
	lastingAddr, _ := greet(t, lasting, listen(t))
	want := func(admitted bool, authority authtest.Authority) {
		t.Helper()
		other := Guard{Key: key, TLS: load(t, authority.Dir(t, old, next))}
		otherAddr, _ := greet(t, other, listen(t))
		for _, err := range []error{visit(t, other, connect(t, lastingAddr)), visit(t, lasting, connect(t, otherAddr))} {
			if admitted {
				check(t, err)
			} else {
				wantRefused(t, err, "certificate")
			}
		}
	}
	want(true, old)
	want(false, next)
	next.Issue(t, dir)
	want(true, next)
	want(false, old)

	// Half of an update is no reason to stop.
	check(t, os.Rename(filepath.Join(next.Dir(t), "tls.crt"), filepath.Join(dir, "tls.crt")))
	want(true, next)
	if text := log.String(); strings.Count(text, "\n") != 1 || !strings.Contains(text, "private key does not match") {
		t.Errorf("the log has %q", text)
	}
}

func TestPEMFilesLoadAsEditorsSaveThem(t *testing.T) {
	const mark = "\uFEFF"
	inUTF16 := func(order unicode.Endianness) func(string) string {
		return func(text string) string { return must(unicode.UTF16(order, unicode.UseBOM).NewEncoder().String(text)) }
	}
	ca := authtest.NewAuthority(t)
	for name, save := range map[string]func(string) string{
		"byte-order mark":   func(text string) string { return mark + text },
		"mark and CRLF":     func(text string) string { return mark + strings.ReplaceAll(text, "\n", "\r\n") },
		"joined with marks": func(text string) string { return strings.ReplaceAll(text, "-----BEGIN", mark+"-----BEGIN") },
		"no last newline":   strings.TrimSpace,
		"UTF-16LE":          inUTF16(unicode.LittleEndian),
		"UTF-16BE":          inUTF16(unicode.BigEndian),
	} {
		t.Run(name, func(t *testing.T) {
			own := authtest.NewAuthority(t)
			dir := own.Dir(t, ca) // the listener's authority is the second in ca.crt
			for _, file := range must(filepath.Glob(filepath.Join(dir, "*"))) {
				check(t, os.WriteFile(file, []byte(save(string(must(os.ReadFile(file))))), 0o600))
			}
			addr, _ := greet(t, Guard{Key: key, TLS: load(t, ca.Dir(t, own))}, listen(t))
			check(t, visit(t, Guard{Key: key, TLS: load(t, dir)}, connect(t, addr)))
		})
	}
}

func TestBadSettingsAreExplained(t *testing.T) {
	empty := t.TempDir()
	_, missing := NewTLS(true, empty, nil)
	_, contradictory := NewTLS(false, authtest.Dir(t), nil)
	for words, err := range map[string]error{filepath.Join(empty, "ca.crt"): missing, "encrypt is off, but tls_dir": contradictory} {
		if !errors.Is(err, faults.ErrArgument) || !strings.Contains(err.Error(), words) {
			t.Errorf("got %v, want ErrArgument with %q", err, words)
		}
	}
}
