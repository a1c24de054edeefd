package matrix

import (
	"errors"
	"slices"

	"github.com/troupe/troupe/coll"
	"github.com/troupe/troupe/comm"
	"github.com/troupe/troupe/faults"
)

// ranksWhere lists the ranks that pass a test.
func ranksWhere(r *rank, passes func(rank int) bool) []int {
	return slices.DeleteFunc(fromEach(r, func(rank int) int { return rank }), func(rank int) bool { return !passes(rank) })
}

// holds returns a check that a call has made a communicator of these of r's ranks, in this order, which it closes.
func (r *rank) holds(call string, want []int) func(*comm.Comm, error) {
	return func(c *comm.Comm, err error) {
		r.t.Helper()
		r.at("%s", call)
		r.ok(err)
		if same(r, "having a communicator", c != nil, slices.Contains(want, r.Rank())); c == nil {
			return
		}
		defer c.Close(r.ctx)
		got := make([]int, c.Size())
		r.ok(coll.Allgather(r.ctx, c, got, []int{r.Rank()}))
		sameSlice(r, "the members", got, want)
		for rank, old := range want {
			same(r, "a member's id", c.ID(rank), r.ID(old))
		}
	}
}

func derivedCommunicators(r *rank, _ *sampler) {
	me, everyone := r.Rank(), ranksWhere(r, func(int) bool { return true })
	alike := ranksWhere(r, func(rank int) bool { return rank%2 == me%2 })
	slices.Reverse(alike)
	r.holds("Split", alike)(r.Split(r.ctx, me%2, -me))
	r.holds("Split without rank 0", everyone[1:])(r.Split(r.ctx, []int{comm.NoColor, 0}[min(me, 1)], 0))
	group, err := r.Group().Include(alike...)
	r.ok(err)
	r.holds("Create", alike)(r.Create(r.ctx, group))
	r.holds("SplitByHost", everyone)(r.SplitByHost(r.ctx))
	r.holds("Leaders", everyone[:1])(r.Leaders(r.ctx))
}

func revokeAgreeAndShrink(r *rank, _ *sampler) {
	doomed := r.dup()
	defer doomed.Close(r.ctx)
	unmatched := []*comm.Request{doomed.isend(r.next(), 0, 0, long), comm.Irecv[byte](r.ctx, doomed.Comm, nil, r.previous(), 1)}
	if r.barrier(); r.Rank() == r.Size()-1 {
		doomed.Revoke()
	}
	for _, request := range unmatched {
		r.refused(comm.WaitAll(request), faults.ErrRevoked)
	}
	for _, dissenter := range []int{0, r.Size()} {
		agreed, err := doomed.Agree(r.ctx, r.Rank() != dissenter)
		r.ok(err)
		same(r, "the agreement", agreed, dissenter == r.Size())
	}
	r.holds("Shrink", ranksWhere(r, func(int) bool { return true }))(doomed.Shrink(r.ctx))
}

// lastRankAborts is the last thing that a world can do. Only the communicator of the abort is revoked.
func lastRankAborts(r *rank) {
	last, aborted := r.Size()-1, r.dup()
	defer aborted.Close(r.ctx)
	if r.barrier(); r.Rank() == last {
		aborted.Abort(errors.New("out of paper"))
		return
	}
	_, err := comm.Recv[byte](r.ctx, r.Comm, nil, last, 0)
	r.refused(err, faults.ErrProcFailed, "out of paper")
	sameSlice(r, "the failed ranks", r.Failed(), []int{last})
	r.holds("Shrink", ranksWhere(r, func(rank int) bool { return rank != last }))(r.Shrink(r.ctx))
}
