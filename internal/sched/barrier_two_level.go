package sched

// Source: the node-aware barrier, as in MPICH.
// Restrictions: none. Cost: the sum of its phases.
var barrierTwoLevelRow = Algorithm{
	ID: 8, Kind: Barrier, Name: "two-level", family: twoLevel,
	about: "Ranks report to their host's leader, the leaders meet, and each releases its host.",
	build: overHosts(Barrier, barrierTwoLevel),
}

func barrierTwoLevel(b *builder) {
	host := b.hostTeam()
	b.runOnHost(host, gatherDirect, barrierArrive)
	if host.rank == host.root {
		b.runCheapest(Barrier, b.leaderTeam())
	}
	b.runOnHost(host, bcastDirect, bcastKnomial)
}
