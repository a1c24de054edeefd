package sched

import "math"

const (
	// DefaultLatencyBytes suits 10 Gbit/s links and 20 µs from host to host.
	DefaultLatencyBytes = 25_000
	// DefaultSegmentBytes is used when a call gives no SegmentBytes.
	DefaultSegmentBytes = 128 << 10

	// hostAdvantage is how many times faster a transfer is taken to be within a host than between two.
	hostAdvantage = 8
)

// Tuning describes the machine to [Select]. It must be the same on every rank.
type Tuning struct {
	// LatencyBytes is how many bytes a link moves in one message latency.
	// Zero stands for DefaultLatencyBytes.
	LatencyBytes int
	// Crowded says that ranks far outnumber cores. Rounds then don't run in
	// parallel, and the total number of messages counts instead.
	Crowded bool
}

// Select returns the algorithm with the least stated cost that can serve a
// call. It is the same on every rank, and never a direct one.
func Select(call *Call, t *Tuning) *Algorithm {
	s, latencyBytes, p := shapeOf(call), t.LatencyBytes, call.Placement
	if latencyBytes <= 0 {
		latencyBytes = DefaultLatencyBytes
	}
	if p != nil && (p.Hosts() == 1 || p.largest == 1) {
		p = nil // all links are alike
	}
	hierarchical := twoLevelRows[call.Kind]
	if p == nil || !hostsKeepOrder(call) {
		hierarchical = nil
	}
	if t.Crowded {
		if hierarchical != nil {
			return hierarchical
		}
		return fewestMessages(call.Kind, s, latencyBytes)
	}
	best, least := cheapest(call.Kind, s, latencyBytes, p)
	if hierarchical != nil {
		within, between := twoLevelCost(call.Kind, s, p)
		if within.time(latencyBytes)/hostAdvantage+between.time(latencyBytes) < least {
			return hierarchical
		}
	}
	return best
}

// cheapest returns the best flat algorithm and its time. With a placement, the
// ranks of a host share its link.
func cheapest(kind Kind, s shape, latencyBytes int, p *Placement) (best *Algorithm, least int) {
	least = math.MaxInt
	for _, row := range flatRows[kind] {
		if row.NeedsCommutative && !s.commutative {
			continue
		}
		if s.size == 1 {
			return row, 0
		}
		cost := row.cost(s)
		if p != nil && (!row.neighbourly || !p.blocked) {
			cost.Bytes *= p.largest
		}
		if time := cost.time(latencyBytes); time < least {
			best, least = row, time
		}
	}
	return best, least
}

// treeRows use the p−1 links of one tree, once or twice each.
var treeRows = [Kinds]*Algorithm{
	Barrier: &barrierTreeRow, Bcast: &bcastBinomialRow, Reduce: &reduceBinomialRow,
	Allreduce: &allreduceTreeRow, Allgather: &allgatherTreeRow, ReduceScatter: &reduceScatterTreeRow,
	Gather: &gatherLinearRow, Scatter: &scatterLinearRow, Scan: &scanLinearRow, Exscan: &exscanLinearRow,
}

func fewestMessages(kind Kind, s shape, latencyBytes int) *Algorithm {
	switch {
	case kind != Alltoall:
		return treeRows[kind]
	case bruckPays(s, latencyBytes):
		return &alltoallBruckRow
	}
	return &alltoallPairwiseRow
}

// bruckPays compares the two all-to-alls when every message costs a latency.
// Bruck's also packs and unpacks each byte that it sends.
func bruckPays(s shape, latencyBytes int) bool {
	cost := alltoallBruckCost(s)
	cost.Bytes *= 3
	return cost.time(latencyBytes) < roundRobinCost(s).time(latencyBytes)
}
