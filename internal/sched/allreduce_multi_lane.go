package sched

// Source: Träff and Hunold, "Decomposing MPI collectives for exploiting multi-lane communication", 2020.
// Restrictions: a commutative operator, or consecutive ranks on each host.
// Cost: the sum of its phases.
var allreduceMultiLaneRow = Algorithm{
	ID: 37, Kind: Allreduce, Name: "multi-lane", Splits: true, family: multiLane,
	about:   "A reduce-scatter within each host, an allreduce of each slice in its lane, and an allgather within each host.",
	build:   overLanes(Allreduce, allreduceMultiLane),
	onHosts: func(s shape, m machine) int { return lanesTime(Allreduce, s, m) },
}

func allreduceMultiLane(b *builder) {
	host := b.hostTeam()
	reduceInLanes(b, host, Allreduce)
	b.spreadFromLanes(host, nobody)
}
