package sched

// Source: the basic linear scatter, as in Open MPI.
// Restrictions: none.
var scatterLinearRow = Algorithm{
	ID: 70, Kind: Scatter, Name: "linear",
	about:  "The root sends to 64 ranks at a time.",
	rounds: "⌈(p−1)/64⌉", bytes: "(p−1)·n",
	build: scatterLinear, cost: batchedCost,
	onHosts: batchedTime,
}

func scatterLinear(b *builder) {
	if b.rank != b.root {
		b.recv(b.dst, b.root)
		return
	}
	for peer := range b.size {
		if peer != b.root {
			b.waitIfFull()
			b.send(b.block(b.src, peer), peer)
		}
	}
	b.copy(b.dst, b.block(b.src, b.root))
}
