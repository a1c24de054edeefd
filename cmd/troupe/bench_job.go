package main

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"runtime"
	"slices"
	"strings"

	"github.com/dustin/go-humanize/english"
	"github.com/spf13/cobra"

	"github.com/troupe/troupe/comm"
	"github.com/troupe/troupe/faults"
	"github.com/troupe/troupe/internal/tool/launch"
	"github.com/troupe/troupe/internal/tool/report"
	"github.com/troupe/troupe/internal/tool/workload"
	"github.com/troupe/troupe/internal/tuning"
	"github.com/troupe/troupe/internal/vars"
)

// defaultSizesBudget is the most buffer memory on a host that a case gets when nobody asked for its size.
const defaultSizesBudget = 256 << 20

// benchJob is where measurements run: on the ranks that a launcher started, or
// else on ranks that this process starts for each netmod.
type benchJob struct {
	launched  *session // nil without a launcher
	counts    []int    // the numbers of ranks to use, in ascending order
	netmods   []string
	sets      []string
	stderr    io.Writer
	freeBytes int // the least on any host
}

// withBenchJob calls lead in the one process that prints and writes files. Under a
// launcher, the others serve it meanwhile. No counts means the default number of ranks.
func withBenchJob(cmd *cobra.Command, counts []int, netmods, sets []string, lead func(*benchJob) error) error {
	ctx := cmd.Context()
	settings, assignments, err := loadSettings(sets)
	if err != nil {
		return err
	}
	if len(netmods) == 0 {
		netmods = []string{settings.Netmod}
	}
	j := &benchJob{counts: counts, netmods: netmods, sets: sets, stderr: cmd.ErrOrStderr()}
	if j.freeBytes, err = freeBytes(ctx); err != nil {
		return err
	}
	world, err := joinLauncher(ctx, worldOptions(assignments, netmods[0]))
	switch {
	case err != nil:
		return err
	case world != nil && world.Rank() > 0:
		return serveAndClose(ctx, world, nil, nil)
	case world != nil:
		j.launched, err = openSession(func(orders io.Reader, replies io.Writer) error { return serveAndClose(ctx, world, orders, replies) })
		if err != nil {
			return err
		}
		if err = j.suitLauncher(); err == nil {
			err = lead(j)
		}
		return cmp.Or(err, j.launched.close())
	}
	for _, netmod := range netmods[1:] { // a bad name is found before any time is spent
		if _, err := joinLauncher(ctx, worldOptions(assignments, netmod)); err != nil {
			return err
		}
	}
	if counts == nil {
		j.counts = []int{min(max(runtime.GOMAXPROCS(0), 2), 4)}
	}
	return lead(j)
}

func (j *benchJob) suitLauncher() error {
	size := len(j.launched.Ranks)
	for _, rank := range j.launched.Ranks {
		j.freeBytes = min(j.freeBytes, rank.FreeBytes)
	}
	if j.counts == nil {
		j.counts = []int{size}
	}
	switch most := slices.Max(j.counts); {
	case most > size:
		return fmt.Errorf("%w: -n goes up to %d, but the launcher started %d ranks", faults.ErrArgument, most, size)
	case len(j.netmods) > 1:
		return fmt.Errorf("%w: under a launcher, --netmod takes one name; save each run as JSON and use --overlay", faults.ErrArgument)
	}
	return nil
}

// joinLauncher returns nil if this process turns out to be alone.
func joinLauncher(ctx context.Context, options []comm.Option) (*comm.Comm, error) {
	world, err := comm.Join(ctx, options...)
	if refused, ok := errors.AsType[*tuning.ShapeError](err); ok && refused.Ranks == 1 {
		return nil, nil // the tuning file is for the ranks that are yet to start
	}
	if err != nil || world.Size() > 1 {
		return world, err
	}
	return nil, world.Close(ctx)
}

func worldOptions(assignments []vars.Assignment, netmod string) (options []comm.Option) {
	for _, a := range assignments {
		options = append(options, comm.WithVar(a.Name, a.Value))
	}
	if netmod = strings.TrimSpace(netmod); netmod != "" {
		options = append(options, comm.WithNetmod(netmod))
	}
	return options
}

// hostOf returns the hosts of the first so many ranks, numbered in the order of their lowest ranks.
func (j *benchJob) hostOf(ranks int) []int {
	if j.launched == nil {
		return make([]int, ranks)
	}
	return j.launched.hostOf(ranks)
}

// fit refuses a case that so many ranks can't run. It leaves it out instead if it came from the
// plan's defaults, or if it needs more ranks and will get them. budget is as defaultSizesBudget.
func (j *benchJob) fit(plan workload.Plan, cases []workload.Case, ranks, budget int) (kept []workload.Case, err error) {
	hostOf, onHost, mostOnHost := j.hostOf(ranks), map[int]int{}, 0
	for _, host := range hostOf {
		onHost[host]++
		mostOnHost = max(mostOnHost, onHost[host])
	}
	allRanks := j.hostOf(slices.Max(j.counts))
	tooLarge, seen := 0, map[workload.Case]bool{}
	for _, c := range cases {
		if err := c.Measurable(hostOf); err != nil {
			if c.Measurable(allRanks) == nil || ranks == 1 && c.Op.Paired() && !plan.NamesOps() {
				continue
			}
			return nil, err
		}
		users := mostOnHost
		switch {
		case c.Op.Paired():
			pairs := len(c.PairsOn(hostOf))
			users, c.Pairs = min(users, 2*pairs), pairs
		case c.Op == workload.Map && len(mappedRanks(hostOf)) > report.MostMapped:
			return nil, fmt.Errorf("%w: a map takes up to %d hosts, or ranks of one host", faults.ErrArgument, report.MostMapped)
		case c.Op == workload.Map && len(onHost) > 1:
			users = 1
		}
		switch each := c.BufferBytes(ranks); {
		case !plan.NamesSizes(c.Op) && each > min(budget, j.freeBytes/2)/users:
			tooLarge++
		case each > j.freeBytes/2/users: // algorithms need room too
			return nil, fmt.Errorf("%w: %s takes %d MiB on each of a host's %d ranks, which is more than half of its free %d MiB",
				faults.ErrArgument, c.Describe(), each>>20, users, j.freeBytes>>20)
		case !seen[c]: // all pairs may be as many as the user has named too
			seen[c], kept = true, append(kept, c)
		}
	}
	if kept == nil && (tooLarge > 0 || ranks == len(allRanks)) {
		return nil, fmt.Errorf("%w: every default size takes too much memory on %d ranks; name one with --sizes", faults.ErrArgument, ranks)
	}
	if tooLarge > 0 {
		fmt.Fprintf(j.stderr, "Leaving out %s on %d ranks for lack of memory. --sizes overrides that.\n", english.Plural(tooLarge, "case", ""), ranks)
	}
	return kept, nil
}

// withSession gives use the launcher's ranks, or else so many new ones on a netmod.
func (j *benchJob) withSession(ctx context.Context, netmod string, ranks int, use func(*session) error) error {
	if j.launched != nil {
		return use(j.launched)
	}
	runRanks := j.runGoroutines
	if netmod = strings.TrimSpace(netmod); netmod != "" && !strings.EqualFold(netmod, "inproc") {
		runRanks = j.runProcesses
	}
	s, err := openSession(func(orders io.Reader, replies io.Writer) error { return runRanks(ctx, netmod, ranks, orders, replies) })
	if err != nil {
		return err
	}
	err = use(s)
	return cmp.Or(err, s.close())
}

func (j *benchJob) runGoroutines(ctx context.Context, netmod string, ranks int, orders io.Reader, replies io.Writer) error {
	_, assignments, err := loadSettings(j.sets)
	if err != nil {
		return err
	}
	serve := func(ctx context.Context, c *comm.Comm) error { return serveOrders(ctx, c, orders, replies) }
	err = comm.Run(ctx, ranks, serve, worldOptions(assignments, netmod)...)
	return cmp.Or(ctx.Err(), err)
}

// runProcesses starts this program once for each rank.
func (j *benchJob) runProcesses(ctx context.Context, netmod string, ranks int, orders io.Reader, replies io.Writer) (err error) {
	spec := launch.Spec{N: ranks, Args: []string{"bench", "--" + benchRankFlag}, Stdin: orders, Stdout: replies, Stderr: j.stderr}
	if spec.Program, err = os.Executable(); err != nil {
		return err
	}
	if spec.Env, err = rankEnvironment(os.Environ(), append(slices.Clip(j.sets), "netmod="+netmod)); err != nil {
		return err
	}
	switch status, err := launch.Run(ctx, spec); {
	case err != nil || status == 0:
		return err
	case status == wrongUsage:
		return fmt.Errorf("%w: the ranks on %s have refused their settings", faults.ErrArgument, netmod)
	default:
		return fmt.Errorf("the ranks on %s failed with status %d", netmod, status)
	}
}
