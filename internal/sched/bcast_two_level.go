package sched

// Source: the node-aware broadcast, as in MPICH.
// Restrictions: none. Cost: the sum of its phases.
var bcastTwoLevelRow = Algorithm{
	ID: 18, Kind: Bcast, Name: "two-level", Splits: true, family: twoLevel,
	about: "A broadcast among the leaders, then one within each host.",
	build: overHosts(Bcast, bcastTwoLevel),
}

func bcastTwoLevel(b *builder) {
	host := b.hostTeam()
	if host.rank == host.root {
		b.runCheapest(Bcast, b.leaderTeam())
	}
	b.runOnHost(host, bcastDirect, cheapestBcast)
}
