package auth

import (
	"crypto/ecdsa"
	"crypto/elliptic"
	"crypto/rand"
	"crypto/tls"
	"crypto/x509"
	"errors"
	"fmt"
	"log/slog"
	"net"
	"sync"

	"github.com/troupe/troupe/faults"
)

// TLS is how a process encrypts its connections. A nil *TLS never does, which is
// encrypt=off. It is safe for concurrent use.
type TLS struct {
	dir *directory // nil without tls_dir
}

// NewTLS takes the values of the variables encrypt and tls_dir. The logger
// hears of files in the directory that change and can't be used.
func NewTLS(encrypt bool, dir string, logger *slog.Logger) (*TLS, error) {
	switch {
	case !encrypt && dir != "":
		return nil, fmt.Errorf("%w: encrypt is off, but tls_dir is %q, which encrypts every connection; unset one of them", faults.ErrArgument, dir)
	case !encrypt:
		return nil, nil
	case dir == "":
		return &TLS{}, nil
	}
	opened, err := openDirectory(dir, logger)
	if err != nil {
		return nil, fmt.Errorf("%w: TLS directory %q must hold ca.crt, tls.crt and tls.key: %w", faults.ErrArgument, dir, err)
	}
	return &TLS{dir: opened}, nil
}

// HasDirectory reports whether tls_dir is set.
func (t *TLS) HasDirectory() bool { return t != nil && t.dir != nil }

// Encrypts reports whether a dialer encrypts, given whether its peer advertises a loopback address.
func (t *TLS) Encrypts(loopback bool) bool { return t.HasDirectory() || t != nil && !loopback }

// config returns the configuration for a new connection in either role.
func (t *TLS) config() *tls.Config {
	if t.dir != nil {
		return t.dir.config()
	}
	return anonymous
}

func newConfig() *tls.Config {
	return &tls.Config{
		MinVersion:             tls.VersionTLS13,
		SessionTicketsDisabled: true,
		// Key exchange is half of a handshake's time. This is post-quantum like Go's default, and P-256 has
		// faster code than X25519. P-256 alone serves where GODEBUG turns ML-KEM off.
		CurvePreferences: []tls.CurveID{tls.SecP256r1MLKEM768, tls.CurveP256},
		// Short first records help a browser to show a page early. A rank needs the whole message.
		DynamicRecordSizingDisabled: true,
		// The built-in check wants a host name, and ranks dial each other by address. What
		// authenticates a session is the proof of the key, which holds for that session alone.
		InsecureSkipVerify: true,
	}
}

// anonymous is the configuration without tls_dir. TLS wants a certificate of the
// listener, so the process makes one when it is first called. Its key is random:
// one derived from the secret would let any caller test guesses at the secret.
var anonymous = func() *tls.Config {
	config, own := newConfig(), sync.OnceValues(selfSigned)
	config.GetCertificate = func(*tls.ClientHelloInfo) (*tls.Certificate, error) { return own() }
	return config
}()

func selfSigned() (*tls.Certificate, error) {
	key, err := ecdsa.GenerateKey(elliptic.P256(), rand.Reader)
	if err != nil {
		return nil, err
	}
	blank := new(x509.Certificate) // nobody checks its names or dates
	encoded, err := x509.CreateCertificate(rand.Reader, blank, blank, key.Public(), key)
	return &tls.Certificate{Certificate: [][]byte{encoded}, PrivateKey: key}, err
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
