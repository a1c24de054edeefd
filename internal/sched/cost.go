package sched

import "math/bits"

// Cost describes the longest chain of transfers through a collective, when no
// send starts before its receive. Transfers that a rank starts together share
// its link, so each counts for the bytes of all.
type Cost struct {
	Rounds int // message latencies
	Bytes  int
}

func (c Cost) plus(d Cost) Cost { return Cost{c.Rounds + d.Rounds, c.Bytes + d.Bytes} }

// time is the cost in units of the time that a link takes over one byte.
func (c Cost) time(latencyBytes int) int { return c.Rounds*latencyBytes + c.Bytes }

// shape is the part of a call on which all ranks agree.
type shape struct {
	size, root   int
	count        int // elements in a block
	elementBytes int
	segment      int // elements
	commutative  bool
}

func shapeOf(call *Call) shape {
	s := shape{size: call.Size, count: call.Count, elementBytes: max(call.ElementBytes, 1), commutative: call.Commutative}
	if call.Kind.Rooted() {
		s.root = call.Root
	}
	if call.Kind == Barrier {
		s.count = 0
	}
	segmentBytes := call.SegmentBytes
	if segmentBytes <= 0 {
		segmentBytes = DefaultSegmentBytes
	}
	s.segment = max(segmentBytes/s.elementBytes, 1)
	return s
}

func (s shape) blockBytes() int { return s.count * s.elementBytes }

// partBytes is the length of the longest of a block's equal parts.
func (s shape) partBytes(parts int) int { return ceilDiv(s.count, parts) * s.elementBytes }

// segments is how many pieces a pipeline makes of a block. An empty block is one.
func (s shape) segments() int { return max(ceilDiv(s.count, s.segment), 1) }

// among is the same call in a team of another size.
func (s shape) among(size, root int) shape {
	s.size, s.root = size, root
	return s
}

// ofAllBlocks is the same call with every rank's block joined into one.
func (s shape) ofAllBlocks() shape {
	s.count *= s.size
	return s
}

// logarithmicCost is that of moving a whole block in each of L rounds.
func logarithmicCost(s shape) Cost { return Cost{ceilLog2(s.size), ceilLog2(s.size) * s.blockBytes()} }

// doublingCost is that of moving every other rank's block in L rounds.
func doublingCost(s shape) Cost { return Cost{ceilLog2(s.size), (s.size - 1) * s.blockBytes()} }

// roundRobinCost is that of moving every other rank's block, one a round.
func roundRobinCost(s shape) Cost { return Cost{s.size - 1, (s.size - 1) * s.blockBytes()} }

// batchedCost is that of moving every other rank's block, a window at a time.
func batchedCost(s shape) Cost { return Cost{ceilDiv(s.size-1, window), (s.size - 1) * s.blockBytes()} }

// chainCost is that of passing a block's segments through every rank in turn.
func chainCost(s shape) Cost {
	segments := s.segments()
	rounds := segments + s.size - 2
	return Cost{rounds, rounds * s.partBytes(segments)}
}

func ceilDiv(a, b int) int {
	if a <= b { // the usual case for short calls, where a division is much of the cost of choosing
		return min(a, 1)
	}
	return (a-1)/b + 1
}

func ceilLog2(n int) int  { return bits.Len(uint(n - 1)) }
func floorLog2(n int) int { return bits.Len(uint(n)) - 1 }
