package workload

import (
	"errors"
	"fmt"
	"strings"
	"testing"

	"github.com/troupe/troupe/faults"
	"github.com/troupe/troupe/internal/sched"
)

func plan(ops, algorithms, sizes string) Plan {
	return Plan{Ops: strings.Fields(ops), Algorithms: strings.Fields(algorithms), Sizes: strings.Split(sizes, ",")}
}

func TestCases(t *testing.T) {
	for want, p := range map[string]Plan{
		"[pingpong:auto:8 pingpong:auto:65536 barrier:auto:0]":                   plan("Ping-Pong,barrier pingpong", "", "64 KiB, 8,64k,"),
		"[bcast:ring:4 allreduce:ring:4 allgather:ring:4 reduce-scatter:ring:4]": plan("", "RING", "4"),
		"[stream:auto:4 scan:recursive-doubling:4 scan:linear:4 scan:direct:4]":  plan("stream scan", "all linear", "4"),
		"[scan:auto:0 scan:recursive-doubling:0 scan:linear:0]": {
			Ops: []string{"scan"}, Algorithms: []string{"auto", "all"}, Sizes: []string{"0"}, Simulated: true,
		},
	} {
		if cases, err := p.Cases(); err != nil || fmt.Sprint(cases) != want {
			t.Errorf("%+v gives %v, %v", p, cases, err)
		}
	}
}

func TestAllCoversTheTable(t *testing.T) {
	cases, err := plan("", "all", "8").Cases()
	if err != nil || len(cases) != len(sched.Table())+2 {
		t.Fatalf("%d cases, %v", len(cases), err)
	}
	for _, c := range cases {
		if again, err := ParseCase(c.String()); again != c {
			t.Errorf("%v comes back as %v, %v", c, again, err)
		}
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
	} {
		if _, err := p.Cases(); !errors.Is(err, faults.ErrArgument) || !strings.Contains(err.Error(), want) {
			t.Errorf("want %q, got %v", want, err)
		}
	}
}

func TestBandwidths(t *testing.T) {
	for op, want := range map[Op][2]float64{
		Stream: {500, 500}, Op(sched.Bcast): {500, 500}, Op(sched.Allreduce): {500, 750}, Op(sched.Alltoall): {2000, 1500},
	} {
		if algorithm, bus := op.Bandwidths(4, 1000, 2); [2]float64{algorithm, bus} != want {
			t.Errorf("%v: %v and %v, want %v", op, algorithm, bus, want)
		}
	}
}
