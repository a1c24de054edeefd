package mpitwin

import (
	"errors"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/troupe/troupe/faults"
	"github.com/troupe/troupe/internal/tool/workload"
)

func TestParse(t *testing.T) {
	const output = "a warning\r\ntwin library MPICH Version:   4.3\r\ntwin ranks 2\ntwin bcast:8 2e-07\ntwin scan:8 0.5\n"
	twin := Twin{launcher: []string{"mpiexec"}}
	times, err := twin.parse(output, 2, []string{"scan:8", "scan:8", "bcast:8"})
	if err != nil || !slices.Equal(times, []float64{0.5, 0.5, 2e-7}) || twin.Library != "MPICH 4.3" {
		t.Errorf("%v from %q, %v", times, twin.Library, err)
	}
	if _, err := twin.parse(output, 4, nil); err == nil || !strings.Contains(err.Error(), "another MPI") {
		t.Errorf("the wrong size gives %v", err)
	}
	if _, err := twin.parse(output, 2, []string{"scan:4"}); err == nil || !strings.Contains(err.Error(), "no time for scan:4") {
		t.Errorf("a missing case gives %v", err)
	}
	if _, err := Build(t.Context(), "mpiexec -n 2", nil, ""); !errors.Is(err, faults.ErrArgument) {
		t.Errorf("a missing launcher gives %v", err)
	}
}

func TestEveryOperationRunsOnMPICH(t *testing.T) {
	prefix := os.Getenv("MPICH_PREFIX")
	if prefix == "" && os.Getenv("CI") != "true" {
		t.Skip("set MPICH_PREFIX to the folder that holds MPICH's bin")
	}
	t.Setenv("MPICH_CC", "gcc")
	twin, err := Build(t.Context(), filepath.Join(prefix, "bin", "mpiexec"), nil, "")
	if err != nil {
		t.Fatal(err)
	}
	cases, err := workload.Plan{Sizes: []string{"1004"}}.Cases()
	if err != nil {
		t.Fatal(err)
	}
	times, err := twin.Run(t.Context(), 2, cases)
	if err != nil || len(times) != len(workload.Ops()) || !strings.HasPrefix(twin.Library, "MPICH") {
		t.Errorf("%v from %q, %v", times, twin.Library, err)
	}
	if err := twin.Close(); err != nil {
		t.Error(err)
	}
	if _, err := os.Stat(twin.dir); !errors.Is(err, os.ErrNotExist) {
		t.Errorf("the folder is left: %v", err)
	}
}
