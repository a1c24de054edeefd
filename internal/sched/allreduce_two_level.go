package sched

// Source: the node-aware all-reduction, as in MPICH.
// Restrictions: a commutative operator, or consecutive ranks on each host.
// Cost: the sum of its phases.
var allreduceTwoLevelRow = Algorithm{
	ID: 38, Kind: Allreduce, Name: "two-level", Splits: true, family: twoLevel,
	about: "A reduction within each host, an allreduce among the leaders, and a broadcast within each host.",
	build: overHosts(Allreduce, allreduceTwoLevel),
}

func allreduceTwoLevel(b *builder) {
	reduceOverHosts(b, Allreduce)
	b.runOnHost(b.hostTeam(), bcastDirect, cheapestBcast)
}
