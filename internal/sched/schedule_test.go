package sched

import (
	"fmt"
	"math/rand/v2"
	"testing"
)

func TestEverySchedule(t *testing.T) {
	mostRanks := 70
	if testing.Short() {
		mostRanks = 17
	}
	for _, row := range Table() {
		t.Run(row.Kind.String()+"/"+row.Name, func(t *testing.T) {
			t.Parallel()
			random := rand.New(rand.NewPCG(1, uint64(row.ID)))
			var world symbolicWorld
			for size := 1; size <= mostRanks; size++ {
				for _, call := range callsFor(row, size, random) {
					pattern := [...]uint64{0, ^uint64(0), random.Uint64()}[random.IntN(3)]
					inPlace := func(rank int) bool {
						return !call.Uneven && row.Kind != ReduceScatter && row.Kind != Scatter && row.Kind != Bcast && pattern>>(rank%64)&1 == 1
					}
					if err := prove(&world, row, call, inPlace); err != nil {
						t.Fatalf("%v\ncall %+v\nplacement %+v\nin place %b", err, call, call.Placement, pattern)
					}
				}
			}
		})
	}
}

// callsFor crosses the lengths that matter with random settings. Small worlds
// are cheap, so they get more.
func callsFor(row *Algorithm, size int, random *rand.Rand) (calls []Call) {
	counts := []int{0, 1, size - 1, size + 1, 2 * size, 4 << floorLog2(size)}
	if src, dst := (Call{Kind: row.Kind, Size: 2, Count: 1}).Lens(); max(src, dst) > 1 {
		counts = []int{0, 1, 3 + random.IntN(3)}
	}
	repeats := 1
	if size <= 17 {
		repeats = 6
	}
	for _, count := range counts {
		for range repeats {
			call := Call{Kind: row.Kind, Size: size, Count: count, Commutative: row.NeedsCommutative || random.IntN(2) == 0}
			call.Root = [...]int{0, size - 1, random.IntN(size), random.IntN(size)}[random.IntN(4)]
			call.ElementBytes = [...]int{8, 4096, 1 << 20}[random.IntN(3)] // sways the choices within direct algorithms and phases
			call.SegmentBytes = call.ElementBytes * [...]int{1 + count/16, 2 + count/8, max(count/2, 1), 1 << 10}[random.IntN(4)]
			call.Weighted = row.Kind != Scan && row.Kind != Exscan && random.IntN(2) == 0
			if row.family != flat {
				call.Sharing, call.Uneven = Sharing(random.IntN(3)), count == 1 && random.IntN(2) == 0
				call.SmallHost, call.TakeTurns = random.IntN(2) == 0, random.IntN(2) == 0
				call.ChunkBytes = call.SegmentBytes * (1 + random.IntN(size))
			}
			if row.ByHosts() {
				call.Placement = randomPlacement(size, random)
				call.Commutative = call.Commutative || !hostsKeepOrder(&call)
			}
			calls = append(calls, call)
		}
	}
	return calls
}

func randomPlacement(size int, random *rand.Rand) *Placement {
	hosts, layout := 1+random.IntN(min(size, 9)), random.IntN(9)
	if layout == 8 {
		return nil
	}
	labels := make([]int, size)
	for rank := 1; rank < size; rank++ {
		labels[rank] = [...]int{
			rank / hosts,                          // blocked
			labels[rank-1] - random.IntN(hosts)/3, // blocked and uneven
			rank % hosts,                          // interleaved
			random.IntN(hosts),                    // anyhow
		}[layout/2]
	}
	return NewPlacement(labels)
}

func prove(w *symbolicWorld, row *Algorithm, call Call, inPlace func(int) bool) error {
	if err := row.Check(&call); err != nil {
		return err
	}
	if err := w.run(row, call, inPlace); err != nil {
		return err
	}
	if w.widest > window && row != &alltoallLinearRow {
		return fmt.Errorf("starts %d transfers at once", w.widest)
	}
	if w.transfers < call.Size-1 {
		return fmt.Errorf("%d messages can't join all ranks", w.transfers)
	}
	for rank := range w.ranks {
		if err := checkResult(row, &w.ranks[rank], &w.ranks[0]); err != nil {
			return fmt.Errorf("rank %d: %w", rank, err)
		}
	}
	return checkCost(row, &call, w.cost())
}

func checkResult(row *Algorithm, r, rankZero *symbolicRank) error {
	call := r.call
	everyone, lower := ranksBelow(call.Size), ranksBelow(call.Rank)
	if !call.Kind.Rooted() && call.Kind != Scan && call.Kind != Exscan && r.heard != everyone {
		return fmt.Errorf("finishes having heard only from %b", r.heard)
	}
	if call.Kind == Exscan && call.Rank == 0 {
		return nil
	}
	for i, got := range r.memory[Dst] {
		ranks, index := everyone, i
		switch call.Kind {
		case Bcast:
			ranks = onlyRank(call.Root)
		case Allgather, Gather:
			ranks, index = onlyRank(i/call.Count), i%call.Count
		case Alltoall:
			ranks, index = onlyRank(i/call.Count), call.Rank*call.Count+i%call.Count
		case Scatter:
			ranks, index = onlyRank(call.Root), call.Rank*call.Count+i
		case ReduceScatter:
			index = call.Rank*call.Count + i
		case Scan:
			ranks = lower.with(onlyRank(call.Rank))
		case Exscan:
			ranks = lower
		}
		switch {
		case got.ranks != ranks || int(got.index) != index:
			return fmt.Errorf("element %d is element %d of ranks %b, not %d of %b", i, got.index, got.ranks, index, ranks)
		case !call.Kind.Reduces() && got.earlier != term{} && got.earlier != got.term:
			return fmt.Errorf("element %d has held another, which would spoil a block that the caller has sized", i)
		case got.shuffled && (!call.Commutative || !row.NeedsCommutative && !row.ByHosts()):
			return fmt.Errorf("element %d is out of rank order", i)
		case got.regrouped && row.Direct():
			return fmt.Errorf("element %d is not the left fold", i)
		case call.Kind == Allreduce && got.tree != rankZero.memory[Dst][i].tree:
			return fmt.Errorf("element %d has other bits than on rank 0", i)
		}
	}
	return nil
}

// checkCost demands the stated rounds, and the stated bytes where the block
// divides evenly. Elsewhere the stated bytes count each piece as the longest.
func checkCost(row *Algorithm, call *Call, got Cost) error {
	s := shapeOf(call)
	var stated Cost
	bounded := row.bounded
	switch p := call.Placement; {
	case s.size == 1:
	case row.family == flat:
		stated = row.cost(s)
	case row.family == twoLevel && p != nil && p.Uniform() && s.root == 0 && call.Sharing == SharesNothing && !call.SmallHost:
		within, between := twoLevelCost(row.Kind, s, p)
		stated, bounded = within.plus(between), true
	default:
		return nil
	}
	if got.Rounds > stated.Rounds || got.Bytes > stated.Bytes ||
		!bounded && (got.Rounds < stated.Rounds || got.Bytes < stated.Bytes && dividesEvenly(row, s)) {
		return fmt.Errorf("costs %+v, but states %+v; if it moves less where the count doesn't divide, list it in dividesEvenly", got, stated)
	}
	return nil
}

func dividesEvenly(row *Algorithm, s shape) bool {
	parts := 1
	switch row {
	case &bcastRingRow, &bcastBinaryTreeRow, &scanLinearRow, &exscanLinearRow:
		parts = s.segments()
	case &bcastScatterAllgatherRow, &allreduceCirculantRow:
		parts = s.size
	case &reduceScatterGatherRow, &allreduceRabenseifnerRow:
		parts = s.hypercube().corners
	case &allreduceRingRow:
		parts = s.size * ringPieces(ceilDiv(s.count, s.size), s.segment)
	case &reduceScatterRingRow:
		parts = ringPieces(s.count, s.segment)
	}
	return s.count%parts == 0
}

func TestProofRejectsWrongSchedules(t *testing.T) {
	for name, build := range map[string]func(*builder){
		"deadlock":  func(b *builder) { b.send(b.src, b.rank^1); b.wait(); b.recv(b.dst, b.rank^1) },
		"no result": func(b *builder) { b.send(b.src, b.rank^1); b.recv(b.dst, b.rank^1) },
		"busy span": func(b *builder) { b.send(b.src, b.rank^1); b.recv(b.dst, b.rank^1); b.combine(b.dst, b.src, b.dst) },
		"wrong order": func(b *builder) {
			b.send(b.src, b.rank^1)
			b.recv(b.dst, b.rank^1)
			b.wait()
			b.combine(b.dst, b.src, b.dst)
		},
		"wrong cost": allreduceTree,
	} {
		row := allreduceRecursiveDoublingRow
		row.build = build
		call := Call{Kind: Allreduce, Size: 2, Count: 3, ElementBytes: 8}
		if prove(new(symbolicWorld), &row, call, func(int) bool { return false }) == nil {
			t.Errorf("%s went unnoticed", name)
		}
	}
}

func TestBuildAllocatesNothing(t *testing.T) {
	placement := NewPlacement([]int{0, 1, 0, 2, 1, 1, 2, 0, 2, 2, 1})
	for _, row := range Table() {
		for _, count := range []int{1, 1 << 18} {
			var schedule Schedule
			allocations := testing.AllocsPerRun(3, func() {
				for rank := range 11 {
					call := Call{Kind: row.Kind, Rank: rank, Size: 11, Count: count, ElementBytes: 8, Commutative: true, Placement: placement}
					call.Sharing, call.ChunkBytes = Sharing(rank%3), 1<<18
					if found, _ := Lookup(row.Kind, row.Name); found != row || row.Check(&call) != nil || Select(&call, &Tuning{}) == nil {
						t.Fatalf("%v by %s can't be used", row.Kind, row.Name)
					}
					row.Build(&call, &schedule)
				}
			})
			if allocations != 0 {
				t.Errorf("%v by %s allocates %v times for %d elements", row.Kind, row.Name, allocations, count)
			}
		}
	}
}

func TestDirectSendsFewMessagesWithoutSharedMemory(t *testing.T) {
	const size = 128
	for kind := range Kinds {
		var world symbolicWorld
		call := Call{Kind: kind, Size: size, Count: 1, ElementBytes: 8}
		if err := prove(&world, &directRows[kind], call, func(int) bool { return false }); err != nil {
			t.Fatalf("%v: %v", kind, err)
		}
		if most := 2 * size * ceilLog2(size); world.transfers > most {
			t.Errorf("%v takes %d messages, want at most %d", kind, world.transfers, most)
		}
	}
}

func TestBruckAlltoallTakesFewSteps(t *testing.T) {
	var schedule Schedule
	alltoallBruckRow.Build(&Call{Kind: Alltoall, Rank: 333, Size: 1000, Count: 1, ElementBytes: 1}, &schedule)
	if steps, most := len(schedule.Steps), 5*ceilLog2(1000)+4; steps > most {
		t.Errorf("it takes %d steps, want at most %d", steps, most)
	}
}

func TestTwoLevelHalvesTrafficBetweenHosts(t *testing.T) {
	placement := NewPlacement([]int{0, 0, 0, 0, 1, 1, 1, 1, 2, 2, 2, 2})
	crossing := func(row *Algorithm, count int) (elements int) {
		var schedule Schedule
		for rank := range 12 {
			row.Build(&Call{Kind: Allreduce, Rank: rank, Size: 12, Count: count, ElementBytes: 8, Commutative: true, Placement: placement}, &schedule)
			for _, step := range schedule.Steps {
				if step.Action == Send && placement.HostOf(step.Peer) != placement.HostOf(rank) {
					elements += step.From.Len
				}
			}
		}
		return elements
	}
	for _, count := range []int{1, 1000, 1 << 20} {
		if got, flat := crossing(&allreduceTwoLevelRow, count), crossing(&allreduceRecursiveDoublingRow, count); 2*got > flat {
			t.Errorf("of %d elements, two-level sends %d between hosts and recursive doubling %d", count, got, flat)
		}
	}
}

func BenchmarkSelectAndBuild(b *testing.B) {
	for _, size := range []int{4, 1000} {
		call := Call{Kind: Allreduce, Size: size, Count: 1, ElementBytes: 8, Commutative: true}
		b.Run(fmt.Sprint("select/", size), func(b *testing.B) {
			for b.Loop() {
				Select(&call, &Tuning{})
			}
		})
		b.Run(fmt.Sprint("select-on-hosts/", size), func(b *testing.B) {
			hosts, placed := make([]int, size), call
			for rank := range hosts {
				hosts[rank] = rank / 2
			}
			placed.Placement = NewPlacement(hosts)
			for b.Loop() {
				Select(&placed, &Tuning{})
			}
		})
		b.Run(fmt.Sprint("build/", size), func(b *testing.B) {
			var schedule Schedule
			for b.Loop() {
				allreduceRecursiveDoublingRow.Build(&call, &schedule)
			}
		})
	}
}

func TestFixedAlgorithmsSuitAnyCall(t *testing.T) {
	for kind := range Kinds {
		if row := Fixed(kind); row == nil || row.Kind != kind || row.NeedsCommutative || row.Direct() || row.TwoLevel() {
			t.Errorf("%v has %v", kind, row)
		}
	}
}
