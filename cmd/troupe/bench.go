package main

import (
	"cmp"
	"fmt"
	"slices"

	"github.com/spf13/cobra"

	"github.com/troupe/troupe/faults"
	"github.com/troupe/troupe/internal/network/rendezvous"
	"github.com/troupe/troupe/internal/tool/report"
	"github.com/troupe/troupe/internal/tool/workload"
)

type benchCommand struct {
	plan                 workload.Plan
	output               resultOutput
	against              againstFlags
	baseline             baselineCheck
	rounds               int
	ranks, netmods, sets []string
	noRun, asRank        bool
}

func newBenchCommand() *cobra.Command {
	var b benchCommand
	cmd := &cobra.Command{
		Use:   "bench [OP[:SIZES]...]",
		Short: "Time messages and collectives",
		Long: `Time messages and collectives, and check their results. With no arguments it
gives an overview in about 20 seconds. OP is one of:

  pingpong, stream, bistream   latency, and bandwidth one way and both ways
  map                          both, between all pairs of hosts
  barrier, bcast, reduce, allreduce, allgather, alltoall, gather, scatter,
  reduce-scatter, scan, exscan
  halo, halo2d, halo3d         a ring's or a grid's exchange of ghost cells
  call, call-all               a service's method, on one member or on all

A name can carry its form, as in iallreduce, alltoallv or allreduce+keyed.
Lists of numbers take ranges: 8..64MiB doubles, and 8..64MiB:4 quadruples.

The ranks are goroutines, unless --netmod names a transport between processes.
Under a launcher it uses the launcher's ranks, and only rank 0 prints.`,
		Example: `  troupe bench allreduce -n 8 --algo all --sizes 8,64KiB,4MiB
  troupe bench allreduce -n 2..16 --sizes 8..64MiB:4 --type bfloat16 --html scaling.html
  troupe bench pingpong iallreduce --netmod shm --against mpiexec
  mpiexec -n 16 troupe bench map
  mpiexec -n 16 troupe bench --rounds 5 --format json > cluster.json
  mpiexec -n 16 troupe bench --baseline cluster.json`,
		RunE: func(cmd *cobra.Command, args []string) error {
			if b.asRank {
				return runBenchRank(cmd)
			}
			b.plan.Ops = args
			return untilInterrupted(cmd, b.run)
		},
	}
	flags := cmd.Flags()
	flags.StringSliceVarP(&b.ranks, "ranks", "n", nil, "use each number of ranks in `LIST` (default one for each CPU, from 2 to 4)")
	flags.StringSliceVar(&b.netmods, "netmod", nil, "force each `NAME` in turn: inproc, shm, tcp, or a plugin's name or path")
	addAlgorithmFlag(cmd, &b.plan)
	addSizeAndSetFlags(cmd, &b.plan, &b.sets)
	flags.StringSliceVar(&b.plan.Forms, "form", nil,
		"use each `FORM` in turn: plain, nonblocking, uneven, keyed, in-place, overlap, several joined by +, or all")
	flags.StringSliceVar(&b.plan.Types, "type", nil,
		"send each `TYPE` in turn: float32, float64, float16, bfloat16, int32, int64, uint8, or all (default float32)")
	flags.StringSliceVar(&b.plan.Operators, "operator", nil, "reduce with each `NAME` in turn: sum, prod, min, max, avg, or all (default sum)")
	flags.StringSliceVar(&b.plan.Pairs, "pairs", nil, "run each number of pairs in `LIST` at once, or all (default 1)")
	b.output.addFlags(cmd)
	b.against.addFlags(cmd)
	b.baseline.addFlags(cmd)
	flags.BoolVar(&b.noRun, "no-run", false, "measure nothing, and show only the --overlay files")
	flags.IntVar(&b.rounds, "rounds", 0, "measure everything `N` times and keep the medians (default 1, or 3 with --against)")
	flags.BoolVar(&b.asRank, benchRankFlag, false, "")
	flags.Lookup(benchRankFlag).Hidden = true
	for _, measuring := range []string{"ranks", "netmod", "algo", "sizes", "set", "form", "type", "operator", "pairs", "rounds", "against"} {
		cmd.MarkFlagsMutuallyExclusive("no-run", measuring)
	}
	return cmd
}

func (b *benchCommand) run(cmd *cobra.Command) error {
	cases, planErr := b.plan.Cases()
	counts, countErr := workload.Counts(b.ranks, rendezvous.MaxSize)
	switch err := cmp.Or(planErr, b.against.check(cases), b.baseline.check(cmd)); {
	case err != nil:
		return err
	case countErr != nil:
		return fmt.Errorf("-n: %w", countErr)
	case cmd.Flags().Changed("rounds") && b.rounds < 1:
		return fmt.Errorf("%w: --rounds is %d, but must be 1 or more", faults.ErrArgument, b.rounds)
	case b.noRun && (len(b.output.overlays) == 0 || len(b.plan.Ops) > 0):
		return fmt.Errorf("%w: --no-run needs a saved run from --overlay, and takes no OP", faults.ErrArgument)
	}
	b.output.inputs = slices.Concat(b.against.launchers, b.against.compilers, b.netmods, []string{b.baseline.path})
	if !b.noRun {
		return withBenchJob(cmd, counts, b.netmods, b.sets, func(job *benchJob) error { return b.lead(cmd, job, cases) })
	}
	if err := b.baseline.load(cmd); err != nil {
		return err
	}
	b.output.reviseSaved = b.baseline.judge
	if err := b.output.collect(cmd, nil, nil); err != nil {
		return err
	}
	return b.baseline.conclude(cmd.ErrOrStderr())
}

// lead is the part of the process that prints and writes files.
func (b *benchCommand) lead(cmd *cobra.Command, job *benchJob, cases []workload.Case) error {
	if err := b.baseline.load(cmd); err != nil {
		return err
	}
	m := measurement{job: job, rounds: max(b.rounds, 1), baseline: b.baseline.saved}
	for _, ranks := range job.counts {
		fitting, err := job.fit(b.plan, cases, ranks, defaultSizesBudget)
		if err != nil {
			return err
		}
		m.add(ranks, fitting)
	}
	if err := b.baseline.checkCases(m.stages); err != nil {
		return err
	}
	b.output.scales = len(m.stages) > 1
	b.output.inputs = append(b.output.inputs, job.netmods...)
	err := b.output.collect(cmd, cases, func(emit func(report.Result) error) (err error) {
		m.twins, err = b.against.build(cmd.Context(), job)
		for _, twin := range m.twins {
			defer twin.Close()
			m.rounds = cmp.Or(b.rounds, 3)
		}
		if err != nil {
			return err
		}
		return m.run(cmd.Context(), func(r report.Result) error { return emit(b.baseline.judge(r)) })
	})
	if err != nil {
		return err
	}
	return b.baseline.conclude(cmd.ErrOrStderr())
}
