package sched

// Source: Träff and Hunold, "Decomposing MPI collectives for exploiting multi-lane communication", 2020.
// Restrictions: none. Cost: the sum of its phases.
var bcastMultiLaneRow = Algorithm{
	ID: 17, Kind: Bcast, Name: "multi-lane", Splits: true, family: multiLane,
	about:   "A scatter on the root's host, a broadcast of each slice in its lane, and an allgather within each host.",
	build:   overLanes(Bcast, bcastMultiLane),
	onHosts: func(s shape, m machine) int { return lanesTime(Bcast, s, m) },
}

func bcastMultiLane(b *builder) {
	host, root := b.hostTeam(), nobody
	if host.rootRank == b.root {
		root = host.root
		b.withEveryMember(host, func(to, from int) {
			if host.rank == root && to < b.lanes() {
				b.send(b.dst.part(to, b.lanes()), to)
			}
			if from == root && host.rank < b.lanes() {
				b.recv(b.dst.part(host.rank, b.lanes()), from)
			}
		})
	}
	if host.rank < b.lanes() {
		slice := b.dst.part(host.rank, b.lanes())
		b.runInLane(Bcast, slice, slice)
	}
	b.spreadFromLanes(host, root)
}
