package sched

// A two-level algorithm runs one phase within each host, and one among the
// hosts' leaders. A host's leader is its lowest rank, or the root if it is there.

// hostTeam is the current task among the ranks of this host, rooted at their leader.
func (b *builder) hostTeam() task {
	p, t := b.placement, b.task
	host := p.host[b.rank]
	t.members = p.RanksOn(host)
	t.rank, t.size, t.root = p.indexOnHost(b.rank), len(t.members), 0
	if p.host[b.root] == host {
		t.root = p.indexOnHost(b.root)
	}
	t.rootRank = t.members[t.root]
	return t
}

// leaderTeam is the current task among the leaders, of which this rank is one.
func (b *builder) leaderTeam() task {
	p, t := b.placement, b.task
	t.members, t.rootRank, t.starts = p.leaders, b.root, p.starts
	t.rank, t.size, t.root = p.host[b.rank], p.Hosts(), p.host[b.root]
	return t
}

// runCheapest runs a phase by the flat algorithm that suits it.
func (b *builder) runCheapest(kind Kind, t task) {
	b.run(cheapest(kind, t.shape, DefaultLatencyBytes).build, t)
}

// runOnHost runs a phase among the ranks of a host: directly if they share memory, and else as it is told.
func (b *builder) runOnHost(host task, direct, apart func(*builder)) {
	if b.sharing != SharesNothing {
		b.run(direct, host)
	} else {
		b.run(apart, host)
	}
}

func cheapestBcast(b *builder) { b.runCheapest(Bcast, b.task) }

func reduceApart(b *builder) {
	if b.smallHost {
		reduceDirect(b)
	} else {
		b.runCheapest(Reduce, b.task)
	}
}

// overHosts makes an algorithm by hosts fall back on a flat one when no
// placement is known, since every rank is then a leader.
func overHosts(kind Kind, algorithm func(*builder)) func(*builder) {
	return func(b *builder) {
		if b.placement == nil {
			b.runCheapest(kind, b.task)
		} else {
			algorithm(b)
		}
	}
}

// phaseCost is the cost of runCheapest.
func phaseCost(kind Kind, s shape) Cost {
	if s.size == 1 {
		return Cost{}
	}
	return cheapest(kind, s, DefaultLatencyBytes).cost(s)
}

// twoLevelCost gives the phases within the fullest host, and the one among leaders.
func twoLevelCost(kind Kind, s shape, p *Placement) (within, between Cost) {
	host, leaders := s.among(p.largest, 0), s.among(p.Hosts(), p.host[s.root])
	switch kind {
	case Barrier:
		within = barrierTreeRow.cost(host)
	case Allreduce:
		within = phaseCost(Reduce, host).plus(phaseCost(Bcast, host))
	case Allgather:
		within = batchedCost(host).plus(phaseCost(Bcast, s.ofAllBlocks().among(p.largest, 0)))
		leaders.count *= p.largest
		return within, doublingCost(leaders)
	default:
		within = phaseCost(kind, host)
	}
	return within, phaseCost(kind, leaders)
}
