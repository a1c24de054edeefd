package coll

import (
	"context"
	"unsafe"

	"github.com/troupe/troupe/comm"
	"github.com/troupe/troupe/faults"
	"github.com/troupe/troupe/internal/codec"
	"github.com/troupe/troupe/internal/core"
	"github.com/troupe/troupe/internal/sched"
)

func exchangeValues[T any](ctx context.Context, c *comm.Comm, name string, kind sched.Kind, src []T, op Op[T], root int, opts []Option) ([]T, error) {
	var x call
	x.begin(c, name, kind, root, opts)
	x.Element = core.Value
	if x.note(codec.Check[T]()); kind.Reduces() {
		apply := reducing(&x, op).Apply
		x.Blocks = &core.Blocks{Merge: func(first, second []byte) ([]byte, error) {
			a, err := codec.Unmarshal[T](first)
			if err != nil {
				return nil, err
			}
			b, err := codec.Unmarshal[T](second)
			if err != nil {
				return nil, err
			}
			apply(unsafe.Pointer(&a), unsafe.Pointer(&a), unsafe.Pointer(&b), 1)
			return codec.Marshal(a)
		}}
	}
	return exchange(ctx, &x, src, func(v T) ([]byte, error) { return core.Encode(x.comm, v) }, codec.Unmarshal[T])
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
func ReduceValue[T any](ctx context.Context, c *comm.Comm, v T, op Op[T], root int, opts ...Option) (T, error) {
	return only(exchangeValues(ctx, c, "ReduceValue", sched.Reduce, []T{v}, op, root, opts))
}

// AllreduceValue gives every rank the combination of the ranks' v.
func AllreduceValue[T any](ctx context.Context, c *comm.Comm, v T, op Op[T], opts ...Option) (T, error) {
	return only(exchangeValues(ctx, c, "AllreduceValue", sched.Allreduce, []T{v}, op, faults.None, opts))
}
