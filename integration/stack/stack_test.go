package stack

import (
	"flag"
	"fmt"
	"maps"
	"regexp"
	"runtime"
	"runtime/debug"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"text/tabwriter"
	"time"
)

var (
	seeds       = flag.Int("seeds", 0, "how many seeds to run (default 300 jobs and 30 groups, and a tenth or fewer with -short)")
	firstSeed   = flag.Uint64("first-seed", 1, "the first of them")
	replay      = flag.Uint64("seed", 0, "run only this seed, as many times as -seeds says")
	only        = flag.String("faults", "", "inject only the kinds of fault that match this regular expression")
	encryptAll  = flag.Bool("encrypt", false, "encrypt in every seed, and not only in one of 20")
	maxFailures = flag.Int("failures", 3, "stop after so many failed seeds; all but the first three get one line")
	watchdog    = flag.Duration("watchdog", time.Minute, "the real time after which a seed has hung")
	groupSize   = flag.Int("replicas", 0, "give every group so many hosts, from 2 to 250 (default up to 6)")
	aimAll      = flag.Bool("checkpoints", false, "aim every seed's kills at checkpoints")
)

// The rows of the table that count no fault.
const (
	swaps       = "netmod swap"
	growths     = "Grow"
	expulsions  = "expulsion"
	lostQuorums = "lost quorum"
)

func TestSeeds(t *testing.T) {
	rows := slices.Concat(mishapKinds, []string{slowLog, swaps, growths, killsInSave, killsInLoad, lostCheckpoints, expulsions, lostQuorums})
	runSeeds(t, 300, 20, rows, func(seed uint64, wanted func(string) bool, h *history) (subject, fmt.Stringer) {
		p := newPlan(seed, wanted)
		return &trial{plan: p, history: h}, p
	})
}

func TestGroups(t *testing.T) {
	runSeeds(t, 30, 3, []string{starts, leaves, isKilled, revokes, rejoins}, func(seed uint64, wanted func(string) bool, h *history) (subject, fmt.Stringer) {
		p := newGroupPlan(seed, wanted)
		return newGroupTrial(p, h), p
	})
}

// subject is a trial of a job or of a group.
type subject interface {
	run() (ended bool)
	pending() []string // says why it has not
	judge()
}

// runSeeds has so many seeds by default, and with -short. rows are what it counts beside the faults.
func runSeeds(t *testing.T, usual, short int, rows []string, prepare func(uint64, func(string) bool, *history) (_ subject, plan fmt.Stringer)) {
	wanted, err := regexp.Compile(*only)
	if err != nil {
		t.Fatal(err)
	}
	count := *seeds
	if count == 0 {
		count = map[bool]int{false: usual, true: short}[testing.Short()]
	}
	defer debug.SetGCPercent(debug.SetGCPercent(800)) // trials make much garbage, and keep little
	var (
		next    atomic.Int64
		total   = tally{rows: rows, counts: map[string]int{}, seeds: map[string]int{}}
		workers sync.WaitGroup
	)
	for range runtime.GOMAXPROCS(0) {
		workers.Go(func() {
			for i := next.Add(1); i <= int64(count) && !total.enough(); i = next.Add(1) {
				seed := *replay
				if seed == 0 {
					seed = *firstSeed + uint64(i) - 1
				}
				h := &history{noQuorum: map[int]bool{}, gone: map[int]time.Duration{}, loaded: map[int]*storeCall{}, counts: map[string]int{}}
				run, plan := prepare(seed, wanted.MatchString, h)
				total.add(t, seed, plan, h, try(t, run, h))
			}
		})
	}
	workers.Wait()
	t.Log("\n" + total.String())
}

// verdict is how a trial went.
type verdict struct {
	stacks    string // of its goroutines, if any are stuck
	abandoned bool   // its bubble still runs
}

// try runs a plan in a bubble, and watches that from outside.
func try(t *testing.T, run subject, h *history) verdict {
	var bubble atomic.Value
	bubble.Store("")
	done := make(chan string, 1)
	go func() {
		hung, stacks := false, ""
		defer func() {
			// synctest panics if goroutines are left.
			if reason := recover(); reason != nil && !hung {
				h.violate("goroutines are left: %v", reason)
				stacks = stacksOf(bubble.Load().(string))
			}
			done <- stacks
		}()
		synctest.Test(t, func(*testing.T) {
			bubble.Store(ownBubble())
			h.began = time.Now()
			hung = !run.run()
			if hung {
				stacks = stacksOf(ownBubble())
				h.violate("hang: not over after %v:\n\t%s", patience, strings.Join(append(h.stuck(), run.pending()...), "\n\t"))
				return
			}
			synctest.Wait()
			run.judge()
		})
	}()
	select {
	case stacks := <-done:
		return verdict{stacks: stacks}
	case <-time.After(*watchdog):
		// Comm.Pending can't be called from outside the bubble, and may need the very mutex that is held.
		h.violate("virtual time has stopped, as it does while a goroutine spins or waits for a mutex:\n\t%s", strings.Join(h.stuck(), "\n\t"))
		return verdict{stacks: stacksOf(bubble.Load().(string)), abandoned: true}
	}
}

var bubbleLabel = regexp.MustCompile(`synctest bubble \d+\b`)

func ownBubble() string {
	header := make([]byte, 128)
	return string(bubbleLabel.Find(header[:runtime.Stack(header, false)]))
}

func stacksOf(bubble string) string {
	dump := make([]byte, 64<<20)
	stacks := strings.Split(string(dump[:runtime.Stack(dump, true)]), "\n\n")
	return strings.Join(slices.DeleteFunc(stacks, func(stack string) bool { return bubbleLabel.FindString(stack) != bubble }), "\n\n")
}

// tally adds up the trials.
type tally struct {
	rows          []string
	mu            sync.Mutex
	ran, failed   int
	abandoned     bool
	counts, seeds map[string]int // how often each thing happened, and in how many seeds
}

func (y *tally) enough() bool {
	y.mu.Lock()
	defer y.mu.Unlock()
	return y.failed >= *maxFailures || y.abandoned
}

func (y *tally) add(t *testing.T, seed uint64, plan fmt.Stringer, h *history, v verdict) {
	var counts map[string]int
	var violations []string
	h.update(func() {
		counts, violations = maps.Clone(h.counts), slices.Clone(h.violations)
		expelled := map[int]bool{}
		for _, e := range h.expulsions {
			expelled[e.of] = true
		}
		counts[expulsions], counts[lostQuorums] = len(expelled), len(h.noQuorum)
	})
	y.mu.Lock()
	defer y.mu.Unlock()
	y.ran++
	y.abandoned = y.abandoned || v.abandoned
	for what, count := range counts {
		y.counts[what] += count
		y.seeds[what] += min(count, 1)
	}
	if len(violations) == 0 {
		if *replay != 0 && *seeds == 1 {
			t.Logf("plan:\n%v\nhistory:\n%v", plan, h)
		}
		return
	}
	y.failed++
	if y.failed > 3 {
		summary, _, _ := strings.Cut(violations[0], "\n")
		t.Errorf("seed %d: %s", seed, summary)
		return
	}
	t.Errorf("seed %d: %s\n\nreplay it with -run %s -seed %[1]d -seeds 100 -faults %[4]q\n\nplan:\n%v\nhistory:\n%v\n%s",
		seed, strings.Join(violations, "\n"), t.Name(), *only, plan, h, v.stacks)
}

func (y *tally) String() string {
	var rows []string
	for _, kind := range faultKinds {
		rows = append(rows, kind.name)
	}
	var b strings.Builder
	table := tabwriter.NewWriter(&b, 0, 0, 2, ' ', 0)
	fmt.Fprintf(table, "%d seeds, %d failed\ttimes\tin seeds\n", y.ran, y.failed)
	for _, row := range slices.Concat(rows, y.rows) {
		fmt.Fprintf(table, "%s\t%d\t%d\n", row, y.counts[row], y.seeds[row])
	}
	table.Flush()
	return b.String()
}
