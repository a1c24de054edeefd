package core

import (
	"maps"
	"math/bits"
	"slices"
	"sync"
	"sync/atomic"

	"github.com/troupe/troupe/internal/network/membership"
	"github.com/troupe/troupe/internal/sched"
	"github.com/troupe/troupe/internal/sys"
)

// crowdedRanks in one process take turns on the CPUs of any machine. The
// number of CPUs plays no part, since a result's bits must not depend on it.
const crowdedRanks = 64

// familyID names a communicator. The children of one Split share a context, and differ in group.
type familyID struct{ context, group uint64 }

// mix derives an id that no other communicator has, but for a chance in 2⁶⁴.
func mix(parent, salt uint64) uint64 {
	for range 2 {
		high, low := bits.Mul64(parent^0x9e3779b97f4a7c15, 0xd6e8feb86659fd93)
		parent = bits.RotateLeft64(high^low, 29) + salt
	}
	return parent
}

// family is what this process's handles on one communicator share.
type family struct {
	id         familyID
	forming    sync.Once
	revokeTold atomic.Bool // the other processes have had the news from this one

	// Under World.mu.
	handles map[*Comm]struct{}
	revoked bool
	recent  []abortRecord
	splits  map[int64]*splitTable // of the Splits under way, by sequence number
	audit   *finalAudit           // nil until a member has reported

	shared roster
}

// roster is who is in a communicator. It never changes.
type roster struct {
	members   []*membership.Member
	rankOf    map[*membership.Member]int
	processes []*membership.Process
	placement *sched.Placement
	byProcess *sched.Placement // with processes for hosts
	crowded   bool
	direct    bool // direct algorithms are the automatic choice
	// sharing is what the members on this process's host share, by their settings.
	sharing sched.Sharing
	// unmappable says that one of them has no way to pass memory, although they need one.
	unmappable bool
	// takeTurns says that the members are in this process, and outnumber its threads.
	takeTurns bool
	smallHost bool // they are few enough for direct algorithms
}

func (w *World) join(id familyID, c *Comm) *family {
	w.mu.Lock()
	defer w.mu.Unlock()
	f := w.families[id]
	if f == nil {
		f = &family{id: id, handles: map[*Comm]struct{}{}, revoked: slices.Contains(w.revoked, id)}
		w.families[id] = f
	}
	f.handles[c] = struct{}{}
	c.scope.Revoked = f.revoked
	return f
}

func (w *World) leave(f *family, c *Comm) {
	w.mu.Lock()
	defer w.mu.Unlock()
	if delete(f.handles, c); len(f.handles) == 0 && w.families[f.id] == f {
		delete(w.families, f.id)
		if f.revoked {
			w.rememberRevoke(f.id)
		}
	}
}

// rememberRevoke is for a successor that is revoked before a rank has heard of the attempt that made it. mu must be held.
func (w *World) rememberRevoke(id familyID) {
	const kept = 64
	if !slices.Contains(w.revoked, id) {
		w.revoked = append(w.revoked[max(0, len(w.revoked)-kept+1):], id)
	}
}

// noticed takes another process's notice.
func (w *World) noticed(notice membership.Notice) {
	if notice.Report != nil {
		w.reported(&notice)
		return
	}
	id := familyID{notice.Context, notice.Group}
	w.mu.Lock()
	if notice.Revoke && w.families[id] == nil {
		w.rememberRevoke(id)
	}
	w.mu.Unlock()
	w.spread(notice)
}

// sortedHandles has a fixed order, so that a simulation repeats itself.
func (f *family) sortedHandles() []*Comm {
	return slices.SortedFunc(maps.Keys(f.handles), func(a, b *Comm) int { return a.self.member.ID.Rank - b.self.member.ID.Rank })
}

func (w *World) newRoster(members []*membership.Member) roster {
	r := roster{members: members, rankOf: make(map[*membership.Member]int, len(members))}
	hostOfRank, hosts, ranksIn := make([]int, len(members)), map[string]int{}, map[*membership.Process]int{}
	processOfRank, processes := make([]int, len(members)), map[*membership.Process]int{}
	for rank, member := range members {
		process := member.Process
		if ranksIn[process]++; ranksIn[process] == 1 {
			processes[process] = len(r.processes)
			r.processes = append(r.processes, process)
		}
		host := w.config.Platform.HostOf(member)
		if _, known := hosts[host]; !known {
			hosts[host] = len(hosts)
		}
		r.rankOf[member], hostOfRank[rank], processOfRank[rank] = rank, hosts[host], processes[process]
		r.crowded = r.crowded || ranksIn[process] > crowdedRanks && w.config.Platform.SharesMemory()
	}
	r.placement, r.byProcess = sched.NewPlacement(hostOfRank), sched.NewPlacement(processOfRank)
	w.findSharing(&r)
	r.direct = len(hosts) == 1 && r.sharing != sched.SharesNothing
	return r
}

func (w *World) findSharing(r *roster) {
	self, ranks, sharing, unmappable := w.node.Monitor.Self(), 0, sched.SharesAddresses, false
	for _, member := range r.members {
		process := member.Process
		if process.Host != self.Host {
			continue
		}
		ranks++
		socket := process.Socket
		if process == self {
			socket = w.node.Card().Socket // a world that began alone listens only since it met others
		}
		unmappable = unmappable || socket == ""
		switch {
		case isNetwork(process.Netmod), process != self && !sys.Supported:
			sharing = sched.SharesNothing
		case process != self, process.Netmod == "shm":
			sharing = min(sharing, sched.SharesMemory)
		}
	}
	r.smallHost = ranks <= w.settings.DirectMaxRanks && w.config.Platform.SharesMemory()
	if r.smallHost {
		r.takeTurns = sharing == sched.SharesAddresses && len(r.members) > w.boards.threads
		r.sharing, r.unmappable = sharing, unmappable && sharing == sched.SharesMemory
	}
}

func isNetwork(netmod string) bool { return netmod != "" && netmod != "inproc" && netmod != "shm" }
