package sched

// treeNode is a rank's place in a binary tree that reduces a vector segment by
// segment. Ranks to the left are lower, and ranks to the right higher.
type treeNode struct {
	parent   int
	children [2]int // left and right
	low, end int    // bound the ranks of its subtree
	src, dst Span   // dst may be empty except at the root
	segments int
	// Each child has room for two segments: one arrives while the other is combined.
	inboxes [2]Span
}

func (n *treeNode) reserve(b *builder) {
	for side, child := range n.children {
		if child != nobody {
			n.inboxes[side] = b.scratch(min(n.segments, 2) * ceilDiv(n.src.Len, n.segments))
		}
	}
}

func (n *treeNode) has(segment int) bool { return 0 <= segment && segment < n.segments }

func (n *treeNode) inbox(side, segment int) Span {
	return n.inboxes[side].sub(segment%2*ceilDiv(n.src.Len, n.segments), n.src.part(segment, n.segments).Len)
}

// collect starts receiving a segment from the children.
func (n *treeNode) collect(b *builder, segment int) {
	for side, child := range n.children {
		if child != nobody && n.has(segment) {
			b.recv(n.inbox(side, segment), child)
		}
	}
}

// passUp combines a collected segment and starts sending it to the parent.
// The root leaves it in dst.
func (n *treeNode) passUp(b *builder, segment int) {
	if !n.has(segment) {
		return
	}
	sum := b.contribution(n.src.part(segment, n.segments), b.rank)
	for side, child := range n.children {
		if child == nobody {
			continue
		}
		operand := n.inbox(side, segment)
		to := operand
		if n.parent == nobody {
			to = n.dst.part(segment, n.segments)
		}
		if side == 0 {
			sum = b.reduce(to, partial{operand, b.weigh(n.low, b.rank)}, sum)
		} else {
			sum = b.reduce(to, sum, partial{operand, b.weigh(b.rank+1, n.end)})
		}
	}
	if n.parent == nobody {
		b.copy(n.dst.part(segment, n.segments), sum.Span)
	} else {
		b.send(sum.Span, n.parent)
	}
}
