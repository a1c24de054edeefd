package collective

import (
	"github.com/troupe/troupe/faults"
	"github.com/troupe/troupe/internal/engine/calls"
	"github.com/troupe/troupe/internal/kernel"
	"github.com/troupe/troupe/internal/network/wire"
	"github.com/troupe/troupe/internal/sched"
)

// Spec describes one rank's part in a collective, with buffers as package sched has them.
type Spec struct {
	calls.Note
	Kind     sched.Kind
	Root     int
	Count    int
	Element  kernel.Element
	Src, Dst []byte
	InPlace  bool
	Blocks   *Blocks // in place of Src and Dst, where each block has a length of its own
	Uneven   Uneven  // in place of Blocks, where those are the caller's slices

	Subdomain *sched.Subdomain // of a halo, whose Count is its width, and whose Element has a Size of 1
	Digest    uint32           // of further arguments that all ranks must share, in a call without a root

	Operator    string
	Commutative bool
	Apply       kernel.Func
	Weighted    kernel.WeightedFunc // in place of Apply
	Custom      bool                // combining runs the user's code

	Algorithm string
	Key       int64 // not negative
	Keyed     bool
	Invalid   error // what is wrong with the arguments

	Purpose wire.Purpose
	// ByProcess is for an allgather into one Dst for all the ranks of a process. See [sched.AllgatherByProcess].
	ByProcess bool
}

// Internal describes a collective that Troupe runs for a purpose of its own.
func Internal(kind sched.Kind, purpose wire.Purpose) *Spec {
	return &Spec{Note: calls.Note{Op: purpose.String(), Peer: faults.None, Tag: faults.None}, Kind: kind, Purpose: purpose}
}

// Digest returns a digest that also stands for one more number. Begin with 0.
func Digest(digest uint32, number int) uint32 {
	return uint32(wire.Mix(uint64(number), uint64(digest)))
}

// transferBytes is about how much the call sends or receives.
func (d *Spec) transferBytes() int {
	if d.Subdomain != nil {
		return d.Bytes // Dst is all the cells
	}
	return max(len(d.Src), len(d.Dst))
}
