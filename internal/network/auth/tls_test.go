package auth

import (
	"crypto/ed25519"
	"crypto/rand"
	"crypto/tls"
	"crypto/x509"
	"crypto/x509/pkix"
	"encoding/pem"
	"errors"
	"io"
	"net"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/troupe/troupe/faults"
)

type authority struct {
	cert *x509.Certificate
	key  ed25519.PrivateKey
}

func must[T any](v T, err error) T {
	if err != nil {
		panic(err)
	}
	return v
}

func newAuthority(t testing.TB) authority {
	_, key, _ := ed25519.GenerateKey(nil)
	template := &x509.Certificate{
		Subject: pkix.Name{CommonName: t.Name()}, NotAfter: time.Now().Add(time.Hour),
		IsCA: true, BasicConstraintsValid: true, KeyUsage: x509.KeyUsageCertSign,
	}
	der := must(x509.CreateCertificate(rand.Reader, template, template, key.Public(), key))
	return authority{must(x509.ParseCertificate(der)), key}
}

// issue makes a certificate that names no host.
func (a authority) issue(t testing.TB) *tls.Config {
	public, key, _ := ed25519.GenerateKey(nil)
	template := &x509.Certificate{Subject: pkix.Name{CommonName: "rank"}, NotAfter: a.cert.NotAfter}
	dir := t.TempDir()
	for name, block := range map[string]*pem.Block{
		"ca.crt":  {Type: "CERTIFICATE", Bytes: a.cert.Raw},
		"tls.crt": {Type: "CERTIFICATE", Bytes: must(x509.CreateCertificate(rand.Reader, template, a.cert, public, a.key))},
		"tls.key": {Type: "PRIVATE KEY", Bytes: must(x509.MarshalPKCS8PrivateKey(key))},
	} {
		if err := os.WriteFile(filepath.Join(dir, name), pem.EncodeToMemory(block), 0o600); err != nil {
			t.Fatal(err)
		}
	}
	return must(LoadTLS(dir))
}

func TestTLS(t *testing.T) {
	ca := newAuthority(t)
	member, foreign := ca.issue(t), newAuthority(t).issue(t)
	// It trusts the job's authority, but the job doesn't trust its own.
	outsider := member.Clone()
	outsider.Certificates = foreign.Certificates

	for name, c := range map[string]struct {
		dialer, listener Guard
		refusal          string
	}{
		"members":           {Guard{Key: key, TLS: ca.issue(t)}, Guard{Key: key, TLS: member}, ""},
		"wrong key":         {Guard{TLS: member}, Guard{Key: key, TLS: member}, "another secret"},
		"outsider dials":    {Guard{Key: key, TLS: outsider}, Guard{Key: key, TLS: member}, "certificate"},
		"outsider listens":  {Guard{Key: key, TLS: member}, Guard{Key: key, TLS: outsider}, "certificate"},
		"only the dialer":   {Guard{Key: key, TLS: member}, Guard{Key: key}, "TLS is o"},
		"only the listener": {Guard{Key: key}, Guard{Key: key, TLS: member}, "TLS is o"},
	} {
		t.Run(name, func(t *testing.T) {
			addr, dropped := greet(t, c.listener, listen(t))
			err := visit(t, c.dialer, connect(t, addr))
			if c.refusal != "" {
				wantRefused(t, err, c.refusal)
				wantRefused(t, <-dropped, c.refusal)
			} else if err != nil {
				t.Error(err)
			}
		})
	}
}

// A proxy that ends TLS makes two sessions, and a proof holds for one only.
func TestProofIsBoundToTheTLSSession(t *testing.T) {
	g := Guard{Key: key, TLS: newAuthority(t).issue(t)}
	addr, _ := greet(t, g, listen(t))
	back := connect(t, addr)
	here, front := net.Pipe()
	go func() {
		_, _ = io.CopyN(back, front, int64(helloSize))
		_, _ = io.CopyN(front, back, int64(helloSize))
		secureFront, secureBack := tls.Server(front, g.TLS), tls.Client(back, g.TLS)
		_, _ = io.CopyN(secureBack, secureFront, proofSize)
		_, _ = io.CopyN(secureFront, secureBack, proofSize)
	}()
	wantRefused(t, visit(t, g, here), "another secret")
}

func TestLoadTLSNamesWhatIsMissing(t *testing.T) {
	dir := t.TempDir()
	_, err := LoadTLS(dir)
	if !errors.Is(err, faults.ErrArgument) || !strings.Contains(err.Error(), filepath.Join(dir, "ca.crt")) {
		t.Error(err)
	}
}
