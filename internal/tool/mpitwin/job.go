package mpitwin

import (
	"fmt"
	"os"
	"os/exec"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"github.com/troupe/troupe/faults"
)

// Job says where Troupe's ranks are, so that MPI's go to the same places.
type Job struct {
	HostOf []int // by rank; this process is on host 0
	// Names holds each host's name if this process is itself a rank under a launcher, and is nil otherwise.
	Names []string
	// CPUs are those that the launcher has given to the ranks of this host together, if that is known.
	CPUs []int
}

// placing matches the options with which a user tells a launcher the hosts.
var placing = regexp.MustCompile(`^--?(H|hosts?|hostlist|f|hostfile|machinefile|rankfile|w|nodelist|N|nodes)(=|$)`)

// arguments list the hosts with their ranks, in a way that both MPICH and Open MPI read.
func (j Job) arguments(options []string, program ...string) ([]string, error) {
	ranks := append([]string{"-n", strconv.Itoa(len(j.HostOf))}, program...)
	if len(j.Names) <= 1 || slices.ContainsFunc(options, placing.MatchString) {
		return slices.Concat(options, ranks), nil
	}
	for host, name := range j.Names {
		if name == "" || slices.Index(j.Names, name) != host {
			return nil, fmt.Errorf("%w: several hosts are named %q, so tell MPI their addresses with --mpi-args, as in '-host A:2,B:2'",
				faults.ErrArgument, name)
		}
	}
	var list []string
	for first, end := 0, 0; first < len(j.HostOf); first = end {
		for end < len(j.HostOf) && j.HostOf[end] == j.HostOf[first] {
			end++
		}
		list = append(list, fmt.Sprint(j.Names[j.HostOf[first]], ":", end-first))
	}
	return slices.Concat(options, []string{"-host", strings.Join(list, ",")}, ranks), nil
}

// check compares the world that the twin has reported, if it has, with the job.
func (j Job) check(said map[string]string) error {
	if size := said["ranks"]; size != "" && size != strconv.Itoa(len(j.HostOf)) {
		return fmt.Errorf("started a world of %s ranks, not %d: the compiler may belong to another MPI", size, len(j.HostOf))
	}
	for rank, host := range j.HostOf {
		if name := said["host"+strconv.Itoa(rank)]; j.Names != nil && name != "" && name != j.Names[host] {
			return fmt.Errorf("put rank %d on %s, while Troupe's is on %s: give it the hosts or their order with --mpi-args, as by '--map-by node'",
				rank, name, j.Names[host])
		}
	}
	return nil
}

// ofRank matches the variables that tell a process of its place in a job. A launcher or
// a rank that inherited them would take itself for part of the outer job.
var ofRank = regexp.MustCompile(`^(PMI_|HYDI_|HYDRA_CONTROL_FD=|MPI_LOCAL|MPIR_CVAR_CH3_INTERFACE_HOSTNAME=|PRTE_LAUNCHED=|` +
	`PMIX_(NAMESPACE|RANK|ID|SERVER_|SYSTEM_TMPDIR|SECURITY_MODE|BFROP_|GDS_|DSTORE_|HOSTNAME|VERSION|PARAM_FILE_PASSED)|` +
	`OMPI_(COMM_WORLD_|UNIVERSE_SIZE|WORLD_|APP_CTX_|NUM_APP_CTX|FIRST_RANKS|FILE_LOCATION|COMMAND|ARGV|VERSION|TOOL_NAME|` +
	`MCA_(ess|orte_|pmix=|num_procs|cpu_type|initial_wdir|mpi_oversubscribe)))`)

// run runs a launcher. Under another launcher, it is freed from what that has set for this one rank.
func (j Job) run(cmd *exec.Cmd) error {
	if j.Names == nil {
		return cmd.Run()
	}
	cmd.Env = slices.DeleteFunc(os.Environ(), ofRank.MatchString)
	if slices.ContainsFunc(cmd.Env, func(entry string) bool { return strings.HasPrefix(entry, "SLURM_STEP_ID=") }) {
		cmd.Env = append(cmd.Env, "SLURM_OVERLAP=1") // or Slurm would have the new step wait for ours to end
	}
	return runOn(cmd, j.CPUs)
}
