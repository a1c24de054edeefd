package sched

// Source: the basic linear gather, as in Open MPI.
// Restrictions: none.
var gatherLinearRow = Algorithm{
	ID: 60, Kind: Gather, Name: "linear",
	about:  "The root receives from 64 ranks at a time.",
	rounds: "⌈(p−1)/64⌉", bytes: "(p−1)·n",
	build: gatherLinear, cost: batchedCost,
	onHosts: batchedTime,
}

// gatherLinear also serves for the unequal slices of a vector.
func gatherLinear(b *builder) {
	if b.rank != b.root {
		b.send(b.src, b.root)
		return
	}
	for peer := range b.size {
		if peer != b.root {
			b.waitIfFull()
			b.recv(b.dst.part(peer, b.size), peer)
		}
	}
	b.copy(b.dst.part(b.root, b.size), b.src)
}
