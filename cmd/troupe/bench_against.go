package main

import (
	"context"
	"fmt"
	"slices"
	"strings"

	"github.com/spf13/cobra"

	"github.com/troupe/troupe/faults"
	"github.com/troupe/troupe/internal/tool/mpitwin"
	"github.com/troupe/troupe/internal/tool/workload"
)

// againstFlags name the MPIs to compare with. The n-th of each list belong together.
type againstFlags struct{ launchers, options, compilers []string }

func (a *againstFlags) addFlags(cmd *cobra.Command) {
	flags := cmd.Flags()
	flags.StringArrayVar(&a.launchers, "against", nil, "compare with the MPI that `MPIEXEC` belongs to; may be repeated")
	flags.StringArrayVar(&a.options, "mpi-args", nil, "give MPIEXEC these `OPTIONS`, separated by spaces; once for each --against")
	flags.StringArrayVar(&a.compilers, "mpicc", nil, "build the MPI side with `COMPILER` (default the mpicc beside MPIEXEC); once for each --against")
}

func (a *againstFlags) check(cases []workload.Case) error {
	if slices.Equal(a.launchers, []string{""}) { // as from a script's empty variable
		a.launchers = nil
	}
	for _, list := range [][]string{a.options, a.compilers} {
		switch {
		case strings.Join(list, "") == "":
		case a.launchers == nil:
			return fmt.Errorf("%w: --mpi-args and --mpicc need --against", faults.ErrArgument)
		case len(list) != len(a.launchers):
			return fmt.Errorf("%w: give --mpi-args and --mpicc once for each --against, in the same order, with '' for none", faults.ErrArgument)
		}
	}
	if a.launchers != nil && cases != nil && !slices.ContainsFunc(cases, mpitwin.Has) {
		return fmt.Errorf("%w: MPI has nothing to compare %s with", faults.ErrArgument, cases[0].Describe())
	}
	return nil
}

// build puts a twin for each MPI on every host. The caller closes those that it returns, even with an error.
func (a *againstFlags) build(ctx context.Context, job *benchJob) (twins []*mpitwin.Twin, err error) {
	nth := func(list []string, n int) string {
		if n < len(list) {
			return list[n]
		}
		return ""
	}
	for n, launcher := range a.launchers {
		twin, err := mpitwin.Build(ctx, launcher, strings.Fields(nth(a.options, n)), nth(a.compilers, n))
		if err != nil {
			return twins, err
		}
		twins = append(twins, twin)
		if job.launched == nil {
			continue
		}
		program, err := twin.Copy()
		if err == nil {
			_, err = job.launched.ask(order{Install: &program})
		}
		if err != nil {
			return twins, err
		}
	}
	return twins, nil
}

// mpiJob says where MPI is to run so many ranks.
func (j *benchJob) mpiJob(ranks int) mpitwin.Job {
	job := mpitwin.Job{HostOf: j.hostOf(ranks)}
	if j.launched == nil {
		return job
	}
	for _, rank := range j.launched.Ranks {
		if rank.Host == len(job.Names) {
			job.Names = append(job.Names, rank.HostName)
		}
		if rank.Host == 0 {
			job.CPUs = append(job.CPUs, rank.CPUs...)
		}
	}
	return job
}
