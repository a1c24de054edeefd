package core

import (
	"context"
	"net"
	"os"
	"slices"

	"github.com/troupe/troupe/internal/callsite"
	"github.com/troupe/troupe/internal/engine/calls"
	"github.com/troupe/troupe/internal/jobdir"
	"github.com/troupe/troupe/internal/network/membership"
	"github.com/troupe/troupe/internal/status"
	"github.com/troupe/troupe/internal/timeline"
)

// JobStatus asks every process of c's world what its ranks are doing. It needs no mailbox.
func (c *Comm) JobStatus(ctx context.Context) (*status.Report, error) {
	calls.RequireContext(ctx)
	w := c.self.world
	self := w.node.Monitor.Self()
	others := slices.DeleteFunc(slices.Clone(c.self.first.processes), func(p *membership.Process) bool {
		return p == self || !slices.ContainsFunc(p.Members, func(m *membership.Member) bool { return m.Fate() == membership.Alive })
	})
	answers := status.Gather(ctx, len(others), status.Patience, func(ctx context.Context, i int) (status.Snapshot, error) {
		conn, err := w.node.AskStatus(ctx, others[i])
		if err != nil {
			return status.Snapshot{}, err
		}
		return status.Read(ctx, conn)
	})
	processes := []status.Process{{First: self.First, Ranks: self.Ranks, Answer: status.Answer[status.Snapshot]{Value: w.snapshot(ctx)}}}
	for i, p := range others {
		processes = append(processes, status.Process{First: p.First, Ranks: p.Ranks, Answer: answers[i]})
	}
	if err := ctx.Err(); err != nil {
		return nil, err
	}
	return status.NewReport(processes), nil
}

// describe answers another process's JobStatus.
func (w *World) describe(conn net.Conn) { w.snapshot(context.Background()).Write(conn) }

// snapshot describes this process's ranks. One whose mailbox stays held holds up no other.
func (w *World) snapshot(ctx context.Context) status.Snapshot {
	members := w.ranks[0].first.members
	snapshot := status.Snapshot{Size: len(members), Ended: listEnded(members)}
	living := slices.DeleteFunc(slices.Clone(w.ranks), func(r *Rank) bool { return r.member.Fate() != membership.Alive })
	var looks []status.Answer[look]
	if w.ranks[0].Concurrent() {
		looks = status.Gather(ctx, len(living), status.RankPatience, func(_ context.Context, i int) (look, error) {
			return living[i].look(living[i].locateWaiters()), nil
		})
	} else {
		for _, r := range living {
			looks = append(looks, status.Answer[look]{Value: r.look(nil)})
		}
	}
	wanted := map[uint64]bool{}
	for _, l := range looks {
		if l.Value.elsewhere != 0 {
			wanted[l.Value.elsewhere] = true
		}
	}
	var goroutines map[uint64]callsite.Goroutine
	if len(wanted) > 0 {
		goroutines = callsite.Goroutines(wanted)
	}
	for i, l := range looks {
		rank := status.Rank{State: status.Silent, Why: "the mailbox is held"}
		if l.Err == nil {
			rank = l.Value.complete(goroutines[l.Value.elsewhere])
		}
		rank.Rank, rank.PID = living[i].member.ID.Rank, os.Getpid()
		snapshot.Ranks = append(snapshot.Ranks, rank)
	}
	return snapshot
}

func listEnded(members []*membership.Member) (all []status.Ended) {
	places := map[membership.End]int{}
	for rank, member := range members {
		end := member.End()
		if end.Fate == membership.Alive {
			continue
		}
		if _, known := places[end]; !known {
			ended := status.Ended{State: status.Finished}
			if end.Fate.Failed() {
				ended = status.Ended{State: status.Failed, Why: end.Cause}
			}
			places[end], all = len(all), append(all, ended)
		}
		all[places[end]].Ranks = append(all[places[end]].Ranks, rank)
	}
	return all
}

// supervision is a world's part in troupe status and troupe run --trace.
type supervision struct {
	place       *jobdir.Place // nil outside troupe run
	stopServing func()        // nil unless it serves
}

// findSupervisor has the world traced, if troupe run asks for that. A simulated one is no part of the job.
func (w *World) findSupervisor() {
	if _, isReal := w.config.Platform.(System); !isReal || w.config.Stack != nil {
		return
	}
	w.supervision.place = jobdir.Find(w.config.Environ)
	if w.supervision.place == nil {
		return
	}
	log := w.supervision.place.NewLog(func(err error) { w.askedFor.Error("the trace lacks this process's later calls", "error", err) })
	if log == nil {
		return
	}
	w.config.Observers = append(slices.Clip(w.config.Observers), func(call calls.Record) {
		log.Add(timeline.Span{
			Op: call.Op, WorldRank: call.WorldRank, Start: call.Start, Duration: max(call.End.Sub(call.Start), 0),
			Details: timeline.Details{
				Comm: call.Comm, Rank: call.Rank, Peer: call.Peer, Tag: call.Tag, Bytes: call.Bytes,
				Algorithm: call.Algorithm, Nonblocking: call.Nonblocking, Error: timeline.ErrorText(call.Err),
			},
		})
	})
}

// markJoining shows troupe status that the process waits for the others, until unmark is called.
func (w *World) markJoining() (unmark func()) {
	if w.supervision.place == nil || !w.config.Launched {
		return func() {}
	}
	return w.supervision.place.MarkJoining()
}

// serveStatus answers troupe status from now on. The ranks must have their members.
func (w *World) serveStatus() {
	if w.supervision.place == nil {
		return
	}
	self := w.node.Monitor.Self()
	stop, err := w.supervision.place.Serve(w.job.ID, self.First, self.Ranks, func() status.Snapshot { return w.snapshot(context.Background()) })
	if err != nil {
		w.logger.Warn("troupe status can't reach this process", "error", err)
	}
	w.supervision.stopServing = stop
}
