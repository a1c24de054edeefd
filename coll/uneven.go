package coll

import (
	"cmp"
	"context"
	"slices"
	"sync"
	"unsafe"

	"github.com/troupe/troupe/comm"
	"github.com/troupe/troupe/faults"
	"github.com/troupe/troupe/internal/engine/collective"
	"github.com/troupe/troupe/internal/engine/p2p"
	"github.com/troupe/troupe/internal/kernel"
	"github.com/troupe/troupe/internal/sched"
	"github.com/troupe/troupe/internal/tuning"
)

// Gatherv gives the root each rank's src, whatever its length. The other ranks get nil.
func Gatherv[T any](ctx context.Context, c *comm.Comm, src []T, root int, opts ...Option) ([][]T, error) {
	var x call
	x.begin(c, "Gatherv", sched.Gather, root, opts)
	var dst [][]T
	if x.rank == root {
		dst = make([][]T, x.size)
	}
	return unlessFailed(dst, gathering(&x, dst, src).run(ctx))
}

// Scatterv gives each rank its slice of the root's src, whatever its length. The other ranks' src is ignored.
func Scatterv[T any](ctx context.Context, c *comm.Comm, src [][]T, root int, opts ...Option) ([]T, error) {
	var x call
	x.begin(c, "Scatterv", sched.Scatter, root, opts)
	var dst []T
	err := scattering(&x, &dst, src).run(ctx)
	return unlessFailed(dst, err)
}

// Allgatherv gives every rank each rank's src, whatever its length.
func Allgatherv[T any](ctx context.Context, c *comm.Comm, src []T, opts ...Option) ([][]T, error) {
	var x call
	x.begin(c, "Allgatherv", sched.Allgather, faults.None, opts)
	dst := make([][]T, x.size)
	return unlessFailed(dst, gathering(&x, dst, src).run(ctx))
}

// Alltoallv sends each rank its slice of src, whatever its length, and returns the slice from each.
func Alltoallv[T any](ctx context.Context, c *comm.Comm, src [][]T, opts ...Option) ([][]T, error) {
	var x call
	x.begin(c, "Alltoallv", sched.Alltoall, faults.None, opts)
	dst := make([][]T, x.size)
	return unlessFailed(dst, exchanging(&x, dst, src).run(ctx))
}

// GathervInto is [Gatherv] into the root's dst, which is filled as in [AlltoallvInto]. The other ranks' dst is ignored.
func GathervInto[T any](ctx context.Context, c *comm.Comm, dst [][]T, src []T, root int, opts ...Option) error {
	var x call
	x.begin(c, "GathervInto", sched.Gather, root, opts)
	return gathering(&x, dst, src).run(ctx)
}

// ScattervInto is [Scatterv] into *dst, which becomes append((*dst)[:0], block...).
func ScattervInto[T any](ctx context.Context, c *comm.Comm, dst *[]T, src [][]T, root int, opts ...Option) error {
	var x call
	x.begin(c, "ScattervInto", sched.Scatter, root, opts)
	return scattering(&x, dst, src).run(ctx)
}

// AllgathervInto is [Allgatherv] into dst, which is filled as in [AlltoallvInto]. src may be this rank's block of dst.
func AllgathervInto[T any](ctx context.Context, c *comm.Comm, dst [][]T, src []T, opts ...Option) error {
	var x call
	x.begin(c, "AllgathervInto", sched.Allgather, faults.None, opts)
	return gathering(&x, dst, src).run(ctx)
}

// AlltoallvInto is [Alltoallv] into dst, which has a block for each rank. Each dst[i] becomes
// append(dst[i][:0], block...), so a loop allocates nothing. Blocks of dst whose capacities
// overlap each other or src are ErrArgument: cut them from one buffer as buf[i:j:j].
func AlltoallvInto[T any](ctx context.Context, c *comm.Comm, dst, src [][]T, opts ...Option) error {
	var x call
	x.begin(c, "AlltoallvInto", sched.Alltoall, faults.None, opts)
	return exchanging(&x, dst, src).run(ctx)
}

// ReduceScatterv combines the ranks' src[i] into rank i's dst, in rank order. The blocks may differ in length, but each has
// one length on all ranks, and dst has that of this rank's. dst may be that block. The only algorithm is "direct".
func ReduceScatterv[T any](ctx context.Context, c *comm.Comm, dst []T, src [][]T, op Op[T], opts ...Option) error {
	var x call
	x.begin(c, "ReduceScatterv", sched.ReduceScatter, faults.None, opts)
	x.requireBlocks("src", len(src))
	element, err := kernel.ElementOf[T]()
	x.note(err)
	x.Element, x.Dst, x.Uneven.Set, x.Uneven.Src = element, p2p.Bytes(dst), true, collective.Slices(src)
	for i, block := range src {
		x.Digest, x.Bytes = collective.Digest(x.Digest, len(block)), max(x.Bytes, len(block)*element.Size)
		switch {
		case i == x.rank && len(block) != len(dst):
			x.refuse("dst has %d elements, but this rank's block of src has %d", len(dst), len(block))
		case p2p.Overlap(x.Dst, p2p.Bytes(block)) && (i != x.rank || &block[0] != &dst[0]):
			x.refuse("dst overlaps block %d of src", i)
		}
	}
	if element.Size == 0 { // there is nothing to combine, and the digest has the lengths
		x.Uneven.Src = make([]collective.Slice, len(src))
	}
	x.requireDirect()
	return reducing(&x, op).run(ctx)
}

// requireDirect is for a call whose blocks can be combined only by the rank that knows their length.
func (x *call) requireDirect() {
	if x.Algorithm != "" && !tuning.IsAuto(x.Algorithm) {
		forced, err := sched.Lookup(x.Kind, x.Algorithm)
		if err != nil || !forced.Direct() {
			x.refuse("%s has no algorithm named %q, but only direct", x.Op, x.Algorithm)
		}
	}
	x.Algorithm = "direct"
}

// Igatherv starts a [GathervInto]. As in the other nonblocking uneven forms, dst itself is the call's until the request ends.
func Igatherv[T any](ctx context.Context, c *comm.Comm, dst [][]T, src []T, root int, opts ...Option) *comm.Request {
	var x call
	x.begin(c, "Igatherv", sched.Gather, root, opts)
	return gathering(&x, dst, src).start(ctx)
}

// Iscatterv starts a [ScattervInto].
func Iscatterv[T any](ctx context.Context, c *comm.Comm, dst *[]T, src [][]T, root int, opts ...Option) *comm.Request {
	var x call
	x.begin(c, "Iscatterv", sched.Scatter, root, opts)
	return scattering(&x, dst, src).start(ctx)
}

// Iallgatherv starts an [AllgathervInto].
func Iallgatherv[T any](ctx context.Context, c *comm.Comm, dst [][]T, src []T, opts ...Option) *comm.Request {
	var x call
	x.begin(c, "Iallgatherv", sched.Allgather, faults.None, opts)
	return gathering(&x, dst, src).start(ctx)
}

// Ialltoallv starts an [AlltoallvInto].
func Ialltoallv[T any](ctx context.Context, c *comm.Comm, dst, src [][]T, opts ...Option) *comm.Request {
	var x call
	x.begin(c, "Ialltoallv", sched.Alltoall, faults.None, opts)
	return exchanging(&x, dst, src).start(ctx)
}

func unlessFailed[S any](dst []S, err error) ([]S, error) {
	if err != nil {
		return nil, err
	}
	return dst, nil
}

func gathering[T any](x *call, dst [][]T, src []T) *call {
	if x.Kind == sched.Gather && x.rank != x.Root {
		dst = nil
	} else {
		x.requireBlocks("dst", len(dst))
	}
	x.Src = p2p.Payload(src)
	return describeUneven(x, dst, [][]T{src}, x.rank, 0)
}

func scattering[T any](x *call, dst *[]T, src [][]T) *call {
	if dst == nil {
		x.refuse("dst is nil")
		return x
	}
	if x.rank != x.Root {
		src = nil
	} else {
		x.requireBlocks("src", len(src))
	}
	x.Uneven.Src = collective.Slices(src)
	return describeUneven(x, unsafe.Slice(dst, 1), src, 0, x.rank)
}

func exchanging[T any](x *call, dst, src [][]T) *call {
	x.requireBlocks("src", len(src))
	x.requireBlocks("dst", len(dst))
	x.Uneven.Src = collective.Slices(src)
	return describeUneven(x, dst, src, x.rank, x.rank)
}

func (x *call) requireBlocks(name string, blocks int) {
	if blocks != x.size {
		x.refuse("%s has %d entries, not one for each of %d ranks", name, blocks, x.size)
	}
}

// extent is the memory that a block of dst may come to fill.
type extent struct {
	start, end uintptr
	block      int
}

func extentOf[T any](block []T, index int) extent {
	start := uintptr(unsafe.Pointer(unsafe.SliceData(block)))
	return extent{start, start + uintptr(len(block))*unsafe.Sizeof(block[0]), index}
}

// manyExtents has room for the blocks of ranks that are too many for the stack.
var manyExtents = sync.Pool{New: func() any { return new([]extent) }}

// describeUneven gathers the rest of the arguments. dst[ownDst] gets src[ownSrc], and so may already be that.
func describeUneven[T any](x *call, dst, src [][]T, ownDst, ownSrc int) *call {
	element, err := kernel.ElementOf[T]()
	x.note(err)
	x.Element, x.Uneven.Set, x.Uneven.Dst = element, true, collective.Slices(dst)
	var few [16]extent
	extents := few[:0]
	if len(dst) > len(few) {
		many := manyExtents.Get().(*[]extent)
		defer manyExtents.Put(many)
		*many = slices.Grow((*many)[:0], len(dst))
		extents = *many
	}
	for i, block := range dst {
		if e := extentOf(block[:cap(block)], i); e.end > e.start {
			extents = append(extents, e)
		}
	}
	x.requireApart(extents)
	for i, block := range src {
		x.Bytes = max(x.Bytes, len(block)*element.Size)
		given := extentOf(block, i)
		for _, e := range overlapping(extents, given) {
			if e.block != ownDst || i != ownSrc || e.start != given.start {
				x.refuse("src overlaps the capacity of block %d of dst", e.block)
				break
			}
		}
	}
	return x
}

// requireApart sorts extents, and refuses any two that overlap.
func (x *call) requireApart(extents []extent) {
	slices.SortFunc(extents, func(a, b extent) int { return cmp.Compare(a.start, b.start) })
	for i := 1; i < len(extents); i++ {
		if a, b := extents[i-1], extents[i]; b.start < a.end {
			x.refuse("the capacities of blocks %d and %d of dst overlap; cut each as buf[i:j:j]", a.block, b.block)
			return
		}
	}
}

// overlapping returns those of some sorted extents that share memory with another.
func overlapping(sorted []extent, other extent) []extent {
	first, _ := slices.BinarySearchFunc(sorted, other.start+1, func(e extent, end uintptr) int { return cmp.Compare(e.end, end) })
	end := first
	for end < len(sorted) && other.start < other.end && sorted[end].start < other.end {
		end++
	}
	return sorted[first:end]
}
