package core

import "time"

const (
	// trimDelay after a burst, a rank gives back the pools and lanes that it grew. If the load
	// goes on, they cost a few allocations to make again.
	trimDelay = time.Minute
	// So much is not worth a timer.
	fewSpareCalls     = 32
	smallScratchBytes = 64 << 10
)

func (r *Rank) swollen() bool {
	for x := r.spareCollective; x != nil; x = x.nextSpare {
		if len(x.scratch) > smallScratchBytes {
			return true
		}
	}
	return r.spareCalls > fewSpareCalls || r.Engine.Swollen() || r.Endpoint.Swollen()
}

// planTrim has the patrol trim the rank, if it holds much that it isn't using.
func (r *Rank) planTrim() {
	if r.trimAt.IsZero() && r.swollen() {
		r.trimAt = time.Now().Add(trimDelay)
		r.patrolBy(r.trimAt)
	}
}

func (r *Rank) trimIfDue(now time.Time) {
	switch {
	case r.trimAt.IsZero():
		r.planTrim()
	case now.Before(r.trimAt):
		r.patrolBy(r.trimAt)
	default:
		r.trimAt = time.Time{}
		r.dropSpares()
		r.Engine.Trim()
		r.Endpoint.Trim()
		r.patrolBy(now.Add(trimDelay)) // keys that expire may widen a lane again, with no waiter to notice
	}
}

// dropSpares unlinks them, so that a stale pointer to one doesn't keep the rest.
func (r *Rank) dropSpares() {
	for k := r.spareCall; k != nil; k = r.spareCall {
		r.spareCall, k.next = k.next, nil
	}
	for x := r.spareCollective; x != nil; x = r.spareCollective {
		r.spareCollective, x.nextSpare, x.scratch = x.nextSpare, nil, nil
	}
	r.spareCalls, r.spareCollectives, r.requests.blank = 0, 0, nil
}
