package core

import (
	"context"
	"errors"
	"fmt"
	"runtime/debug"
	"sync"
	"time"

	"github.com/troupe/troupe/faults"
	"github.com/troupe/troupe/internal/engine/calls"
	"github.com/troupe/troupe/internal/engine/mailbox"
	"github.com/troupe/troupe/internal/network/membership"
	"github.com/troupe/troupe/internal/network/transport"
)

// grace is how long a rank whose context has ended goes on delivering its last messages, and then the news of its end.
const grace = time.Second

var errRankDone = fmt.Errorf("%w: this rank has finished", faults.ErrClosed)

// Body is what a rank does.
type Body func(ctx context.Context, c *Comm) error

// Run runs a body on each communicator, and returns the ranks' errors, joined.
func Run(ctx context.Context, comms []*Comm, body Body) error {
	failures := make([]error, len(comms))
	var ranks sync.WaitGroup
	for i, c := range comms {
		ranks.Add(1)
		go c.Drive(ctx, body, func(err error) {
			failures[i] = err
			ranks.Done()
		})
	}
	ranks.Wait()
	return errors.Join(failures...)
}

// Drive runs a body on this goroutine, ends the rank however the body ends,
// and then calls done with nil or the rank's *faults.Error.
func (c *Comm) Drive(ctx context.Context, body Body, done func(error)) {
	r := c.self
	r.noteGoroutine()
	r.Enter()
	r.driven = true
	r.Leave()
	bodyCtx, release := r.bodyContext(ctx)
	failure := fmt.Errorf("%w: the body called runtime.Goexit", faults.ErrProcFailed)
	defer func() {
		switch reason := recover().(type) {
		case nil:
		case error:
			failure = fmt.Errorf("%w: panic: %w\n%s", faults.ErrProcFailed, reason, debug.Stack())
		default:
			failure = fmt.Errorf("%w: panic: %v\n%s", faults.ErrProcFailed, reason, debug.Stack())
		}
		r.cancelBody.Store(nil)
		early := held(c, func() bool { return r.ending != nil }) || r.failure.Load() != nil
		r.end(ctx, failure)
		release()
		if (early || failure == nil) && r.cause != nil && !errors.Is(failure, r.cause) {
			failure = r.cause // it had failed before the body returned
		}
		done(r.runError(failure))
	}()
	failure = body(bodyCtx, c)
}

func (r *Rank) runError(failure error) error {
	if own, ok := failure.(*faults.Error); failure == nil || ok && own != nil && own.Rank == r.member.ID.Rank { //nolint:errorlint // only an outermost one will do
		return failure
	}
	return &faults.Error{Op: "Run", Rank: r.member.ID.Rank, Peer: faults.None, Tag: faults.None, Err: failure}
}

// Abort revokes c and fails the rank.
func (c *Comm) Abort(cause error) {
	c.Revoke()
	c.self.endWith(hurried(), abortion(cause), faults.ProcsAborted)
}

func abortion(cause error) error {
	if cause == nil {
		return fmt.Errorf("%w: Abort was called", faults.ErrAborted)
	}
	return fmt.Errorf("%w: Abort was called: %w", faults.ErrAborted, cause)
}

// Kill fails the rank as a crash would. The mailbox must not be held.
func (c *Comm) Kill(ctx context.Context, cause error) { c.self.end(ctx, cause) }

// Ended is closed once the rank has finished or failed.
func (c *Comm) Ended() <-chan struct{} { return c.self.ended }

// end finishes the rank, or fails it if there is a cause. It takes the mailbox,
// and returns when the rank has ended, also on a later call.
func (r *Rank) end(ctx context.Context, cause error) { r.endWith(ctx, cause, faults.ProcsDead) }

func (r *Rank) endWith(ctx context.Context, cause error, event string) {
	w := r.world
	event, cause = r.causeOfEnd(ctx, cause, event)
	r.Enter()
	r.Bypassed = true // middleware could end this goroutine
	r.stopIncarnations(cause)
	if cause == nil && r.ending == nil {
		r.drainAll(ctx) // others may enter meanwhile, and fail the rank
		r.drainPipes(ctx)
	}
	if r.ending != nil {
		r.Leave()
		<-r.ended
		return
	}
	defer close(r.ended)
	r.outcome = membership.End{Fate: membership.Finished}
	if r.ending = errRankDone; cause != nil {
		r.outcome = membership.End{Fate: membership.Dead, Cause: membership.Summary(cause)}
		if r.ending = cause; event != faults.ProcsAborted {
			r.ending = failedBy(cause)
		}
		r.cause = r.ending
		w.job.Failing()
		w.node.Monitor.Raise(event, r.member, r.outcome.Cause)
	}
	r.calls.StopWatchdog()
	r.cancelContexts()
	r.closePorts()
	r.pipes.Close()
	r.closeLinks(ctx)
	r.Leave()

	ctx, cancel := r.lastContext(ctx) // afresh, since giving up on the links is news too
	defer cancel()
	_ = w.node.Monitor.Flush(ctx) // a process that doesn't hear in time finds this one gone
	r.Enter()
	r.cause = calls.JoinCauses(r.cause, r.lateMismatch())
	r.Close()
	r.Leave()
	r.Endpoint.ReleaseRoutes()
	r.endObservations(ctx)
	if event == faults.ProcsAborted {
		_ = w.bus.Flush(ctx) // the deadline is the point
	}
	if cause == nil && r.driven {
		cause = r.cause // there may be no caller to return it to
	}
	stopped := r.Dismiss(cause)
	if w.config.System == nil && r.Concurrent() {
		<-stopped
	}
	if w.living.Add(-1) == 0 {
		w.close(ctx)
	}
}

// closeLinks ends the rank's calls, and then tells the other ranks once they have all its messages.
func (r *Rank) closeLinks(ctx context.Context) {
	ctx, cancel := r.lastContext(ctx)
	defer cancel()
	comms := r.openComms()
	for _, c := range comms {
		c.stop(r.ending)
	}
	r.p2p.CancelDeposits(r.ending)
	r.calls.CancelAll(r.ending) // a closed communicator may still have a backlog
	var never mailbox.Signal
	idle := mailbox.When(func() bool { return r.calls.Empty() && r.Engine.Counters.Pending == 0 })
	if r.Await(ctx, &never, idle) != nil {
		r.abandonPeers(context.Cause(ctx))
		_ = r.Await(context.Background(), &never, idle)
	}
	if r.ending == errRankDone { //nolint:errorlint // a failure may wrap it
		r.reportUnseen()
	}
	for _, c := range comms {
		c.repeatNotices()
		c.release()
	}
	r.Endpoint.Finish(&r.outcome)
	if r.Await(ctx, &never, mailbox.When(r.Endpoint.Finished)) != nil {
		r.abandonPeers(context.Cause(ctx))
	}
}

// reportUnseen makes an error of a finishing rank's end if it has lost messages. If it ran out of time
// it fails too, since the receivers may still come for them, and would else take it to have sent no more.
func (r *Rank) reportUnseen() {
	lost := r.calls.TakeUnseen(func(*calls.Scope) bool { return true })
	r.cause = calls.JoinCauses(lost, r.cause)
	if lost != nil && r.gaveUp && r.outcome.Fate == membership.Finished {
		r.failLate()
	}
}

// failLate turns the finish that is under way into a failure, for the reason in r.cause.
func (r *Rank) failLate() {
	r.outcome = membership.End{Fate: membership.Dead, Cause: membership.Summary(r.cause)}
	r.world.node.Monitor.Raise(faults.ProcsDead, r.member, r.outcome.Cause)
}

// breakDown fails a rank, having given up on the links whose answers its end would await in vain.
func (r *Rank) breakDown(cause error) {
	lost := fmt.Errorf("%w: %w", faults.ErrProcFailed, cause)
	// A program that saw only its links fail would vote as a healthy member, and the others would find nobody to drop.
	r.failure.CompareAndSwap(nil, &failure{cause, faults.ProcsDead})
	for _, c := range r.openComms() {
		c.stop(failedBy(cause))
	}
	var neighbours []*Rank
	for peer := range r.Endpoint.Peers() {
		if !peer.Stranded() {
			continue
		}
		if peer.IsLocal() {
			neighbours = append(neighbours, r.world.ranks[peer.Member.ID.Rank-r.member.Process.First])
		} else {
			r.noteUndelivered(peer, lost)
			peer.Abandon(lost, &r.Engine)
		}
	}
	r.Engine.Report()
	go func() {
		for _, other := range neighbours {
			abandonEachOther(r, other, lost)
			go other.end(context.Background(), cause)
		}
		r.end(context.Background(), cause)
	}()
}

// abandonEachOther holds both mailboxes, since either rank may be copying a buffer that the other lent it before a swap.
func abandonEachOther(a, b *Rank, cause error) {
	if a.member.ID.Rank > b.member.ID.Rank {
		a, b = b, a
	}
	a.Enter()
	b.Enter()
	for r, other := range map[*Rank]*Rank{a: b, b: a} {
		peer := r.Endpoint.Peer(other.member)
		r.noteUndelivered(peer, cause)
		peer.Abandon(cause, &r.Engine)
	}
	b.Engine.Report()
	b.Leave()
	a.Engine.Report()
	a.Leave()
}

// abandonPeers gives up on other processes. A rank of this one may be reading a buffer, and always answers.
func (r *Rank) abandonPeers(cause error) {
	for peer := range r.Endpoint.Peers() {
		if !peer.IsLocal() || r.calls.Empty() || !r.world.config.Platform.SharesMemory() {
			r.noteUndelivered(peer, cause)
			peer.Abandon(r.ending, &r.Engine)
		}
	}
	r.Engine.Report()
}

// noteUndelivered makes a failure of a finishing rank that gives up on a link. Its peer would else take it to have sent no more.
func (r *Rank) noteUndelivered(peer *transport.Peer, cause error) {
	if r.outcome.Fate == membership.Finished && peer.Unconfirmed() {
		r.cause = calls.JoinCauses(r.cause, fmt.Errorf("rank %d has not confirmed this rank's last messages: %w", peer.Member.ID.Rank, cause))
		r.failLate()
	}
}

func withGrace(ctx context.Context) (context.Context, context.CancelFunc) {
	longer, cancel := context.WithCancelCause(context.WithoutCancel(ctx))
	timer := time.AfterFunc(time.Hour, func() { cancel(ctx.Err()) })
	stop := context.AfterFunc(ctx, func() { timer.Reset(grace) })
	return longer, func() {
		stop()
		timer.Stop()
		cancel(nil)
	}
}
