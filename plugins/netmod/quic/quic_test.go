package quic

import (
	"bytes"
	"context"
	"crypto/tls"
	"errors"
	"io"
	"log"
	"net"
	"net/netip"
	"os"
	"strings"
	"testing"

	quicgo "github.com/quic-go/quic-go"
	"go.uber.org/goleak"

	"github.com/troupe/troupe/faults"
	"github.com/troupe/troupe/plugins/internal/plugintest"
	"github.com/troupe/troupe/plugins/netmod"
	"github.com/troupe/troupe/plugins/netmod/netmodtest"
)

func TestMain(m *testing.M) {
	if plugintest.Role() != "" {
		netmod.Serve(New())
	}
	var printed bytes.Buffer
	log.SetOutput(&printed)
	goleak.VerifyTestMain(m, goleak.Cleanup(func(code int) {
		if printed.Len() > 0 {
			os.Stderr.WriteString("quic-go printed: " + printed.String())
			code = 1
		}
		os.Exit(code)
	}))
}

func TestLinkedIn(t *testing.T) { netmodtest.Run(t, New()) }

func TestAsPlugin(t *testing.T) {
	netmodtest.RunExecutable(t, plugintest.Install(t, "troupe-netmod-quic"))
}

// config has so long a timeout that no test can pass by reaching it.
func config(key string) netmod.Config {
	return netmod.Config{
		IP: netip.MustParseAddr("127.0.0.1"), Key: []byte(key), Settings: map[string]string{"idle_timeout": "1h"},
	}
}

func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}

func TestDiallerVerifiesListener(t *testing.T) {
	l := must(listen(t.Context(), config("ours")))
	defer l.Close()
	if _, err := dial(t.Context(), config("theirs"), l.Addr().String()); err == nil || !strings.Contains(err.Error(), "certificate") {
		t.Errorf("dialling another job: %v", err)
	}
}

func TestListenerVerifiesDialler(t *testing.T) {
	l := must(listen(t.Context(), config("ours")))
	defer l.Close()
	for _, certificates := range [][]tls.Certificate{nil, must(securityFrom([]byte("theirs"))).Certificates} {
		security := must(securityFrom([]byte("ours")))
		security.Certificates = certificates
		e := newEndpoint(must(net.DialUDP("udp", nil, l.Addr().(*net.UDPAddr))))
		session, err := e.transport.Dial(t.Context(), l.Addr(), security, nil)
		if err == nil { // in TLS 1.3 a client finishes before it has been checked
			<-session.Context().Done()
			err = context.Cause(session.Context())
		}
		if refusal, ok := errors.AsType[*quicgo.TransportError](err); !ok || !refusal.ErrorCode.IsCryptoError() {
			t.Errorf("with %d certificates: %v", len(certificates), err)
		}
		e.release()
	}
}

func TestVanishedListenerIsNoticedWithoutTimeout(t *testing.T) {
	l := must(listen(t.Context(), config("key")))
	defer l.Close()
	dialled := must(dial(t.Context(), config("key"), l.Addr().String()))
	defer dialled.Close()
	defer must(l.Accept()).Close()

	l.(*listener).endpoint.transport.Conn.Close() // as when its process is killed
	_, _ = dialled.Write([]byte("anyone there?"))
	if _, err := dialled.Read(make([]byte, 1)); err == nil || errors.Is(err, io.EOF) || os.IsTimeout(err) {
		t.Errorf("Read: %v", err)
	}
}

func TestSlowReaderGetsEverythingAfterClose(t *testing.T) {
	l := must(listen(t.Context(), config("key")))
	dialled := must(dial(t.Context(), config("key"), l.Addr().String()))
	accepted := must(l.Accept())
	defer accepted.Close()
	l.Close()
	must(dialled.Write([]byte("last words")))
	dialled.Close()
	if got, err := io.ReadAll(accepted); string(got) != "last words" || err != nil {
		t.Errorf("read %q, %v", got, err)
	}
}

func TestBadConfig(t *testing.T) {
	noUnit, everywhere := config("key"), config("key")
	noUnit.Settings["idle_timeout"], everywhere.IP = "5", netip.IPv4Unspecified()
	for want, bad := range map[string]netmod.Config{"key": config(""), "idle_timeout": noUnit, "0.0.0.0": everywhere} {
		if _, err := listen(t.Context(), bad); !errors.Is(err, faults.ErrArgument) || !strings.Contains(err.Error(), want) {
			t.Errorf("want an error about %s, got %v", want, err)
		}
	}
}
