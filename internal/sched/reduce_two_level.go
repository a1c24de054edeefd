package sched

// Source: the node-aware reduction, as in MPICH.
// Restrictions: a commutative operator, or consecutive ranks on each host.
// Cost: the sum of its phases.
var reduceTwoLevelRow = Algorithm{
	ID: 28, Kind: Reduce, Name: "two-level", Splits: true, family: twoLevel,
	about: "A reduction within each host, then one among the leaders.",
	build: overHosts(Reduce, func(b *builder) { reduceOverHosts(b, Reduce) }),
}

// reduceOverHosts reduces within each host, and has the leaders finish with
// a collective of the given kind.
func reduceOverHosts(b *builder, kind Kind) {
	host := b.hostTeam()
	if host.rank != host.root {
		b.runOnHost(host, reduceDirect, reduceApart)
		return
	}
	leaders := b.leaderTeam()
	if host.size > 1 {
		if host.dst.Len < b.count {
			host.dst = b.scratch(b.count)
		}
		b.runOnHost(host, reduceDirect, reduceApart)
		leaders.src, leaders.dst = host.dst, host.dst
	}
	b.runCheapest(kind, leaders)
}
