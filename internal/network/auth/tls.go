package auth

import (
	"crypto/tls"
	"crypto/x509"
	"errors"
	"fmt"
	"net"
	"os"
	"path/filepath"

	"github.com/troupe/troupe/faults"
)

// LoadTLS reads ca.crt, tls.crt and tls.key from dir, the layout of a
// Kubernetes TLS secret, and returns a mutual TLS 1.3 configuration for both
// dialling and listening. A peer's certificate must come from an authority in
// ca.crt. Its names are not checked, since ranks dial each other by address.
func LoadTLS(dir string) (*tls.Config, error) {
	config, err := loadTLS(dir)
	if err != nil {
		return nil, fmt.Errorf("%w: TLS directory %q must hold ca.crt, tls.crt and tls.key: %w", faults.ErrArgument, dir, err)
	}
	return config, nil
}

func loadTLS(dir string) (*tls.Config, error) {
	authorities, err := os.ReadFile(filepath.Join(dir, "ca.crt"))
	if err != nil {
		return nil, err
	}
	roots := x509.NewCertPool()
	if !roots.AppendCertsFromPEM(authorities) {
		return nil, errors.New("ca.crt has no PEM certificate")
	}
	own, err := tls.LoadX509KeyPair(filepath.Join(dir, "tls.crt"), filepath.Join(dir, "tls.key"))
	if err != nil {
		return nil, err
	}
	return &tls.Config{
		MinVersion:             tls.VersionTLS13,
		Certificates:           []tls.Certificate{own},
		ClientAuth:             tls.RequireAnyClientCert,
		SessionTicketsDisabled: true,
		// This drops the built-in check, which wants a host name, for the one below.
		InsecureSkipVerify: true,
		VerifyConnection:   func(state tls.ConnectionState) error { return verifyChain(state.PeerCertificates, roots) },
	}, nil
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

// classifyTLS marks as ErrRefused a certificate that either end turned down.
func classifyTLS(err error) error {
	_, untrusted := errors.AsType[*tls.CertificateVerificationError](err)
	op, isOp := errors.AsType[*net.OpError](err)
	alerted := isOp && op.Op == "remote error" // how crypto/tls reports the peer's alert
	if untrusted || alerted {
		return fmt.Errorf("%w: %w", ErrRefused, err)
	}
	return err
}
