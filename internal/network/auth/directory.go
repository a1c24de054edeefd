package auth

import (
	"cmp"
	"crypto/tls"
	"crypto/x509"
	"errors"
	"fmt"
	"log/slog"
	"os"
	"path/filepath"
	"sync/atomic"

	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/runes"
	"golang.org/x/text/transform"
)

// directory is tls_dir, in the layout of a Kubernetes TLS secret. Every handshake
// reads its files, which are small, and parses them only if they have changed.
type directory struct {
	path   string // absolute, since the program may change its working directory
	logger *slog.Logger

	latest    atomic.Pointer[credentials] // the last that could be used
	complaint atomic.Pointer[string]      // why the present files can't be, as logged; nil if they can
}

type pemFiles struct{ authorities, chain, key string }

type credentials struct {
	files  pemFiles
	config *tls.Config
}

func openDirectory(path string, logger *slog.Logger) (*directory, error) {
	path, err := filepath.Abs(path)
	if err != nil {
		return nil, err
	}
	d := &directory{path: path, logger: logger}
	return d, d.load()
}

// config returns what the files now hold. While they are unusable, as
// between the copying of a certificate and of its key, the last ones serve.
func (d *directory) config() *tls.Config {
	if err := d.load(); err == nil {
		d.complaint.Store(nil)
	} else {
		d.complain(err.Error())
	}
	return d.latest.Load().config
}

func (d *directory) complain(cause string) {
	last := d.complaint.Swap(&cause)
	if last == nil || *last != cause {
		d.logger.Warn("the files in tls_dir can't be used, so the previous ones stay in use", "dir", d.path, "cause", cause)
	}
}

func (d *directory) load() error {
	authorities, authoritiesErr := d.read("ca.crt")
	chain, chainErr := d.read("tls.crt")
	key, keyErr := d.read("tls.key")
	if err := cmp.Or(authoritiesErr, chainErr, keyErr); err != nil {
		return err
	}
	files := pemFiles{authorities, chain, key}
	if latest := d.latest.Load(); latest != nil && latest.files == files {
		return nil
	}
	config, err := files.parse()
	if err == nil {
		d.latest.Store(&credentials{files, config})
	}
	return err
}

// read returns a file as UTF-8 with no byte-order mark. Joining files that an editor saved leaves marks in the middle too.
func (d *directory) read(name string) (string, error) {
	saved, err := os.ReadFile(filepath.Join(d.path, name))
	if err != nil {
		return "", err
	}
	marks := runes.Predicate(func(r rune) bool { return r == '\uFEFF' })
	text, _, err := transform.String(transform.Chain(unicode.BOMOverride(transform.Nop), runes.Remove(marks)), string(saved))
	return text, err
}

// parse returns a configuration for mutual TLS. A peer's certificate must come from one of the authorities.
func (f pemFiles) parse() (*tls.Config, error) {
	roots := x509.NewCertPool()
	if !roots.AppendCertsFromPEM([]byte(f.authorities)) {
		return nil, errors.New("ca.crt has no PEM certificate")
	}
	own, err := tls.X509KeyPair([]byte(f.chain), []byte(f.key))
	if err != nil {
		return nil, fmt.Errorf("tls.crt and tls.key: %w", err)
	}
	config := newConfig()
	config.Certificates, config.ClientAuth = []tls.Certificate{own}, tls.RequireAnyClientCert
	config.VerifyConnection = func(state tls.ConnectionState) error { return verifyChain(state.PeerCertificates, roots) }
	return config, nil
}

func verifyChain(chain []*x509.Certificate, roots *x509.CertPool) error {
	if len(chain) == 0 {
		return &tls.CertificateVerificationError{Err: errors.New("no certificate")}
	}
	options := x509.VerifyOptions{
		Roots:         roots,
		Intermediates: x509.NewCertPool(),
		KeyUsages:     []x509.ExtKeyUsage{x509.ExtKeyUsageServerAuth, x509.ExtKeyUsageClientAuth},
	}
	for _, intermediate := range chain[1:] {
		options.Intermediates.AddCert(intermediate)
	}
	if _, err := chain[0].Verify(options); err != nil {
		return &tls.CertificateVerificationError{UnverifiedCertificates: chain, Err: err}
	}
	return nil
}
