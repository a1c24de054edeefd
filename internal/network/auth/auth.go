// Package auth decides who gets in, and encrypts: both ends of a connection prove
// that they hold the job's key before anything else is read from it. It imports
// only faults and internal/codec.
//
// The handshake takes two round trips, with TLS or without:
//
//	dialer   → hello (magic, version, role, mode, nonce), and TLS's first message
//	listener → hello, and TLS's answer
//	dialer   → TLS's last message, and a proof for each of its keys
//	listener → a proof for the key that both have, or zeros to refuse
//
// The dialer decides whether to encrypt, since a plugin or a proxy hides from the
// listener where a call comes from. Its mode says so, and gives its settings,
// which must be the listener's too.
//
// A proof is an HMAC over the prover's role, both hellos and the TLS session. So it
// authenticates the session, and no certificate need be checked: a relay that ends
// TLS has two sessions, and a proof holds for only one. The dialer goes first, so that
// connecting to a listener yields nothing to guess the key against. Without TLS,
// what follows the handshake is neither encrypted nor signed.
package auth

import (
	"cmp"
	"context"
	"crypto/hmac"
	"crypto/sha256"
	"encoding/binary"
	"errors"
	"fmt"
	"log/slog"
	"net"
	"net/netip"
	"time"
)

// The limits of a [Guard] that sets none.
const (
	DefaultTimeout    = 10 * time.Second
	DefaultMaxPending = 1024
)

// ErrRefused reports that the other end answered, but isn't Troupe or doesn't
// belong to this job. A broken connection or a time-out is never ErrRefused.
// Another wire version, encrypt or tls_dir is also faults.ErrMismatch.
var ErrRefused = errors.New("refused")

// Guard holds what both ends of a connection must share.
type Guard struct {
	Key         []byte
	PreviousKey []byte // if not empty, it is accepted and tried too
	TLS         *TLS   // nil never encrypts
	// Loopback tells Client that the address which the peer advertises is loopback: see [IsLoopback].
	Loopback bool

	// Timeout bounds one handshake. Zero means DefaultTimeout.
	Timeout time.Duration
	// MaxPending bounds a server's unfinished handshakes: one more evicts the
	// oldest. Zero means DefaultMaxPending.
	MaxPending int
	// Dropped, if set, hears why a server dropped a connection. It is called
	// from many goroutines.
	Dropped func(from net.Addr, why error)
	// AcceptFailed, if set, hears each error of a server's listener. The server tries again.
	AcceptFailed func(why error)
}

// Format keeps the key out of anything printed.
func (g Guard) Format(f fmt.State, _ rune) { fmt.Fprintf(f, "auth.Guard{TLS: %t}", g.TLS != nil) }

// LogValue keeps the key out of logs.
func (g Guard) LogValue() slog.Value { return slog.StringValue(fmt.Sprint(g)) }

// Client runs the dialer's side of the handshake, and closes conn if it fails.
// It returns a [*Conn] or, if it doesn't encrypt, conn itself, with nothing read
// beyond the handshake. No deadline is left set.
func (g Guard) Client(ctx context.Context, conn net.Conn) (net.Conn, error) {
	return g.bounded(ctx, conn, func() (net.Conn, error) { return g.dial(conn) })
}

// IsLoopback reports whether an address of the form "IP:PORT" is on loopback. A name never is.
func IsLoopback(address string) bool {
	parsed, err := netip.ParseAddrPort(address)
	return err == nil && parsed.Addr().IsLoopback()
}

// bounded runs a handshake until ctx ends or its time is up.
func (g Guard) bounded(ctx context.Context, conn net.Conn, handshake func() (net.Conn, error)) (net.Conn, error) {
	// Only a closed connection refuses a deadline, and the handshake reports that.
	_ = conn.SetDeadline(time.Now().Add(cmp.Or(g.Timeout, DefaultTimeout)))
	stop := context.AfterFunc(ctx, func() { conn.Close() })
	proven, err := handshake()
	if !stop() {
		err = ctx.Err()
	}
	if err != nil {
		conn.Close()
		return nil, fmt.Errorf("handshake with %v: %w", conn.RemoteAddr(), err)
	}
	_ = conn.SetDeadline(time.Time{})
	return proven, nil
}

// Derive returns a 32-byte key for one purpose, which tells nothing about the
// secret or about keys for other purposes.
func Derive(secret []byte, purpose ...string) []byte {
	mac := hmac.New(sha256.New, secret)
	for _, part := range purpose {
		// The length keeps ("ab", "c") apart from ("a", "bc").
		mac.Write(binary.BigEndian.AppendUint64(nil, uint64(len(part))))
		mac.Write([]byte(part))
	}
	return mac.Sum(nil)
}
