package sched

// Source: the binomial tree at a higher radix, as in MPICH and Open MPI.
// Restrictions: none.
var bcastKnomialRow = Algorithm{
	ID: 11, Kind: Bcast, Name: "knomial",
	about:  "Each rank that has the data sends to three more at once.",
	rounds: "K = ⌈log₄ p⌉", bytes: "(3(K−1) + ⌈p/4^(K−1)⌉ − 1)·n",
	build: bcastKnomial,
	cost: func(s shape) Cost {
		levels := knomialLevels(s.size)
		topChildren := (s.size - 1) >> (knomialBits * (levels - 1))
		return Cost{levels, ((knomialRadix-1)*(levels-1) + topChildren) * s.blockBytes()}
	},
	onHosts: func(s shape, m machine) (time int) {
		for stride := 1; stride < s.size; stride *= knomialRadix {
			children := min(knomialRadix-1, (s.size-1)/stride)
			switch {
			case m.aligned(s, knomialRadix*stride):
				children = 0
			case m.aligned(s, 2*stride): // the nearest shares its parent's host
				children--
			}
			time += m.round(s.blockBytes(), children)
		}
		return time
	},
}

const (
	knomialBits  = 2
	knomialRadix = 1 << knomialBits
)

func knomialLevels(size int) int { return (ceilLog2(size) + knomialBits - 1) / knomialBits }

func bcastKnomial(b *builder) { bcastByRadix(b, knomialRadix) }

// treeParent places a node in a k-nomial tree rooted at 0, whose radix is a
// power of two. Its subtree is the width nodes from itself on, as far as they exist.
func treeParent(node, size, radix int) (parent, width int) {
	for width = 1; width < size; width *= radix {
		if digit := node & (width*radix - 1); digit != 0 {
			return node - digit, width
		}
	}
	return nobody, width
}

func bcastByRadix(b *builder, radix int) {
	me := b.fromRoot()
	parent, width := treeParent(me, b.size, radix)
	if parent != nobody {
		b.recv(b.dst, b.member(parent))
		b.wait()
	}
	for stride := width / radix; stride > 0; stride /= radix {
		for child := me + stride; child < min(me+stride*radix, b.size); child += stride {
			b.send(b.dst, b.member(child))
		}
		b.wait() // the largest subtrees get the whole link first
	}
}
