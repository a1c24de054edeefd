package sched

// Source: Träff and Hunold, "Decomposing MPI collectives for exploiting multi-lane communication", 2020.
// Restrictions: a commutative operator, or consecutive ranks on each host.
// Cost: the sum of its phases.
var exscanMultiLaneRow = Algorithm{
	ID: 107, Kind: Exscan, Name: "multi-lane", Splits: true, family: multiLane,
	about:   "As for scan, with each result handed to the next rank.",
	build:   overHosts(Exscan, func(b *builder) { scanInLanes(b, Exscan) }),
	onHosts: scanInLanesTime,
}
