package rendezvous

import (
	"fmt"
	"slices"
	"strings"
	"testing"

	"github.com/troupe/troupe/faults"
	"github.com/troupe/troupe/plugins/netmod"
)

func TestInnermostLauncherWins(t *testing.T) {
	const (
		addr    = " TROUPE_ADDR=h:1"
		pod     = " JOB_COMPLETION_INDEX=1 TROUPE_SIZE=2"
		srun    = " SLURM_PROCID=2 SLURM_STEP_NUM_TASKS=3 SLURM_NTASKS=30"
		pmi     = " PMI_RANK=3 PMI_SIZE=4 PMI_FD=9"
		openMPI = " OMPI_COMM_WORLD_RANK=4 OMPI_COMM_WORLD_SIZE=5"
		torch   = " RANK=1 WORLD_SIZE=8 MASTER_ADDR=m MASTER_PORT=29500"
		run     = " TROUPE_LAUNCHER_ADDR=l:1 TROUPE_RANK=5 TROUPE_SIZE=6"
	)
	for _, c := range [][2]string{
		{"", "0/1 "},
		{addr, "0/1 "},
		{"SLURM_JOB_ID=7 SLURM_PROCID=0 SLURM_NTASKS=4", "0/1 "},
		{"SLURM_JOB_ID=7 SLURM_PROCID=0 SLURM_NTASKS=4 SLURM_STEP_ID=4294967290", "0/1 "},
		{"RANK=3", "0/1 "},
		{addr + pod, "1/2 h:1"},
		{addr + " PMIX_RANK=1 TROUPE_SIZE=3", "1/3 h:1"},
		{addr + srun + " PMIX_RANK=2", "2/3 h:1"},
		{srun + pmi + torch, "1/8 m:21000"},
		{addr + torch, "1/8 h:1"},
		{torch + " LOCAL_WORLD_SIZE=8", "1/8 127.0.0.1:21000"},
		{pmi + torch + " RANK=3 WORLD_SIZE=4", "3/4 9"},
		{addr + pod + srun, "2/3 h:1"},
		{srun + pmi, "3/4 9"},
		{addr + srun + pmi + openMPI, "4/5 h:1"},
		{srun + openMPI + pmi + " MPI_LOCALRANKID=0", "3/4 9"},
		{addr + srun + pmi + " TROUPE_RANK=6 TROUPE_SIZE=7", "6/7 h:1"},
		{addr + pod + srun + pmi + openMPI + run, "5/6 l:1"},
	} {
		s, err := detect(parseEnvironment(strings.Fields(c[0])), netmod.Ports{})
		if got := fmt.Sprintf("%d/%d %s%s", s.index, s.size, s.addr, s.pmiFD); err != nil || got != c[1] {
			t.Errorf("%s: got %q, %v; want %q", c[0], got, err, c[1])
		}
	}
}

func TestLaunchersInsideTroupeRun(t *testing.T) {
	given := MarkOuterLaunchers(strings.Fields("SLURM_PROCID=1 SLURM_STEP_NUM_TASKS=2 TROUPE_LAUNCHER_ADDR=l:1 TROUPE_RANK=5 TROUPE_SIZE=6"))
	for added, want := range map[string]string{
		"":                            "troupe run",
		"TROUPE_ADDR=h:1":             "troupe run",
		"RANK=5 WORLD_SIZE=6":         "troupe run",
		"RANK=0 WORLD_SIZE=2":         "torchrun",
		"SLURM_STEP_ID=1":             "Slurm",
		"PMIX_RANK=0":                 "PMIx",
		"TROUPE_RANK=0 TROUPE_SIZE=1": "the environment",
	} {
		if got := parseEnvironment(slices.Concat(given, strings.Fields(added))).innermost().launcher; got != want {
			t.Errorf("with %q, %s counts and not %s", added, got, want)
		}
	}
}

func TestIncompleteEnvironmentIsNeverAJobOfOne(t *testing.T) {
	for environ, words := range map[string]string{
		"SLURM_PROCID=0 SLURM_STEP_NUM_TASKS=4":                       "srun --mpi=pmi2",
		"SLURM_PROCID=0 SLURM_NTASKS=4":                               "rank 0 of 4",
		"SLURM_JOB_ID=7 SLURM_PROCID=3 SLURM_NTASKS=4":                "rank 3 of 4",
		"OMPI_COMM_WORLD_RANK=0 OMPI_COMM_WORLD_SIZE=2":               "TROUPE_ADDR",
		"PMI_RANK=0 PMI_SIZE=2":                                       "PMI_FD",
		"PMI_RANK=0 PMI_SIZE=2 PMI_FD=99999":                          "PMI_FD",
		"PMIX_RANK=0":                                                 "TROUPE_SIZE",
		"PALS_RANKID=0":                                               "TROUPE_SIZE",
		"FLUX_TASK_RANK=0 FLUX_JOB_SIZE=2":                            "TROUPE_ADDR",
		"RANK=0 WORLD_SIZE=2":                                         "MASTER_ADDR",
		"RANK=0 WORLD_SIZE=2 MASTER_ADDR=192.0.2.1 MASTER_PORT=29500": "TROUPE_SECRET",
		"PMI_ID=0 PMI_PORT=7":                                         "HOST:PORT",
		"JOB_COMPLETION_INDEX=0":                                      "TROUPE_SIZE",
		"TROUPE_SIZE=4":                                               "TROUPE_RANK",
		"TROUPE_RANK=4 TROUPE_SIZE=4":                                 "from 0 to 3",
		"TROUPE_RANK=0 TROUPE_SIZE=four":                              `"four"`,
		"TROUPE_RANK=0 TROUPE_SIZE=2 TROUPE_ADDR=node0":               "a port",
		"TROUPE_RANK=0 TROUPE_SIZE=2 TROUPE_ADDR=0.0.0.0:7400":        "rank 0's host",
	} {
		_, err := Start(t.Context(), Config{Environ: strings.Fields(environ)})
		wantError(t, err, faults.ErrArgument, words)
	}
}

func TestValuesFromFilesWork(t *testing.T) {
	configs := byHand(strings.Replace(freeAddr(t), "127.0.0.1", "localhost", 1), 2, "TROUPE_SECRET=hush")
	configs[1].Environ = append(configs[1].Environ, "TROUPE_SECRET=hush\r\n", "TROUPE_RANK= 1\n")
	mustStartAll(t, configs)
}
