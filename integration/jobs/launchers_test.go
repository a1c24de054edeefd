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
	"github.com/troupe/troupe/internal/tool/report"
)

// launcher makes the command that starts a program as a job of four. The launcher's own options may come first.
type launcher func(args ...string) *exec.Cmd

// wantAnswers requires that the job's first ranks print these answers to these commands, and returns how the launcher ends.
func wantAnswers(t *testing.T, job *exec.Cmd, ranks int, dialogue func(rank int) [][2]string) error {
	t.Helper()
	job.Args = append(job.Args, program("rank"))
	for _, exchange := range dialogue(0) {
		job.Args = append(job.Args, exchange[0])
	}
	lines, err := output(t, start(t, job, nil))
	for rank := range ranks {
		for _, exchange := range dialogue(rank) {
			if want := fmt.Sprintf("%d %s: %s", rank, exchange[0], exchange[1]); !slices.Contains(lines, want) {
				t.Fatalf("the job ended with %v, and %q is not in its output:\n%s", err, want, strings.Join(lines, "\n"))
			}
		}
	}
	return err
}

func (launch launcher) runsAJob(t *testing.T) {
	check(t, wantAnswers(t, launch(), 4, func(rank int) [][2]string {
		return [][2]string{{"who", fmt.Sprint(rank, " of 4")}, {"netmod", "shm"}, {"drill 1", "[0 1 2 3] after 10 rounds"}}
	}))
}

// sparesSurvivors requires that, with these options, the job go on after rank 3 has left by that command.
func (launch launcher) sparesSurvivors(t *testing.T, leave string, options ...string) {
	_ = wantAnswers(t, launch(options...), 3, func(int) [][2]string { // launchers differ on the status
		return [][2]string{{leave + " 3", "ok"}, {"recv 3", failed}, {"shrink", "[0 1 2]"}, {"drill 1", "[0 1 2] after 10 rounds"}}
	})
}

var benchArgs = []string{"bench", "allreduce", "--sizes", "8", "--format", "json"}

// wantTiming requires that troupe bench, given benchArgs, print one result.
func wantTiming(t *testing.T, p *crew.Process, ranks, hosts int) {
	t.Helper()
	lines, err := output(t, p)
	if check(t, err); len(lines) != 1 {
		t.Fatalf("troupe bench printed %q", lines)
	}
	result, err := report.Parse([]byte(lines[0]))
	if check(t, err); result.Op != "allreduce" || result.Ranks != ranks || result.Hosts != hosts || result.Seconds <= 0 || *result.Encrypted != (hosts > 1) {
		t.Errorf("troupe bench printed %s", lines[0])
	}
}

func (launch launcher) runsTroupeBench(t *testing.T) {
	wantTiming(t, start(t, launch(append([]string{built(t, troupeCommand)}, benchArgs...)...), nil), 4, 1)
}

func (launch launcher) passes(t *testing.T, leave string, keepGoing ...string) {
	t.Run("job", launch.runsAJob)
	t.Run("bench", launch.runsTroupeBench)
	t.Run("death", func(t *testing.T) { launch.sparesSurvivors(t, leave, keepGoing...) })
}

// installed returns the path of a program under the prefix that a variable names.
func installed(t testing.TB, variable, name string) string {
	t.Helper()
	path := filepath.Join(os.Getenv(variable), "bin", name)
	if _, err := os.Stat(path); err != nil || os.Getenv(variable) == "" {
		lacking(t, "needs %s to name a directory with bin/%s", variable, name)
	}
	return path
}

func TestUnderTroupeRun(t *testing.T) {
	launcher(func(...string) *exec.Cmd { return command(nil, program("launcher")) }).runsAJob(t)
}

func TestUnderMPICH(t *testing.T) {
	t.Parallel()
	mpiexec := []string{installed(t, "MPICH_PREFIX", "mpiexec"), "-n", "4"}
	// It ends the job when a signal ends a rank, even with -disable-auto-cleanup.
	launcher(func(args ...string) *exec.Cmd { return command(nil, slices.Concat(mpiexec, args)...) }).passes(t, "crash")
}

// Under PMI nobody dials a rendezvous, so the ranks must tell the shared network from a bridge that each host has.
func TestUnderMPICHAcrossHosts(t *testing.T) {
	t.Parallel()
	mpiexec, c := installed(t, "MPICH_PREFIX", "mpiexec"), newCluster(t, 3)
	script := "#!/bin/sh\ncase $1 in\n"
	for i, h := range c.hosts {
		h.addDockerBridge()
		script += fmt.Sprintf("10.9.0.%d) pid=%d ;;\n", i+1, h.pid)
	}
	rsh := filepath.Join(t.TempDir(), "rsh")
	c.hub.run(`echo "$2" >"$1"; chmod +x "$1"`, rsh, script+`esac; shift; exec nsenter --net --target "$pid" sh -c "$*"`)
	job := c.hosts[0].command(nil, mpiexec, "-launcher", "rsh", "-launcher-exec", rsh,
		"-localhost", "10.9.0.1", "-hosts", "10.9.0.1,10.9.0.2,10.9.0.3", "-n", "4")
	check(t, wantAnswers(t, job, 4, func(int) [][2]string {
		return [][2]string{{"hosts", "[0 1 2 0]"}, {"drill 1", "[0 1 2 3] after 10 rounds"}}
	}))
}

// meetingPlace is what a user sets for a launcher without PMI. The port is free on a new host.
var meetingPlace = []string{"TROUPE_ADDR=127.0.0.1:7400", "TROUPE_SECRET=hush"}

func TestUnderOpenMPI(t *testing.T) {
	t.Parallel()
	mpirun := []string{
		installed(t, "OPENMPI_PREFIX", "mpirun"), "--allow-run-as-root", "--oversubscribe", "-n", "4", "-x", "TROUPE_ADDR", "-x", "TROUPE_SECRET",
	}
	node := newHost(t)
	launcher(func(args ...string) *exec.Cmd { return node.command(meetingPlace, slices.Concat(mpirun, args)...) }).passes(t, "die", "--enable-recovery")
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
func startSlurm(t *testing.T) (srun func(env []string, mpi string) launcher) {
	if out, err := command(nil, "sh", "-c", "command -v slurmctld && command -v slurmd && command -v srun").CombinedOutput(); err != nil {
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
	return func(more []string, mpi string) launcher {
		return func(args ...string) *exec.Cmd {
			return node.command(slices.Concat(env, more), append([]string{"srun", "--chdir", dir, "-n", "4", "--mpi=" + mpi}, args...)...)
		}
	}
}

func TestUnderSlurm(t *testing.T) {
	t.Parallel()
	srun := startSlurm(t)
	t.Run("pmi2", func(t *testing.T) { srun(nil, "pmi2").passes(t, "die", "--kill-on-bad-exit=0") })
	t.Run("address", srun(meetingPlace, "none").runsAJob)
	t.Run("inside troupe run", func(t *testing.T) {
		cmd := srun(nil, "pmi2")()
		cmd.Args = slices.Insert(cmd.Args, slices.Index(cmd.Args, "srun"), program("sole"))
		wantJobs(t, cmd, 4)
	})
	t.Run("salloc's shell", func(t *testing.T) {
		cmd := srun(nil, "none")()
		cmd.Args = append(cmd.Args[:slices.Index(cmd.Args, "srun")], "salloc", "-n", "4", "srun", "--interactive", "--preserve-env")
		wantJobs(t, cmd, 1)
	})
	t.Run("neither", func(t *testing.T) {
		ranks{t: t, processes: []*crew.Process{start(t, srun(nil, "none")(program("rank")), nil)}}.refused("of 4", "--mpi=pmi2")
	})
}
