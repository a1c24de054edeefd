package auth

import (
	"crypto/hmac"
	"crypto/rand"
	"crypto/sha256"
	"crypto/tls"
	"encoding/binary"
	"errors"
	"fmt"
	"io"
	"net"

	"github.com/troupe/troupe/faults"
)

const (
	// The line ending makes a text server that was dialled by mistake answer at once.
	magic       = "TROUPE\r\n"
	wireVersion = 2

	// Every version keeps the hello's size and the place of the magic and the
	// version, so that any two can tell each other apart.
	versionAt = len(magic)
	roleAt    = versionAt + 2
	tlsAt     = roleAt + 1
	nonceAt   = tlsAt + 1
	helloSize = nonceAt + 32

	proofSize = sha256.Size

	roleDialer   = 'D'
	roleListener = 'L'

	maxLingerBytes = 64 << 10
)

// ErrNotTroupe is the kind of [ErrRefused] that a health check or another program gets.
var ErrNotTroupe = fmt.Errorf("%w: the other end doesn't speak Troupe's protocol", ErrRefused)

var errWrongKey = fmt.Errorf("%w: the other end has another secret, or belongs to another job", ErrRefused)

type hello [helloSize]byte

func newHello(role byte, useTLS bool) (h hello) {
	copy(h[:], magic)
	binary.BigEndian.PutUint16(h[versionAt:], wireVersion)
	h[roleAt] = role
	if useTLS {
		h[tlsAt] = 1
	}
	rand.Read(h[nonceAt:])
	return h
}

// readHello gives up at the first byte that isn't the magic, since a stranger
// may send less than a whole hello and then wait.
func readHello(r io.Reader) (h hello, err error) {
	for have := 0; have < helloSize; {
		n, err := r.Read(h[have:])
		have += n
		if seen := min(have, len(magic)); string(h[:seen]) != magic[:seen] {
			return h, ErrNotTroupe
		}
		if err != nil && have < helloSize {
			return h, err
		}
	}
	return h, nil
}

func (h *hello) version() uint16 { return binary.BigEndian.Uint16(h[versionAt:]) }

// accepts checks the other end's hello against this one.
func (h *hello) accepts(theirs *hello, role byte) error {
	switch {
	case theirs.version() != h.version():
		return fmt.Errorf("%w: %w: the wire version is %d here and %d at the other end",
			ErrRefused, faults.ErrMismatch, h.version(), theirs.version())
	case theirs[roleAt] != role || theirs[tlsAt] > 1:
		return ErrNotTroupe
	case theirs[tlsAt] < h[tlsAt]:
		return fmt.Errorf("%w: %w: TLS is on here and off at the other end", ErrRefused, faults.ErrMismatch)
	case theirs[tlsAt] > h[tlsAt]:
		return fmt.Errorf("%w: %w: TLS is off here and on at the other end", ErrRefused, faults.ErrMismatch)
	}
	return nil
}

// transcript is everything that a proof vouches for.
type transcript struct {
	dialer, listener hello
	session          []byte // unique to the TLS session, if any
}

func (t *transcript) proof(key []byte, role byte) []byte {
	return Derive(key, "handshake", string(role), string(t.dialer[:]), string(t.listener[:]), string(t.session))
}

func (t *transcript) checkProof(r io.Reader, key []byte, role byte) error {
	var proof [proofSize]byte
	if _, err := io.ReadFull(r, proof[:]); err != nil {
		return classifyTLS(err)
	}
	if !hmac.Equal(proof[:], t.proof(key, role)) {
		return errWrongKey
	}
	return nil
}

func (t *transcript) bind(conn *tls.Conn) error {
	err := conn.Handshake()
	if err != nil {
		return classifyTLS(err)
	}
	state := conn.ConnectionState()
	t.session, err = state.ExportKeyingMaterial("EXPORTER-troupe-handshake", nil, sha256.Size)
	return err
}

func (g Guard) dial(conn net.Conn) (net.Conn, error) {
	t := transcript{dialer: newHello(roleDialer, g.TLS != nil)}
	_, err := conn.Write(t.dialer[:])
	if err != nil {
		return nil, err
	}
	if t.listener, err = readHello(conn); err != nil {
		return nil, err
	}
	if err := t.dialer.accepts(&t.listener, roleListener); err != nil {
		return nil, err
	}
	if g.TLS != nil {
		secure := tls.Client(conn, g.TLS)
		if err := t.bind(secure); err != nil {
			return nil, err
		}
		conn = secure
	}
	if _, err := conn.Write(t.proof(g.Key, roleDialer)); err != nil {
		return nil, err
	}
	return conn, t.checkProof(conn, g.Key, roleListener)
}

// answer runs the listener's side. It calls proven before its last message,
// after which the dialer takes the connection for open.
func (g Guard) answer(conn net.Conn, proven func() error) (net.Conn, error) {
	var t transcript
	var err error
	if t.dialer, err = readHello(conn); err != nil {
		return nil, err
	}
	// Answer before checking, so that the dialer can name both values too.
	t.listener = newHello(roleListener, g.TLS != nil)
	if _, err := conn.Write(t.listener[:]); err != nil {
		return nil, err
	}
	if err := t.listener.accepts(&t.dialer, roleDialer); err != nil {
		return nil, err
	}
	if g.TLS != nil {
		secure := tls.Server(conn, g.TLS)
		if err := t.bind(secure); err != nil {
			// Closing with input unread sends a reset, which may overtake the
			// alert that tells the dialer what is wrong with its certificate.
			_, _ = io.CopyN(io.Discard, conn, maxLingerBytes)
			return nil, err
		}
		conn = secure
	}
	if err := t.checkProof(conn, g.Key, roleDialer); err != nil {
		// A dialer that was merely slow must not take this for a refusal.
		if errors.Is(err, errWrongKey) {
			_, _ = conn.Write(make([]byte, proofSize))
		}
		return nil, err
	}
	if err := proven(); err != nil {
		return nil, err
	}
	_, err = conn.Write(t.proof(g.Key, roleListener))
	return conn, err
}
