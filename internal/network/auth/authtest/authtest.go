// Package authtest makes certificates for tests of tls_dir.
package authtest

import (
	"crypto/ed25519"
	"crypto/rand"
	"crypto/x509"
	"encoding/pem"
	"os"
	"path/filepath"
	"testing"
	"time"
)

// Authority signs certificates.
type Authority struct {
	certificate *x509.Certificate
	key         ed25519.PrivateKey
}

// Dir returns a directory for tls_dir, with an authority of its own.
func Dir(t testing.TB) string { return NewAuthority(t).Dir(t) }

// NewAuthority returns an authority that is valid for a day.
func NewAuthority(t testing.TB) Authority {
	t.Helper()
	public, key, err := ed25519.GenerateKey(nil)
	check(t, err)
	template := &x509.Certificate{NotAfter: time.Now().Add(24 * time.Hour), IsCA: true, BasicConstraintsValid: true}
	template.Subject.CommonName = "authority"
	encoded, err := x509.CreateCertificate(rand.Reader, template, template, public, key)
	check(t, err)
	certificate, err := x509.ParseCertificate(encoded)
	check(t, err)
	return Authority{certificate, key}
}

// Dir returns a new directory that Issue has filled.
func (a Authority) Dir(t testing.TB, alsoTrusted ...Authority) string {
	t.Helper()
	dir := t.TempDir()
	a.Issue(t, dir, alsoTrusted...)
	return dir
}

// Issue writes a new key, a certificate that names no host, and the authorities to trust: this one and the others.
func (a Authority) Issue(t testing.TB, dir string, alsoTrusted ...Authority) {
	t.Helper()
	public, key, err := ed25519.GenerateKey(nil)
	check(t, err)
	template := &x509.Certificate{NotAfter: a.certificate.NotAfter}
	template.Subject.CommonName = "rank"
	certificate, err := x509.CreateCertificate(rand.Reader, template, a.certificate, public, a.key)
	check(t, err)
	encodedKey, err := x509.MarshalPKCS8PrivateKey(key)
	check(t, err)
	authorities := encode("CERTIFICATE", a.certificate.Raw)
	for _, other := range alsoTrusted {
		authorities = append(authorities, encode("CERTIFICATE", other.certificate.Raw)...)
	}
	check(t, os.WriteFile(filepath.Join(dir, "ca.crt"), authorities, 0o600))
	check(t, os.WriteFile(filepath.Join(dir, "tls.crt"), encode("CERTIFICATE", certificate), 0o600))
	check(t, os.WriteFile(filepath.Join(dir, "tls.key"), encode("PRIVATE KEY", encodedKey), 0o600))
}

func encode(kind string, content []byte) []byte {
	return pem.EncodeToMemory(&pem.Block{Type: kind, Bytes: content})
}

func check(t testing.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}
