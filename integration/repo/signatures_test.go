package repo

import (
	"context"

	"github.com/troupe/troupe/coll"
	"github.com/troupe/troupe/comm"
	"github.com/troupe/troupe/faults"
)

// The core of the API, as the compiler sees it. Unlike docs/api.txt, no flag rewrites this file.

type body = func(context.Context, *comm.Comm) error

var (
	_ func(context.Context, int, body, ...comm.Option) error           = comm.Run
	_ func(context.Context, int, ...comm.Option) ([]*comm.Comm, error) = comm.New
	_ func(context.Context, ...comm.Option) (*comm.Comm, error)        = comm.Join

	_ func() comm.Option                   = comm.Launched
	_ func(name, value string) comm.Option = comm.WithVar
	_ func(nameOrPath string) comm.Option  = comm.WithNetmod
	_ func(nameOrPath string) comm.Option  = comm.WithPublisher

	_ func(...*comm.Request) error = comm.WaitAll
	_ func(string) coll.Option     = coll.Algorithm
	_ func() coll.OpOption         = coll.Commutative
	_ func(string) coll.OpOption   = coll.Named
)

var _ interface {
	Rank() int
	Size() int
	Dup(ctx context.Context) (*comm.Comm, error)
	Split(ctx context.Context, color, key int) (*comm.Comm, error)
	SwapNetmod(ctx context.Context, nameOrPath string) error
	Close(ctx context.Context) error
	Abort(cause error)
	Revoke()
	Agree(ctx context.Context, ok bool) (bool, error)
	Shrink(ctx context.Context) (*comm.Comm, error)
	Failed() []int
	AckFailed()
	ID(rank int) comm.MemberID
} = (*comm.Comm)(nil)

var _ interface {
	Wait() (comm.Status, error)
	Done() <-chan struct{}
} = (*comm.Request)(nil)

var (
	// An index other than 0 doesn't compile.
	_ = [1]int{comm.AnySource + 1: 0}
	_ = [1]int{comm.AnyTag + 1: 0}

	_ struct{ Source, Tag, Count int } = comm.Status{}
	_ map[comm.MemberID]bool

	_ struct {
		Op              string
		Rank, Peer, Tag int
		Err             error
	} = faults.Error{}
	_ = []error{
		new(faults.Error), faults.ErrArgument, faults.ErrTruncated, faults.ErrMismatch, faults.ErrClosed,
		faults.ErrAborted, faults.ErrProcFailed, faults.ErrRevoked, faults.ErrNoQuorum,
	}
)

//nolint:staticcheck // spelling out the types is the test
func _[T any]() {
	var (
		_ func(ctx context.Context, c *comm.Comm, data []T, to, tag int) error                 = comm.Send[T]
		_ func(ctx context.Context, c *comm.Comm, buf []T, from, tag int) (comm.Status, error) = comm.Recv[T]
		_ func(ctx context.Context, c *comm.Comm, data []T, to, tag int) *comm.Request         = comm.Isend[T]
		_ func(ctx context.Context, c *comm.Comm, buf []T, from, tag int) *comm.Request        = comm.Irecv[T]
		_ func(ctx context.Context, c *comm.Comm, v T, to, tag int) error                      = comm.SendValue[T]
		_ func(ctx context.Context, c *comm.Comm, from, tag int) (T, comm.Status, error)       = comm.RecvValue[T]

		_ func(context.Context, *comm.Comm, ...coll.Option) error                               = coll.Barrier
		_ func(context.Context, *comm.Comm, []T, int, ...coll.Option) error                     = coll.Bcast[T]
		_ func(context.Context, *comm.Comm, []T, []T, coll.Op[T], int, ...coll.Option) error    = coll.Reduce[T]
		_ func(context.Context, *comm.Comm, []T, []T, coll.Op[T], ...coll.Option) error         = coll.Allreduce[T]
		_ func(context.Context, *comm.Comm, []T, []T, ...coll.Option) error                     = coll.Allgather[T]
		_ func(context.Context, *comm.Comm, []T, []T, ...coll.Option) error                     = coll.Alltoall[T]
		_ func(context.Context, *comm.Comm, []T, []T, coll.Op[T], ...coll.Option) *comm.Request = coll.Iallreduce[T]
		_ func(context.Context, *comm.Comm, [][]T, ...coll.Option) ([][]T, error)               = coll.Alltoallv[T]
		_ func(context.Context, *comm.Comm, T, coll.Op[T], ...coll.Option) (T, error)           = coll.AllreduceValue[T]

		_ func(func(a, b T) T, ...coll.OpOption) coll.Op[T] = coll.NewOp[T]
		_ func() coll.Operator[T]                           = coll.Op[T](nil)
	)
}

func _[K ~string | ~int | ~uint64](key K) coll.Option { return coll.Key(key) }

func _[T coll.Number]() []coll.Op[T] { return []coll.Op[T]{coll.Sum[T], coll.Prod[T]} }

// An operator's element type is inferred, a named one too.
func _(ctx context.Context, c *comm.Comm) error {
	type metres float64
	var x []metres
	return coll.Allreduce(ctx, c, x, x, coll.Min)
}
