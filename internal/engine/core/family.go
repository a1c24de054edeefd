package core

import (
	"maps"
	"slices"
	"sync"
	"sync/atomic"

	"github.com/troupe/troupe/internal/engine/collective"
	"github.com/troupe/troupe/internal/network/membership"
)

// familyID names a communicator. The children of one Split share a context, and differ in group.
type familyID struct{ context, group uint64 }

// family is what this process's handles on one communicator share.
type family struct {
	id          familyID
	forming     sync.Once
	revokeTold  atomic.Bool // the other processes have had the news from this one
	failureTold atomic.Bool // likewise, that an attempt of Retry has failed

	// Under World.mu.
	handles       map[*Comm]struct{}
	revoked       bool
	attemptFailed bool
	recent        []abortRecord
	splits        map[int64]*splitTable // of the Splits under way, by sequence number
	audit         *finalAudit           // nil until a member has reported

	shared roster
}

// roster is who is in a communicator. It never changes.
type roster struct {
	members   []*membership.Member
	rankOf    map[*membership.Member]int
	processes []*membership.Process
	topology  *collective.Topology
}

func (w *World) join(id familyID, c *Comm) *family {
	w.mu.Lock()
	defer w.mu.Unlock()
	f := w.families[id]
	if f == nil {
		f = &family{id: id, handles: map[*Comm]struct{}{}, attemptFailed: slices.Contains(w.revoked, revocation{id, true})}
		f.revoked = f.attemptFailed || slices.Contains(w.revoked, revocation{id, false})
		w.families[id] = f
	}
	f.handles[c] = struct{}{}
	c.scope.Revoked, c.step.failed = f.revoked, f.attemptFailed
	return f
}

func (w *World) leave(f *family, c *Comm) {
	w.mu.Lock()
	defer w.mu.Unlock()
	if delete(f.handles, c); len(f.handles) == 0 && w.families[f.id] == f {
		delete(w.families, f.id)
		if f.revoked {
			w.rememberRevoke(revocation{f.id, f.attemptFailed})
		}
	}
}

// revocation is the news that a communicator is revoked.
type revocation struct {
	id            familyID
	attemptFailed bool
}

// rememberRevoke is for a successor that is revoked before a rank has heard of the attempt that made it. mu must be held.
func (w *World) rememberRevoke(news revocation) {
	const kept = 64
	if !slices.Contains(w.revoked, news) {
		w.revoked = append(w.revoked[max(0, len(w.revoked)-kept+1):], news)
	}
}

// sortedHandles has a fixed order, so that a simulation repeats itself.
func (f *family) sortedHandles() []*Comm {
	return slices.SortedFunc(maps.Keys(f.handles), func(a, b *Comm) int { return a.self.member.ID.Rank - b.self.member.ID.Rank })
}

func (w *World) newRoster(members []*membership.Member) roster {
	r := roster{members: members, rankOf: make(map[*membership.Member]int, len(members)), topology: w.collectives.TopologyOf(members)}
	for rank, member := range members {
		r.rankOf[member] = rank
		if r.topology.ByProcess.HostOf(rank) == len(r.processes) {
			r.processes = append(r.processes, member.Process)
		}
	}
	return r
}
