package auth

import (
	"cmp"
	"crypto/hmac"
	"crypto/rand"
	"crypto/sha256"
	"crypto/tls"
	"fmt"
	"io"
	"net"
	"slices"
)

const (
	proofSize = sha256.Size
	// A dialer's offer is a proof for each of its two keys.
	offerSize = 2 * proofSize

	maxLingerBytes = 64 << 10
)

var errWrongKey = fmt.Errorf("%w: the other end has another secret, or belongs to another job", ErrRefused)

// transcript is everything that a proof vouches for. The hellos hold
// the modes, so nobody on the path can talk one end out of encrypting.
type transcript struct {
	dialer, listener hello
	session          []byte // unique to the TLS session, if any
}

func (t *transcript) proof(key []byte, role byte) []byte {
	return Derive(key, "handshake", string(role), string(t.dialer[:]), string(t.listener[:]), string(t.session))
}

// offer fills the place of a missing previous key with noise.
func (t *transcript) offer(keys Secrets) []byte {
	offer := make([]byte, offerSize)
	rand.Read(offer)
	for i, key := range keys.all() {
		copy(offer[i*proofSize:], t.proof(key, roleDialer))
	}
	return offer
}

// proven returns the first of the keys that one of the proofs is for.
func (t *transcript) proven(proofs []byte, keys Secrets, role byte) (key []byte, ok bool) {
	for _, key := range keys.all() {
		wanted := t.proof(key, role)
		for proof := range slices.Chunk(proofs, proofSize) {
			if hmac.Equal(proof, wanted) {
				return key, true
			}
		}
	}
	return nil, false
}

// encrypt runs the TLS handshake, and binds the proofs to its session.
func (t *transcript) encrypt(session *tls.Conn, beneath *carrier) (net.Conn, error) {
	err := session.Handshake()
	if err != nil {
		return nil, classifyTLS(err)
	}
	state := session.ConnectionState()
	t.session, err = state.ExportKeyingMaterial("EXPORTER-troupe-handshake", nil, sha256.Size)
	return &Conn{Conn: session, beneath: beneath}, err
}

func (g Guard) keys() Secrets { return Secrets{Current: g.Key, Previous: g.PreviousKey} }

// dial runs the dialer's side.
func (g Guard) dial(raw net.Conn) (net.Conn, error) {
	t := transcript{dialer: newHello(roleDialer, g.TLS.mode(g.Loopback))}
	conn, err := g.greet(raw, &t)
	if err != nil {
		return nil, err
	}
	if _, err := conn.Write(t.offer(g.keys())); err != nil {
		return nil, err
	}
	proof := make([]byte, proofSize)
	if _, err := io.ReadFull(conn, proof); err != nil {
		return nil, classifyTLS(err)
	}
	if _, ok := t.proven(proof, g.keys(), roleListener); !ok {
		return nil, errWrongKey
	}
	return conn, nil
}

// greet takes the dialer through the first round trip, and returns the connection for the proofs.
func (g Guard) greet(raw net.Conn, t *transcript) (net.Conn, error) {
	hear := func() (err error) {
		if t.listener, err = readHello(raw); err != nil {
			return err
		}
		return t.dialer.accepts(&t.listener, roleListener)
	}
	if t.dialer.mode().encrypted() {
		beneath := newCarrier(raw, &t.dialer, hear)
		return t.encrypt(tls.Client(beneath, g.TLS.config()), beneath)
	}
	if _, err := raw.Write(t.dialer[:]); err != nil {
		return nil, err
	}
	return raw, hear()
}

// answer runs the listener's side. It calls proven before its last message,
// after which the dialer takes the connection for open.
func (g Guard) answer(raw net.Conn, proven func() error) (net.Conn, error) {
	var t transcript
	var err error
	if t.dialer, err = readHello(raw); err != nil {
		return nil, err
	}
	conn, err := g.greetBack(raw, &t)
	if err != nil {
		if t.dialer.mode().encrypted() {
			// Closing with input unread sends a reset, which may overtake the
			// hello or the alert that tells the dialer what is wrong.
			_, _ = io.CopyN(io.Discard, raw, maxLingerBytes)
		}
		return nil, err
	}
	offer := make([]byte, offerSize)
	if _, err := io.ReadFull(conn, offer); err != nil {
		return nil, classifyTLS(err) // without an answer, since a dialer that was merely slow must not see a refusal
	}
	key, ok := t.proven(offer, g.keys(), roleDialer)
	if !ok {
		_, _ = conn.Write(make([]byte, proofSize))
		return nil, errWrongKey
	}
	if err := proven(); err != nil {
		return nil, err
	}
	_, err = conn.Write(t.proof(key, roleListener))
	return conn, err
}

// greetBack answers the dialer's hello, and returns the connection for the proofs.
func (g Guard) greetBack(raw net.Conn, t *transcript) (net.Conn, error) {
	t.listener = newHello(roleListener, g.TLS.mode(t.dialer.mode() == modeLoopback))
	refusal := t.listener.accepts(&t.dialer, roleDialer)
	if refusal == nil && t.listener.mode().encrypted() {
		beneath := newCarrier(raw, &t.listener, nil)
		return t.encrypt(tls.Server(beneath, g.TLS.config()), beneath)
	}
	// A dialer that is refused gets the hello too, so that it can name both values.
	_, err := raw.Write(t.listener[:])
	return raw, cmp.Or(refusal, err)
}
