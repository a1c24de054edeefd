package quic

import (
	"crypto/ed25519"
	"crypto/hkdf"
	"crypto/rand"
	"crypto/sha256"
	"crypto/tls"
	"crypto/x509"
	"crypto/x509/pkix"
	"fmt"
	"math/big"
	"time"

	"github.com/troupe/troupe/faults"
)

const (
	protocol   = "troupe-quic/1"
	serverName = "troupe.invalid"
)

// securityFrom derives one certificate from the job's key. Every process
// presents it and trusts nothing else, so none has to be issued or stored.
func securityFrom(key []byte) (*tls.Config, error) {
	if len(key) == 0 {
		return nil, fmt.Errorf("%w: quic needs the job's key to verify its peers", faults.ErrArgument)
	}
	seed, err := hkdf.Key(sha256.New, key, nil, protocol, ed25519.SeedSize)
	if err != nil {
		return nil, err
	}
	private := ed25519.NewKeyFromSeed(seed)
	template := &x509.Certificate{
		SerialNumber: big.NewInt(1),
		Subject:      pkix.Name{CommonName: serverName},
		DNSNames:     []string{serverName},
		// The key lives as long as the job, whatever the hosts' clocks say.
		NotBefore: time.Unix(0, 0), NotAfter: time.Date(9999, 12, 31, 0, 0, 0, 0, time.UTC),
		KeyUsage:    x509.KeyUsageDigitalSignature,
		ExtKeyUsage: []x509.ExtKeyUsage{x509.ExtKeyUsageServerAuth, x509.ExtKeyUsageClientAuth},
	}
	encoded, err := x509.CreateCertificate(rand.Reader, template, template, private.Public(), private)
	if err != nil {
		return nil, err
	}
	certificate, err := x509.ParseCertificate(encoded)
	if err != nil {
		return nil, err
	}
	trusted := x509.NewCertPool()
	trusted.AddCert(certificate)
	return &tls.Config{
		Certificates: []tls.Certificate{{Certificate: [][]byte{encoded}, PrivateKey: private, Leaf: certificate}},
		RootCAs:      trusted, ServerName: serverName,
		ClientCAs: trusted, ClientAuth: tls.RequireAndVerifyClientCert,
		NextProtos: []string{protocol}, MinVersion: tls.VersionTLS13, SessionTicketsDisabled: true,
	}, nil
}
