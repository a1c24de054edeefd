package transport

import (
	"slices"

	"github.com/troupe/troupe/internal/network/membership"
	"github.com/troupe/troupe/internal/sys"
)

// MeasureCrowding finds out whether the living processes of this host have enough CPUs to poll.
func (n *Node) MeasureCrowding() {
	neighbours := slices.DeleteFunc(n.Monitor.Living(), func(p *membership.Process) bool { return p.Host != n.config.Host })
	n.crowded.Store(isCrowded(n.card.Quotas, neighbours))
}

// isCrowded reports whether a host's processes run more ranks at once than they have CPUs,
// or than one of this process's quotas allows to those that share it.
func isCrowded(own []sys.Quota, processes []*membership.Process) bool {
	threads, cpus, sharing := 0, map[int]bool{}, map[uint64]int{}
	for _, process := range processes {
		threads += process.Threads
		for _, cpu := range process.CPUs {
			cpus[cpu] = true
		}
		for _, quota := range process.Quotas {
			sharing[quota.Cgroup] += process.Threads
		}
	}
	return threads > len(cpus) || slices.ContainsFunc(own, func(quota sys.Quota) bool { return float64(sharing[quota.Cgroup]) > quota.CPUs })
}
