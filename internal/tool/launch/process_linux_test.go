package launch

import (
	"fmt"
	"slices"
	"testing"

	"golang.org/x/sys/unix"
)

func TestShares(t *testing.T) {
	cpus := []int{0, 4, 1, 5}
	for ranks, want := range map[int]string{1: "[0 4 1 5]", 2: "[0 4][1 5]", 3: "[0][4][1 5]", 6: "[0][0][4][1][1][5]"} {
		got := ""
		for rank := range ranks {
			got += fmt.Sprint(share(cpus, rank, ranks))
		}
		if got != want {
			t.Errorf("%d ranks get %s, want %s", ranks, got, want)
		}
	}
}

func TestBind(t *testing.T) {
	var allowed unix.CPUSet
	if err := unix.SchedGetaffinity(0, &allowed); err != nil {
		t.Fatal(err)
	}
	cpus := byCore(&allowed)
	spec := shell(len(cpus), `echo $TROUPE_RANK $(grep Cpus_allowed_list /proc/self/status)`)
	spec.Bind = true
	var want []string
	for rank, cpu := range cpus {
		want = append(want, fmt.Sprint(rank, " Cpus_allowed_list: ", cpu))
	}
	slices.Sort(want)
	stdout, _ := run(t, spec, 0)
	wantLines(t, stdout, want...)
}
