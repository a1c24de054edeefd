package sched

// Source: Träff, "Efficient allgather for regular SMP-clusters", 2006.
// Restrictions: none. Cost: the sum of its phases.
var allgatherTwoLevelRow = Algorithm{
	ID: 48, Kind: Allgather, Name: "two-level", Splits: true, family: twoLevel,
	about: "A gather within each host, `bruck` among the leaders, and a broadcast within each host.",
	build: overHosts(Allgather, allgatherTwoLevel),
}

func allgatherTwoLevel(b *builder) {
	host := b.hostTeam()
	if host.rank == host.root {
		allgatherAsLeader(b, host)
	} else {
		b.runOnHost(host, gatherDirect, gatherLinear)
	}
	host.count = b.dst.Len
	b.runOnHost(host, bcastDirect, cheapestBcast)
}

// allgatherAsLeader collects the blocks host after host, so that a host's share
// is one message, and then puts them in rank order.
func allgatherAsLeader(b *builder, host task) {
	p := b.placement
	byHost := sliced{memory: b.dst, total: b.dst.Len, parts: p.Hosts(), starts: p.starts, unit: b.count}
	if !p.blocked {
		byHost.memory = b.scratch(b.dst.Len)
	}
	host.dst = byHost.one(p.host[b.rank])
	b.runOnHost(host, gatherDirect, gatherLinear)
	b.run(func(b *builder) { bruckAllgather(b, &byHost) }, b.leaderTeam())
	for position, rank := range p.ranks {
		b.copy(b.block(b.dst, rank), b.block(byHost.memory, position))
	}
}
