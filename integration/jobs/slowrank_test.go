//go:build linux

package jobs

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"os"
	"sync"
	"syscall"
	"time"

	"github.com/troupe/troupe/coll"
	"github.com/troupe/troupe/comm"
	"github.com/troupe/troupe/faults"
)

// obeyTimed obeys the commands whose first argument is a duration.
func (p *puppet) obeyTimed(ctx context.Context, words []string) (string, error) {
	c := p.comm.Load()
	duration, _ := time.ParseDuration(words[1])
	switch words[0] {
	case "within": // gives the command that follows a deadline
		ctx, cancel := context.WithTimeout(ctx, duration)
		defer cancel()
		return p.obey(ctx, words[2:])
	case "watch":
		return watch(ctx, c, duration)
	case "slow-sum":
		return slowSum(ctx, c, duration)
	case "persist":
		return p.persist(ctx, duration)
	}
	return "", fmt.Errorf("unknown command %q", words[0])
}

const quiet = "quiet"

// watch waits for a message that nobody sends, so it ends early only if a rank fails.
func watch(ctx context.Context, c *comm.Comm, duration time.Duration) (string, error) {
	const unusedTag = 31999
	ctx, cancel := context.WithTimeout(ctx, duration)
	defer cancel()
	text, _, err := comm.RecvValue[string](ctx, c, comm.AnySource, unusedTag)
	if errors.Is(err, context.DeadlineExceeded) {
		return quiet, nil
	}
	return text, err
}

// slowSum counts the ranks with an operator whose first call on rank 0 takes a long time.
func slowSum(ctx context.Context, c *comm.Comm, delay time.Duration) (string, error) {
	if c.Rank() != 0 {
		delay = 0
	}
	stall := sync.OnceFunc(func() { time.Sleep(delay) })
	add := coll.NewOp(func(a, b int) int {
		stall()
		return a + b
	})
	count, err := coll.AllreduceValue(ctx, c, 1, add, coll.Algorithm("recursive-doubling"))
	return fmt.Sprint(count), err
}

// retrySum counts the ranks in a step of Retry, which begins with a call of prepare.
func (p *puppet) retrySum(ctx context.Context, prepare func(context.Context)) (count string, err error) {
	c, err := comm.Retry(ctx, p.comm.Load(), func(ctx context.Context, c *comm.Comm) (err error) {
		p.comm.Store(c)
		prepare(ctx)
		count, err = sum(ctx, c, 1, "")
		return err
	})
	p.comm.Store(c)
	return count, err
}

// persist calls Retry, each time with a new deadline, until three calls have succeeded. Rank 0's first
// step overruns, and the others start half a deadline late. It answers with the members and each call's outcome.
func (p *puppet) persist(ctx context.Context, deadline time.Duration) (string, error) {
	overruns := p.comm.Load().Rank() == 0
	if !overruns {
		time.Sleep(deadline / 2)
	}
	var outcomes []string
	for successes := 0; successes < 3; {
		ctx, cancel := context.WithTimeout(ctx, deadline)
		count, err := p.retrySum(ctx, func(ctx context.Context) {
			if overruns {
				<-ctx.Done()
			}
		})
		cancel()
		overruns = false
		switch {
		case err == nil:
			successes++
			outcomes = append(outcomes, count)
		case errors.Is(err, faults.ErrNoQuorum), errors.Is(err, faults.ErrProcFailed):
			return "", err
		default:
			outcomes = append(outcomes, "error")
		}
	}
	return fmt.Sprint(members(p.comm.Load()), " after ", outcomes), nil
}

// slowLogVariable holds the time that a puppet's log handler takes over its first warning.
const slowLogVariable = "JOBS_SLOW_LOG"

// logged is what the puppet prints when that time is over.
const logged = "logged"

type slowLog struct{ stall func() }

func (l slowLog) Write(line []byte) (int, error) {
	l.stall()
	return os.Stderr.Write(line)
}

func slowLogOption() []comm.Option {
	delay, err := time.ParseDuration(os.Getenv(slowLogVariable))
	if err != nil {
		return nil
	}
	log := slowLog{sync.OnceFunc(func() {
		time.Sleep(delay)
		fmt.Println(logged)
	})}
	return []comm.Option{comm.WithLogger(slog.New(slog.NewTextHandler(log, &slog.HandlerOptions{Level: slog.LevelWarn})))}
}

// hoardDescriptors opens files until the process may open no more, and never closes them.
func hoardDescriptors() error {
	for {
		_, err := syscall.Open(os.DevNull, syscall.O_RDONLY|syscall.O_CLOEXEC, 0)
		if errors.Is(err, syscall.EMFILE) {
			return nil
		}
		if err != nil {
			return err
		}
	}
}
