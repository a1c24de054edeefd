package workload

import (
	"errors"
	"fmt"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"

	"github.com/troupe/troupe/faults"
	"github.com/troupe/troupe/internal/sched"
)

func plan(ops, algorithms, sizes string) Plan {
	return Plan{Ops: strings.Fields(ops), Algorithms: strings.Fields(algorithms), Sizes: strings.Split(sizes, ",")}
}

func names(cases []Case) (names []string) {
	for _, c := range cases {
		name := fmt.Sprintf("%s:%s:%d", c.Name(), c.Algorithm, c.Bytes)
		if c.Type != Float32 || c.Operator != Sum || c.Pairs != 0 {
			name += fmt.Sprintf(":%v:%v:%d", c.Type, c.Operator, c.Pairs)
		}
		names = append(names, name)
	}
	return names
}

func list(text string) []string { return strings.Split(text, ",") }

func TestCases(t *testing.T) {
	for want, p := range map[string]Plan{
		"[pingpong:auto:8 pingpong:auto:65536 barrier:auto:0]":                                       plan("Ping-Pong,barrier pingpong", "", "64 KiB, 8,64k,"),
		"[bcast:ring:4 allreduce:ring:4 allgather:ring:4 reduce-scatter:ring:4]":                     plan("", "RING", "4"),
		"[stream:auto:4 scan:linear:4 scan:auto:4]":                                                  plan("stream scan", "linear auto Linear", "4"),
		"[bcast:auto:8 bcast:auto:16 barrier:auto:0 scan:auto:4 map:auto:4]":                         plan("bcast:16, 8 barrier scan,map", "", "4"),
		"[ialltoallv+keyed:auto:4 iallreduce+in-place+overlap:auto:4]":                               plan("IAllToAllV+Keyed allreduce+overlap+InPlace", "", "4"),
		"[stream:auto:8 bcast:auto:8 ibcast+keyed:auto:8]":                                           {Ops: list("stream,bcast"), Sizes: list("8"), Forms: list("plain, keyed+nonblocking,")},
		"[allgatherv:auto:8 alltoallv:auto:8 gatherv:auto:8 scatterv:auto:8 reduce-scatterv:auto:8]": {Sizes: list("8"), Forms: list("uneven")},
		"[barrier:auto:0 bcast:auto:8:float64:sum:0 bcast:auto:8:uint8:sum:0 reduce:auto:8:float64:avg:0]": {
			Ops: list("barrier,bcast,reduce"), Sizes: list("8"), Types: list("Double,uint8"), Operators: list("AVG"),
		},
		"[stream:auto:8 stream:auto:8:float32:sum:2 stream:auto:8:float32:sum:-1 scan:auto:8]": {
			Ops: list("stream,scan"), Sizes: list("8"), Pairs: list("All,1..2"),
		},
	} {
		if cases, err := p.Cases(); err != nil || fmt.Sprint(names(cases)) != want {
			t.Errorf("%+v gives %v, %v", p, names(cases), err)
		}
	}
}

func TestAllCoversTheTable(t *testing.T) {
	cases, err := plan("", "all", "8").Cases()
	if err != nil || len(cases) != len(sched.Table())+2 {
		t.Fatalf("%d cases, %v", len(cases), err)
	}
	for _, c := range cases {
		if again, err := NewCase(c.Name(), c.Algorithm, c.Bytes); again != c {
			t.Errorf("%v comes back as %v, %v", c, again, err)
		}
	}
}

func TestAllLeavesOutWhatTheSimulatorLacks(t *testing.T) {
	cases, err := Plan{Ops: list("scan:0"), Algorithms: list("auto,all,linear"), Simulated: true}.Cases()
	if got := names(cases); err != nil || len(got) != len(sched.Of(sched.Scan)) || got[0] != "scan:auto:0" || slices.Contains(got, "scan:direct:0") {
		t.Errorf("%v, %v", got, err)
	}
}

func TestMistakesAreNamed(t *testing.T) {
	for want, p := range map[string]Plan{
		`"alreduce"; choose from pingpong`: plan("alreduce", "", ""),
		"scan has no algorithm":            plan("bcast scan", "ring", ""),
		"choose from binomial":             plan("bcast", "ring rign", ""),
		"no collective has":                plan("", "rign", ""),
		"pingpong is not a collective, so": plan("pingpong", "ring", ""),
		"stream is not a collective":       {Ops: []string{"stream"}, Simulated: true},
		"lots":                             plan("", "", "8,lots"),
		"a size is from 0":                 plan("", "", "2048GiB"),
		"ends below its start":             plan("", "", "64k..8"),
		"its factor":                       plan("", "", "8..64:1"),
		"two dots":                         plan("", "", "8...64"),
		"below the 4 bytes":                plan("", "", "1..2"),
		"limit of 1000":                    plan("", "", "8..1T:1.01"),
		"the sizes of bcast":               plan("bcast:big", "", ""),
		"bcast has no uneven form":         plan("bcastv", "", ""),
		`no form is named "fast"`:          plan("bcast+fast", "", ""),
		"stream has no keyed form":         {Ops: list("bcast,stream"), Forms: list("keyed")},
		"only troupe bench":                {Ops: list("ibcast"), CollectivesOnly: true},
		"choose from float32":              {Types: list("int")},
		"is for reductions":                {Ops: list("bcast"), Operators: list("max")},
		"needs a floating-point":           {Types: list("int32"), Operators: list("avg"), Ops: list("reduce")},
		"--pairs is for":                   {Ops: list("bcast"), Pairs: list("2")},
		"--pairs: ":                        {Pairs: list("0")},
		"limit of 100000 cases":            {Sizes: list("8..1G:1.1"), Types: list("all"), Forms: list("all"), Algorithms: list("all")},
	} {
		if _, err := p.Cases(); !errors.Is(err, faults.ErrArgument) || !strings.Contains(err.Error(), want) {
			t.Errorf("want %q, got %v", want, err)
		}
	}
}

func TestRanges(t *testing.T) {
	for text, want := range map[string]string{
		"8..64":            "[8 16 32 64]",
		" 1 .. 1 kib : 8 ": "[8 64 512 1024]",
		"0..16,6":          "[0 4 6 8 16]",
		"8..100x4":         "[8 32 100]",
		"1.5k..3k*1.5":     "[1536 2304 3072]",
		"8..8":             "[8]",
	} {
		if got, err := series([]string{text}, 4, parseSize); err != nil || fmt.Sprint(got) != want {
			t.Errorf("%q gives %v, %v", text, got, err)
		}
	}
}

func FuzzPlan(f *testing.F) {
	f.Add("ialltoallv+keyed:8..1k:4,12 halo3d", "0..1T:16", "all")
	f.Add("map stream", "4", "in-place+overlap")
	f.Fuzz(func(t *testing.T, ops, sizes, forms string) {
		cases, err := Plan{Ops: strings.Fields(ops), Sizes: []string{sizes}, Forms: []string{forms}}.Cases()
		if (err == nil) == (cases == nil) || err != nil && !errors.Is(err, faults.ErrArgument) {
			t.Fatalf("%d cases, and %v", len(cases), err)
		}
		for _, c := range cases {
			if again, err := NewCase(c.Name(), c.Algorithm, c.Bytes); again != c || c.BufferBytes(1<<16) < 0 {
				t.Errorf("%+v comes back as %+v, %v", c, again, err)
			}
		}
	})
}

func TestPairsCrossHostsAndAreAsManyAsCanBe(t *testing.T) {
	if got := fmt.Sprint(Pairs(make([]int, 5)), Pairs([]int{0, 0, 1, 1})); got != "[[0 1] [2 3]] [[0 2] [1 3]]" {
		t.Errorf("got %s", got)
	}
	random := rand.New(rand.NewPCG(1, 2))
	for range 2000 {
		hostOf, onHost := []int{0, 1}, []int{1, 1, 0, 0}
		for range random.IntN(9) {
			host := min(random.IntN(len(onHost)), 1+random.IntN(3))
			hostOf = append(hostOf, host)
			onHost[host]++
		}
		pairs, used := Pairs(hostOf), map[int]bool{}
		for _, pair := range pairs {
			used[pair[0]], used[pair[1]] = true, true
			if hostOf[pair[0]] == hostOf[pair[1]] {
				t.Fatalf("on %v, the pair %v shares a host", hostOf, pair)
			}
		}
		if want := min(len(hostOf)/2, len(hostOf)-slices.Max(onHost)); len(pairs) != want || len(used) != 2*want {
			t.Fatalf("%v gives %v", hostOf, pairs)
		}
	}
}

func TestRates(t *testing.T) {
	for c, want := range map[Case][3]float64{
		{Op: PingPong}:                         {500, 500, 0},
		{Op: Stream}:                           {500, 500, 0.5},
		{Op: Bistream, Pairs: 2}:               {2000, 2000, 2},
		{Op: Halo2D}:                           {2000, 2000, 0},
		{Op: Halo3D}:                           {2700, 2700, 0},
		{Op: Op(sched.Bcast)}:                  {500, 500, 0},
		{Op: Op(sched.Allreduce)}:              {500, 750, 0},
		{Op: Op(sched.Alltoall)}:               {2000, 1500, 0},
		{Op: Op(sched.Alltoall), Form: Uneven}: {1500, 1125, 0},
	} {
		c.Bytes = 1000
		if algorithm, bus, messages := c.Rates(4, 2); [3]float64{algorithm, bus, messages} != want {
			t.Errorf("%s: %v, %v and %v, want %v", c.Describe(), algorithm, bus, messages, want)
		}
	}
}
