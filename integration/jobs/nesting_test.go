//go:build linux

package jobs

import (
	"context"
	"fmt"
	"os"
	"os/exec"
	"slices"
	"strings"
	"testing"

	"github.com/troupe/troupe/integration/internal/crew"
	"github.com/troupe/troupe/internal/tool/launch"
)

var environBeforeJoin = os.Environ()

// runChild runs a program that joins, with this process's environment as it is now or as it was at first.
func runChild(environ string) string {
	child := exec.Command(os.Args[0], "who")
	if environ == "first" {
		child.Env = environBeforeJoin
	}
	out, _ := child.CombinedOutput() // which shows a failure too
	return strings.TrimSpace(string(out))
}

// playSoleLauncher is troupe run -n 1.
func playSoleLauncher() error {
	status, err := launch.Run(context.Background(), launch.Spec{N: 1, Program: os.Args[1], Args: os.Args[2:], Stdout: os.Stdout, Stderr: os.Stderr})
	if err == nil && status != 0 {
		return fmt.Errorf("status %d", status)
	}
	return err
}

// wantJobs requires that a command, given a rank's program, run jobs of these sizes and no other.
func wantJobs(t *testing.T, cmd *exec.Cmd, sizes ...int) {
	t.Helper()
	var want []string
	for _, size := range sizes {
		for rank := range size {
			want = append(want, fmt.Sprintf("%d sum: %d", rank, size))
		}
	}
	cmd.Args = append(cmd.Args, program("rank"), "sum")
	if lines, err := output(t, start(t, cmd, nil)); err != nil || !slices.Equal(lines, slices.Sorted(slices.Values(want))) {
		t.Errorf("%s ended with %v, after %q; want jobs of %v", cmd, err, lines, sizes)
	}
}

// twice is a wrapper script that runs its arguments two times.
var twice = []string{"sh", "-c", `"$@" && "$@"`, "sh"}

func TestARanksChildIsNotThatRank(t *testing.T) {
	t.Parallel()
	const alone = "0 who: 0 of 1"
	job := startJob(t, 2, byLauncher)
	job.do("child").want(alone)
	if answer := job.only(1).do("child first").answer(); !strings.Contains(answer, "is already rank 1") {
		t.Errorf("a child with the first environment says %q", answer)
	}
	job.do("sum").want("2")
	job.finish()
	wantJobs(t, command(nil, append([]string{program("launcher")}, twice...)...), 4, 4)

	job = newCluster(t, 1).startJob("127.0.0.1:7400", []int{0, 0}, nil)
	job.do("child").want(alone)
	job.finish()
	check(t, wantAnswers(t, command(nil, installed(t, "MPICH_PREFIX", "mpiexec"), "-n", "2"), 2, func(int) [][2]string {
		return [][2]string{{"child", alone}, {"sum", "2"}}
	}))
}

func TestTheInnermostLauncherWins(t *testing.T) {
	t.Parallel()
	mpiexec := func(n string) []string { return []string{installed(t, "MPICH_PREFIX", "mpiexec"), "-n", n} }
	mpirun := []string{installed(t, "OPENMPI_PREFIX", "mpirun"), "--allow-run-as-root", "--oversubscribe", "-n", "2"}
	runOne, runFour, node := []string{program("sole")}, []string{program("launcher")}, newHost(t)
	wantJobs(t, node.command(nil, slices.Concat(runOne, mpiexec("3"))...), 3)
	wantJobs(t, node.command(nil, slices.Concat(mpiexec("2"), runFour)...), 4, 4)
	wantJobs(t, node.command(nil, slices.Concat(mpiexec("2"), runOne)...), 1, 1)
	wantJobs(t, node.command(nil, slices.Concat(mpiexec("2"), runOne, mpiexec("2"))...), 2, 2)
	wantJobs(t, node.command(meetingPlace, slices.Concat(mpiexec("1"), mpirun)...), 2)
	wantJobs(t, node.command([]string{"TROUPE_RANK=0", "TROUPE_SIZE=1", "RANK=0", "WORLD_SIZE=1"}, mpiexec("2")...), 2)
}

func TestUnderPMIOverAPort(t *testing.T) {
	t.Parallel()
	mpiexec, node := installed(t, "MPICH_PREFIX", "mpiexec"), newHost(t)
	wantJobs(t, node.command(nil, append([]string{mpiexec, "-pmi-port", "-n", "3"}, twice...)...), 3, 3)
	wantJobs(t, node.command(nil, mpiexec, "-pmi-port", "-n", "1"), 1)
}

func TestASecondProgramUnderPMIHearsWhyItCannotJoin(t *testing.T) {
	t.Parallel()
	job := command(nil, slices.Concat([]string{installed(t, "MPICH_PREFIX", "mpiexec"), "-n", "2"}, twice, []string{program("rank"), "sum"})...)
	if out, err := job.CombinedOutput(); err == nil || !strings.Contains(string(out), "once one program has used it") {
		t.Errorf("it ended with %v, after %s", err, out)
	}
}

func TestUnderTorchrunsVariables(t *testing.T) {
	t.Parallel()
	c := newCluster(t, 2)
	rank := func(host, rank int, more ...string) *crew.Process {
		env := []string{fmt.Sprint("RANK=", rank), "WORLD_SIZE=2", "MASTER_ADDR=10.9.0.1", "MASTER_PORT=29500"}
		return start(t, c.hosts[host].command(append(env, more...), program("rank")), nil)
	}
	awaitListener := func(port string) {
		eventually(t, "a listener at "+port, func() bool {
			listening, err := c.hosts[0].command(nil, "ss", "-Hltn", "sport", port).Output()
			return err == nil && len(listening) > 0
		})
	}
	// One listener stands for torchrun's store. Another job, with the same secret, has the first port of the rendezvous.
	start(t, c.hosts[0].command(byHand(0, 2, "10.9.0.1:29500"), program("rank")), nil)
	other := rank(0, 0, "TROUPE_SECRET=hush", "TORCHELASTIC_RUN_ID=other")
	awaitListener("29500")
	awaitListener("21000")
	for _, job := range [][]*crew.Process{
		{rank(0, 0, "TROUPE_SECRET=hush"), rank(1, 1, "TROUPE_SECRET=hush")},
		{rank(1, 0, "LOCAL_WORLD_SIZE=2"), rank(1, 1, "LOCAL_WORLD_SIZE=2")},
	} {
		all := ranks{t, job, job}.joined()
		all.do("sum").want("2")
		all.finish()
	}
	job := []*crew.Process{other, rank(1, 1, "TROUPE_SECRET=hush", "TORCHELASTIC_RUN_ID=other")}
	ranks{t, job, job}.joined().finish()
}
