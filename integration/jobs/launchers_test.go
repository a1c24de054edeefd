//go:build linux

package jobs

import (
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/troupe/troupe/integration/internal/crew"
)

// wantJobOfFour gives a launcher's command the rank program to run.
func wantJobOfFour(t *testing.T, launcher *exec.Cmd) {
	t.Helper()
	launcher.Args = append(launcher.Args, program("rank"), "who", "netmod", "drill 1")
	var want []string
	for rank := range 4 {
		want = append(want,
			fmt.Sprintf("%d drill 1: [0 1 2 3] after 10 rounds", rank), fmt.Sprintf("%d netmod: shm", rank), fmt.Sprintf("%d who: %[1]d of 4", rank))
	}
	p := start(t, launcher, nil)
	if lines, err := output(t, p); err != nil || !slices.Equal(lines, want) {
		t.Errorf("the job ended with %v, and printed:\n%s", err, strings.Join(lines, "\n"))
	}
}

// installed returns the path of a program under the prefix that a variable names.
func installed(t *testing.T, variable, name string) string {
	t.Helper()
	path := filepath.Join(os.Getenv(variable), "bin", name)
	if _, err := os.Stat(path); err != nil || os.Getenv(variable) == "" {
		lacking(t, "needs %s to name a directory with bin/%s", variable, name)
	}
	return path
}

func TestUnderTroupeRun(t *testing.T) {
	wantJobOfFour(t, command(nil, program("launcher")))
}

func TestUnderMPICH(t *testing.T) {
	wantJobOfFour(t, command(nil, installed(t, "MPICH_PREFIX", "mpiexec"), "-n", "4"))
}

// meetingPlace is what a user sets for a launcher without PMI. The port is free on a new host.
var meetingPlace = []string{"TROUPE_ADDR=127.0.0.1:7400", "TROUPE_SECRET=hush"}

func TestUnderOpenMPI(t *testing.T) {
	mpirun := installed(t, "OPENMPI_PREFIX", "mpirun")
	wantJobOfFour(t, newHost(t).command(meetingPlace,
		mpirun, "--allow-run-as-root", "--oversubscribe", "-n", "4", "-x", "TROUPE_ADDR", "-x", "TROUPE_SECRET"))
}

const slurmConfig = `ClusterName=test
SlurmctldHost=node(127.0.0.1)
SlurmUser=root
AuthType=auth/none
CredType=cred/none
ProctrackType=proctrack/linuxproc
TaskPlugin=task/none
SlurmdParameters=config_overrides
ReturnToService=2
StateSaveLocation=%[1]s
SlurmdSpoolDir=%[1]s
SlurmctldPidFile=%[1]s/slurmctld.pid
SlurmdPidFile=%[1]s/slurmd.pid
NodeName=node NodeAddr=127.0.0.1 CPUs=4
PartitionName=all Nodes=node Default=YES
`

// startSlurm starts a cluster of one node, and returns the way to run srun there.
func startSlurm(t *testing.T) (srun func(env []string, args ...string) *exec.Cmd) {
	if out, err := command(nil, "sh", "-c", "slurmctld -V && slurmd -V").CombinedOutput(); err != nil {
		lacking(t, "needs Slurm: %v: %s", err, out)
	}
	node, dir := newHost(t), t.TempDir()
	node.setName("node")
	node.resolve("127.0.0.1 localhost node")
	node.run("ip address add 127.0.0.2/8 dev lo") // with no second address, Slurm's look-ups find none
	config := filepath.Join(dir, "slurm.conf")
	check(t, os.WriteFile(config, fmt.Appendf(nil, slurmConfig, dir), 0o600))
	env := []string{"SLURM_CONF=" + config}
	controller := start(t, node.command(env, "slurmctld", "-D"), nil)
	eventually(t, "slurmctld", func() bool { return strings.Contains(controller.Stderr(), "Running as primary") })
	start(t, node.command(env, "slurmd", "-D"), nil)
	eventually(t, "the node to be idle", func() bool {
		state, _ := node.command(env, "sinfo", "--noheader", "--format=%t").Output() // it fails until the controller listens
		return string(state) == "idle\n"
	})
	return func(more []string, args ...string) *exec.Cmd {
		return node.command(slices.Concat(env, more), append([]string{"srun", "--chdir", dir, "-n", "4"}, args...)...)
	}
}

func TestUnderSlurm(t *testing.T) {
	t.Parallel()
	srun := startSlurm(t)
	t.Run("pmi2", func(t *testing.T) { wantJobOfFour(t, srun(nil, "--mpi=pmi2")) })
	t.Run("address", func(t *testing.T) { wantJobOfFour(t, srun(meetingPlace, "--mpi=none")) })
	t.Run("neither", func(t *testing.T) {
		ranks{t: t, processes: []*crew.Process{start(t, srun(nil, "--mpi=none", program("rank")), nil)}}.refused("of 4", "--mpi=pmi2")
	})
}
