package main

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"os"
	"runtime"
	"slices"
	"strconv"
	"strings"

	"github.com/shirou/gopsutil/v4/cpu"
	"github.com/shirou/gopsutil/v4/mem"
	"github.com/spf13/cobra"

	"github.com/troupe/troupe/bench"
	"github.com/troupe/troupe/coll"
	"github.com/troupe/troupe/comm"
	"github.com/troupe/troupe/internal/tool/mpitwin"
	"github.com/troupe/troupe/internal/vars"
)

// The ranks of a benchmark decide nothing. Rank 0 writes a site, and then reads
// orders and writes the timings of each, all as JSON. The same ranks thus serve
// as goroutines, as child processes and under a launcher, where only one host has the user's files.

// site describes the ranks.
type site struct {
	Ranks    []rankSite
	Machine  string
	Settings map[string]string
}

type rankSite struct {
	Host      int
	HostName  string
	FreeBytes int
	CPUs      []int
}

// order is one thing for all ranks to do. The zero order ends their work.
type order struct {
	Case bench.Case
	// Groups are lists of ranks, which all time the case at once, each on a communicator of its own.
	Groups  [][]int
	Install *mpitwin.Copy
}

// serveOrders is a rank's whole work. Only rank 0 uses orders and replies.
func serveOrders(ctx context.Context, c *comm.Comm, orders io.Reader, replies io.Writer) error {
	if c.Rank() > 0 {
		orders, replies = strings.NewReader(""), io.Discard
	}
	in, out := json.NewDecoder(orders), json.NewEncoder(replies)
	described, err := describeSite(ctx, c)
	if err == nil {
		err = out.Encode(described)
	}
	for err == nil {
		var o order
		if err := in.Decode(&o); err != nil && !errors.Is(err, io.EOF) {
			return err
		}
		if o, err = coll.BcastValue(ctx, c, o, 0); err != nil || o.Groups == nil && o.Install == nil {
			return err
		}
		var timings []bench.Timing
		if o.Install == nil {
			timings, err = measureGroups(ctx, c, o)
		} else {
			var made string
			made, err = installTwin(ctx, c, *o.Install)
			defer os.RemoveAll(made)
		}
		if err == nil {
			err = out.Encode(timings)
		}
	}
	return err
}

// measureGroups gives rank 0 the timing of each group.
func measureGroups(ctx context.Context, c *comm.Comm, o order) (timings []bench.Timing, err error) {
	color, key := comm.NoColor, 0
	for g, group := range o.Groups {
		if at := slices.Index(group, c.Rank()); at >= 0 {
			color, key = g, at
		}
	}
	var own bench.Timing
	group, err := c.Split(ctx, color, key)
	if err == nil && group != nil {
		if own, err = bench.Measure(ctx, group, o.Case); err != nil {
			group.Revoke() // or Close would wait for the calls that are under way
		}
		err = cmp.Or(err, group.Close(ctx))
	}
	if err != nil {
		return nil, err
	}
	all, err := coll.GatherValue(ctx, c, own, 0)
	for g := 0; all != nil && g < len(o.Groups); g++ {
		timings = append(timings, all[o.Groups[g][0]])
	}
	return timings, err
}

// installTwin has the hosts take turns, since some may share a
// folder that rank 0's lacks. It returns the folder that this rank has made, if any.
func installTwin(ctx context.Context, c *comm.Comm, program mpitwin.Copy) (made string, err error) {
	hostOf := c.Placement().HostOf
	for host := 1; host <= slices.Max(hostOf) && err == nil; host++ {
		if slices.Index(hostOf, host) == c.Rank() {
			made, err = program.Install()
		}
		if err == nil {
			err = coll.Barrier(ctx, c)
		}
	}
	return made, err
}

// describeSite is collective, and gives its result to rank 0.
func describeSite(ctx context.Context, c *comm.Comm) (s site, err error) {
	own := rankSite{Host: c.Placement().HostOf[c.Rank()]}
	own.HostName, _ = os.Hostname() // a host without a name is known by its ranks
	if own.Host == 0 {
		own.CPUs = mpitwin.OwnCPUs()
	}
	if own.FreeBytes, err = freeBytes(ctx); err != nil {
		return s, err
	}
	if s.Ranks, err = coll.GatherValue(ctx, c, own, 0); err != nil || c.Rank() > 0 {
		return s, err
	}
	s.Machine = describeMachine(ctx)
	// Plugins' own settings are left out, since they may hold credentials and results get passed around.
	s.Settings = map[string]string{"GOMAXPROCS": strconv.Itoa(runtime.GOMAXPROCS(0))}
	for _, v := range vars.All() {
		if s.Settings[v.Name], err = c.Vars().Get(v.Name); err != nil {
			return s, err
		}
	}
	return s, nil
}

func freeBytes(ctx context.Context) (int, error) {
	memory, err := mem.VirtualMemoryWithContext(ctx)
	if err != nil {
		return 0, fmt.Errorf("reading the size of memory: %w", err)
	}
	return int(memory.Available), nil
}

func describeMachine(ctx context.Context) string {
	model := "unknown processor"
	if infos, err := cpu.InfoWithContext(ctx); err == nil && len(infos) > 0 {
		model = cmp.Or(strings.TrimSpace(infos[0].ModelName), model)
	}
	return fmt.Sprintf("%s, %d CPUs, %s/%s, %s, Troupe %s", model, runtime.NumCPU(), runtime.GOOS, runtime.GOARCH, runtime.Version(), version())
}

// benchRankFlag makes troupe bench one of the processes of a session.
const benchRankFlag = "as-rank"

func runBenchRank(cmd *cobra.Command) error {
	world, err := comm.Join(cmd.Context())
	if err != nil {
		return err
	}
	return serveAndClose(cmd.Context(), world, cmd.InOrStdin(), cmd.OutOrStdout())
}

func serveAndClose(ctx context.Context, world *comm.Comm, orders io.Reader, replies io.Writer) error {
	err := serveOrders(ctx, world, orders, replies)
	return cmp.Or(err, world.Close(ctx))
}
