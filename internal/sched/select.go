package sched

import "math"

const (
	// DefaultLatencyBytes suits 10 Gbit/s links and 20 µs from host to host.
	DefaultLatencyBytes = 25_000
	// DefaultSegmentBytes is used when a call gives no SegmentBytes.
	DefaultSegmentBytes = 128 << 10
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
	if t.Crowded {
		if row := twoLevelRows[call.Kind]; row != nil && p.mixed() && hostsKeepOrder(call) {
			return row
		}
		return fewestMessages(call.Kind, s, latencyBytes)
	}
	if p.mixed() {
		return safest(call, s, latencyBytes)
	}
	return cheapest(call.Kind, s, latencyBytes)
}

// cheapest returns the best flat algorithm where all links are alike.
func cheapest(kind Kind, s shape, latencyBytes int) (best *Algorithm) {
	least := math.MaxInt
	for _, row := range flatRows[kind] {
		if row.NeedsCommutative && !s.commutative {
			continue
		}
		if s.size == 1 {
			return row
		}
		if time := row.cost(s).time(latencyBytes); time < least {
			best, least = row, time
		}
	}
	return best
}

// safest chooses for several hosts with several ranks each. Nothing says how fast a host is beside its link, so
// it takes the algorithm that is least far behind the best one, on whichever of the guesses that is furthest.
func safest(call *Call, s shape, latencyBytes int) (best *Algorithm) {
	const mostRows = 10 // a kind has no more IDs
	machines, rows := guesses(call.Placement, latencyBytes), rowsByKind[call.Kind]
	var times [mostRows][len(machines)]float64
	var least [len(machines)]float64
	for guess, m := range machines {
		least[guess] = math.Inf(1)
		for i, row := range rows {
			times[i][guess] = math.Inf(1)
			if !row.Direct() && (s.commutative || !row.NeedsCommutative) && (!row.ByHosts() || hostsKeepOrder(call)) {
				times[i][guess] = float64(m.time(row, s))
			}
			least[guess] = min(least[guess], times[i][guess])
		}
	}
	leastBehind := math.Inf(1)
	for i, row := range rows {
		behind := 0.0
		for guess, time := range times[i] {
			behind = max(behind, time/max(least[guess], 1)) // every processor rounds a quotient alike
		}
		if row.family == twoLevel { // it wins a close call, since the estimates leave out shared memory
			behind /= 1.04
		}
		if behind < leastBehind {
			best, leastBehind = row, behind
		}
	}
	return best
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
