package collective

import (
	"github.com/troupe/troupe/internal/engine/calls"
	"github.com/troupe/troupe/internal/engine/mailbox"
	"github.com/troupe/troupe/internal/engine/p2p/message"
	"github.com/troupe/troupe/internal/sched"
)

// smallScratchBytes are not worth a timer to free them.
const smallScratchBytes = 64 << 10

// Rank is what one rank's contexts share.
type Rank struct {
	*mailbox.Mailbox
	process  *Process
	table    *calls.Table
	failed   func() bool
	contexts map[uint64]*Context

	spare  *operation // a list of those that have ended, each with its last plan
	spares int
	plans  sched.Cache
	pool   pool
	tile   []byte // for the partial results of a fold
	// spareHistory is a closed context's, and blank. It is a third of what a short-lived communicator would allocate.
	spareHistory *[recentCalls]pastCall

	sites       [sched.SharesAddresses + 1]*site
	waiters     waiters
	boardFrames message.Context

	callsByAlgorithm [128]uint64
}

// Init readies the rank that has this mailbox and this table. failed reports whether the rank has failed.
func (r *Rank) Init(p *Process, box *mailbox.Mailbox, table *calls.Table, failed func() bool) {
	r.Mailbox, r.process, r.table, r.failed, r.contexts = box, p, table, failed, map[uint64]*Context{}
	r.boardFrames.ID, r.boardFrames.Host = boardContext, (*boardHost)(r)
	r.Engine.Open(&r.boardFrames)
}

// Algorithms yields each algorithm that the program's collectives have used, and how often.
func (r *Rank) Algorithms(yield func(*sched.Algorithm, uint64) bool) {
	for id, count := range &r.callsByAlgorithm {
		if count > 0 && !yield(sched.ByID(uint8(id)), count) {
			return
		}
	}
}

// Oversized reports whether the rank keeps more memory than light traffic needs.
func (r *Rank) Oversized() bool { return r.pool.spareBytes+r.plans.Bytes() > smallScratchBytes }

// Trim frees that memory.
func (r *Rank) Trim() {
	// They are unlinked, so that a stale pointer to one doesn't keep the rest.
	for x := r.spare; x != nil; x = r.spare {
		r.spare, x.nextSpare = x.nextSpare, nil
	}
	r.spares, r.plans, r.tile = 0, sched.Cache{}, nil
	r.pool.empty()
}

// LooksPerPoll returns how many words of boards the rank reads each time that it polls.
func (r *Rank) LooksPerPoll() int { return len(r.waiters.polled) + len(r.waiters.slots) }
