package main

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"strings"

	"github.com/spf13/cobra"

	"github.com/troupe/troupe/faults"
	"github.com/troupe/troupe/internal/tool/mpitwin"
	"github.com/troupe/troupe/internal/tool/report"
	"github.com/troupe/troupe/internal/tool/workload"
)

type benchCommand struct {
	plan                    workload.Plan
	output                  resultOutput
	ranks, rounds           int
	netmods, sets           []string
	mpiexec, mpiArgs, mpicc string
	noRun, asRank           bool
}

func newBenchCommand() *cobra.Command {
	var b benchCommand
	cmd := &cobra.Command{
		Use:   "bench [OP...]",
		Short: "Time messages and collectives",
		Long: `Time messages and collectives, and check their results. With no arguments it
gives an overview in about 20 seconds. OP is pingpong, stream, barrier, bcast,
reduce, allreduce, allgather, alltoall, gather, scatter, reduce-scatter, scan
or exscan.

The ranks are goroutines, unless --netmod names a transport between processes.
Under a launcher it uses the launcher's ranks, and only rank 0 prints.`,
		Example: `  troupe bench allreduce -n 8 --algo all --sizes 8,64KiB,4MiB
  troupe bench pingpong --netmod inproc,shm,tcp --html pingpong.html
  troupe bench allreduce --netmod shm --against mpiexec
  mpiexec -n 16 troupe bench --format json > cluster.json`,
		RunE: func(cmd *cobra.Command, args []string) error {
			if b.asRank {
				return runBenchRank(cmd, args)
			}
			b.plan.Ops = args
			return untilInterrupted(cmd, b.run)
		},
	}
	flags := cmd.Flags()
	flags.IntVarP(&b.ranks, "ranks", "n", 0, "use `N` ranks (default one for each CPU, from 2 to 4)")
	flags.StringSliceVar(&b.netmods, "netmod", nil, "force each `NAME` in turn: inproc, shm, tcp, or a plugin's name or path")
	addAlgorithmFlag(cmd, &b.plan)
	addSizeAndSetFlags(cmd, &b.plan, &b.sets)
	b.output.addFlags(cmd)
	flags.BoolVar(&b.noRun, "no-run", false, "measure nothing, and show only the --overlay files")
	flags.IntVar(&b.rounds, "rounds", 0, "measure everything `N` times and keep the medians (default 1, or 3 with --against)")
	flags.StringVar(&b.mpiexec, "against", "", "compare with the MPI that `MPIEXEC` belongs to")
	flags.StringVar(&b.mpiArgs, "mpi-args", "", "give MPIEXEC these `OPTIONS`, separated by spaces")
	flags.StringVar(&b.mpicc, "mpicc", "", "build the MPI side with `COMPILER` (default the mpicc beside MPIEXEC)")
	flags.BoolVar(&b.asRank, benchRankFlag, false, "")
	flags.Lookup(benchRankFlag).Hidden = true
	for _, measuring := range []string{"ranks", "netmod", "algo", "sizes", "set", "rounds", "against"} {
		cmd.MarkFlagsMutuallyExclusive("no-run", measuring)
	}
	return cmd
}

func (b *benchCommand) run(cmd *cobra.Command) (err error) {
	cases, err := b.plan.Cases()
	switch {
	case err != nil:
		return err
	case cmd.Flags().Changed("rounds") && b.rounds < 1:
		return fmt.Errorf("%w: --rounds is %d, but must be 1 or more", faults.ErrArgument, b.rounds)
	case b.mpiexec == "" && b.mpiArgs+b.mpicc != "":
		return fmt.Errorf("%w: --mpi-args and --mpicc need --against", faults.ErrArgument)
	case b.noRun && (len(b.output.overlays) == 0 || len(b.plan.Ops) > 0):
		return fmt.Errorf("%w: --no-run needs a saved run from --overlay, and takes no OP", faults.ErrArgument)
	case b.noRun:
		return b.output.collect(cmd, nil, nil)
	}
	ctx := cmd.Context()
	job, err := openBenchJob(cmd, b.ranks, b.netmods, b.sets)
	if err != nil {
		return err
	}
	defer func() { err = job.close(ctx, err) }()
	if cases, err = job.fit(b.plan, cases); err != nil {
		return err
	}
	if b.mpiexec != "" && job.launched != nil {
		return fmt.Errorf("%w: --against starts both sides itself, so it can't run under a launcher", faults.ErrArgument)
	}
	measure := func(emit func(report.Result) error) error { return b.measure(ctx, job, cases, emit) }
	if !job.leads() {
		return measure(func(report.Result) error { return nil })
	}
	b.output.inputs = append([]string{b.mpiexec, b.mpicc}, job.netmods...)
	return b.output.collect(cmd, cases, measure)
}

// measure lets the netmods and MPI take turns, so that a drift in the machine's speed hits all alike.
func (b *benchCommand) measure(ctx context.Context, job *benchJob, cases []workload.Case, emit func(report.Result) error) (err error) {
	var twin *mpitwin.Twin
	rounds := max(b.rounds, 1)
	if b.mpiexec != "" {
		if twin, err = mpitwin.Build(ctx, b.mpiexec, strings.Fields(b.mpiArgs), b.mpicc); err != nil {
			return err
		}
		defer twin.Close()
		rounds = cmp.Or(b.rounds, 3)
	}
	bar := newCaseProgress(job.stderr, rounds*len(job.netmods)*len(cases))
	defer bar.clear()
	history := make([][]report.Result, len(job.netmods)*len(cases))
	defer func() { // a case that has missed its last round counts with those it had
		for _, past := range history {
			if len(past) > 0 && len(past) < rounds {
				bar.clear()
				_ = emit(medianResult(past)) // there is an earlier error
			}
		}
	}()
	for round := 1; round <= rounds; round++ {
		mpiSeconds := make([]float64, len(cases))
		if twin != nil {
			bar.show("MPI", 0)
			if mpiSeconds, err = twin.Run(ctx, job.ranks, cases); err != nil {
				return err
			}
		}
		for n, netmod := range job.netmods {
			i := 0
			bar.show(cases[0].Describe(), 0)
			err := job.measure(ctx, netmod, cases, func(r report.Result) (err error) {
				if twin != nil {
					r.MPI, r.MPISeconds, r.Ratio = twin.Library, mpiSeconds[i], r.Seconds/mpiSeconds[i]
				}
				past := &history[n*len(cases)+i]
				if *past = append(*past, r); round == rounds {
					bar.clear()
					err = emit(medianResult(*past))
				}
				i++
				bar.next(cases[i%len(cases)].Describe())
				return err
			})
			if err != nil {
				return err
			}
		}
	}
	return nil
}

// medianResult takes the median of each figure over the rounds of one case.
func medianResult(rounds []report.Result) report.Result {
	median := func(figure func(report.Result) float64) float64 {
		sorted := slices.SortedFunc(slices.Values(rounds), func(a, b report.Result) int { return cmp.Compare(figure(a), figure(b)) })
		return (figure(sorted[(len(sorted)-1)/2]) + figure(sorted[len(sorted)/2])) / 2
	}
	result := rounds[0]
	result.Seconds = median(func(r report.Result) float64 { return r.Seconds })
	result.P99 = median(func(r report.Result) float64 { return r.P99 })
	result.MPISeconds = median(func(r report.Result) float64 { return r.MPISeconds })
	result.Ratio = median(func(r report.Result) float64 { return r.Ratio })
	return result
}
