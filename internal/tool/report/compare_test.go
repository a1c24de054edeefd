package report

import (
	"bytes"
	"math/rand/v2"
	"reflect"
	"slices"
	"strings"
	"testing"
)

func TestRoundsKeepTheMedianRatioToTheFasterMPI(t *testing.T) {
	round := func(own, a, b float64) Result {
		return Result{Seconds: own, Low: own / 2, MPIs: []MPITiming{{Library: "A", Seconds: a}, {Library: "B", Seconds: b}}}
	}
	got := Median([]Result{round(9, 3, 9), round(1, 3, 2), round(4, 0.5, 1)})
	want := Result{Seconds: 4, Low: 0.5, High: 9, MPI: "B", MPISeconds: 2, Ratio: 1, MPIs: round(0, 3, 2).MPIs}
	if !reflect.DeepEqual(got, want) {
		t.Errorf("got %+v", got)
	}
}

func TestOnlyWhatNoiseCannotExplainIsSlower(t *testing.T) {
	steady, noisy := Result{Op: "bcast", Seconds: 10, High: 11}, Result{Op: "scan", Seconds: 10, High: 11}
	again := noisy // a second run in the same file
	again.High = 20
	baseline := NewBaseline([]Result{steady, noisy, again}, 0.2)
	for _, c := range []struct {
		now  Result
		want string
	}{
		{Result{Op: "bcast", Seconds: 12}, Within},
		{Result{Op: "bcast", Seconds: 30, Low: 12}, Noisy},
		{Result{Op: "bcast", Seconds: 13, Low: 12.5}, Slower},
		{Result{Op: "scan", Seconds: 19}, Noisy},
		{Result{Op: "scan", Seconds: 21}, Slower},
		{Result{Op: "bcast", Seconds: 99, Type: "uint8"}, ""},
		{Result{Op: "bcast", Seconds: 99, Netmod: "tcp"}, ""},
	} {
		if got := baseline.Judge(c.now); got.Verdict != c.want {
			t.Errorf("%+v, want %q", got, c.want)
		}
	}
}

// streams maps so many hosts, with 20% of noise. slow says which links take five times as long.
func streams(hosts int, slow func(from, to int) bool) (results []Result) {
	random := rand.New(rand.NewPCG(1, 2))
	for link := range hosts * hosts {
		from, to := link/hosts, link%hosts
		r := Result{Op: "stream", Netmod: "tcp", Ranks: hosts, Hosts: hosts, Bytes: 1e6, Map: true, Pair: &Pair{from, to, "node", "node"}}
		r.Seconds = 1 + random.Float64()/5
		if slow(from, to) {
			r.Seconds = 5
		}
		if from != to {
			results = append(results, r)
		}
	}
	return results
}

func TestMapNamesWhatIsSlow(t *testing.T) {
	for want, slow := range map[string]func(from, to int) bool{
		"": func(int, int) bool { return false },
		"the link from node (rank 1) to node (rank 3), at 0.200 MB/s.": func(from, to int) bool { return from == 1 && to == 3 },
		"every link of node (rank 2), at best 0.200 MB/s.":             func(from, to int) bool { return from == 2 || to == 2 },
		"every link to node (rank 0), at best 0.200 MB/s.":             func(_, to int) bool { return to == 0 },
	} {
		for _, hosts := range []int{4, mostColumns + 1} {
			var found []string
			text := format(t, "table", streams(hosts, slow))
			for line := range strings.Lines(text) {
				if finding, ok := strings.CutPrefix(strings.TrimSpace(line), "Slow: "); ok {
					found = append(found, finding)
				}
			}
			if strings.Join(found, "") != want || strings.Contains(text, "0.200*") != (want != "") {
				t.Errorf("want %q in\n%s", want, text)
			}
		}
	}
}

func TestHeatMapDarkensOnlyTheSlowLink(t *testing.T) {
	var svg bytes.Buffer
	if err := SVG(&svg, streams(4, func(from, to int) bool { return from == 1 && to == 3 })); err != nil {
		t.Fatal(err)
	}
	const darkest, inLegend = "#780A14", 1
	if dark := strings.Count(svg.String(), darkest); dark != inLegend+1 || !slices.Contains(texts(t, &svg), "0.200") {
		t.Errorf("%d shapes have the darkest shade, or the figure is missing", dark)
	}
}
