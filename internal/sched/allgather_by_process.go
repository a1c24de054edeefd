package sched

// AllgatherByProcess is for Troupe's own use, and is in no table. Its Placement has
// processes for hosts, and the ranks of a process pass one Dst, so that memory doesn't
// grow with the square of their number. Only the leader touches it. It
// leaves each rank's block at that rank's [Placement.Position].
var AllgatherByProcess = &Algorithm{ID: 127, Kind: Allgather, Name: "by-process", Splits: true, build: allgatherByProcess}

func allgatherByProcess(b *builder) {
	p, process := b.placement, b.hostTeam()
	byProcess := sliced{memory: b.dst, total: b.dst.Len, parts: p.Hosts(), starts: p.starts, unit: b.count}
	process.dst = byProcess.one(p.host[b.rank])
	b.run(gatherBinomial, process)
	if process.rank == process.root {
		b.run(func(b *builder) { bruckAllgather(b, &byProcess) }, b.leaderTeam())
	}
	process.count, process.src, process.dst = 0, b.src.sub(0, 0), b.src.sub(0, 0)
	b.run(bcastKnomial, process)
}
