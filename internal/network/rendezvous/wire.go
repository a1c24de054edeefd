package rendezvous

import (
	"context"
	"fmt"
	"math"

	"github.com/troupe/troupe/faults"
)

// After the handshake, a process and the rendezvous say:
//
//	process    → arrival
//	rendezvous → admitted, then started once all have arrived
//	process    → its card
//	rendezvous → cards, once all have sent theirs
//
// The rendezvous may answer with a failure at any point before the cards, and
// `troupe run` reports deaths at any point after the start. A process tells it
// of the errors that other ranks cause, and of departures.

const (
	maxArrivalBytes = 64 << 10
	maxRequestBytes = MaxCard + 1<<10
)

func maxNoticeBytes(size int) int { return int(min(int64(size)*maxRequestBytes, math.MaxInt32)) }

type arrival struct {
	Index int
	Host  string
	PID   int
	Terms terms // includes the protocol's version
}

// request is a card, unless it gives up or reports.
type request struct {
	Card      []byte
	GiveUp    bool
	TimedOut  bool
	Affected  int64      // see Rendezvous.LastAffected
	Departure *Departure `msgpack:",omitempty"`
}

// notice has one field set.
type notice struct {
	Admitted bool     `msgpack:",omitempty"`
	Started  *started `msgpack:",omitempty"`
	Cards    [][]byte `msgpack:",omitempty"`
	Dead     []int    `msgpack:",omitempty"`
	Failure  *failure `msgpack:",omitempty"`
}

type started struct {
	ID         string
	Secret     []byte // from rank 0: see sealJobSecret
	SpansHosts bool
	// Reached is the address at which another host reached the rendezvous.
	Reached string
}

type failureClass int

const (
	classAbsent failureClass = iota
	classTimeout
	classMismatch
	classArgument
)

type failure struct {
	Class failureClass
	Text  string
}

func (f *failure) err() error {
	switch f.Class {
	case classTimeout:
		return fmt.Errorf("%w: %s: %w", faults.ErrProcFailed, f.Text, context.DeadlineExceeded)
	case classMismatch:
		return errMismatch(f.Text)
	case classArgument:
		return fmt.Errorf("%w: %s", faults.ErrArgument, f.Text)
	}
	return fmt.Errorf("%w: %s", faults.ErrProcFailed, f.Text)
}
