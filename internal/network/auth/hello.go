package auth

import (
	"crypto/rand"
	"encoding/binary"
	"fmt"
	"io"
	"strings"

	"github.com/troupe/troupe/faults"
)

const (
	// The line ending makes a text server that was dialled by mistake answer at once.
	magic       = "TROUPE\r\n"
	wireVersion = 3

	// Every version keeps the hello's size and the place of the magic and the
	// version, so that any two can tell each other apart.
	versionAt = len(magic)
	roleAt    = versionAt + 2
	modeAt    = roleAt + 1
	nonceAt   = modeAt + 1
	helloSize = nonceAt + 32

	roleDialer   = 'D'
	roleListener = 'L'
)

// mode is an end's settings, and with them the dialer's choice for this connection.
type mode byte

const (
	modeOff       mode = iota // encrypt=off
	modeLoopback              // the defaults, and plain
	modeAnonymous             // the defaults, and TLS
	modeAuthority             // tls_dir
)

func (t *TLS) mode(loopback bool) mode {
	switch {
	case t == nil:
		return modeOff
	case t.HasDirectory():
		return modeAuthority
	case t.Encrypts(loopback):
		return modeAnonymous
	}
	return modeLoopback
}

func (m mode) encrypted() bool { return m >= modeAnonymous }

// differences names the variables that two ends differ in, or is empty.
func (m mode) differences(theirs mode) string {
	var found []string
	differ := func(variable, yes, no string, marked mode) {
		const text = "%s is %s here and %s at the other end"
		if m == marked && theirs != marked {
			found = append(found, fmt.Sprintf(text, variable, yes, no))
		} else if m != marked && theirs == marked {
			found = append(found, fmt.Sprintf(text, variable, no, yes))
		}
	}
	differ("encrypt", `"off"`, `"on"`, modeOff)
	differ("tls_dir", "set", "unset", modeAuthority)
	return strings.Join(found, "; ")
}

// ErrNotTroupe is the kind of [ErrRefused] that a health check or another program gets.
var ErrNotTroupe = fmt.Errorf("%w: the other end doesn't speak Troupe's protocol", ErrRefused)

type hello [helloSize]byte

func newHello(role byte, m mode) (h hello) {
	copy(h[:], magic)
	binary.BigEndian.PutUint16(h[versionAt:], wireVersion)
	h[roleAt], h[modeAt] = role, byte(m)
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
func (h *hello) mode() mode      { return mode(h[modeAt]) }

// accepts checks the other end's hello against this one.
func (h *hello) accepts(theirs *hello, role byte) error {
	if theirs.version() != h.version() {
		return fmt.Errorf("%w: %w: the wire version is %d here and %d at the other end",
			ErrRefused, faults.ErrMismatch, h.version(), theirs.version())
	}
	if theirs[roleAt] != role || theirs.mode() > modeAuthority {
		return ErrNotTroupe
	}
	if found := h.mode().differences(theirs.mode()); found != "" {
		return fmt.Errorf("%w: %w: %s", ErrRefused, faults.ErrMismatch, found)
	}
	return nil
}
