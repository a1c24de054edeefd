package sched

import (
	"errors"
	"flag"
	"fmt"
	"math/rand/v2"
	"os"
	"reflect"
	"strings"
	"testing"

	"github.com/troupe/troupe/faults"
)

var update = flag.Bool("update", false, "rewrite the catalogue of algorithms")

func TestNamesAndIDs(t *testing.T) {
	for _, row := range Table() {
		if row.ID == 0 || ByID(row.ID) != row {
			t.Errorf("%v by %s doesn't have ID %d to itself", row.Kind, row.Name, row.ID)
		}
		typed := " " + strings.ToUpper(strings.ReplaceAll(row.Name, "-", "_")) + "\r\n"
		if found, err := Lookup(row.Kind, typed); found != row {
			t.Errorf("Lookup(%v, %q): %v", row.Kind, typed, err)
		}
		if kind, err := ParseKind(strings.ToUpper(row.Kind.String())); kind != row.Kind || err != nil {
			t.Errorf("ParseKind(%v) = %v, %v", row.Kind, kind, err)
		}
	}
	for _, name := range []string{"", "rin", "rings", "bruck"} {
		_, err := Lookup(Allreduce, name)
		for _, row := range Of(Allreduce) {
			if !errors.Is(err, faults.ErrArgument) || !strings.Contains(err.Error(), row.Name) {
				t.Errorf("Lookup(%q) doesn't offer %q: %v", name, row.Name, err)
			}
		}
		if _, err := ParseKind(name); !errors.Is(err, faults.ErrArgument) {
			t.Errorf("ParseKind(%q): %v", name, err)
		}
	}
}

func TestCheckNamesTheRestriction(t *testing.T) {
	interleaved := NewPlacement([]int{0, 1, 0, 1})
	for _, c := range []struct {
		row  *Algorithm
		call Call
		want string
	}{
		{&reduceScatterRingRow, Call{Kind: ReduceScatter, Size: 4}, "commutative"},
		{&allreduceTwoLevelRow, Call{Kind: Allreduce, Size: 4, Placement: interleaved}, "consecutive"},
		{&allreduceTwoLevelRow, Call{Kind: Allreduce, Size: 5, Placement: interleaved}, "placement"},
		{&bcastRingRow, Call{Kind: Bcast, Size: 4, Root: 4}, "root 4"},
		{&bcastRingRow, Call{Kind: Reduce, Size: 4}, "not reduce"},
	} {
		if err := c.row.Check(&c.call); !errors.Is(err, faults.ErrArgument) || !strings.Contains(err.Error(), c.want) {
			t.Errorf("want an error with %q, got %v", c.want, err)
		}
	}
}

func TestPlacement(t *testing.T) {
	p := NewPlacement([]int{7, -2, 7, 40, -2})
	got := []any{p.Hosts(), p.HostOf(3), p.RanksOn(0), p.RanksOn(1), p.Uniform(), p.Blocked()}
	if want := []any{3, 2, []int{0, 2}, []int{1, 4}, false, false}; !reflect.DeepEqual(got, want) {
		t.Errorf("got %v, want %v", got, want)
	}
	if p := NewPlacement([]int{5, 5, 1, 1}); !p.Uniform() || !p.Blocked() {
		t.Error("two hosts of two consecutive ranks should be uniform and blocked")
	}
}

func TestSelectSuitsTheCallOnEveryRank(t *testing.T) {
	random := rand.New(rand.NewPCG(2, 0))
	var cache Cache
	for range 10_000 {
		size := 1 + random.IntN(40)
		call := Call{
			Kind: Kind(random.IntN(int(Kinds))), Size: size, Root: random.IntN(size), Count: 1 << random.IntN(28) / 2,
			ElementBytes: random.IntN(17), Commutative: random.IntN(2) == 0, Placement: randomPlacement(size, random),
		}
		tuning := Tuning{LatencyBytes: random.IntN(50_000), Crowded: random.IntN(4) == 0}
		row := Select(&call, &tuning)
		if err := row.Check(&call); err != nil || row.Direct() {
			t.Fatalf("%+v gets %s: %v", call, row.Name, err)
		}
		call.Rank, call.InPlace = random.IntN(size), true
		earlier := call
		earlier.Kind = (call.Kind + 1) % Kinds
		for _, c := range [...]*Call{&call, &earlier, &call} {
			if other := cache.Select(c, &tuning); c == &call && other != row {
				t.Fatalf("%+v gets %s, but rank 0 gets %s", call, other.Name, row.Name)
			}
		}
	}
}

func TestSelectHeedsTheMachine(t *testing.T) {
	hosts := NewPlacement([]int{0, 1, 2, 0, 1, 2, 0, 1, 2, 0, 1, 2})
	for _, c := range []struct {
		call   Call
		tuning Tuning
		want   string
	}{
		{Call{Kind: Allreduce, Size: 10_000, Count: 1}, Tuning{Crowded: true}, "tree"},
		{Call{Kind: Alltoall, Size: 10_000, Count: 1}, Tuning{Crowded: true}, "bruck"},
		{Call{Kind: Allreduce, Size: 12, Count: 1 << 20, Commutative: true, Placement: hosts}, Tuning{}, "multi-lane"},
		{Call{Kind: Allreduce, Size: 12, Count: 1, Commutative: true, Placement: hosts}, Tuning{}, "two-level"},
		{Call{Kind: Allreduce, Size: 16, Count: 1000}, Tuning{}, "recursive-doubling"},
		{Call{Kind: Allreduce, Size: 16, Count: 1000}, Tuning{LatencyBytes: 100}, "rabenseifner"},
	} {
		c.call.ElementBytes = 8
		if got := Select(&c.call, &c.tuning).Name; got != c.want {
			t.Errorf("%+v with %+v gets %s, want %s", c.call, c.tuning, got, c.want)
		}
	}
}

func TestCatalogueIsCurrent(t *testing.T) {
	const path = "../../docs/algorithms.md"
	const marker = "<!-- The rest is written by: go test ./internal/sched -run Catalogue -update -->\n"
	page, err := os.ReadFile(path)
	if err != nil {
		t.Fatal(err)
	}
	head, listed, _ := strings.Cut(strings.ReplaceAll(string(page), "\r\n", "\n"), marker)
	if *update {
		if err := os.WriteFile(path, []byte(head+marker+catalogue()), 0o644); err != nil {
			t.Fatal(err)
		}
	} else if listed != catalogue() {
		t.Error("docs/algorithms.md is out of date; run this test with -update")
	}
}

func catalogue() string {
	var text strings.Builder
	for kind := range Kinds {
		fmt.Fprintf(&text, "\n## %v\n\n| Name | Method | Needs | Rounds | Bytes |\n|---|---|---|---|---|\n", kind)
		for _, row := range Of(kind) {
			needs, rounds, bytes := "", row.rounds, row.bytes
			switch {
			case row.NeedsCommutative:
				needs = "commutative operator"
			case row.ByHosts() && kind.Reduces():
				needs = "commutative operator, or consecutive ranks on each host"
			case row.Direct():
				needs = "shared memory"
			}
			if row.bounded {
				rounds, bytes = "at most "+rounds, "at most "+bytes
			}
			if row.ByHosts() {
				rounds, bytes = "sum of the phases", "sum of the phases"
			}
			fmt.Fprintf(&text, "| `%s` | %s | %s | %s | %s |\n", row.Name, row.about, needs, rounds, bytes)
		}
	}
	return text.String()
}
