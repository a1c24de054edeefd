// Package workload lists the operations that can be timed, and turns what a
// user asks for into cases. Of Troupe's packages it imports only faults, sched
// and vars.
package workload

import (
	"fmt"
	"strings"

	"github.com/troupe/troupe/faults"
	"github.com/troupe/troupe/internal/sched"
)

const (
	// ElementBytes is the size of the float32 that every benchmark sends.
	ElementBytes = 4
	// Window is how many messages a stream sends before it waits.
	Window = 16
)

// Op is a collective, by its sched.Kind, or a pattern between ranks 0 and 1.
type Op uint8

// The operations that aren't collectives.
const (
	PingPong = Op(sched.Kinds) + iota
	Stream
)

// Collectives lists the operations that have algorithms.
func Collectives() []Op {
	var ops []Op
	for kind := range sched.Kinds {
		ops = append(ops, Op(kind))
	}
	return ops
}

// Ops lists every operation.
func Ops() []Op { return append([]Op{PingPong, Stream}, Collectives()...) }

// ParseOp finds an operation by name, whatever its case and word separator.
func ParseOp(name string) (Op, error) {
	bare := strings.NewReplacer("-", "", "_", "", " ", "")
	var names []string
	for _, op := range Ops() {
		if strings.EqualFold(bare.Replace(strings.TrimSpace(name)), bare.Replace(op.String())) {
			return op, nil
		}
		names = append(names, op.String())
	}
	return 0, fmt.Errorf("%w: no operation is named %.40q; choose from %s", faults.ErrArgument, name, strings.Join(names, ", "))
}

func (op Op) String() string {
	switch op {
	case PingPong:
		return "pingpong"
	case Stream:
		return "stream"
	}
	return op.Kind().String()
}

// Collective reports whether op has a Kind.
func (op Op) Collective() bool { return op.Kind() < sched.Kinds }

// Kind returns the collective that op is.
func (op Op) Kind() sched.Kind { return sched.Kind(op) }

// Blocks returns how many blocks the input and the output of a rank hold at most.
func (op Op) Blocks(ranks int) (src, dst int) {
	switch op {
	case PingPong:
		return 1, 1
	case Stream:
		return Window, Window
	}
	return sched.Call{Kind: op.Kind(), Size: ranks, Count: 1}.Lens()
}

// Bandwidths returns bytes a second. The algorithm's is the longest buffer over
// the time. The bus's is what the busiest link must carry under the best
// algorithm, so it compares with the hardware's at any number of ranks.
func (op Op) Bandwidths(ranks, bytes int, seconds float64) (algorithm, bus float64) {
	if seconds <= 0 {
		return 0, 0
	}
	algorithm = float64(bytes) / seconds
	p := float64(ranks)
	switch op.Kind() {
	case sched.Allreduce:
		return algorithm, algorithm * 2 * (p - 1) / p
	case sched.Allgather, sched.Alltoall, sched.Gather, sched.Scatter, sched.ReduceScatter:
		return algorithm * p, algorithm * (p - 1)
	}
	return algorithm, algorithm
}
