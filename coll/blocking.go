package coll

import (
	"context"

	"github.com/troupe/troupe/comm"
	"github.com/troupe/troupe/faults"
	"github.com/troupe/troupe/internal/sched"
)

// Barrier returns once every rank has called it.
func Barrier(ctx context.Context, c *comm.Comm, opts ...Option) error {
	var x call
	x.begin(c, "Barrier", sched.Barrier, faults.None, opts)
	return x.run(ctx)
}

// Bcast gives every rank the root's buf.
func Bcast[T any](ctx context.Context, c *comm.Comm, buf []T, root int, opts ...Option) error {
	var x call
	return describe(&x, c, "Bcast", sched.Bcast, buf, nil, root, opts).run(ctx)
}

// Reduce combines the ranks' src, element by element, into the root's dst. The other ranks' dst is ignored.
func Reduce[T any](ctx context.Context, c *comm.Comm, dst, src []T, op Op[T], root int, opts ...Option) error {
	var x call
	return reducing(describe(&x, c, "Reduce", sched.Reduce, dst, src, root, opts), op).run(ctx)
}

// Allreduce combines the ranks' src, element by element, into every dst.
// All ranks get the same bits, as does every run with the same settings and placement.
func Allreduce[T any](ctx context.Context, c *comm.Comm, dst, src []T, op Op[T], opts ...Option) error {
	var x call
	return reducing(describe(&x, c, "Allreduce", sched.Allreduce, dst, src, faults.None, opts), op).run(ctx)
}

// Allgather gives every rank's dst all the ranks' src. src may be this rank's block of dst.
func Allgather[T any](ctx context.Context, c *comm.Comm, dst, src []T, opts ...Option) error {
	var x call
	return describe(&x, c, "Allgather", sched.Allgather, dst, src, faults.None, opts).run(ctx)
}

// Alltoall sends each rank its block of src, and fills dst with a block from each. dst may be src.
func Alltoall[T any](ctx context.Context, c *comm.Comm, dst, src []T, opts ...Option) error {
	var x call
	return describe(&x, c, "Alltoall", sched.Alltoall, dst, src, faults.None, opts).run(ctx)
}

// Gather fills the root's dst with all the ranks' src. The other ranks' dst is ignored.
func Gather[T any](ctx context.Context, c *comm.Comm, dst, src []T, root int, opts ...Option) error {
	var x call
	return describe(&x, c, "Gather", sched.Gather, dst, src, root, opts).run(ctx)
}

// Scatter gives each rank's dst its block of the root's src. The other ranks' src is ignored.
func Scatter[T any](ctx context.Context, c *comm.Comm, dst, src []T, root int, opts ...Option) error {
	var x call
	return describe(&x, c, "Scatter", sched.Scatter, dst, src, root, opts).run(ctx)
}

// ReduceScatter combines the ranks' src, and gives each rank's dst its block of the result. dst may lie within src.
func ReduceScatter[T any](ctx context.Context, c *comm.Comm, dst, src []T, op Op[T], opts ...Option) error {
	var x call
	return reducing(describe(&x, c, "ReduceScatter", sched.ReduceScatter, dst, src, faults.None, opts), op).run(ctx)
}

// Scan gives each rank's dst the combination of the src of the ranks up to and including it.
func Scan[T any](ctx context.Context, c *comm.Comm, dst, src []T, op Op[T], opts ...Option) error {
	var x call
	return reducing(describe(&x, c, "Scan", sched.Scan, dst, src, faults.None, opts), op).run(ctx)
}

// Exscan is a [Scan] without the rank's own src. It leaves rank 0's dst as it was.
func Exscan[T any](ctx context.Context, c *comm.Comm, dst, src []T, op Op[T], opts ...Option) error {
	var x call
	return reducing(describe(&x, c, "Exscan", sched.Exscan, dst, src, faults.None, opts), op).run(ctx)
}
