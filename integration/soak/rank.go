package main

import (
	"bufio"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"math/rand/v2"
	"os"
	"path/filepath"
	"runtime/pprof"
	"slices"
	"strconv"
	"sync"
	"sync/atomic"
	"time"

	"github.com/troupe/troupe/coll"
	"github.com/troupe/troupe/comm"
	"github.com/troupe/troupe/integration/internal/crew"
	"github.com/troupe/troupe/integration/internal/drill"
	"github.com/troupe/troupe/plugins/netmod/chaos"
)

// The founders live through the whole run. Newcomers fill the job up, and are the ones that get killed.
var founderRanks = [...]int{2, 1, 1} // in each process

const (
	newcomers = 2
	fullSize  = 4 + newcomers
)

// The lines that the supervisor sends to a process.
const (
	censusCommand = "census"
	stopCommand   = "stop"
	dumpCommand   = "dump"
)

// report is a line from a process to the supervisor.
type report struct {
	Port         string  `json:",omitempty"`
	Round        uint64  `json:",omitempty"`
	Census       *census `json:",omitempty"`
	Swapped      bool    `json:",omitempty"`
	PluginKill   bool    `json:",omitempty"`
	NetworkFault bool    `json:",omitempty"`
	GaveUp       bool    `json:",omitempty"`
	Saved        bool    `json:",omitempty"`
	AllAnswered  bool    `json:",omitempty"`
	Joined       bool    `json:",omitempty"`
	Failed       bool    `json:",omitempty"`
	Dumped       bool    `json:",omitempty"`
}

func (r report) send() { _ = json.NewEncoder(os.Stdout).Encode(r) } // without a supervisor, the process is about to end

// orders are what rank 0 broadcasts before each round.
type orders struct {
	Round        uint64
	Census, Stop bool
}

// worker is what the ranks of a process share.
type worker struct {
	seed               uint64
	censusDue, stopDue atomic.Bool
	stopping           atomic.Bool   // the processes are about to exit
	fullAnswers        atomic.Uint64 // of the service
	network            *chaos.Control

	mu    sync.Mutex
	comms map[comm.MemberID]*comm.Comm // each rank's latest
}

// work runs ranks with the seed that is the process's first argument.
func work(ranks int, body func(context.Context, *worker, *comm.Comm) error, opts ...comm.Option) (err error) {
	w := &worker{comms: map[comm.MemberID]*comm.Comm{}}
	if w.seed, err = strconv.ParseUint(os.Args[1], 10, 64); err != nil {
		return err
	}
	unreliable, network := newUnreliable(w.seed)
	w.network = network
	opts = append(opts, comm.WithLinkedNetmod(unreliable))
	go func() {
		// With an odd seed the service's links suffer the network's faults too. Otherwise they are in shared memory.
		netmod := []string{"auto", unreliableName}[w.seed%2]
		fmt.Fprintln(os.Stderr, w.replicate(filepath.Base(os.Args[0]) == founderRole, comm.WithLinkedNetmod(unreliable), comm.WithNetmod(netmod)))
		report{Failed: true}.send()
	}()
	go w.listen()
	return comm.Run(context.Background(), ranks, func(ctx context.Context, c *comm.Comm) error {
		w.track(c)
		if err := body(ctx, w, c); err != nil {
			fmt.Fprintln(os.Stderr, err)
			report{Failed: true}.send()
			select {} // ending the rank would hide where the others were
		}
		return nil
	}, opts...)
}

func (w *worker) track(c *comm.Comm) {
	w.mu.Lock()
	defer w.mu.Unlock()
	w.comms[c.ID(c.Rank())] = c
}

func (w *worker) listen() {
	for commands := bufio.NewScanner(os.Stdin); commands.Scan(); {
		switch commands.Text() {
		case censusCommand:
			w.censusDue.Store(true)
		case stopCommand:
			w.stopDue.Store(true)
		case dumpCommand:
			w.mu.Lock()
			crew.Dump(os.Stderr, slices.Collect(maps.Values(w.comms))...)
			w.mu.Unlock()
			report{Dumped: true}.send()
		}
	}
	os.Exit(1) // the supervisor is gone
}

func playFounder() error {
	index, err := strconv.Atoi(os.Args[2])
	if err != nil {
		return err
	}
	return work(founderRanks[index], func(ctx context.Context, w *worker, c *comm.Comm) (err error) {
		var port string
		if c.Rank() == 0 {
			if port, err = c.OpenPort(ctx, ""); err != nil {
				return err
			}
			report{Port: port}.send()
		}
		return w.serve(ctx, c, port)
	}, comm.Launched())
}

// portVariable carries the port's name, which holds a secret and so stays out of the arguments.
const portVariable = "SOAK_PORT"

func playNewcomer() error {
	return work(1, func(ctx context.Context, w *worker, alone *comm.Comm) error {
		for {
			c, err := alone.GrowInto(ctx, os.Getenv(portVariable), 0)
			if err == nil {
				report{Joined: true}.send()
				return w.serve(ctx, c, "")
			}
			if !drill.Excusable(err) {
				return err
			}
		}
	})
}

// serve runs rounds until the job is told to stop.
func (w *worker) serve(ctx context.Context, c *comm.Comm, port string) (err error) {
	var next orders
	checkpoints := newSaver()
	attempt := func(step func(context.Context, *comm.Comm) error) {
		c, err = drill.Retry(ctx, c, func(ctx context.Context, c *comm.Comm) error {
			w.track(c)
			return step(ctx, c)
		})
	}
	for err == nil {
		own := orders{Round: next.Round + 1, Census: w.censusDue.Load(), Stop: w.stopDue.Load()}
		attempt(func(ctx context.Context, c *comm.Comm) (err error) {
			next, err = coll.BcastValue(ctx, c, own, 0)
			return err
		})
		if c.Rank() == 0 {
			report{Round: own.Round}.send()
		}
		switch {
		case err != nil:
		case c.Size() < fullSize && next.Round%4 == 0: // a shrunk job does some work too
			c, err = grow(ctx, c, port)
		case c.Size() == fullSize && (next.Census || next.Stop):
			var counted census
			w.stopping.Store(next.Stop)
			attempt(func(ctx context.Context, c *comm.Comm) (err error) {
				counted, err = w.countAtRest(ctx, c)
				return err
			})
			if err == nil && c.Size() == fullSize {
				if w.censusDue.Store(false); c.Rank() != 1 { // it shares rank 0's process
					report{Census: &counted}.send()
				}
				if next.Stop {
					return writeHeapProfile(c)
				}
			}
		default:
			attempt(func(ctx context.Context, c *comm.Comm) error {
				return w.round(ctx, drill.New(c, w.seed, next.Round), checkpoints)
			})
		}
	}
	return fmt.Errorf("round %d: %w", next.Round, err)
}

func writeHeapProfile(c *comm.Comm) error {
	if c.Rank() != 0 || os.Args[3] == "" {
		return nil
	}
	file, err := os.Create(os.Args[3])
	if err != nil {
		return err
	}
	return errors.Join(pprof.WriteHeapProfile(file), file.Close())
}

// grow leaves the job as it is if a member or the newcomer dies meanwhile.
func grow(ctx context.Context, c *comm.Comm, port string) (*comm.Comm, error) {
	grown, err := c.Grow(ctx, port, 0)
	switch {
	case err == nil:
		return grown, c.Close(ctx)
	case drill.Excusable(err):
		return c, nil
	}
	return c, err
}

// countAtRest takes a census in the same state each time: on the default netmods, with every path that a link keeps open.
func (w *worker) countAtRest(ctx context.Context, c *comm.Comm) (census, error) {
	for _, netmod := range []string{"tcp", "shm", "auto"} {
		if err := c.SwapNetmod(ctx, netmod); err != nil {
			return census{}, err
		}
		if err := coll.Alltoall(ctx, c, make([]int, c.Size()), make([]int, c.Size()), coll.Algorithm("linear")); err != nil {
			return census{}, err
		}
	}
	if err := w.awaitFullAnswer(ctx); err != nil {
		return census{}, err
	}
	if err := coll.Barrier(ctx, c); err != nil {
		return census{}, err
	}
	return takeCensus()
}

func (w *worker) round(ctx context.Context, d drill.Drill, checkpoints *saver) error {
	c := d.Comm
	switch d.Plan.IntN(40) {
	case 0:
		return swapUnderTraffic(ctx, d)
	case 1:
		killer, killed := d.Plan.IntN(c.Size()), make(chan error, 1)
		if c.Rank() != killer {
			return d.Exchange(ctx)
		}
		time.AfterFunc(rand.N(time.Millisecond), func() { killed <- killPlugin() })
		return errors.Join(d.Exchange(ctx), <-killed)
	case 2:
		return d.Within(ctx, swapUnderTraffic) // each rank is left with links over several netmods
	case 3:
		return c.Vars().SetAll(ctx, drill.Pick(d, "shm_eager_limit", "stream_eager_limit"), drill.Pick(d, "4KiB", "32KiB", "128KiB"))
	case 4:
		return w.overBadNetwork(ctx, d)
	case 5, 6:
		return underDeadlines(ctx, d)
	case 7, 8:
		return checkpoints.advance(ctx, d)
	}
	return d.Any(ctx)
}

func swapUnderTraffic(ctx context.Context, d drill.Drill) error {
	netmod := drill.Pick(d, "auto", "auto", "shm", "tcp", "tcp", pluginPath(crew.TCPPlugin), pluginPath(crew.QUICPlugin))
	return d.ExchangeAround(ctx, func() error {
		err := d.Comm.SwapNetmod(ctx, netmod)
		if err == nil && d.Comm.Rank() == 0 {
			report{Swapped: true}.send()
		}
		return err
	})
}

func pluginPath(name string) string { return filepath.Join(filepath.Dir(os.Args[0]), name) }

// killPlugin kills one of this process's plugins: its publisher, or its netmod if it has one.
func killPlugin() error {
	plugins, err := children()
	if err != nil || len(plugins) == 0 {
		return err
	}
	plugin, err := os.FindProcess(plugins[rand.IntN(len(plugins))])
	if err != nil {
		return err
	}
	if plugin.Kill() == nil { // it may have just ended
		report{PluginKill: true}.send()
	}
	return plugin.Release()
}
