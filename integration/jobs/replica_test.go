//go:build linux

package jobs

import (
	"bufio"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"log/slog"
	"os"
	"runtime"
	"slices"
	"strconv"
	"sync"
	"time"

	"github.com/troupe/troupe/comm"
	"github.com/troupe/troupe/internal/engine/core"
	"github.com/troupe/troupe/internal/network/membership"
	"github.com/troupe/troupe/internal/replica"
	"github.com/troupe/troupe/service"
)

// replicaSettings is a replica's only argument, as JSON.
type replicaSettings struct {
	Share, Min int
	Peers      []string
	Deadline   time.Duration
	Next       bool // it is the next release
}

type question struct{ Number int }

type nextQuestion struct {
	Number int
	Added  string
}

type shareReply struct{ Share, Number int }

const nextFeature = "doubling"

var (
	lookUp     = service.Method[question, shareReply]("look up")
	lookUpNext = service.Method[nextQuestion, shareReply]("look up")
	double     = service.Method[int, int](nextFeature)
)

// replicaReport is the answer to any line, and the last word after "leave". It counts since the one before.
type replicaReport struct {
	Members  []int // the shares in its view
	Answered []int // the shares that answer one more call

	Calls, Doubled int
	Failures       map[int]string // the latest error of each share
	Wrong          string
	Overrun        time.Duration // the most that a call has lasted past its context

	HeapKiB, Goroutines int // after "census"
}

// loadedReplica asks all the members, again and again.
type loadedReplica struct {
	replicaSettings
	group *service.Group
	load  sync.RWMutex // held for writing, it pauses the load

	mu     sync.Mutex
	report replicaReport
}

func playReplica() (err error) {
	r := new(loadedReplica)
	if err := json.Unmarshal([]byte(os.Args[1]), &r.replicaSettings); err != nil {
		return err
	}
	if r.group, err = r.join(); err != nil {
		return err
	}
	for range 2 {
		go func() {
			for number := 0; ; number++ {
				r.load.RLock()
				answers := len(r.ask(number))
				r.load.RUnlock()
				time.Sleep(time.Duration(1+answers) * 4 * time.Millisecond) // so a replica's load is steady, however many there are
			}
		}()
	}
	for commands := bufio.NewScanner(os.Stdin); commands.Scan() && commands.Text() != "leave"; {
		r.send(r.ask(-1), commands.Text() == "census")
	}
	r.load.Lock()
	ctx, cancel := context.WithTimeout(context.Background(), patience)
	defer cancel()
	defer r.send(nil, false)
	return r.group.Leave(ctx)
}

func (r *loadedReplica) join() (*service.Group, error) {
	config := service.Config{Name: "drill", Listen: ":7400", Peers: service.Static(r.Peers...), Min: r.Min, Meta: map[string]string{"share": strconv.Itoa(r.Share)}}
	options := []comm.Option{comm.WithLogger(slog.Default())}
	config.Methods = []service.Handler{
		lookUp.Handle(func(_ context.Context, q question) (shareReply, error) { return shareReply{r.Share, q.Number}, nil }),
	}
	if r.Next {
		config.Methods = []service.Handler{
			lookUpNext.Handle(func(_ context.Context, q nextQuestion) (shareReply, error) { return shareReply{r.Share, q.Number}, nil }),
			double.Handle(func(_ context.Context, n int) (int, error) { return 2 * n, nil }),
		}
		options = append(options, core.NewOption[comm.Option](func(c *core.Config) { c.Release, c.Features = "next", []string{nextFeature} }))
	}
	return service.Join(context.Background(), config, options...)
}

func shareOf(m service.Member) int {
	share, _ := strconv.Atoi(m.Meta["share"]) // every replica sets it
	return share
}

func sharesIn(view service.View) (shares []int) {
	for _, m := range view.Members {
		shares = append(shares, shareOf(m))
	}
	return slices.Sorted(slices.Values(shares))
}

// ask returns the shares that have answered.
func (r *loadedReplica) ask(number int) (answered []int) {
	ctx, cancel := context.WithTimeout(context.Background(), r.Deadline)
	defer cancel()
	// An overrun counts from when this process noticed the deadline, since it may have been frozen.
	noticed := make(chan time.Time, 1)
	defer context.AfterFunc(ctx, func() { noticed <- time.Now() })()
	before, all := r.group.View(), lookUp.All(ctx, r.group, question{number})
	if r.Next {
		all = lookUpNext.All(ctx, r.group, nextQuestion{number, "more"})
	}
	replies := slices.Collect(all)
	var overrun time.Duration
	if len(noticed) > 0 {
		overrun = time.Since(<-noticed)
	}
	steady := r.group.View().Epoch == before.Epoch
	doubled := r.useFeature(ctx)

	r.mu.Lock()
	defer r.mu.Unlock()
	r.report.Calls, r.report.Doubled, r.report.Overrun = r.report.Calls+1, r.report.Doubled+doubled, max(r.report.Overrun, overrun)
	var asked []int
	for _, reply := range replies {
		share := shareOf(reply.From)
		asked = append(asked, share)
		switch {
		case reply.Err != nil:
			r.noteFailure(share, reply.Err)
		case reply.Value != shareReply{share, number}:
			r.report.Wrong = fmt.Sprintf("share %d answers question %d with %+v", share, number, reply.Value)
		default:
			answered = append(answered, share)
		}
	}
	slices.Sort(asked)
	if steady && before.Serving && !slices.Equal(asked, sharesIn(before)) {
		r.report.Wrong = fmt.Sprintf("in a view of %v, the replies are those of %v", sharesIn(before), asked)
	}
	return slices.Sorted(slices.Values(answered))
}

// noteFailure needs mu.
func (r *loadedReplica) noteFailure(share int, err error) {
	if r.report.Failures == nil {
		r.report.Failures = map[int]string{}
	}
	r.report.Failures[share] = err.Error()
}

// useFeature returns how many others it could use it with.
func (r *loadedReplica) useFeature(ctx context.Context) (uses int) {
	view := r.group.View()
	for _, m := range view.Members {
		if m.ID == view.Self.ID || !(*replica.Group)(r.group).Shares(membership.MemberID(m.ID), nextFeature) {
			continue
		}
		got, err := double.Call(ctx, r.group, m.ID, 21)
		if got != 42 {
			r.mu.Lock()
			r.noteFailure(shareOf(m), errors.Join(err, fmt.Errorf("twice 21 is %d", got)))
			r.mu.Unlock()
		}
		uses++
	}
	return uses
}

func (r *loadedReplica) send(answered []int, census bool) {
	r.mu.Lock()
	report := r.report
	r.report = replicaReport{}
	r.mu.Unlock()
	report.Members, report.Answered = sharesIn(r.group.View()), answered
	if census {
		r.load.Lock()
		runtime.GC()
		runtime.GC() // the first only moves pooled memory to the pools' victim caches
		var memory runtime.MemStats
		runtime.ReadMemStats(&memory)
		report.HeapKiB, report.Goroutines = int(memory.HeapAlloc>>10), runtime.NumGoroutine()
		r.load.Unlock()
	}
	_ = json.NewEncoder(os.Stdout).Encode(report) // without the test, the process is about to end
}
