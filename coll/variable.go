package coll

import (
	"context"
	"slices"

	"github.com/troupe/troupe/comm"
	"github.com/troupe/troupe/faults"
	"github.com/troupe/troupe/internal/engine/core"
	"github.com/troupe/troupe/internal/kernel"
	"github.com/troupe/troupe/internal/sched"
)

// exchange runs a collective on blocks of any length, each of which is one item
// to the user. src is ignored on a rank that has nothing to give.
func exchange[T any](ctx context.Context, x *call, src []T, encode func(T) ([]byte, error), decode func([]byte) (T, error)) ([]T, error) {
	given, received := x.Kind.Lens(1, x.size, x.rank == x.Root)
	if x.Blocks == nil {
		x.Blocks = new(core.Blocks)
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
	err := x.comm.Run(ctx, &x.Collective)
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

func exchangeSlices[T any](ctx context.Context, c *comm.Comm, name string, kind sched.Kind, src [][]T, root int, opts []Option) ([][]T, error) {
	var x call
	x.begin(c, name, kind, root, opts)
	element, err := kernel.ElementOf[T]()
	x.Element = element
	x.note(err)
	dst, err := exchange(ctx, &x, src,
		func(block []T) ([]byte, error) { return core.Payload(block), nil },
		func(block []byte) ([]T, error) { return core.Elements[T](block), nil })
	if own := min(x.rank, len(dst)-1); own >= 0 && (kind != sched.Scatter || x.rank == root) {
		dst[own] = slices.Clone(dst[own]) // it never left, so it is still part of src
	}
	return dst, err
}

// Gatherv gives the root each rank's src, whatever its length. The other ranks get nil.
func Gatherv[T any](ctx context.Context, c *comm.Comm, src []T, root int, opts ...Option) ([][]T, error) {
	return exchangeSlices(ctx, c, "Gatherv", sched.Gather, [][]T{src}, root, opts)
}

// Scatterv gives each rank its slice of the root's src, whatever its length. The other ranks' src is ignored.
func Scatterv[T any](ctx context.Context, c *comm.Comm, src [][]T, root int, opts ...Option) ([]T, error) {
	return only(exchangeSlices(ctx, c, "Scatterv", sched.Scatter, src, root, opts))
}

// Allgatherv gives every rank each rank's src, whatever its length.
func Allgatherv[T any](ctx context.Context, c *comm.Comm, src []T, opts ...Option) ([][]T, error) {
	return exchangeSlices(ctx, c, "Allgatherv", sched.Allgather, [][]T{src}, faults.None, opts)
}

// Alltoallv sends each rank its slice of src, whatever its length, and returns the slice from each.
func Alltoallv[T any](ctx context.Context, c *comm.Comm, src [][]T, opts ...Option) ([][]T, error) {
	return exchangeSlices(ctx, c, "Alltoallv", sched.Alltoall, src, faults.None, opts)
}
