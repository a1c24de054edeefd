package main

import (
	"bufio"
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"runtime"
	"strings"

	"github.com/shirou/gopsutil/v4/cpu"
	"github.com/shirou/gopsutil/v4/mem"
	"github.com/spf13/cobra"

	"github.com/troupe/troupe/bench"
	"github.com/troupe/troupe/coll"
	"github.com/troupe/troupe/comm"
	"github.com/troupe/troupe/faults"
	"github.com/troupe/troupe/internal/engine/core"
	"github.com/troupe/troupe/internal/network/rendezvous"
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
	launched     *comm.Comm // nil without a launcher
	ranks, hosts int
	netmods      []string
	sets         []string
	stderr       io.Writer
	// The most ranks on a host, and the least free memory.
	ranksOnHost, freeBytes int
}

// openBenchJob takes 0 ranks for the default.
func openBenchJob(cmd *cobra.Command, ranks int, netmods, sets []string) (*benchJob, error) {
	settings, assignments, err := loadSettings(sets)
	if err != nil {
		return nil, err
	}
	if cmd.Flags().Changed("ranks") && (ranks < 1 || ranks > rendezvous.MaxSize) {
		return nil, fmt.Errorf("%w: -n is %d, but must be from 1 to %d", faults.ErrArgument, ranks, rendezvous.MaxSize)
	}
	memory, err := mem.VirtualMemoryWithContext(cmd.Context())
	if err != nil {
		return nil, fmt.Errorf("reading the size of memory: %w", err)
	}
	if len(netmods) == 0 {
		netmods = []string{settings.Netmod}
	}
	j := &benchJob{hosts: 1, netmods: netmods, sets: sets, stderr: cmd.ErrOrStderr(), freeBytes: int(memory.Available)}
	if j.launched, err = joinLauncher(cmd.Context(), worldOptions(assignments, netmods[0])); err != nil {
		return nil, err
	}
	if j.launched == nil {
		j.ranks = cmp.Or(ranks, min(max(runtime.GOMAXPROCS(0), 2), 4))
		j.ranksOnHost = j.ranks
		for _, netmod := range netmods[1:] { // a bad name is found before any time is spent
			if _, err := joinLauncher(cmd.Context(), worldOptions(assignments, netmod)); err != nil {
				return nil, err
			}
		}
		return j, nil
	}
	j.ranks = j.launched.Size()
	if !j.leads() {
		j.stderr = io.Discard
	}
	switch {
	case ranks != 0 && ranks != j.ranks:
		err = fmt.Errorf("%w: -n is %d, but the launcher started %d ranks", faults.ErrArgument, ranks, j.ranks)
	case len(netmods) > 1:
		err = fmt.Errorf("%w: under a launcher, --netmod takes one name; save each run as JSON and use --overlay", faults.ErrArgument)
	default:
		err = j.survey(cmd.Context())
	}
	if err != nil {
		return nil, j.close(cmd.Context(), err)
	}
	return j, nil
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

// survey gives all launched ranks the same picture of their hosts.
func (j *benchJob) survey(ctx context.Context) error {
	host, err := j.launched.SplitByHost(ctx)
	if err != nil {
		return err
	}
	most, hosts := []int{host.Size(), -j.freeBytes}, []int{0}
	if host.Rank() == 0 {
		hosts[0] = 1
	}
	err = errors.Join(host.Close(ctx),
		coll.Allreduce(ctx, j.launched, most, most, coll.Max), coll.Allreduce(ctx, j.launched, hosts, hosts, coll.Sum))
	j.ranksOnHost, j.freeBytes, j.hosts = most[0], -most[1], hosts[0]
	return err
}

// leads reports whether this process is the one that prints and writes files.
func (j *benchJob) leads() bool { return j.launched == nil || j.launched.Rank() == 0 }

// close adds its own failure to err. If err is set, the other ranks stop too.
func (j *benchJob) close(ctx context.Context, err error) error {
	if j.launched == nil {
		return err
	}
	return cmp.Or(err, j.launched.Close(ctx))
}

// fit refuses a case that the job can't run, or leaves it out if it came from the plan's defaults.
func (j *benchJob) fit(plan workload.Plan, cases []workload.Case) (kept []workload.Case, err error) {
	tooLarge := 0
	for _, c := range cases {
		users := j.ranksOnHost
		if !c.Op.Collective() {
			if j.ranks == 1 && len(plan.Ops) == 0 {
				continue
			}
			users = min(users, 2)
		}
		if err := c.Measurable(j.ranks); err != nil {
			return nil, err
		}
		switch each := c.BufferBytes(j.ranks); {
		case len(plan.Sizes) == 0 && each > min(defaultSizesBudget, j.freeBytes/2)/users:
			tooLarge++
		case each > j.freeBytes/2/users: // algorithms need room too
			return nil, fmt.Errorf("%w: %s takes %d MiB on each of a host's %d ranks, which is more than half of its free %d MiB",
				faults.ErrArgument, c.Describe(), each>>20, users, j.freeBytes>>20)
		default:
			kept = append(kept, c)
		}
	}
	if kept == nil {
		return nil, fmt.Errorf("%w: every default size takes too much memory on %d ranks; name one with --sizes", faults.ErrArgument, j.ranks)
	}
	if tooLarge > 0 {
		fmt.Fprintf(j.stderr, "Leaving out %d cases for the memory they take. --sizes brings them back.\n", tooLarge)
	}
	return kept, nil
}

// measure passes each case's result to emit, in order. Under a launcher it does so on every rank.
func (j *benchJob) measure(ctx context.Context, netmod string, cases []workload.Case, emit func(report.Result) error) error {
	if j.launched != nil {
		return measureCases(ctx, j.launched, j.hosts, cases, emit)
	}
	if netmod = strings.TrimSpace(netmod); netmod != "" && !strings.EqualFold(netmod, "inproc") {
		return j.measureInProcesses(ctx, netmod, cases, emit)
	}
	_, assignments, err := loadSettings(j.sets)
	if err != nil {
		return err
	}
	var emitErr error
	err = comm.Run(ctx, j.ranks, func(ctx context.Context, c *comm.Comm) error {
		return measureCases(ctx, c, 1, cases, func(r report.Result) error {
			if c.Rank() > 0 {
				return nil
			}
			emitErr = emit(r)
			return emitErr
		})
	}, worldOptions(assignments, netmod)...)
	return cmp.Or(emitErr, ctx.Err(), err)
}

func measureCases(ctx context.Context, c *comm.Comm, hosts int, cases []workload.Case, emit func(report.Result) error) error {
	machine := ""
	if c.Rank() == 0 {
		machine = describeMachine(ctx)
	}
	for _, what := range cases {
		timing, err := bench.Measure(ctx, c, bench.Case{Op: what.Op.String(), Algorithm: what.Algorithm, Bytes: what.Bytes})
		if err != nil {
			return err
		}
		err = emit(report.Result{
			Op: what.Op.String(), Algorithm: timing.Algorithm, Auto: what.Algorithm == workload.Auto,
			Netmod: (*core.Comm)(c).Netmod(), Ranks: c.Size(), Hosts: hosts, Bytes: what.Bytes,
			Seconds: timing.Seconds, P99: timing.P99Seconds, Steps: timing.Steps, Machine: machine, Encrypted: new((*core.Comm)(c).Encrypted()),
		})
		if err != nil {
			return err
		}
	}
	return nil
}

func describeMachine(ctx context.Context) string {
	model := "unknown processor"
	if infos, err := cpu.InfoWithContext(ctx); err == nil && len(infos) > 0 {
		model = cmp.Or(strings.TrimSpace(infos[0].ModelName), model)
	}
	return fmt.Sprintf("%s, %d CPUs, %s/%s, %s, Troupe %s", model, runtime.NumCPU(), runtime.GOOS, runtime.GOARCH, runtime.Version(), version())
}

// measureInProcesses starts this program once for each rank, and reads rank 0's results.
func (j *benchJob) measureInProcesses(ctx context.Context, netmod string, cases []workload.Case, emit func(report.Result) error) (err error) {
	spec := launch.Spec{N: j.ranks, Args: []string{"bench", "--" + benchRankFlag}, Stderr: j.stderr}
	for _, c := range cases {
		spec.Args = append(spec.Args, c.String())
	}
	if spec.Program, err = os.Executable(); err != nil {
		return err
	}
	if spec.Env, err = rankEnvironment(os.Environ(), append(j.sets[:len(j.sets):len(j.sets)], "netmod="+netmod)); err != nil {
		return err
	}
	ctx, stop := context.WithCancel(ctx)
	defer stop()
	results, pipe := io.Pipe()
	spec.Stdout = pipe
	ended := make(chan error, 1)
	go func() {
		status, err := launch.Run(ctx, spec)
		if err == nil && status == wrongUsage {
			err = fmt.Errorf("%w: the ranks on %s have refused their settings", faults.ErrArgument, netmod)
		} else if err == nil && status != 0 {
			err = fmt.Errorf("the ranks on %s failed with status %d", netmod, status)
		}
		pipe.Close()
		ended <- err
	}()
	if err = relayResults(results, emit); err != nil {
		stop()
		results.Close()
	}
	return cmp.Or(err, <-ended)
}

func relayResults(from io.Reader, emit func(report.Result) error) error {
	lines := bufio.NewScanner(from)
	for lines.Scan() {
		result, err := report.Parse(lines.Bytes())
		if err != nil {
			return fmt.Errorf("a rank printed %.200q: %w", lines.Text(), err)
		}
		if err := emit(result); err != nil {
			return err
		}
	}
	return lines.Err()
}

// benchRankFlag makes troupe bench one of the processes of measureInProcesses.
const benchRankFlag = "as-rank"

func runBenchRank(cmd *cobra.Command, args []string) error {
	cases := make([]workload.Case, len(args))
	for i, arg := range args {
		var err error
		if cases[i], err = workload.ParseCase(arg); err != nil {
			return err
		}
	}
	world, err := comm.Join(cmd.Context())
	if err != nil {
		return err
	}
	out := cmd.OutOrStdout()
	if world.Rank() > 0 {
		out = io.Discard
	}
	writer, err := report.NewWriter(out, "json")
	if err == nil {
		err = measureCases(cmd.Context(), world, 1, cases, writer.Add)
	}
	return cmp.Or(err, world.Close(cmd.Context()))
}
