package sched

import "math"

// Source: Träff and Hunold, "Decomposing MPI collectives for exploiting multi-lane communication", 2020.
// Restrictions: a commutative operator, or consecutive ranks on each host.
// Cost: the sum of its phases.
var scanMultiLaneRow = Algorithm{
	ID: 97, Kind: Scan, Name: "multi-lane", Splits: true, family: multiLane,
	about: "Each lane scans its slice within each host and then between hosts, and hands out the results. " +
		"Unless each host's ranks are consecutive, it is a flat one.",
	build:   overHosts(Scan, func(b *builder) { scanInLanes(b, Scan) }),
	onHosts: scanInLanesTime,
}

func scanInLanesTime(s shape, m machine) int {
	if !m.blocked {
		return math.MaxInt
	}
	return lanesTime(Exscan, s, m)
}

// scanInLanes is for Scan and Exscan.
func scanInLanes(b *builder, kind Kind) {
	if !b.placement.blocked {
		b.runCheapest(kind, b.task)
		return
	}
	host, firstHost := b.hostTeam(), b.placement.host[b.rank] == 0
	sums := b.collectOperands(host)
	below := b.scratch(sums.length) // the result of the hosts before this one
	result := func(member int) Span {
		switch {
		case kind == Scan:
			return sums.of(member)
		case member == 0:
			return below
		}
		return sums.of(member - 1)
	}
	takesResult := func(member int) bool { return kind == Scan || member > 0 || !firstHost }
	if host.rank < b.lanes() {
		b.copy(sums.of(host.rank), b.src.part(host.rank, b.lanes()))
		for member := 1; member < host.size; member++ {
			b.combine(sums.of(member), sums.of(member-1), sums.of(member))
		}
		b.runInLane(Exscan, below, sums.of(host.size-1))
		for member := range host.size {
			if sum := result(member); sum != below && !firstHost {
				b.combine(sum, below, sum)
			}
		}
		if takesResult(host.rank) {
			b.copy(b.dst.part(host.rank, b.lanes()), result(host.rank))
		}
	}
	b.withEveryMember(host, func(to, from int) {
		if from < b.lanes() && takesResult(host.rank) {
			b.recv(b.dst.part(from, b.lanes()), from)
		}
		if host.rank < b.lanes() && takesResult(to) {
			b.send(result(to), to)
		}
	})
}
