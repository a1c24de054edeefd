package main

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"path/filepath"
	"slices"

	"github.com/dustin/go-humanize/english"
	"github.com/spf13/cobra"

	"github.com/troupe/troupe/bench/sim"
	"github.com/troupe/troupe/faults"
	"github.com/troupe/troupe/internal/tool/report"
	"github.com/troupe/troupe/internal/tool/workload"
	"github.com/troupe/troupe/internal/tuning"
	"github.com/troupe/troupe/internal/vars"
)

func newSimCommand() *cobra.Command {
	var (
		plan    = workload.Plan{Simulated: true}
		cluster clusterFlags
		output  resultOutput
		ranks   int
		sets    []string
	)
	cmd := &cobra.Command{
		Use:   "sim OP...",
		Short: "Predict collectives on a cluster that you don't have",
		Long: `Run the schedules of collectives in virtual time, on a cluster that a SimGrid
platform file or the flags describe. OP is barrier, bcast, reduce, allreduce,
allgather, alltoall, gather, scatter, reduce-scatter, scan or exscan.

With several algorithms, the results for each size come fastest first.`,
		Example: `  troupe sim allreduce -n 512 --algo all --sizes 8,1MiB --platform cluster.xml
  troupe sim alltoall -n 64 --cores 8 --bandwidth 100Gbps --latency 2us --html sim.html`,
		Args: cobra.MinimumNArgs(1),
		RunE: func(cmd *cobra.Command, args []string) error {
			plan.Ops = args
			cases, err := plan.Cases()
			if err != nil {
				return err
			}
			s, err := cluster.simulator(cmd, ranks, sets)
			if err != nil {
				return err
			}
			output.inputs = []string{cluster.file, s.settings.TuningFile}
			return untilInterrupted(cmd, func(cmd *cobra.Command) error {
				return output.collect(cmd, cases, func(emit func(report.Result) error) error { return s.predict(cmd.Context(), cases, emit) })
			})
		},
	}
	cmd.Flags().IntVarP(&ranks, "ranks", "n", 0, "simulate `N` ranks (default all of a platform file's cores)")
	addAlgorithmFlag(cmd, &plan)
	addSizeAndSetFlags(cmd, &plan, &sets)
	cluster.addFlags(cmd)
	output.addFlags(cmd)
	return cmd
}

// simulator predicts cases for one job on one platform.
type simulator struct {
	platform     sim.Platform
	file         string // that it was read from, if any
	ranks, hosts int
	settings     vars.Settings
	tuned        *tuning.Table
	stderr       io.Writer
}

// predict emits the results of each operation and size, fastest first. An
// algorithm past the simulator's limits is left out if a rival isn't.
func (s *simulator) predict(ctx context.Context, cases []workload.Case, emit func(report.Result) error) error {
	bar := newCaseProgress(s.stderr, len(cases))
	defer bar.clear()
	for rivals := range runsOf(cases, func(a, b workload.Case) bool { return a.Op == b.Op && a.Bytes == b.Bytes }) {
		var results []report.Result
		var refusals []error
		for _, c := range rivals {
			bar.show(c.Describe(), 0)
			switch result, err := s.predictOne(ctx, c, bar); {
			case errors.Is(err, faults.ErrArgument):
				refusals = append(refusals, fmt.Errorf("%s: %w", c.Describe(), err))
			case err != nil:
				return err
			default:
				results = append(results, result)
			}
			bar.next("")
		}
		if results == nil {
			return refusals[0]
		}
		bar.clear()
		for _, refusal := range refusals {
			fmt.Fprintln(s.stderr, "Leaving out", refusal)
		}
		slices.SortStableFunc(results, func(a, b report.Result) int { return cmp.Compare(a.Seconds, b.Seconds) })
		for _, result := range results {
			if err := emit(result); err != nil {
				return err
			}
		}
	}
	return nil
}

func (s *simulator) predictOne(ctx context.Context, c workload.Case, bar *caseProgress) (report.Result, error) {
	call := sim.Collective{
		Op: c.Op.String(), Algorithm: c.Algorithm, Ranks: s.ranks, Bytes: c.Bytes,
		SegmentBytes: s.settings.Segment, LatencyBytes: max(s.settings.LatencyBytes, 1), // 0 would mean the default
		Progress: func(done, total int) { bar.show(c.Describe(), float64(done)/float64(max(total, 1))) },
	}
	auto := c.Algorithm == workload.Auto
	if row := s.tuned.Choose(c.Op.Kind(), s.ranks, s.hosts, c.Bytes); auto && row != nil && !row.Direct() {
		call.Algorithm = row.Name
	}
	prediction, err := sim.Predict(ctx, s.platform, call)
	return report.Result{
		Op: prediction.Op, Algorithm: prediction.Algorithm, Auto: auto, Netmod: report.Simulated,
		Ranks: s.ranks, Hosts: s.hosts, Bytes: c.Bytes, Seconds: prediction.Seconds, Machine: s.describe(),
	}, err
}

func (s *simulator) describe() string {
	text := "Simulated " + english.Plural(s.hosts, "host", "")
	if s.platform.Cores > 0 {
		text += " of " + english.Plural(s.platform.Cores, "core", "")
	}
	if s.platform.Link == (sim.Link{}) { // only the file can say what its links are
		return text + ", as in " + filepath.Base(s.file)
	}
	names := [...]string{"links", "backbone", "loopback"}
	for i, link := range [...]sim.Link{s.platform.Link, s.platform.Backbone, s.platform.Loopback} {
		switch {
		case link.Bandwidth > 0:
			text += fmt.Sprintf(", %s %.4g GB/s and %.4g µs", names[i], link.Bandwidth/1e9, link.LatencySeconds*1e6)
		case link.LatencySeconds > 0:
			text += fmt.Sprintf(", %s %.4g µs", names[i], link.LatencySeconds*1e6)
		}
	}
	return text
}
