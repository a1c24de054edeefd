package sched

// Source: the linear pipeline, as in Open MPI.
// Restrictions: none.
var bcastRingRow = Algorithm{
	ID: 12, Kind: Bcast, Name: "ring", Splits: true,
	about:  "Segments pass from each rank to the next.",
	rounds: "S + p − 2", bytes: "(S + p − 2)·n/S",
	build: bcastRing, cost: chainCost,
	onHosts: chainTime,
}

func bcastRing(b *builder) {
	me := b.fromRoot()
	bcastPipeline(b, me-1, me+1, me+1)
}

// bcastPipeline passes each segment on while the next arrives. Nodes are
// numbered from the root, and children that don't exist are skipped.
func bcastPipeline(b *builder, parent, firstChild, lastChild int) {
	segments := b.segments()
	for segment := 0; segment <= segments; segment++ {
		if b.rank != b.root && segment < segments {
			b.recv(b.dst.part(segment, segments), b.member(parent))
		}
		for child := firstChild; segment > 0 && child <= min(lastChild, b.size-1); child++ {
			b.send(b.dst.part(segment-1, segments), b.member(child))
		}
		b.wait()
	}
}
