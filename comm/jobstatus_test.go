package comm_test

import (
	"context"
	"fmt"
	"math/rand/v2"
	"os"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/troupe/troupe/coll"
	"github.com/troupe/troupe/coll/checkpoint"
	"github.com/troupe/troupe/comm"
	"github.com/troupe/troupe/internal/worldtest"
)

// statusAfter returns the report on n ranks that have run for 10 s of virtual time, and then ends their context.
func statusAfter(t *testing.T, n int, body func(ctx context.Context, c *comm.Comm)) (report string) {
	t.Helper()
	synctest.Test(t, func(t *testing.T) {
		ctx, cancel := context.WithCancel(t.Context())
		first := make(chan *comm.Comm, 1)
		var job sync.WaitGroup
		job.Go(func() {
			_ = comm.Run(ctx, n, func(ctx context.Context, c *comm.Comm) error { // the ranks fail once they are cancelled
				if c.Rank() == 0 {
					first <- c
				}
				body(ctx, c)
				return nil
			}, comm.WithVar("spin", "0")) // a poll takes no virtual time, but much real time
		})
		time.Sleep(10 * time.Second)
		synctest.Wait()
		var err error
		report, err = (<-first).JobStatus(ctx)
		worldtest.Is(t, err, nil)
		cancel()
		job.Wait()
	})
	return report
}

var (
	ownLine = regexp.MustCompile(`jobstatus_test.go:(\d+)`)
	spaces  = regexp.MustCompile(`  +`)
)

// wantReport requires these parts of a report, with the columns two spaces apart. A line of this
// file stands as the comment at its end, in angle brackets.
func wantReport(t *testing.T, report string, parts ...string) {
	t.Helper()
	source, err := os.ReadFile("jobstatus_test.go")
	if err != nil {
		t.Fatal(err)
	}
	lines := strings.Split(string(source), "\n")
	plain := ownLine.ReplaceAllStringFunc(spaces.ReplaceAllString(report, "  "), func(site string) string {
		number, _ := strconv.Atoi(ownLine.FindStringSubmatch(site)[1])
		_, comment, _ := strings.Cut(lines[number-1], "// ")
		return "<" + strings.TrimSpace(comment) + ">"
	})
	for _, part := range parts {
		if unwanted, negated := strings.CutPrefix(part, "!"); strings.Contains(plain, unwanted) == negated {
			t.Errorf("want %q of the report:\n%s", part, plain)
		}
	}
}

func receive(ctx context.Context, c *comm.Comm, from, tag int) {
	_, _ = comm.Recv(ctx, c, make([]int64, 2), from, tag) // receive
}

func TestStatusShowsAWrongTag(t *testing.T) {
	report := statusAfter(t, 4, func(ctx context.Context, c *comm.Comm) {
		switch c.Rank() {
		case 0:
			_ = comm.Send(ctx, c, []int64{1, 2}, 1, 8)
			receive(ctx, c, 1, 9)
		case 1:
			receive(ctx, c, 0, 7)
		}
		_ = coll.Barrier(ctx, c) // barrier
	})
	wantReport(t, report, `Rank 1 waits for tag 7, but the unmatched message from rank 0 has tag 8.
Ranks 0-1 wait for each other in a cycle: 0 -> 1 -> 0. Ranks 2-3 wait behind them.
Ranks 0-1 have not called the Barrier on world that ranks 2-3 called at <barrier> (collectives begun: 0 against 1).

RANKS  WAITED  COLLECTIVES  NOW
0  10s (100%)  world 0  Recv on world at <receive> has waited 10s for tag 9 from rank 1
1  10s (100%)  world 0  Recv on world at <receive> has waited 10s for tag 7 from rank 0
  unmatched: 1 message on world with tag 8 from rank 0 (16 bytes)
2-3  10s (100%)  world 1  Barrier on world at <barrier> has waited 10s for ranks 0-1
`)
}

func TestStatusShowsAWrongCommunicatorInWorldRanks(t *testing.T) {
	report := statusAfter(t, 4, func(ctx context.Context, c *comm.Comm) {
		half, _ := c.Split(ctx, c.Rank()/2, 0)
		half.SetName("half\n\x1b[2J")
		switch c.Rank() {
		case 2:
			_ = comm.Ssend(ctx, c, []int64{1}, 3, 5)
		case 3:
			receive(ctx, half, 0, 5)
		case 1:
			time.Sleep(time.Second)
			half.Abort(os.ErrInvalid)
		}
	})
	wantReport(t, report, "!\x1b", "1  -  -  failed: ", os.ErrInvalid.Error(), "0  -  -  finished", `Recv on "half\n\x1b[2J" at <receive> has waited 10s for tag 5 from rank 2`)

	report = statusAfter(t, 2, func(ctx context.Context, c *comm.Comm) {
		other, _ := c.Dup(ctx)
		if c.Rank() == 0 {
			_ = comm.Ssend(ctx, other, []int64{1}, 1, 5) // ssend
		}
		receive(ctx, c, 0, 5)
	})
	wantReport(t, report, "Rank 1 waits on world, but the unmatched message from rank 0 is on another communicator, world/Dup.",
		"Ssend on world/Dup at <ssend> has waited 10s for rank 1 to receive tag 5", "cycle: 0 -> 1 -> 0")
}

func TestStatusNamesAllThatMissACollective(t *testing.T) {
	for _, algorithm := range []string{"direct", "ring", "recursive-doubling"} {
		report := statusAfter(t, 8, func(ctx context.Context, c *comm.Comm) {
			for step := range 4 {
				if step < 3 || c.Rank()%4 != 2 {
					_ = coll.Allreduce(ctx, c, make([]int64, 8), make([]int64, 8), coll.Sum, coll.Algorithm(algorithm)) // sum
				}
			}
			<-ctx.Done() // idle
		})
		wantReport(t, report, "!cycle", "Ranks 0-1,3-5,7 wait for ranks 2,6, which are blocked in chan receive at <idle>.",
			"Ranks 2,6 have not called the Allreduce on world that ranks 0-1,3-5,7 called at <sum> (collectives begun: 3 against 4).")
	}
}

func TestStatusShowsASlowRankHoweverShortEachWaitIs(t *testing.T) {
	report := statusAfter(t, 4, func(ctx context.Context, c *comm.Comm) {
		for coll.Barrier(ctx, c) == nil {
			if c.Rank() == 2 {
				time.Sleep(70 * time.Millisecond) // work
			}
		}
	})
	wantReport(t, report, "!cycle", "Rank 2 looks slow: it has waited 0% of the time, and the median rank 100%.", "2  0s (0%)  world 143  sleeping at <work>")
}

func TestStatusShowsWaitsForRequests(t *testing.T) {
	report := statusAfter(t, 6, func(ctx context.Context, c *comm.Comm) {
		from := func(rank int) *comm.Request { return comm.Irecv(ctx, c, make([]int64, 1), rank, 1) }
		switch c.Rank() {
		case 0:
			_ = comm.WaitAll(from(2), from(1)) // all
		case 1:
			_, _, _ = comm.WaitAny(from(0), from(5)) // any
		case 2:
			<-from(5).Done() // select
		case 3:
			comm.Issend(ctx, c, []int64{1}, 5, 2)
		case 4:
			_, _ = c.Agree(ctx, true) // agree
		case 5:
			go receive(ctx, c, comm.AnySource, 3)
			time.Sleep(time.Minute) // work
		}
	})
	wantReport(t, report, "!cycle", "Ranks 0-4 wait for rank 5, which is sleeping at <work>.",
		"Irecv on world in WaitAll at <all> has waited 10s for tag 1 from rank 1", "Irecv on world has been pending 10s for tag 1 from rank 2",
		"Irecv x2 on world in WaitAny at <any> has waited 10s for tag 1 from ranks 0,5", "blocked in chan receive at <select>",
		"Issend on world in the rank's end has waited 10s for rank 5 to receive tag 2", "Agree on world at <agree> has waited 10s for rank",
		"Recv on world at <receive> has waited 10s for tag 3 from any rank")
}

func TestStatusNamesACycleJustWhenThereIsOne(t *testing.T) {
	cycleOf := regexp.MustCompile(`cycle: ([-> \d]+)\.|Rank (\d+) waits for itself`)
	for seed := range uint64(40) {
		random := rand.New(rand.NewPCG(seed, 0))
		n := 2 + random.IntN(6)
		awaits := make([]int, n) // n stands for nobody
		for rank := range awaits {
			awaits[rank] = random.IntN(n + 1)
		}
		report := statusAfter(t, n, func(ctx context.Context, c *comm.Comm) {
			if awaits[c.Rank()] < n {
				receive(ctx, c, awaits[c.Rank()], 0)
			}
			<-ctx.Done()
		})
		deadlocked := slices.ContainsFunc(awaits, func(rank int) bool {
			for steps := 0; steps < n && rank < n; steps++ {
				rank = awaits[rank]
			}
			return rank < n
		})
		cycles := cycleOf.FindAllStringSubmatch(report, -1)
		right := deadlocked == (len(cycles) > 0)
		for _, cycle := range cycles {
			steps := strings.Split(cycle[1], " -> ")
			if cycle[2] != "" {
				steps = []string{cycle[2], cycle[2]}
			}
			for i := range len(steps) - 1 {
				rank, _ := strconv.Atoi(steps[i])
				right = right && strconv.Itoa(awaits[rank]) == steps[i+1]
			}
		}
		if !right {
			t.Fatalf("with seed %d the ranks wait for %v, and the report is:\n%s", seed, awaits, report)
		}
	}
}

func TestStatusOfAThousandRanksFitsOnAScreen(t *testing.T) {
	n := 1000
	if testing.Short() {
		n = 100
	}
	for want, peer := range map[string]func(rank int) (from, tag int){
		"for tag 0 from rank+1":     func(rank int) (int, int) { return (rank + 1) % n, 0 },
		"Rank 0 waits for itself":   func(int) (int, int) { return 0, 0 },
		"from some of ranks":        func(rank int) (int, int) { return rank ^ 1, rank },
		"for any tag from any rank": func(int) (int, int) { return comm.AnySource, comm.AnyTag },
	} {
		report := statusAfter(t, n, func(ctx context.Context, c *comm.Comm) {
			from, tag := peer(c.Rank())
			receive(ctx, c, from, tag)
		})
		wantReport(t, report, want)
		lines := strings.Split(report, "\n")
		if len(lines) > 12 || slices.ContainsFunc(lines, func(line string) bool { return len(line) > 180 }) {
			t.Errorf("the report is too large:\n%s", report)
		}
	}
}

func TestStatusBoundsWhatOneRankLists(t *testing.T) {
	report := statusAfter(t, 3, func(ctx context.Context, c *comm.Comm) {
		switch c.Rank() {
		case 0:
			for tag := range 200 {
				comm.Irecv(ctx, c, make([]int64, 1), 1, 1000+tag)
			}
			receive(ctx, c, 2, 7)
		case 1:
			for tag := range 100 {
				_ = comm.Send(ctx, c, []int64{1}, 0, 100+tag)
			}
		case 2:
			time.Sleep(time.Second)
			_ = comm.Send(ctx, c, []int64{1}, 0, 8)
		}
		<-ctx.Done()
	})
	wantReport(t, report, "Rank 0 waits for tag 7, but the unmatched message from rank 2 has tag 8.", "more calls: 198", "more unmatched messages: 98")
}

func TestStatusBlamesNoRankThatIsOnlyHeldUp(t *testing.T) {
	report := statusAfter(t, 3, func(ctx context.Context, c *comm.Comm) {
		if c.Rank() == 2 {
			time.Sleep(time.Minute)
		}
		_ = coll.Gather(ctx, c, make([]int64, 3), []int64{1}, 1, coll.Algorithm("linear"))
		_ = coll.Barrier(ctx, c)
	})
	wantReport(t, report, "Ranks 0-1 wait for rank 2", "Rank 2 has not called the Barrier", "Rank 2 has not called the Gather", "!1-2 have not", "!cycle")
}

func TestStatusNamesTheCallThatTheProgramMade(t *testing.T) {
	report := statusAfter(t, 3, func(ctx context.Context, c *comm.Comm) {
		if c.Rank() < 2 {
			_ = checkpoint.NewStore[int](2).Save(ctx, c, 1, nil) // save
		}
		<-ctx.Done()
	})
	wantReport(t, report, "Rank 2 has not called the Save on world that ranks 0-1 called at <save>.", "!Dup")
}

func TestStatusReachesEveryRankOnEveryPath(t *testing.T) {
	worldtest.Each(t, func(t *testing.T, path worldtest.Path) {
		t.Parallel()
		path.Run(t, 3, func(ctx context.Context, c *comm.Comm) error {
			switch c.Rank() {
			case 0:
				return comm.Ssend(ctx, c, []int64{1}, 1, 8)
			case 1:
				receive(ctx, c, 2, 7)
				receive(ctx, c, 0, 8)
				return nil
			}
			var report string
			worldtest.Until(t, "both ranks are seen to wait", func() bool {
				time.Sleep(30 * time.Millisecond)
				report, _ = c.JobStatus(ctx)
				return strings.Contains(report, "Ranks 0-1 wait for rank 2") && strings.Count(report, "_test.go") == 4 && strings.Contains(report, "unmatched:")
			})
			wantReport(t, report, "Recv on world at <receive>", "unmatched: 1 message on world with tag 8 from rank 0 (8 bytes)")
			worldtest.Is(t, worldtest.Second(c.JobStatus(worldtest.Cancelled())), context.Canceled)
			return comm.Send(ctx, c, []int64{1}, 1, 7)
		})
	})
}

func TestStatusShowsARankThatIsStuckInItsOperator(t *testing.T) {
	entered, release := make(chan *comm.Comm, 2), make(chan struct{})
	var job sync.WaitGroup
	job.Go(func() {
		worldtest.Inproc.Run(t, 2, func(ctx context.Context, c *comm.Comm) error {
			_, err := coll.ReduceValue(ctx, c, 1, coll.NewOp(func(a, b int) int {
				entered <- c
				<-release // operator
				return a + b
			}), 0)
			return err
		})
	})
	defer job.Wait()
	defer close(release)
	c, report := <-entered, ""
	worldtest.Until(t, "the operator blocks", func() bool {
		report, _ = c.JobStatus(t.Context())
		return strings.Contains(report, "blocked in chan receive")
	})
	wantReport(t, report, "ReduceValue on world", "blocked in chan receive at <operator>")
}

func TestSettingSlowCallIsEnoughToGetItsReports(t *testing.T) {
	for _, c := range []struct {
		opts    []comm.Option
		later   string
		reports int
	}{
		{nil, "", 0},
		{[]comm.Option{comm.WithVar("slow_call", "30s")}, "", 1},
		{[]comm.Option{comm.WithVar("slow_call", "1s"), comm.WithVar("log", "error")}, "", 1},
		{[]comm.Option{comm.WithVar("slow_call", "1s"), comm.WithVar("log", "warn")}, "", 1},
		{[]comm.Option{comm.WithVar("slow_call", "0")}, "", 0},
		{nil, "1s", 1},
	} {
		file, err := os.Create(t.TempDir() + "/stderr")
		if err != nil {
			t.Fatal(err)
		}
		stderr := os.Stderr
		os.Stderr = file
		synctest.Test(t, func(t *testing.T) {
			worldtest.Inproc.Run(t, 2, func(ctx context.Context, rank *comm.Comm) error {
				if rank.Rank() == 0 {
					defer time.Sleep(40 * time.Second)
					return comm.Send(ctx, rank, []int64{1}, 1, 8)
				}
				if c.later != "" {
					worldtest.Is(t, rank.Vars().Set("slow_call", c.later), nil)
				}
				receive(ctx, rank, 0, 7)
				return nil
			}, append(c.opts, comm.WithVar("spin", "0"))...)
		})
		os.Stderr = stderr
		file.Close()
		text, _ := os.ReadFile(file.Name())
		worldtest.Equal(t, fmt.Sprintf("the reports in %q", text), strings.Count(string(text), "slow call"), c.reports)
		if c.reports > 0 {
			wantReport(t, string(text), "op=Recv", "tag=7 awaits=[0]", "at=<receive>", `unmatched="1 message on world with tag 8 from rank 0 (8 bytes)"`)
		}
	}
}

func ExampleComm_JobStatus() {
	err := comm.Run(context.Background(), 2, func(ctx context.Context, c *comm.Comm) error {
		if c.Rank() == 0 {
			return comm.Ssend(ctx, c, []int{1}, 1, 8)
		}
		if _, err := comm.Probe(ctx, c, 0, comm.AnyTag); err != nil {
			return err
		}
		report, err := c.JobStatus(ctx) // as a debugging endpoint or a signal handler would
		if err != nil {
			return err
		}
		fmt.Println(strings.Contains(report, "unmatched: 1 message on world with tag 8 from rank 0"))
		_, err = comm.Recv(ctx, c, make([]int, 1), 0, 8)
		return err
	})
	fmt.Println(err)
	// Output:
	// true
	// <nil>
}
