package mpitwin

import (
	"errors"
	"flag"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/troupe/troupe/faults"
	"github.com/troupe/troupe/internal/tool/workload"
)

func TestTheWorldMustBeTroupes(t *testing.T) {
	said := parse("a warning\r\ntwin library MPICH Version:   4.3\r\ntwin ranks 2\ntwin host0 a\ntwin host1 a\n")
	for want, job := range map[string]Job{
		"<nil>":           {HostOf: []int{0, 0}, Names: []string{"a"}},
		"another MPI":     {HostOf: make([]int, 4)},
		"put rank 1 on a": {HostOf: []int{0, 1}, Names: []string{"a", "b"}},
	} {
		if err := job.check(said); !strings.Contains(fmt.Sprint(err), want) {
			t.Errorf("%+v gives %v", job, err)
		}
	}
	if _, err := Build(t.Context(), "mpiexec -n 2", nil, ""); !errors.Is(err, faults.ErrArgument) {
		t.Errorf("a missing launcher gives %v", err)
	}
}

func TestRanksGoToTroupesHosts(t *testing.T) {
	job := Job{HostOf: []int{0, 0, 1, 0}, Names: []string{"a", "b"}}
	for options, want := range map[string]string{
		"-v":              "-v -host a:2,b:1,a:1 -n 4 twin",
		"--hostfile=mine": "--hostfile=mine -n 4 twin",
	} {
		if args, err := job.arguments([]string{options}, "twin"); err != nil || strings.Join(args, " ") != want {
			t.Errorf("%s gives %q, %v", options, args, err)
		}
	}
	job.Names[1] = "a"
	if _, err := job.arguments(nil, "twin"); !errors.Is(err, faults.ErrArgument) {
		t.Errorf("hosts of one name give %v", err)
	}
}

func TestACopyTrustsOnlyItsOwnFolder(t *testing.T) {
	c := Copy{Path: filepath.Join(t.TempDir(), "folder", "twin"), Program: []byte("code"), Token: "mine"}
	if made, err := c.Install(); err != nil || made != filepath.Dir(c.Path) {
		t.Errorf("a new host makes %q, %v", made, err)
	}
	if made, err := c.Install(); err != nil || made != "" {
		t.Errorf("one that shares the folder makes %q, %v", made, err)
	}
	c.Token = "another"
	if made, err := c.Install(); !errors.Is(err, os.ErrExist) || made != "" {
		t.Errorf("a stranger's folder gives %q, %v", made, err)
	}
}

var everyForm = flag.Bool("every-form", false, "run each form, type and operator on MPI, and not only a sample")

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
	plans := []workload.Plan{{Sizes: []string{"1004"}}, {Ops: []string{"halo2d:40", "ialltoallv+keyed+overlap:1004", "call:8"}}}
	if all, size := []string{"all"}, []string{"1000"}; *everyForm {
		plans = append(plans,
			workload.Plan{Sizes: size, Forms: []string{"all", "uneven+nonblocking", "in-place+nonblocking"}},
			workload.Plan{Sizes: size, Ops: []string{"bistream", "halo", "halo2d", "halo3d", "scan"}, Types: all, Operators: all})
	}
	var cases []workload.Case
	for _, plan := range plans {
		more, err := plan.Cases()
		if err != nil {
			t.Fatal(err)
		}
		cases = append(cases, more...)
	}
	timings, err := twin.Run(t.Context(), Job{HostOf: make([]int, 2)}, cases)
	if err != nil || !strings.HasPrefix(twin.Library, "MPICH") {
		t.Errorf("%v from %q, %v", timings, twin.Library, err)
	}
	for i, timing := range timings {
		if (timing.Seconds > 0) != Has(cases[i]) {
			t.Errorf("%s gives %+v", cases[i].Describe(), timing)
		}
	}
	if err := twin.Close(); err != nil {
		t.Error(err)
	}
	if _, err := os.Stat(twin.dir); !errors.Is(err, os.ErrNotExist) {
		t.Errorf("the folder is left: %v", err)
	}
}
