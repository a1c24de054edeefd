package rendezvous

import (
	"cmp"
	"fmt"
	"strconv"
	"strings"

	"github.com/troupe/troupe/faults"
)

const (
	envRank           = "TROUPE_RANK"
	envSize           = "TROUPE_SIZE"
	envAddr           = "TROUPE_ADDR"
	envSecret         = "TROUPE_SECRET"
	envLauncherAddr   = "TROUPE_LAUNCHER_ADDR"
	envLauncherSecret = "TROUPE_LAUNCHER_SECRET"
)

// seat is this process's place in a job, as its environment gives it.
type seat struct {
	launcher    string
	index, size int
	secret      []byte

	pmiFD string
	hydra bool

	addr       string // of the rendezvous, unless pmiFD is set
	supervised bool   // `troupe run` hosts the rendezvous, not rank 0
}

// environment holds the variables that aren't blank, without the white space
// that a secret or an address picks up when it comes from a file.
type environment map[string]string

func parseEnvironment(environ []string) environment {
	env := environment{}
	for _, entry := range environ {
		name, value, _ := strings.Cut(entry, "=")
		env[name] = strings.TrimSpace(value)
	}
	return env
}

func (env environment) has(name string) bool { return env[name] != "" }

// detect asks the innermost launcher first. An outer one's variables are
// inherited, so they describe the process that ran the inner one.
func detect(environ []string) (seat, error) {
	env := parseEnvironment(environ)
	s := seat{addr: env[envAddr], secret: []byte(env[envSecret])}
	// Slurm speaks PMI too, and runs mpirun; hydra is always innermost.
	s.hydra = env.has("MPI_LOCALRANKID") && env.has("PMI_RANK")

	var rankName, sizeName string
	switch {
	case env.has(envLauncherAddr):
		s.launcher, rankName, sizeName = "troupe run", envRank, envSize
		s.addr, s.secret, s.supervised = env[envLauncherAddr], []byte(env[envLauncherSecret]), true
	case env.has(envRank):
		s.launcher, rankName, sizeName = "the environment", envRank, envSize
	case env.has("OMPI_COMM_WORLD_RANK") && !s.hydra:
		s.launcher, rankName, sizeName = "Open MPI", "OMPI_COMM_WORLD_RANK", "OMPI_COMM_WORLD_SIZE"
	case env.has("PMI_RANK"):
		s.launcher, rankName, sizeName = "PMI", "PMI_RANK", "PMI_SIZE"
		s.pmiFD = env["PMI_FD"]
	case env.has("SLURM_PROCID") && env.has("SLURM_STEP_NUM_TASKS"):
		s.launcher, rankName, sizeName = "Slurm", "SLURM_PROCID", "SLURM_STEP_NUM_TASKS"
	case env.has("SLURM_PROCID") && !env.inBatchScript():
		s.launcher, rankName, sizeName = "Slurm", "SLURM_PROCID", "SLURM_NTASKS"
	case env.has("JOB_COMPLETION_INDEX"):
		s.launcher, rankName, sizeName = "Kubernetes", "JOB_COMPLETION_INDEX", envSize
	case env.has(envSize) && env[envSize] != "1":
		return s, fmt.Errorf("%w: %s is %s, but %s is not set", faults.ErrArgument, envSize, env[envSize], envRank)
	default:
		return seat{size: 1}, nil
	}

	var err error
	if !env.has(sizeName) {
		return s, fmt.Errorf("%w: %s is set, so %s must give the number of processes", faults.ErrArgument, rankName, sizeName)
	}
	if s.size, err = env.number(sizeName, 1, MaxSize); err != nil {
		return s, err
	}
	if s.index, err = env.number(rankName, 0, s.size-1); err != nil {
		return s, fmt.Errorf("%w, since %s is %d", err, sizeName, s.size)
	}
	if s.size > 1 && s.pmiFD == "" && s.addr == "" {
		hint := map[string]string{"Slurm": ", or use srun --mpi=pmi2", "PMI": ", or have the launcher set PMI_FD"}[s.launcher]
		return s, fmt.Errorf("%w: %s says that this is rank %d of %d, but not how to find the others: set %s to HOST:PORT on rank 0's host, and %s%s",
			faults.ErrArgument, s.launcher, s.index, s.size, envAddr, envSecret, hint)
	}
	return s, nil
}

// inBatchScript recognises the script of an sbatch job, which runs once but is
// told the task count of the whole allocation.
func (env environment) inBatchScript() bool {
	inStep := cmp.Or(env["SLURM_STEP_ID"], env["SLURM_STEPID"]) != ""
	return env["SLURM_PROCID"] == "0" && !inStep && (env.has("SLURM_JOB_ID") || !env.has("SLURM_NTASKS"))
}

func (env environment) number(name string, least, most int) (int, error) {
	n, err := strconv.Atoi(env[name])
	if err != nil || n < least || n > most {
		return 0, fmt.Errorf("%w: %s is %q, but must be a number from %d to %d", faults.ErrArgument, name, env[name], least, most)
	}
	return n, nil
}
