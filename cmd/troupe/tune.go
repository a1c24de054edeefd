package main

import (
	"cmp"
	"fmt"
	"io"
	"slices"
	"strconv"
	"text/tabwriter"

	"github.com/spf13/cobra"

	"github.com/troupe/troupe/internal/network/rendezvous"
	"github.com/troupe/troupe/internal/tool/report"
	"github.com/troupe/troupe/internal/tool/workload"
	"github.com/troupe/troupe/internal/tuning"
)

// An algorithm replaces the automatic choice only where it is faster by these factors.
const measuredMargin, simulatedMargin = 1.1, 1.02

// playoffRounds is how often a winner must beat the automatic choice again. The
// least of many noisy times is likely to be a lucky one.
const playoffRounds = 2

// longestTuned bounds a default case's longest buffer, which for some collectives holds a block for each rank.
const longestTuned = 64 << 20

type tuneCommand struct {
	plan         workload.Plan
	cluster      clusterFlags
	ranks        int
	netmod, path string
	sets         []string
}

func newTuneCommand() *cobra.Command {
	t := tuneCommand{plan: workload.Plan{
		Algorithms: []string{workload.Auto, workload.All}, CollectivesOnly: true, MoreSizes: []int{longestTuned / 4, longestTuned},
	}}
	cmd := &cobra.Command{
		Use:   "tune [OP...]",
		Short: "Find the fastest algorithms, and write a tuning file",
		Long: `Time every algorithm of each collective, and add the winners to a file that
the tuning_file variable loads. All collectives take a few minutes.

Ranks are started as by troupe bench, so run it under your launcher, on a job
like the real one. With --simulate, or any flag that describes a cluster, it
asks the simulator instead.`,
		Example: `  mpiexec -n 16 troupe tune -o cluster.tuning.json
  TROUPE_TUNING_FILE=cluster.tuning.json mpiexec -n 16 ./app
  troupe tune allreduce -n 256 --platform cluster.xml -o simulated.tuning.json`,
		RunE: func(cmd *cobra.Command, args []string) error {
			t.plan.Ops = args
			t.plan.Simulated = t.plan.Simulated || slices.ContainsFunc(t.cluster.names, cmd.Flags().Changed)
			// The rules say "auto" where the engine's own choice is best, so that is what must be timed.
			t.sets = append(t.sets, "tuning_file=")
			return untilInterrupted(cmd, t.run)
		},
	}
	flags := cmd.Flags()
	flags.IntVarP(&t.ranks, "ranks", "n", 0, "use `N` ranks (default as for bench or sim)")
	flags.StringVarP(&t.path, "output", "o", "troupe-tuning.json", "write to `FILE`, keeping its rules for other collectives and sizes")
	flags.StringVar(&t.netmod, "netmod", "", "force a transport, by built-in `NAME` or a plugin's name or path")
	flags.BoolVar(&t.plan.Simulated, "simulate", false, "predict times instead of measuring them")
	addSizeAndSetFlags(cmd, &t.plan, &t.sets)
	t.cluster.addFlags(cmd)
	for _, name := range append(t.cluster.names, "simulate") {
		cmd.MarkFlagsMutuallyExclusive("netmod", name)
	}
	return cmd
}

func (t *tuneCommand) run(cmd *cobra.Command) error {
	cases, err := t.plan.Cases()
	if err != nil {
		return err
	}
	if !t.plan.Simulated {
		return t.start(cmd, cases)
	}
	s, err := t.cluster.simulator(cmd, t.ranks, t.sets)
	if err != nil {
		return err
	}
	if err := t.checkOutput(cmd, s.ranks, s.hosts); err != nil {
		return err
	}
	// A prediction takes no memory, so only the longest sizes are left out.
	cases = slices.DeleteFunc(cases, func(c workload.Case) bool { return slices.Contains(t.plan.MoreSizes, c.Bytes) && t.tooLong(c, s.ranks) })
	var results []report.Result
	err = s.predict(cmd.Context(), cases, func(r report.Result) error {
		results = append(results, r)
		return nil
	})
	if err != nil {
		return err
	}
	return t.save(cmd, findDuels(results, simulatedMargin), results[0])
}

// tooLong reports whether a case of a default size is past longestTuned.
func (t *tuneCommand) tooLong(c workload.Case, ranks int) bool {
	return !t.plan.NamesSizes(c.Op) && c.Op.Blocked() && c.Bytes > longestTuned/ranks
}

func (t *tuneCommand) start(cmd *cobra.Command, cases []workload.Case) (err error) {
	var netmods []string
	if t.netmod != "" {
		netmods = []string{t.netmod}
	}
	var counts []int
	if cmd.Flags().Changed("ranks") {
		if counts, err = workload.Counts([]string{strconv.Itoa(t.ranks)}, rendezvous.MaxSize); err != nil {
			return fmt.Errorf("-n: %w", err)
		}
	}
	return withBenchJob(cmd, counts, netmods, t.sets, func(job *benchJob) error { return t.measure(cmd, job, cases) })
}

func (t *tuneCommand) measure(cmd *cobra.Command, job *benchJob, cases []workload.Case) error {
	ranks := job.counts[0]
	cases, err := job.fit(t.plan, slices.DeleteFunc(cases, func(c workload.Case) bool { return t.tooLong(c, ranks) }), ranks, job.freeBytes/4)
	if err != nil {
		return err
	}
	if err := t.checkOutput(cmd, ranks, slices.Max(job.hostOf(ranks))+1); err != nil {
		return err
	}
	timeAll := func(cases []workload.Case) (results []report.Result, err error) {
		m := measurement{job: job, rounds: 1, brief: true}
		m.add(ranks, cases)
		err = m.run(cmd.Context(), func(r report.Result) error {
			results = append(results, r)
			return nil
		})
		return results, err
	}
	results, err := timeAll(cases)
	if err != nil {
		return err
	}
	duels := findDuels(results, measuredMargin)
	for range playoffRounds {
		if err := playOff(duels, timeAll); err != nil {
			return err
		}
	}
	return t.save(cmd, duels, results[0])
}

// duel is the automatic choice for one collective and size, and what beat it.
type duel struct {
	op                    string
	bytes                 int
	automatic, challenger string  // algorithms; no challenger if none was clearly faster
	gain                  float64 // the least that was seen
}

// findDuels takes results in the order of their cases.
func findDuels(results []report.Result, margin float64) (duels []duel) {
	for rivals := range runsOf(results, func(a, b report.Result) bool { return a.Op == b.Op && a.Bytes == b.Bytes }) {
		best := slices.MinFunc(rivals, func(a, b report.Result) int { return cmp.Compare(a.Seconds, b.Seconds) })
		d := duel{op: best.Op, bytes: best.Bytes}
		if at := slices.IndexFunc(rivals, func(r report.Result) bool { return r.Auto }); at >= 0 {
			d.automatic = rivals[at].Algorithm
			if best.Algorithm != d.automatic && rivals[at].Seconds > margin*best.Seconds {
				d.challenger, d.gain = best.Algorithm, rivals[at].Seconds/best.Seconds
			}
		}
		duels = append(duels, d)
	}
	return duels
}

// playOff times each challenger beside the automatic choice once more, and drops it unless it wins.
func playOff(duels []duel, timeAll func([]workload.Case) ([]report.Result, error)) error {
	var cases []workload.Case
	var open []*duel
	for i, d := range duels {
		if d.challenger == "" {
			continue
		}
		c, err := workload.NewCase(d.op, d.challenger, d.bytes)
		if err != nil {
			return err
		}
		cases, open = append(cases, workload.Case{Op: c.Op, Algorithm: workload.Auto, Bytes: c.Bytes}, c), append(open, &duels[i])
	}
	if open == nil {
		return nil
	}
	results, err := timeAll(cases)
	if err != nil {
		return err
	}
	for i, d := range open {
		if d.gain = min(d.gain, results[2*i].Seconds/results[2*i+1].Seconds); d.gain <= measuredMargin {
			d.challenger = ""
		}
	}
	return nil
}

// checkOutput refuses, before minutes are spent, a file that the rules can't be added to.
func (t *tuneCommand) checkOutput(cmd *cobra.Command, ranks, hosts int) error {
	if err := checkOutputs(cmd, []string{t.path}, []string{t.cluster.file}); err != nil {
		return err
	}
	_, err := t.earlier(ranks, hosts)
	return err
}

// earlier returns the rules that the output holds already, or nil if it holds nothing.
func (t *tuneCommand) earlier(ranks, hosts int) (table *tuning.Table, err error) {
	if hasContent(t.path) {
		table, err = tuning.Load(t.path)
	}
	if err = cmp.Or(err, table.CheckMerge(ranks, hosts)); err != nil {
		return nil, fmt.Errorf("can't add to %s, so name another file with -o, or remove it: %w", t.path, err)
	}
	return table, nil
}

func (t *tuneCommand) save(cmd *cobra.Command, duels []duel, sample report.Result) error {
	winners := tuning.Winners{}
	for _, d := range duels {
		if winners[d.op] == nil {
			winners[d.op] = map[int]string{}
		}
		winners[d.op][d.bytes] = cmp.Or(d.challenger, workload.Auto)
	}
	earlier, err := t.earlier(sample.Ranks, sample.Hosts) // afresh, since another run may have added to it
	if err != nil {
		return err
	}
	table, err := earlier.Merge(sample.Ranks, sample.Hosts, sample.Netmod+"; "+sample.Machine, winners)
	if err != nil {
		return err
	}
	if err := writeFile(t.path, table.Write); err != nil {
		return err
	}
	fmt.Fprintf(cmd.ErrOrStderr(), "Wrote %s for ranks=%d hosts=%d. Load it with TROUPE_TUNING_FILE.\n", t.path, sample.Ranks, sample.Hosts)
	return printDuels(cmd.OutOrStdout(), duels)
}

func printDuels(out io.Writer, duels []duel) error {
	won := slices.DeleteFunc(slices.Clone(duels), func(d duel) bool { return d.challenger == "" })
	columns := tabwriter.NewWriter(out, 0, 0, 2, ' ', 0)
	if len(won) > 0 {
		fmt.Fprintln(columns, "op\tsize\tautomatic\ttuned\tspeed-up")
	}
	for _, d := range won {
		fmt.Fprintf(columns, "%s\t%s\t%s\t%s\t%.2f\n", d.op, workload.FormatSize(d.bytes), d.automatic, d.challenger, d.gain)
	}
	fmt.Fprintf(columns, "The automatic choice stands in %d of %d cases.\n", len(duels)-len(won), len(duels))
	return columns.Flush()
}
