package coll

import (
	"context"
	"fmt"
	"unsafe"

	"github.com/troupe/troupe/comm"
	"github.com/troupe/troupe/faults"
	"github.com/troupe/troupe/internal/codec"
	"github.com/troupe/troupe/internal/engine/collective"
	"github.com/troupe/troupe/internal/engine/core"
	"github.com/troupe/troupe/internal/engine/p2p"
	"github.com/troupe/troupe/internal/kernel"
	"github.com/troupe/troupe/internal/sched"
)

// exchange runs a collective on blocks of any length, each of which is one item
// to the user. src is ignored on a rank that has nothing to give.
func exchange[T any](ctx context.Context, x *call, src []T, encode func(T) ([]byte, error), decode func([]byte) (T, error)) ([]T, error) {
	given, received := x.Kind.Lens(1, x.size, x.rank == x.Root)
	if x.Blocks == nil {
		x.Blocks = new(collective.Blocks)
	}
	x.Blocks.Src, x.Blocks.Dst = make([][]byte, given), make([][]byte, received)
	outgoing := x.Blocks.Src
	if x.Kind == sched.Bcast && x.rank == x.Root {
		outgoing = x.Blocks.Dst
	}
	if len(outgoing) > 0 && len(src) != len(outgoing) {
		x.refuse("src has %d entries, not one for each of %d ranks", len(src), x.size)
	}
	for i := 0; i < len(outgoing) && x.Invalid == nil; i++ {
		outgoing[i], x.Invalid = encode(src[i])
		x.Bytes = max(x.Bytes, len(outgoing[i]))
	}
	err := x.comm.Collectives().Call(ctx, &x.Spec)
	var dst []T
	if received > 0 {
		dst = make([]T, received)
	}
	for i := 0; i < received && err == nil; i++ {
		dst[i], err = decode(x.Blocks.Dst[i])
	}
	if err = x.end(err); err != nil {
		return nil, err
	}
	return dst, nil
}

// only returns the one item that a collective gives, or the zero T on a rank that gets none.
func only[T any](items []T, err error) (item T, _ error) {
	if len(items) > 0 {
		item = items[0]
	}
	return item, err
}

func exchangeValues[T any](ctx context.Context, c *comm.Comm, name string, kind sched.Kind, src []T, op Op[T], root int, opts []Option) ([]T, error) {
	var x call
	x.begin(c, name, kind, root, opts)
	x.Element = p2p.Value
	fingerprint, err := codec.Fingerprint[T]()
	x.note(err)
	limit, lenient := core.ValueSettings(x.comm)
	if kind.Reduces() {
		// Elsewhere a value need only fit the receiver's type. Here each rank
		// computes in its own, so the type is part of the call's signature.
		x.Element = kernel.Operand(fingerprint)
		reducing(&x, op)
		x.Blocks = &collective.Blocks{Merge: merger[T](x.Operator, limit)}
	}
	// Once the collective has ended, nothing else refers to the blocks that it leaves.
	options := codec.Options{Adopt: true, Lenient: lenient}
	return exchange(ctx, &x, src,
		func(v T) ([]byte, error) { return codec.MarshalWithin(v, limit) },
		func(data []byte) (T, error) { return codec.Decode[T](data, options) })
}

// merger applies an operator to encoded values. Its result is sent on like any
// value, so it is held to the same rules. The operands are decoded into copies,
// since a schedule may still send or combine their blocks.
func merger[T any](op *kernel.Operator, limit int) func([]byte, []byte, kernel.Weights) ([]byte, error) {
	return func(first, second []byte, weights kernel.Weights) ([]byte, error) {
		a, err := codec.Unmarshal[T](first)
		if err != nil {
			return nil, err
		}
		b, err := codec.Unmarshal[T](second)
		if err != nil {
			return nil, err
		}
		op.Combine(unsafe.Pointer(&a), unsafe.Pointer(&a), unsafe.Pointer(&b), 1, weights)
		merged, err := codec.MarshalWithin(a, limit)
		if err != nil {
			return nil, fmt.Errorf("the operator's result: %w", err)
		}
		return merged, nil
	}
}

// BcastValue gives every rank a copy of the root's v. Values travel as they do in [comm.SendValue].
func BcastValue[T any](ctx context.Context, c *comm.Comm, v T, root int, opts ...Option) (T, error) {
	return only(exchangeValues(ctx, c, "BcastValue", sched.Bcast, []T{v}, nil, root, opts))
}

// GatherValue gives the root each rank's v. The other ranks get nil.
func GatherValue[T any](ctx context.Context, c *comm.Comm, v T, root int, opts ...Option) ([]T, error) {
	return exchangeValues(ctx, c, "GatherValue", sched.Gather, []T{v}, nil, root, opts)
}

// AllgatherValue gives every rank each rank's v.
func AllgatherValue[T any](ctx context.Context, c *comm.Comm, v T, opts ...Option) ([]T, error) {
	return exchangeValues(ctx, c, "AllgatherValue", sched.Allgather, []T{v}, nil, faults.None, opts)
}

// ScatterValue gives each rank its value of the root's src. The other ranks' src is ignored.
func ScatterValue[T any](ctx context.Context, c *comm.Comm, src []T, root int, opts ...Option) (T, error) {
	return only(exchangeValues(ctx, c, "ScatterValue", sched.Scatter, src, nil, root, opts))
}

// AlltoallValue sends each rank its value of src, and returns the value from each.
func AlltoallValue[T any](ctx context.Context, c *comm.Comm, src []T, opts ...Option) ([]T, error) {
	return exchangeValues(ctx, c, "AlltoallValue", sched.Alltoall, src, nil, faults.None, opts)
}

// ReduceValue gives the root the combination of the ranks' v. The other ranks get the zero T.
// T and op are as for [AllreduceValue].
func ReduceValue[T any](ctx context.Context, c *comm.Comm, v T, op Op[T], root int, opts ...Option) (T, error) {
	return only(exchangeValues(ctx, c, "ReduceValue", sched.Reduce, []T{v}, op, root, opts))
}

// AllreduceValue gives every rank the combination of the ranks' v. Ranks whose T
// differs in more than its name get ErrMismatch. What op returns travels as any
// value does, and fails the call if it can't arrive equal.
func AllreduceValue[T any](ctx context.Context, c *comm.Comm, v T, op Op[T], opts ...Option) (T, error) {
	return only(exchangeValues(ctx, c, "AllreduceValue", sched.Allreduce, []T{v}, op, faults.None, opts))
}
