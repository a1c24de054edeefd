package coll

import (
	"context"

	"github.com/troupe/troupe/comm"
	"github.com/troupe/troupe/faults"
	"github.com/troupe/troupe/internal/sched"
)

// Ibarrier starts a [Barrier]. Like every nonblocking collective, it takes its turn now,
// advances while the caller computes, and matches only its own kind.
func Ibarrier(ctx context.Context, c *comm.Comm, opts ...Option) *comm.Request {
	var x call
	x.begin(c, "Ibarrier", sched.Barrier, faults.None, opts)
	return x.start(ctx)
}

// Ibcast starts a [Bcast].
func Ibcast[T any](ctx context.Context, c *comm.Comm, buf []T, root int, opts ...Option) *comm.Request {
	var x call
	return describe(&x, c, "Ibcast", sched.Bcast, buf, nil, root, opts).start(ctx)
}

// Ireduce starts a [Reduce].
func Ireduce[T any](ctx context.Context, c *comm.Comm, dst, src []T, op Op[T], root int, opts ...Option) *comm.Request {
	var x call
	return reducing(describe(&x, c, "Ireduce", sched.Reduce, dst, src, root, opts), op).start(ctx)
}

// Iallreduce starts an [Allreduce].
func Iallreduce[T any](ctx context.Context, c *comm.Comm, dst, src []T, op Op[T], opts ...Option) *comm.Request {
	var x call
	return reducing(describe(&x, c, "Iallreduce", sched.Allreduce, dst, src, faults.None, opts), op).start(ctx)
}

// Iallgather starts an [Allgather].
func Iallgather[T any](ctx context.Context, c *comm.Comm, dst, src []T, opts ...Option) *comm.Request {
	var x call
	return describe(&x, c, "Iallgather", sched.Allgather, dst, src, faults.None, opts).start(ctx)
}

// Ialltoall starts an [Alltoall].
func Ialltoall[T any](ctx context.Context, c *comm.Comm, dst, src []T, opts ...Option) *comm.Request {
	var x call
	return describe(&x, c, "Ialltoall", sched.Alltoall, dst, src, faults.None, opts).start(ctx)
}

// Igather starts a [Gather].
func Igather[T any](ctx context.Context, c *comm.Comm, dst, src []T, root int, opts ...Option) *comm.Request {
	var x call
	return describe(&x, c, "Igather", sched.Gather, dst, src, root, opts).start(ctx)
}

// Iscatter starts a [Scatter].
func Iscatter[T any](ctx context.Context, c *comm.Comm, dst, src []T, root int, opts ...Option) *comm.Request {
	var x call
	return describe(&x, c, "Iscatter", sched.Scatter, dst, src, root, opts).start(ctx)
}

// IreduceScatter starts a [ReduceScatter].
func IreduceScatter[T any](ctx context.Context, c *comm.Comm, dst, src []T, op Op[T], opts ...Option) *comm.Request {
	var x call
	return reducing(describe(&x, c, "IreduceScatter", sched.ReduceScatter, dst, src, faults.None, opts), op).start(ctx)
}

// Iscan starts a [Scan].
func Iscan[T any](ctx context.Context, c *comm.Comm, dst, src []T, op Op[T], opts ...Option) *comm.Request {
	var x call
	return reducing(describe(&x, c, "Iscan", sched.Scan, dst, src, faults.None, opts), op).start(ctx)
}

// Iexscan starts an [Exscan].
func Iexscan[T any](ctx context.Context, c *comm.Comm, dst, src []T, op Op[T], opts ...Option) *comm.Request {
	var x call
	return reducing(describe(&x, c, "Iexscan", sched.Exscan, dst, src, faults.None, opts), op).start(ctx)
}
