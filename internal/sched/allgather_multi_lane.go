package sched

import "math"

// Source: Träff and Hunold, "Decomposing MPI collectives for exploiting multi-lane communication", 2020.
// Restrictions: none. Cost: the sum of its phases.
var allgatherMultiLaneRow = Algorithm{
	ID: 47, Kind: Allgather, Name: "multi-lane", family: multiLane,
	about: "A ring in each lane, whose ranks also pass each block on within their hosts. On unequal hosts it is `ring`.",
	build: overHosts(Allgather, allgatherMultiLane),
	onHosts: func(s shape, m machine) int {
		if !m.Uniform() {
			return math.MaxInt
		}
		within := m.exchangeTime(s.blockBytes())
		return (m.Hosts()-1)*max(m.round(s.blockBytes(), m.largest), within) + within
	},
}

func allgatherMultiLane(b *builder) {
	p := b.placement
	if !p.Uniform() {
		allgatherRing(b)
		return
	}
	host, hosts, lane := p.host[b.rank], p.Hosts(), p.indexOnHost(b.rank)
	team := b.hostTeam()
	rankBehind := func(steps, lane int) int { return p.RanksOn((host - steps + hosts) % hosts)[lane] }
	b.copy(b.block(b.dst, b.rank), b.src)
	for step := range hosts {
		held := b.block(b.dst, rankBehind(step, lane))
		if step < hosts-1 {
			b.send(held, rankBehind(-1, lane))
			b.recv(b.block(b.dst, rankBehind(step+1, lane)), rankBehind(1, lane))
		}
		b.withEveryMember(team, func(to, from int) {
			b.recv(b.block(b.dst, rankBehind(step, from)), from)
			b.send(held, to)
		})
	}
}
