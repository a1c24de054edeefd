package checkpoint

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"math/rand/v2"
	"slices"

	"github.com/troupe/troupe/coll"
	"github.com/troupe/troupe/comm"
	"github.com/troupe/troupe/faults"
	"github.com/troupe/troupe/internal/codec"
	"github.com/troupe/troupe/internal/engine/core"
	"github.com/troupe/troupe/internal/network/membership"
)

// session is one member's part in one Save or Load. It talks on a duplicate of the program's
// communicator, so that it can revoke that to free the others when it has to give up.
type session struct {
	ctx           context.Context
	program, comm *comm.Comm
	own           report
	// mistake is only noted, since the others must hear of it. The holdings are then not the session's to touch.
	mistake  error
	requests []*comm.Request
}

// report is what each member tells the others at the start of a session.
type report struct {
	Op      string
	Copies  int
	Type    uint32
	Mistake string

	Generation, Nonce    uint64
	Confirmed, Tentative inventory

	Step  int     // of a Save
	Given []label // to a Save, in order
}

// inventory is what a member has of a version. Only a Load needs more than its id.
type inventory struct {
	ID           versionID
	Step, Shards int
	Held         []label
}

func (v *version) inventory() inventory {
	if v == nil {
		return inventory{}
	}
	all := inventory{ID: v.id, Step: v.step, Shards: len(v.numbers)}
	for _, number := range slices.Sorted(maps.Keys(v.held)) {
		all.Held = append(all.Held, v.held[number].label)
	}
	return all
}

// call runs a session as one call of the program's, for its error handler and its errors.
func (s *Store[T]) call(ctx context.Context, c *comm.Comm, op string, work func(*session) error) error {
	program := (*core.Comm)(c)
	_, err := core.Do(ctx, program, op, func() (none struct{}, err error) {
		x := &session{ctx: ctx, program: c, own: report{Op: op, Nonce: rand.Uint64()}}
		x.own.Type, x.mistake = codec.Fingerprint[T]()
		switch {
		case s == nil || s.copies < 1:
			x.mistake = fmt.Errorf("%w: a Store must come from NewStore, with 1 or more copies", faults.ErrArgument)
		case s.busy.Swap(true):
			x.mistake = fmt.Errorf("%w: the Store is in another call; each rank needs its own", faults.ErrArgument)
		default:
			defer s.busy.Store(false)
			x.own.Copies, x.own.Generation = s.copies, s.generation
		}
		duplicate, err := program.Dup(ctx)
		if err != nil {
			return none, err
		}
		defer duplicate.Close(ctx) // every request has been waited for
		duplicate.SetErrorHandler(nil)
		duplicate.SetName(c.Name() + "/" + op)
		x.comm = (*comm.Comm)(duplicate)
		return none, work(x)
	})
	return err
}

// exchangeReports returns every member's. Unless the exchange itself fails, all get an error or none does.
func (x *session) exchangeReports() ([]report, error) {
	if x.mistake != nil {
		x.own = report{Mistake: membership.Summary(x.mistake)}
	}
	reports, err := coll.AllgatherValue(x.ctx, x.comm, x.own)
	err = x.check(err)
	if x.mistake != nil {
		return nil, x.mistake
	}
	if err != nil {
		return nil, err
	}
	if rank := slices.IndexFunc(reports, func(r report) bool { return r.Mistake != "" }); rank >= 0 {
		return nil, fmt.Errorf("%w: on rank %d: %s", faults.ErrAborted, rank, reports[rank].Mistake)
	}
	for rank, r := range reports {
		switch first := reports[0]; {
		case r.Op != first.Op:
			return nil, fmt.Errorf("%w: rank 0 called %s, but rank %d called %s", faults.ErrMismatch, first.Op, rank, r.Op)
		case r.Copies != first.Copies:
			return nil, fmt.Errorf("%w: the Store of rank 0 keeps %d copies, but that of rank %d keeps %d", faults.ErrMismatch, first.Copies, rank, r.Copies)
		case r.Type != first.Type:
			return nil, fmt.Errorf("%w: the Stores of ranks 0 and %d are for different types", faults.ErrMismatch, rank)
		case r.Step != first.Step:
			return nil, fmt.Errorf("%w: rank 0 saves step %d, but rank %d saves step %d", faults.ErrMismatch, first.Step, rank, r.Step)
		}
	}
	return reports, nil
}

// send and receive match in order, so both sides go through the shards by number.
func (x *session) send(s *shard, to int) {
	x.requests = append(x.requests, comm.Isend(x.ctx, x.comm, s.data, to, 0))
}

func (x *session) receive(s *shard, from int) {
	x.requests = append(x.requests, comm.Irecv(x.ctx, x.comm, s.data, from, 0))
}

// wait returns once no transfer touches a shard any more.
func (x *session) wait() error { return x.check(comm.WaitAll(x.requests...)) }

func (x *session) barrier() error { return x.check(coll.Barrier(x.ctx, x.comm)) }

// check frees the others after a call has failed here, and returns the cause as the program would have met it.
func (x *session) check(err error) error {
	if err == nil {
		return nil
	}
	x.comm.Revoke()
	if failure, ours := errors.AsType[*faults.Error](err); ours {
		err = failure.Err
	}
	if !errors.Is(err, faults.ErrRevoked) && !errors.Is(err, faults.ErrClosed) {
		return err
	}
	program := (*core.Comm)(x.program)
	if cause := program.Unusable(); cause != nil {
		return cause
	}
	if failed := x.program.Failed(); len(failed) > 0 {
		return program.Peers()[failed[0]].Err()
	}
	if cause := x.ctx.Err(); cause != nil {
		return cause
	}
	return fmt.Errorf("%w: another member has left the call with an error", faults.ErrAborted)
}
