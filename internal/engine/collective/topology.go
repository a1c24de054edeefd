package collective

import (
	"slices"

	"github.com/troupe/troupe/internal/network/membership"
	"github.com/troupe/troupe/internal/sched"
	"github.com/troupe/troupe/internal/sys"
	"github.com/troupe/troupe/internal/vars"
)

// crowdedRanks in one process take turns on the CPUs of any machine. The
// number of CPUs plays no part, since a result's bits must not depend on it.
const crowdedRanks = 64

// Topology is where a communicator's members run, as far as that decides their plans. It never changes.
type Topology struct {
	Placement *sched.Placement
	ByProcess *sched.Placement // with processes for hosts

	crowded bool
	direct  bool // direct algorithms are the automatic choice
	// sharing is what the members on this process's host share, by their settings.
	sharing sched.Sharing
	// unmappable says that on some host, a process has no way to pass memory although it needs one.
	// No plan then counts on shared memory, on any host, so the ranks can compare this.
	unmappable bool
	// takeTurns says that the members are in this process, and outnumber its threads.
	takeTurns bool
	smallHost bool // those on this host are few enough for direct algorithms
}

// hostSummary is about a communicator's members on one host.
type hostSummary struct {
	ranks      int
	first      *membership.Process
	sharing    sched.Sharing
	unmappable bool
}

// TopologyOf works out the topology of a group. It needs no mailbox.
func (p *Process) TopologyOf(members []*membership.Member) *Topology {
	var t Topology
	var hosts []hostSummary
	hostOfRank, hostIndex := make([]int, len(members)), map[string]int{}
	processOfRank, processIndex := make([]int, len(members)), map[*membership.Process]int{}
	var ranksIn []int
	var sockets []string
	self, here := p.node.Monitor.Self(), 0
	for rank, member := range members {
		process, name := member.Process, p.hosts.HostOf(member)
		if _, known := processIndex[process]; !known {
			processIndex[process], ranksIn = len(ranksIn), append(ranksIn, 0)
			sockets = append(sockets, p.node.CardOf(process).Socket)
		}
		if _, known := hostIndex[name]; !known {
			hostIndex[name], hosts = len(hosts), append(hosts, hostSummary{first: process, sharing: sched.SharesAddresses})
		}
		hostOfRank[rank], processOfRank[rank] = hostIndex[name], processIndex[process]
		ranksIn[processOfRank[rank]]++
		hosts[hostOfRank[rank]].add(process, sockets[processOfRank[rank]])
		if process == self {
			here = hostOfRank[rank]
		}
	}
	t.Placement, t.ByProcess = sched.NewPlacement(hostOfRank), sched.NewPlacement(processOfRank)
	if !p.hosts.SharesMemory() {
		return &t
	}
	t.crowded = slices.Max(ranksIn) > crowdedRanks
	t.unmappable = slices.ContainsFunc(hosts, func(h hostSummary) bool {
		return h.unmappable && h.sharing == sched.SharesMemory && h.ranks <= p.directMaxRanks
	})
	t.smallHost = hosts[here].ranks <= p.directMaxRanks
	if t.smallHost {
		t.sharing = hosts[here].sharing
		t.takeTurns = t.sharing == sched.SharesAddresses && len(members) > p.boards.threads
	}
	t.direct = len(hosts) == 1 && t.sharing != sched.SharesNothing
	return &t
}

// add counts one more rank, of a process that passes memory over a socket.
func (h *hostSummary) add(process *membership.Process, socket string) {
	h.ranks++
	h.unmappable = h.unmappable || socket == ""
	switch medium := vars.MediumOf(process.Netmod); {
	case medium == vars.Streams, process != h.first && !sys.Supported:
		h.sharing = sched.SharesNothing
	case medium == vars.Memory, process != h.first:
		h.sharing = min(h.sharing, sched.SharesMemory)
	}
}
