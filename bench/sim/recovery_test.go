package sim

import (
	"bytes"
	"context"
	"errors"
	"flag"
	"fmt"
	"math/rand/v2"
	"slices"
	"testing"
	"time"

	"github.com/troupe/troupe/coll"
	"github.com/troupe/troupe/comm"
	"github.com/troupe/troupe/faults"
)

var killSchedules = flag.Uint64("kill-schedules", 50, "how many seeds to run with ranks killed at random times")

const recoverySteps = 4

// chronicle is what one rank has committed: after each step, the world ranks that took part in it.
type chronicle [][]int

// recoveryStep uses each kind of wait once, checks its data, and returns who took part.
func recoveryStep(ctx context.Context, c *comm.Comm, step, length int) (members []int, err error) {
	wrong := func(what string) { panic(fmt.Sprintf("step %d got a wrong %s", step, what)) } // Retry would hide an error
	own, want := c.ID(c.Rank()).Rank, int64(0)
	for rank := range c.Size() {
		members, want = append(members, c.ID(rank).Rank), want+1<<c.ID(rank).Rank
	}
	sum, news := slices.Repeat([]int64{1 << own}, length), slices.Repeat([]int64{int64(own)}, length)
	next, before := (c.Rank()+1)%c.Size(), (c.Rank()+c.Size()-1)%c.Size()
	neighbour := make([]int64, length)
	requests := []*comm.Request{
		coll.Iallreduce(ctx, c, sum, sum, coll.Sum),
		coll.Ibcast(ctx, c, news, step%c.Size(), coll.Key(step)),
		comm.Irecv(ctx, c, neighbour, []int{before, comm.AnySource}[step%2], step),
		comm.Isend(ctx, c, slices.Repeat([]int64{int64(own)}, length), next, step),
	}
	if err := errors.Join(Compute(ctx, time.Duration(own%3)*15*time.Microsecond), comm.WaitAll(requests...)); err != nil {
		return nil, err
	}
	if sum[length-1] != want || news[length-1] != int64(members[step%c.Size()]) || neighbour[length-1] != int64(members[before]) {
		wrong("message")
	}
	half, err := c.Split(ctx, own%2, 0)
	if err != nil {
		return nil, err
	}
	defer half.Close(ctx)
	gathered, err := coll.AllgatherValue(ctx, half, own)
	if err == nil && !slices.Equal(gathered, slices.DeleteFunc(slices.Clone(members), func(m int) bool { return m%2 != own%2 })) {
		wrong("half")
	}
	return members, err
}

func runRecovery(ctx context.Context, platform Platform, job Job, length int) ([]chronicle, Outcome, error) {
	chronicles := make([]chronicle, job.Ranks)
	outcome, err := Run(ctx, platform, job, func(ctx context.Context, c *comm.Comm) (err error) {
		own := &chronicles[c.Rank()]
		for step := range recoverySteps {
			var members []int
			c, err = comm.Retry(ctx, c, func(ctx context.Context, c *comm.Comm) (err error) {
				members, err = recoveryStep(ctx, c, step, length)
				return err
			})
			if err != nil {
				return err
			}
			*own = append(*own, members)
		}
		return nil
	}, comm.WithVar("stream_eager_limit", "4KiB"), comm.WithVar("credit", "16KiB"), comm.WithVar("segment", "8KiB"))
	return chronicles, outcome, err
}

// checkRecovery wants one history on all ranks, of which the killed know a part.
func checkRecovery(chronicles []chronicle, outcome Outcome) error {
	history := slices.MaxFunc(chronicles, func(a, b chronicle) int { return len(a) - len(b) })
	for rank, own := range chronicles {
		if !slices.EqualFunc(own, history[:len(own)], slices.Equal) {
			return fmt.Errorf("rank %d committed %v, and another %v", rank, own, history)
		}
		left := slices.ContainsFunc(history, func(members []int) bool { return !slices.Contains(members, rank) })
		if !outcome.Ranks[rank].Killed && (len(own) != recoverySteps || left) {
			return fmt.Errorf("rank %d survived, but committed %v", rank, own)
		}
	}
	return nil
}

func TestRecoveryFromKillsAtRandomTimes(t *testing.T) {
	platforms := []Platform{cluster, loadPlatform(t, "backbone.xml"), loadPlatform(t, "loopback.xml")}
	seeds, shrunk := *killSchedules, uint64(0)
	if testing.Short() {
		seeds /= 5
	}
	for seed := range seeds {
		random := rand.New(rand.NewPCG(seed, 1))
		platform, length := platforms[random.IntN(3)], []int{1, 500, 3000}[random.IntN(3)]
		job := Job{Ranks: 2 + random.IntN(11), Seed: seed}
		_, calm, err := runRecovery(t.Context(), platform, job, length)
		if err != nil {
			t.Fatalf("seed %d, without kills: %v", seed, err)
		}
		// Later kills come soon after the one before, to fall within its recovery. Low ranks coordinate that.
		at := time.Duration(random.Int64N(int64(calm.Time)))
		for range 1 + random.IntN(min(job.Ranks, 5)) {
			job.Kills = append(job.Kills, Kill{random.IntN(1 + random.IntN(job.Ranks)), at})
			at += time.Duration(random.Int64N(1 + int64(calm.Time)>>(2+random.IntN(4))))
		}
		var traces [2]bytes.Buffer
		for i := range traces {
			job.Trace = &traces[i]
			chronicles, outcome, err := runRecovery(t.Context(), platform, job, length)
			if err := errors.Join(err, checkRecovery(chronicles, outcome)); err != nil {
				t.Fatalf("seed %d, %d ranks, kills %v: %v", seed, job.Ranks, job.Kills, err)
			}
		}
		if !bytes.Equal(traces[0].Bytes(), traces[1].Bytes()) {
			t.Fatalf("seed %d gives two traces", seed)
		}
		if bytes.Contains(traces[0].Bytes(), []byte(faults.ErrProcFailed.Error())) {
			shrunk++
		}
	}
	if shrunk < seeds/2 {
		t.Errorf("only %d of %d runs had to shrink", shrunk, seeds)
	}
}
