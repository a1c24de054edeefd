package rendezvous

import (
	"cmp"
	"strconv"
)

const (
	envRank           = "TROUPE_RANK"
	envSize           = "TROUPE_SIZE"
	envAddr           = "TROUPE_ADDR"
	envSecret         = "TROUPE_SECRET"
	envLauncherAddr   = "TROUPE_LAUNCHER_ADDR"
	envLauncherSecret = "TROUPE_LAUNCHER_SECRET"
)

// convention is how a launcher tells a process of its place in the job.
type convention struct {
	launcher string
	rank     string   // the variable that gives it
	sizes    []string // the first that is set gives the size, or else TROUPE_SIZE does
	marks    []string // further variables that differ from one launch to the next
	// applies, if set, tells whether the rank's variable does come from this launcher.
	applies func(environment) bool
	hint    string // another way than an address to find the other ranks
}

var (
	troupeRun = &convention{
		launcher: "troupe run", rank: envRank, marks: []string{envLauncherAddr},
		applies: func(env environment) bool { return env.has(envLauncherAddr) },
	}
	manual   = &convention{launcher: "the environment", rank: envRank, marks: []string{envSize}}
	torchrun = &convention{
		launcher: "torchrun", rank: "RANK", sizes: []string{"WORLD_SIZE"}, marks: []string{"MASTER_PORT", "TORCHELASTIC_RUN_ID"},
		applies: func(env environment) bool { return env.has("WORLD_SIZE") },
		hint:    ", or set MASTER_ADDR and MASTER_PORT",
	}
	pmiOverPort = &convention{
		launcher: "PMI", rank: "PMI_ID", marks: []string{"PMI_PORT"},
		applies: func(env environment) bool { return env.has("PMI_PORT") },
	}
	hydra = &convention{
		launcher: "MPICH", rank: "PMI_RANK", sizes: []string{"PMI_SIZE"}, marks: []string{"PMI_FD"},
		applies: environment.underHydra, hint: pmi.hint,
	}
	pmi = &convention{
		launcher: "PMI", rank: "PMI_RANK", sizes: []string{"PMI_SIZE"}, marks: []string{"PMI_FD"},
		hint: ", or have the launcher set PMI_FD",
	}
)

// conventions are in the order in which launchers usually nest, from the inside out.
// One launcher may follow several, and then the one that tells the most comes first.
var conventions = []*convention{
	troupeRun, manual, torchrun, pmiOverPort, hydra,
	{launcher: "Open MPI", rank: "OMPI_COMM_WORLD_RANK", sizes: []string{"OMPI_COMM_WORLD_SIZE"}, marks: []string{"PMIX_NAMESPACE"}},
	pmi,
	{launcher: "MVAPICH", rank: "MV2_COMM_WORLD_RANK", sizes: []string{"MV2_COMM_WORLD_SIZE"}},
	{launcher: "Horovod", rank: "HOROVOD_RANK", sizes: []string{"HOROVOD_SIZE"}},
	{launcher: "Flux", rank: "FLUX_TASK_RANK", sizes: []string{"FLUX_JOB_SIZE"}, marks: []string{"FLUX_JOB_ID"}},
	{launcher: "jsrun", rank: "JSM_NAMESPACE_RANK", sizes: []string{"JSM_NAMESPACE_SIZE"}},
	{
		launcher: "Slurm", rank: "SLURM_PROCID", sizes: []string{"SLURM_STEP_NUM_TASKS", "SLURM_NTASKS"}, marks: []string{"SLURM_JOB_ID", "SLURM_STEP_ID"},
		applies: environment.inSlurmStep, hint: ", or use srun --mpi=pmi2",
	},
	{launcher: "PALS", rank: "PALS_RANKID"},
	{launcher: "ALPS", rank: "ALPS_APP_PE"},
	{launcher: "PMIx", rank: "PMIX_RANK", marks: []string{"PMIX_NAMESPACE"}},
	{launcher: "Kubernetes", rank: "JOB_COMPLETION_INDEX"},
}

func (c *convention) isIn(env environment) bool {
	return env.has(c.rank) && (c.applies == nil || c.applies(env))
}

// underHydra recognises MPICH's launcher.
func (env environment) underHydra() bool { return env.has("MPI_LOCALRANKID") }

// inSlurmStep tells a task of srun from the script of sbatch and the shell of salloc,
// which run once but are told the task count of the whole allocation.
func (env environment) inSlurmStep() bool {
	const lastNormalStep = 0xfffffff0 // those above stand for the script, the shell and their kin
	step := cmp.Or(env["SLURM_STEP_ID"], env["SLURM_STEPID"])
	if number, err := strconv.ParseInt(step, 10, 64); err == nil {
		return number >= 0 && number <= lastNormalStep
	}
	return env.has("SLURM_STEP_NUM_TASKS") || env["SLURM_PROCID"] != "0" || env.has("SLURM_NTASKS") && !env.has("SLURM_JOB_ID")
}
