// Package coll has the collectives: calls that all the ranks of a communicator
// make together, in the same order unless they have a [Key].
//
// The destination comes first, as in copy. A block is what one rank gives or
// gets, and a buffer holds either one block or one for each rank, in rank order.
// In Reduce, Allreduce, Scan, Exscan and Alltoall, dst and src may be the same slice.
// Elements must hold no pointers; the Value forms take anything else.
//
// Ranks that disagree on the collective, its length, root or operator get
// ErrMismatch: from that call, or else from the next that needs all ranks, or
// from Close or Run. When one leaves with an error, the others get that failure or
// ErrAborted, unless their part is done, and the next collective works.
package coll

import (
	"context"
	"fmt"
	"reflect"

	"github.com/troupe/troupe/comm"
	"github.com/troupe/troupe/faults"
	"github.com/troupe/troupe/internal/engine/collective"
	"github.com/troupe/troupe/internal/engine/core"
	"github.com/troupe/troupe/internal/engine/p2p"
	"github.com/troupe/troupe/internal/kernel"
	"github.com/troupe/troupe/internal/sched"
)

// Option is an option of a collective. The zero Option changes nothing.
type Option struct {
	algorithm string
	key       collective.Key
}

// Key makes a collective match those with the same key, whatever the order of
// the calls, so that many goroutines can each run their own. A key can be used
// again: each rank's n-th call with it matches the others' n-th, and a call that
// fails counts too. Every rank must call within the key_expiry variable of the first.
func Key[K ~string | ~int | ~uint64](k K) Option { return Option{key: collective.KeyOf(k)} }

// Algorithm forces an algorithm by name, such as "ring". Every rank must force
// the same. "" and "auto" leave the choice to Troupe.
func Algorithm(name string) Option { return Option{algorithm: name} }

// call is a collective whose arguments are being gathered. A mistake in them
// is only noted, since the call must still take its turn.
type call struct {
	collective.Spec
	comm       *core.Comm
	rank, size int
}

func (x *call) begin(c *comm.Comm, name string, kind sched.Kind, root int, opts []Option) {
	x.comm, x.Kind, x.size = (*core.Comm)(c), kind, 1
	if c != nil {
		x.rank, x.size = c.Rank(), c.Size()
	}
	x.comm.Begin(&x.Note, name, root, faults.None)
	if kind.Rooted() {
		if x.Root = root; root < 0 || root >= x.size {
			x.refuse("root %d is not among %d ranks", root, x.size)
		}
	}
	for i := range opts {
		option := &opts[i]
		x.UseKey(&option.key)
		if option.algorithm != "" {
			x.Algorithm = option.algorithm
		}
	}
}

func (x *call) note(mistake error) {
	if x.Invalid == nil {
		x.Invalid = mistake
	}
}

func (x *call) refuse(format string, a ...any) {
	x.note(fmt.Errorf("%w: %s", faults.ErrArgument, fmt.Sprintf(format, a...)))
}

// describe gathers the arguments of a collective on slices.
func describe[T any](x *call, c *comm.Comm, name string, kind sched.Kind, dst, src []T, root int, opts []Option) *call {
	x.begin(c, name, kind, root, opts)
	var err error
	if x.Element, err = kernel.ElementOf[T](); err != nil {
		x.note(err)
		return x
	}
	x.Src, x.Dst = p2p.Bytes(src), p2p.Bytes(dst)
	x.measure(len(dst), len(src))
	return x
}

func (x *call) measure(dstLen, srcLen int) {
	switch x.Count = srcLen; x.Kind {
	case sched.Bcast, sched.Scatter, sched.ReduceScatter:
		x.Count = dstLen
	case sched.Alltoall:
		if x.Count = srcLen / x.size; x.Count*x.size != srcLen {
			x.refuse("src has %d elements, which don't make %d equal blocks", srcLen, x.size)
		}
	}
	x.Bytes = x.Count * x.Element.Size
	wantedSrc, wantedDst := x.Kind.Lens(x.Count, x.size, x.rank == x.Root)
	if x.Kind.Rooted() && x.rank != x.Root {
		if x.Kind == sched.Scatter {
			x.Src, srcLen = nil, 0
		} else if x.Kind != sched.Bcast {
			x.Dst, dstLen = nil, 0
		}
	}
	switch {
	case srcLen != wantedSrc:
		x.refuse("src has %d elements, but dst has %d, so %d ranks need %d", srcLen, dstLen, x.size, wantedSrc)
	case dstLen != wantedDst:
		x.refuse("dst has %d elements, but src has %d, so it needs %d", dstLen, srcLen, wantedDst)
	case p2p.Overlap(x.Src, x.Dst):
		x.separate()
	}
}

// separate deals with buffers that share memory.
func (x *call) separate() {
	switch {
	case x.Kind == sched.ReduceScatter,
		(x.Kind == sched.Allgather || x.Kind == sched.Gather) && &x.Src[0] == &x.Dst[x.rank*x.Bytes],
		(x.Kind == sched.Alltoall || x.Kind.Reduces()) && &x.Src[0] == &x.Dst[0]:
		x.InPlace = true
	default:
		x.refuse("dst and src overlap")
	}
}

func reducing[T any](x *call, op Op[T]) *call {
	if op != nil {
		x.Operator = op().kernel
	}
	if x.Operator == nil || x.Operator.Apply == nil {
		x.checkOperator(reflect.TypeFor[T]())
	}
	return x
}

// checkOperator is for an operator that has no plain kernel.
func (x *call) checkOperator(element reflect.Type) {
	switch op := x.Operator; {
	case op == nil || op.Weighted == nil && !op.ForeignHalf:
		x.refuse("the operator is nil, or not defined on %v", element)
	case op.ForeignHalf:
		x.refuse("%v holds another package's 16-bit floats, which %s would take for integers; "+
			"convert them to coll.Float16 or coll.BFloat16, or use NewVectorOp", element, op.Name)
	case x.Kind == sched.Scan || x.Kind == sched.Exscan:
		x.refuse("a scan can't take Avg; take Sum, and divide")
	}
}

func (x *call) run(ctx context.Context) error { return x.end(x.comm.Collectives().Call(ctx, &x.Spec)) }

func (x *call) end(cause error) error { return x.comm.End(&x.Note, cause) }

func (x *call) start(ctx context.Context) *comm.Request {
	return (*comm.Request)(x.comm.Collectives().Start(ctx, &x.Spec))
}
