package sched

// Source: the combining tree of Yew, Tzeng and Lawrie, 1987.
// Restrictions: none.
var barrierTreeRow = Algorithm{
	ID: 2, Kind: Barrier, Name: "tree",
	about:  "Arrivals go up a 4-nomial tree and the release comes down, in 2(p−1) messages.",
	rounds: "2⌈log₄ p⌉", bytes: "0",
	build: barrierTree,
	cost:  func(s shape) Cost { return Cost{Rounds: 2 * knomialLevels(s.size)} },
}

func barrierTree(b *builder) {
	barrierArrive(b)
	bcastKnomial(b)
}

// barrierArrive ends at the root once every rank has begun it.
func barrierArrive(b *builder) {
	me := b.fromRoot()
	parent, width := treeParent(me, b.size, knomialRadix)
	for stride := 1; stride < width; stride *= knomialRadix {
		for child := me + stride; child < min(me+stride*knomialRadix, b.size); child += stride {
			b.recv(b.dst, b.member(child))
		}
		b.wait()
	}
	if parent != nobody {
		b.send(b.src, b.member(parent))
		b.wait()
	}
}
