package collective

import (
	"github.com/troupe/troupe/faults"
	"github.com/troupe/troupe/internal/engine/calls"
	"github.com/troupe/troupe/internal/kernel"
	"github.com/troupe/troupe/internal/network/wire"
	"github.com/troupe/troupe/internal/sched"
)

// Spec describes one rank's part in a collective, with buffers as package sched has them.
// Each call copies one, so the short fields lie together.
type Spec struct {
	calls.Note
	Kind    sched.Kind
	Purpose wire.Purpose
	InPlace bool
	Keyed   bool
	// ByProcess is for an allgather into one Dst for all the ranks of a process. See [sched.AllgatherByProcess].
	ByProcess bool
	Digest    uint32 // of further arguments that all ranks must share, in a call without a root

	Root     int
	Count    int
	Element  kernel.Element
	Src, Dst []byte
	Blocks   *Blocks // in place of Src and Dst, where each block has a length of its own
	Uneven   Uneven  // in place of Blocks, where those are the caller's slices

	Subdomain *sched.Subdomain // of a halo, whose Count is its width, and whose Element has a Size of 1
	Operator  *kernel.Operator // of a reduction; with Blocks, their Merge applies it

	Algorithm string
	Key       int64 // not negative
	Invalid   error // what is wrong with the arguments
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
