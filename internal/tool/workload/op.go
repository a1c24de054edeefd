// Package workload lists the operations that can be timed, and turns what a
// user asks for into cases. It has no state.
package workload

import (
	"fmt"
	"slices"
	"strings"

	"github.com/troupe/troupe/faults"
	"github.com/troupe/troupe/internal/sched"
)

// Window is how many messages a stream sends before it waits.
const Window = 16

// Op is a collective, by its sched.Kind, or another pattern of messages.
type Op uint8

// The operations that aren't collectives.
const (
	PingPong = Op(sched.Kinds) + iota
	Stream
	Bistream // a Stream in both directions at once
	Halo     // on a ring
	Halo2D
	Halo3D
	Call    // of a service's method, on one member
	CallAll // and on all members
	Map     // a PingPong and a Stream between all pairs of hosts
	opCount
)

var otherNames = [opCount - PingPong]string{"pingpong", "stream", "bistream", "halo", "halo2d", "halo3d", "call", "call-all", "map"}

// Collectives lists the operations that have algorithms.
func Collectives() []Op { return Ops()[:sched.Kinds] }

// Overview lists the operations that run when none is named.
func Overview() []Op { return append([]Op{PingPong, Stream}, Collectives()...) }

// Ops lists every operation.
func Ops() []Op {
	ops := make([]Op, opCount)
	for op := range opCount {
		ops[op] = op
	}
	return ops
}

var separators = strings.NewReplacer("-", "", "_", "", " ", "")

// bare is a name without its case and word separators.
func bare(name string) string { return strings.ToLower(separators.Replace(strings.TrimSpace(name))) }

// choose finds one of the choices by its bare name. what is for the error.
func choose[T fmt.Stringer](what, name string, choices []T) (found T, err error) {
	var names []string
	for _, choice := range choices {
		if bare(name) == bare(choice.String()) {
			return choice, nil
		}
		names = append(names, choice.String())
	}
	return found, fmt.Errorf("%w: no %s is named %.40q; choose from %s", faults.ErrArgument, what, strings.TrimSpace(name), strings.Join(names, ", "))
}

func (op Op) String() string {
	if op.Collective() {
		return op.Kind().String()
	}
	return otherNames[op-PingPong]
}

// Collective reports whether op has a Kind.
func (op Op) Collective() bool { return op.Kind() < sched.Kinds }

// Kind returns the collective that op is.
func (op Op) Kind() sched.Kind { return sched.Kind(op) }

// Paired reports whether op runs between pairs of ranks.
func (op Op) Paired() bool { return op == PingPong || op == Stream || op == Bistream || op == Call }

// Windowed reports whether a step of op sends a Window of messages.
func (op Op) Windowed() bool { return op == Stream || op == Bistream }

// Reduces reports whether op takes an operator.
func (op Op) Reduces() bool {
	return op.is(sched.Reduce, sched.Allreduce, sched.ReduceScatter, sched.Scan, sched.Exscan)
}

// Rooted reports whether op takes a root.
func (op Op) Rooted() bool { return op.is(sched.Bcast, sched.Reduce, sched.Gather, sched.Scatter) }

// Blocked reports whether a buffer of op has a block for each rank.
func (op Op) Blocked() bool {
	return op.is(sched.Allgather, sched.Alltoall, sched.Gather, sched.Scatter, sched.ReduceScatter)
}

// Dimensions returns those of a halo's grid, and 0 for any other operation.
func (op Op) Dimensions() int {
	if op < Halo || op > Halo3D {
		return 0
	}
	return int(op-Halo) + 1
}

func (op Op) is(kinds ...sched.Kind) bool { return slices.Contains(kinds, op.Kind()) }

// Blocks returns how many blocks the input and the output of a rank hold at
// most. A halo has neither, but one array of cells.
func (op Op) Blocks(ranks int) (src, dst int) {
	switch {
	case op.Collective():
		return op.Kind().Lens(1, ranks, true)
	case op.Windowed() || op == Map:
		return Window, Window
	case op.Dimensions() > 0:
		return 0, 0
	}
	return 1, 1
}
