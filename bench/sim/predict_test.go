package sim

import (
	"context"
	"errors"
	"flag"
	"fmt"
	"math"
	"strings"
	"testing"

	"github.com/troupe/troupe/faults"
	"github.com/troupe/troupe/internal/sched"
)

var fullSweep = flag.Bool("full-sweep", false, "check the automatic choice on up to 1,024 ranks, and Run on every reference row, which takes minutes")

func predict(t testing.TB, platform Platform, c Collective) Prediction {
	t.Helper()
	prediction, err := Predict(t.Context(), platform, c)
	if err != nil {
		t.Fatal(err)
	}
	return prediction
}

type simGridRow struct {
	Collective
	text, platform string
	microseconds   float64
}

func simGridRows(t *testing.T) (rows []simGridRow) {
	for _, text := range strings.Split(strings.TrimSpace(readFixture(t, "smpirun.tsv")), "\n")[1:] {
		row := simGridRow{text: text}
		if _, err := fmt.Sscan(text, &row.platform, &row.Op, &row.Algorithm, new(string), &row.Ranks, &row.Bytes, &row.microseconds); err != nil {
			t.Fatal(err)
		}
		rows = append(rows, row)
	}
	return rows
}

func (row simGridRow) check(t *testing.T, seconds float64) {
	deviation := seconds*1e6/row.microseconds - 1
	t.Logf("%s\t%+.3f%%", row.text, 100*deviation)
	if math.Abs(deviation) > 0.01 {
		t.Errorf("%s: off by %+.1f%%", row.text, 100*deviation)
	}
}

func TestAgreesWithSimGrid(t *testing.T) {
	if testing.Short() {
		t.Skip("it checks only arithmetic, and takes seconds")
	}
	for _, row := range simGridRows(t) {
		row.check(t, predict(t, loadPlatform(t, row.platform), row.Collective).Seconds)
	}
}

func TestAutomaticChoiceIsNearTheBest(t *testing.T) {
	platform := loadPlatform(t, "flat.xml")
	ranks, lengths := []int{4, 5, 7, 9, 12, 16, 33, 100}, []int{8, 4 << 10, 32 << 10, 256 << 10, 2 << 20, 16 << 20}
	if testing.Short() {
		ranks = []int{4, 7, 12}
	}
	if *fullSweep {
		ranks = []int{4, 5, 6, 7, 8, 9, 12, 16, 17, 24, 32, 33, 48, 64, 65, 100, 128, 129, 200, 256, 384, 512, 1000, 1024}
		lengths = []int{8, 64, 512}
		for bytes := 2 << 10; bytes <= 64<<20; bytes *= 2 {
			lengths = append(lengths, bytes)
		}
	}
	for kind := range sched.Kinds {
		names, err := Algorithms(kind.String())
		if err != nil {
			t.Fatal(err)
		}
		for _, size := range ranks {
			t.Run(fmt.Sprint(kind, "/", size), func(t *testing.T) {
				worst := 0.0
				for _, bytes := range lengths {
					c := Collective{Op: kind.String(), Ranks: size, Bytes: bytes}
					chosen := predict(t, platform, c)
					for _, c.Algorithm = range names {
						if c.Algorithm == chosen.Algorithm || cannotBeat(t, platform, c, chosen.Seconds) {
							continue
						}
						excess := chosen.Seconds/predict(t, platform, c).Seconds - 1
						if worst = max(worst, excess); excess > 0.15 {
							t.Errorf("at %d bytes, %s takes %.0f%% longer than %s", bytes, chosen.Algorithm, 100*excess, c.Algorithm)
						}
					}
				}
				t.Logf("at worst %.1f%% behind", 100*worst)
			})
		}
	}
}

// Troupe can't tell these two machines apart, so one choice has to suit both.
func TestAutomaticChoiceOnHostsWithManyCores(t *testing.T) {
	platforms := []Platform{
		{Hosts: 64, Link: Link{1.25e9, 10e-6}, Loopback: Link{10e9, 1e-6}},
		{Hosts: 64, Link: Link{12.5e9, 2e-6}, Loopback: Link{Bandwidth: 10e9}},
	}
	shapes, lengths := [][2]int{{18, 6}}, []int{8, 32 << 10, 512 << 10, 25 << 20}
	if *fullSweep {
		shapes = [][2]int{{8, 4}, {16, 4}, {24, 2}, {24, 8}, {30, 6}, {32, 8}, {60, 8}, {64, 8}, {64, 32}, {84, 12}, {128, 16}, {256, 64}}
		lengths = []int{8, 512, 2 << 10, 8 << 10, 32 << 10, 128 << 10, 512 << 10, 2 << 20, 8 << 20, 25 << 20, 64 << 20}
	}
	var worstShort, worst float64
	check := func(platform Platform, c Collective) {
		chosen := predict(t, platform, c)
		names, _ := Algorithms(c.Op)
		for _, c.Algorithm = range names {
			excess := chosen.Seconds/predict(t, platform, c).Seconds - 1
			// The choice counts the work of each short message, and the simulator doesn't.
			if c.Bytes < 32<<10 && *fullSweep {
				worstShort = max(worstShort, excess)
				continue
			}
			worst = max(worst, excess)
			if excess > 0.15 {
				t.Errorf("%+v on %+v: %s takes %.0f%% longer", c, platform, chosen.Algorithm, 100*excess)
			}
		}
	}
	for _, platform := range platforms {
		platform.Cores = 8
		check(platform, Collective{Op: "allreduce", Ranks: 64, Bytes: 25 << 20})
		for _, shape := range shapes {
			platform.Cores = shape[1]
			for kind := range sched.Kinds {
				for _, bytes := range lengths {
					if src, dst := (sched.Call{Kind: kind, Size: shape[0], Count: bytes}).Lens(); max(src, dst) <= 256<<20 {
						check(platform, Collective{Op: kind.String(), Ranks: shape[0], Bytes: bytes})
					}
				}
			}
		}
	}
	t.Logf("at worst %.1f%% behind, and %.1f%% with short blocks", 100*worst, 100*worstShort)
}

// cannotBeat saves simulating an algorithm in which one rank, alone on the
// network, would already need the given time.
func cannotBeat(t *testing.T, platform Platform, c Collective, seconds float64) bool {
	call, err := c.call(&platform)
	if err != nil {
		t.Fatal(err)
	}
	w := scriptWriter{call: call}
	if w.algorithm, err = c.choose(&call); err != nil {
		t.Fatal(err)
	}
	w.write(0)
	var least float64
	bytes := map[bool]int{}
	for _, p := range w.postings {
		if bytes[p.sends] += p.bytes + envelopeBytes; p.endsRound {
			least += 2*platform.Link.LatencySeconds + float64(max(bytes[false], bytes[true]))/platform.Link.Bandwidth
			clear(bytes)
		}
	}
	return least >= seconds*(1-1e-9)
}

func TestPredictRefusals(t *testing.T) {
	platform := Platform{Hosts: 1 << 16, Link: Link{1e9, 1e-6}}
	for want, c := range map[string]Collective{
		"no collective": {Op: "sum", Ranks: 4},
		"no algorithm":  {Op: "bcast", Algorithm: "bruck", Ranks: 4},
		"shared memory": {Op: "bcast", Algorithm: "direct", Ranks: 4},
		"not 0":         {Op: "bcast"},
		"don't fit":     {Op: "bcast", Ranks: 1<<16 + 1},
		"negative":      {Op: "bcast", Ranks: 4, Bytes: -1},
		"4 TiB":         {Op: "bcast", Ranks: 4, Bytes: math.MaxInt},
		"segments":      {Op: "bcast", Algorithm: "ring", Ranks: 4, Bytes: 1 << 30, SegmentBytes: 8},
		"transfers":     {Op: "allgather", Algorithm: "ring", Ranks: 1 << 13},
		"at once":       {Op: "alltoall", Algorithm: "linear", Ranks: 1 << 12},
	} {
		if _, err := Predict(t.Context(), platform, c); !errors.Is(err, faults.ErrArgument) || !strings.Contains(err.Error(), want) {
			t.Errorf("want an error with %q, got %v", want, err)
		}
	}
}

func TestProgressAndCancellation(t *testing.T) {
	platform := loadPlatform(t, "flat.xml")
	var reports []int
	c := Collective{Op: "allgather", Algorithm: "ring", Ranks: 200, Progress: func(done, _ int) { reports = append(reports, done) }}
	if got := predict(t, platform, c); got.Transfers != 200*199 || len(reports) != 3 || reports[2] != got.Transfers {
		t.Errorf("got %+v with reports %v", got, reports)
	}
	ctx, cancel := context.WithCancel(t.Context())
	defer cancel()
	c.Progress = func(int, int) { cancel() }
	if _, err := Predict(ctx, platform, c); !errors.Is(err, context.Canceled) {
		t.Errorf("a cancelled prediction returned %v", err)
	}
}

func BenchmarkPredict(b *testing.B) {
	for _, c := range []struct {
		platform, op, algorithm string
		ranks                   int
	}{
		{"flat", "allreduce", "ring", 512},
		{"flat", "allreduce", "recursive-doubling", 8192},
		{"flat", "allreduce", "recursive-doubling", 65536},
		{"flat", "alltoall", "linear", 1024},
		{"backbone", "allreduce", "ring", 160},
		{"backbone", "allreduce", "ring", 500},
		{"backbone", "allreduce", "recursive-doubling", 60000},
		{"cores", "allreduce", "ring", 500},
		{"cores", "allreduce", "circulant", 1000},
		{"flat", "allreduce", "double-tree", 1000},
	} {
		b.Run(fmt.Sprintf("%s/%s/%s/%d", c.platform, c.op, c.algorithm, c.ranks), func(b *testing.B) {
			platform := loadPlatform(b, c.platform+".xml")
			platform.Hosts = c.ranks
			var got Prediction
			for b.Loop() {
				got = predict(b, platform, Collective{Op: c.op, Algorithm: c.algorithm, Ranks: c.ranks, Bytes: 1 << 20})
			}
			b.ReportMetric(float64(b.Elapsed().Nanoseconds())/float64(b.N*got.Transfers), "ns/transfer")
		})
	}
}
