package sched

// machine is one guess at hosts that hold several ranks each. Its times are in units of the
// time that a host's link takes over one byte. They are integers, so that all ranks get the same.
type machine struct {
	*Placement
	latency int  // of a message between hosts
	eighths int  // the time for 8 bytes within a host
	oneHost bool // the ranks in question are all on one
}

// guesses spans the machines that are likely. Beside 10 Gbit/s, a copy within a host is some 8 times as fast as
// the network. Beside 100 Gbit/s it is a little slower than the network, on which a latency is worth more bytes too.
func guesses(p *Placement, latencyBytes int) [2]machine {
	return [...]machine{{Placement: p, latency: latencyBytes, eighths: 1}, {Placement: p, latency: 2 * latencyBytes, eighths: 10}}
}

// One latency between hosts is worth so many of these.
const (
	localLatencies  = 48  // latencies within a host
	furtherMessages = 256 // further messages of one rank, or on one host's link
)

// local is the time of some transfers within a host.
func (m machine) local(c Cost) int { return c.Rounds*m.latency/localLatencies + c.Bytes*m.eighths/8 }

// round is the time of a round of equal transfers, of which so many share the busiest host's link.
func (m machine) round(bytes, crossing int) int {
	within := m.local(Cost{1, bytes})
	if crossing == 0 || m.oneHost {
		return within
	}
	return max(within, m.latency+crossing*bytes+(crossing-1)*m.latency/furtherMessages)
}

// time estimates an algorithm. With no better estimate, every rank of a host is taken to use its link in every round.
func (m machine) time(row *Algorithm, s shape) int {
	switch {
	case row.family == twoLevel:
		return m.twoLevelTime(row.Kind, s)
	case row.family == multiLane, row.onHosts != nil && (m.blocked || m.oneHost):
		return row.onHosts(s, m)
	}
	return m.rounds(row.cost(s), m.largest)
}

// twoLevelTime is twoLevelCost, in which a rank's transfers within a host don't slow each other.
func (m machine) twoLevelTime(kind Kind, s shape) int {
	within, between := twoLevelCost(kind, s, m.Placement)
	m.oneHost = true
	phase := func(kind Kind, s shape) int {
		s = s.among(m.largest, 0)
		return m.time(cheapest(kind, s, DefaultLatencyBytes), s)
	}
	time := between.time(m.latency)
	switch kind {
	case Barrier:
		return time + m.local(within)
	case Allreduce:
		return time + phase(Reduce, s) + phase(Bcast, s)
	case Allgather:
		return time + m.round(s.blockBytes(), 0) + phase(Bcast, s.ofAllBlocks())
	}
	return time + phase(kind, s)
}

// rounds spreads a cost evenly over its rounds.
func (m machine) rounds(c Cost, crossing int) int {
	return c.Rounds * m.round(c.Bytes/c.Rounds, crossing)
}

// The estimates from here on are for consecutive ranks on each host.

// chainTime is chainCost. The first segment takes few hops between hosts, and the rest follow at their pace.
func chainTime(s shape, m machine) int {
	segments := s.segments()
	bytes, crossings := s.partBytes(segments), m.Hosts()-1
	if m.indexOnHost(s.root) > 0 {
		crossings++
	}
	return (segments-1+crossings)*m.round(bytes, 1) + max(s.size-1-crossings, 0)*m.round(bytes, 0)
}

// aligned reports whether groups of so many ranks, counted from the root, each lie within a host.
func (m machine) aligned(s shape, ranks int) bool {
	return m.largest%ranks == 0 && s.root%ranks == 0 && m.regular
}

// treeTime is for a binomial tree, in which bytes gives the length of a transfer over some distance.
func (m machine) treeTime(s shape, bytes func(distance int) int) (time int) {
	for distance := 1; distance < s.size; distance *= 2 {
		if m.aligned(s, 2*distance) {
			time += m.round(bytes(distance), 0)
		} else {
			time += m.round(bytes(distance), 1)
		}
	}
	return time
}

// binomialTime is logarithmicCost for a tree.
func binomialTime(s shape, m machine) int {
	return m.treeTime(s, func(int) int { return s.blockBytes() })
}

// subtreesTime is doublingCost for a tree.
func subtreesTime(s shape, m machine) int {
	return m.treeTime(s, func(distance int) int { return min(distance, s.size-distance) * s.blockBytes() })
}

// batchedTime is batchedCost, in which only the blocks of other hosts cross the root's link.
func batchedTime(s shape, m machine) int {
	return batchedCost(s).Rounds*m.latency + (s.size-len(m.RanksOn(m.host[s.root])))*s.blockBytes()
}

// shiftTime is for rounds in which each rank sends to the one 1, 2, 4… away.
func (m machine) shiftTime(s shape, bytes func(distance int) int) (time int) {
	for distance := 1; distance < s.size; distance *= 2 {
		time += m.round(bytes(distance), min(distance, m.largest))
	}
	return time
}

// shiftedVectorsTime is logarithmicCost for such rounds.
func shiftedVectorsTime(s shape, m machine) int {
	return m.shiftTime(s, func(int) int { return s.blockBytes() })
}

// shiftedBlocksTime is doublingCost for such rounds.
func shiftedBlocksTime(s shape, m machine) int {
	return m.shiftTime(s, func(distance int) int { return min(distance, s.size-distance) * s.blockBytes() })
}

// sampledHosts is how many hosts from each end stand for all, which keeps the choice quick.
const sampledHosts = 4

// cubeTime is for rounds in which the corners of a hypercube swap at distances 1, 2, 4…
func (m machine) cubeTime(s shape, bytes func(distance int) int) (time int) {
	cube := s.hypercube()
	for distance := 1; distance < cube.corners; distance *= 2 {
		time += m.round(bytes(distance), m.cubeCrossing(cube, distance, cube.corners))
	}
	return time
}

// cubeCrossing returns the most corners on one host whose peer at some distance is on another, among the first so many.
func (m machine) cubeCrossing(cube hypercube, distance, corners int) (crossing int) {
	firstCorner := func(host int) int { return min(m.starts[host]-min(m.starts[host]/2, cube.pairs), corners) }
	lowerBefore := func(corner int) int { return corner - hopping(corner, distance) } // corners whose peer is above them
	for i := range min(sampledHosts, ceilDiv(m.Hosts(), 2)) {
		for _, host := range [...]int{i, m.Hosts() - 1 - i} {
			first, end := firstCorner(host), firstCorner(host+1)
			swapsWithin := lowerBefore(max(end-distance, first)) - lowerBefore(first)
			crossing = max(crossing, end-first-2*swapsWithin)
		}
	}
	return crossing
}

// pairTime is pairCost.
func (m machine) pairTime(s shape, bytes int) int {
	switch {
	case s.hypercube().pairs == 0:
		return 0
	case m.regular && m.largest%2 == 0:
		return m.round(bytes, 0)
	}
	return m.round(bytes, 1)
}

// halvingTime is halvingCost.
func (m machine) halvingTime(s shape) int {
	return m.cubeTime(s, func(distance int) int { return s.partBytes(2 * distance) })
}

// cubeBlocksTime is for an allgather by recursive doubling, or the reverse.
func cubeBlocksTime(s shape, m machine) int {
	cube, block := s.hypercube(), s.blockBytes()
	swaps := m.cubeTime(s, func(distance int) int { return cube.first(distance) * block })
	return m.pairTime(s, block) + swaps + m.pairTime(s, s.size*block)
}
