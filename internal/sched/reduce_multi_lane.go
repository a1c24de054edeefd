package sched

// Source: Träff and Hunold, "Decomposing MPI collectives for exploiting multi-lane communication", 2020.
// Restrictions: a commutative operator, or consecutive ranks on each host.
// Cost: the sum of its phases.
var reduceMultiLaneRow = Algorithm{
	ID: 27, Kind: Reduce, Name: "multi-lane", Splits: true, family: multiLane,
	about:   "A reduce-scatter within each host, a reduction of each slice in its lane, and a gather on the root's host.",
	build:   overLanes(Reduce, reduceMultiLane),
	onHosts: func(s shape, m machine) int { return lanesTime(Reduce, s, m) },
}

func reduceMultiLane(b *builder) {
	host := b.hostTeam()
	slice := reduceInLanes(b, host, Reduce)
	if host.rootRank != b.root {
		return
	}
	b.withEveryMember(host, func(to, from int) {
		if host.rank == host.root && from < b.lanes() {
			b.recv(b.dst.part(from, b.lanes()), from)
		}
		if to == host.root && host.rank < b.lanes() {
			b.send(slice, to)
		}
	})
}
