//go:build linux

package jobs

import (
	"flag"
	"fmt"
	"math/rand/v2"
	"os/exec"
	"slices"
	"strings"
	"syscall"
	"testing"
	"time"

	"golang.org/x/sys/unix"

	"github.com/troupe/troupe/faults"
)

var (
	kills     = flag.Int("kills", 16, "how many ranks TestKillsAtRandomMoments kills, in jobs that lose four each")
	firstSeed = flag.Int("seed", 1, "the seed of its first job")
)

var (
	failed   = faults.ErrProcFailed.Error()
	revoked  = faults.ErrRevoked.Error()
	noQuorum = faults.ErrNoQuorum.Error()
	// In a collective, a rank may hear that a member has left it before it hears of the death that made it leave.
	aborted = faults.ErrAborted.Error()
)

// eachNetmod runs a test over both netmods that join processes.
func eachNetmod(t *testing.T, test func(t *testing.T, setting string)) {
	for _, netmod := range []string{"shm", "tcp"} {
		t.Run(netmod, func(t *testing.T) {
			t.Parallel()
			test(t, "TROUPE_NETMOD="+netmod)
		})
	}
}

func TestKillsAtRandomMoments(t *testing.T) {
	const size, deaths = 6, 4
	for seed := *firstSeed; seed < *firstSeed+*kills/deaths; seed++ {
		netmod, tellsOfDeaths := []string{"shm", "tcp"}[seed%2], seed/2%2 == 0
		t.Run(fmt.Sprint(netmod, " seed ", seed), func(t *testing.T) {
			random := rand.New(rand.NewPCG(uint64(seed), 0))
			job, living := startJob(t, size, tellsOfDeaths, "TROUPE_NETMOD="+netmod), random.Perm(size)
			for len(living) > size-deaths {
				// A second victim falls while the others recover from the first.
				victims := living[:min(1+random.IntN(2), len(living)-size+deaths)]
				job.only(living...).do(fmt.Sprint("outlive ", random.Int32(), " ", len(victims)))
				for pause, i := 60*time.Millisecond, 0; i < len(victims); pause, i = 4*time.Millisecond, i+1 {
					time.Sleep(time.Duration(random.Int64N(int64(pause))))
					job.only(victims[i]).signal(syscall.SIGKILL)
				}
				living = living[len(victims):]
				if got, want := job.only(living...).answer(), fmt.Sprint(slices.Sorted(slices.Values(living))); !strings.HasPrefix(got, want) {
					t.Fatalf("the survivors are %s, want %s", got, want)
				}
			}
			job.only(living...).finish()
		})
	}
}

// A job's start and end have protocols of their own, which a kill in the midst of work never meets.
func TestKillWhileAJobStartsOrEnds(t *testing.T) {
	const size = 4
	var life time.Duration // of the first job, which nothing disturbs
	for seed := *firstSeed - 1; seed < *firstSeed+*kills/4; seed++ {
		random := rand.New(rand.NewPCG(uint64(seed), 1))
		began, victim := time.Now(), random.IntN(size)
		job := startRanks(t, size, byLauncher, func(_ int, env []string) *exec.Cmd {
			return command(append(env, "TROUPE_PEER_TIMEOUT=1h", "TROUPE_NETMOD="+[]string{"shm", "tcp"}[seed&1]),
				program("rank"), "sum", "shrink")
		})
		if life == 0 {
			job.finish()
			life = time.Since(began)
			continue
		}
		time.Sleep(time.Duration(random.Int64N(int64(life))))
		job.processes[victim].Stop()
		for rank, p := range job.processes {
			lines, err := output(t, p)
			switch {
			case rank == victim:
			case err != nil && len(lines) == 0 && strings.Contains(p.Stderr(), failed):
			case err == nil && len(lines) == 2 && strings.Contains(lines[0], "shrink: ["):
			default:
				t.Fatalf("seed %d: rank %d printed %q and ended with %v", seed, rank, lines, err)
			}
		}
	}
}

func TestDeathBeforeAnyLinkEndsEveryWait(t *testing.T) {
	eachNetmod(t, func(t *testing.T, netmod string) {
		// With watch_all at 0, not even a heartbeat has passed between the processes.
		job := startJob(t, 4, byKernel, netmod, "TROUPE_WATCH_ALL=0", "TROUPE_DIRECT_MAX_RANKS=0")
		job.only(0).do("recv 3")
		job.only(3).signal(syscall.SIGKILL)
		job.only(1).do("recv 3")
		job.only(2).do("recv -1")
		survivors := job.only(0, 1, 2)
		survivors.want(failed)
		survivors.do("sum").want(failed, aborted)
		survivors.do("shrink").want("[0 1 2]")
		survivors.do("sum").want("3")
		survivors.finish()
	})
}

func TestDeathWithinACollectiveEndsEveryWait(t *testing.T) {
	eachNetmod(t, func(t *testing.T, netmod string) {
		job := startJob(t, 4, byKernel, netmod)
		job.do("sum 100000").want("4")
		// Rank 3 comes late, so the others are still in the collective when rank 0 dies.
		job.only(0, 1, 2).do("sum 100000")
		job.only(0).signal(syscall.SIGKILL)
		job.only(3).do("sum 100000")
		survivors := job.only(1, 2, 3)
		if answers := survivors.answers(); !slices.Contains(answers, failed) ||
			slices.ContainsFunc(answers, func(answer string) bool { return answer != failed && answer != aborted }) {
			t.Fatalf("the ranks answer %q", answers)
		}
		survivors.do("shrink").want("[1 2 3]")
		survivors.do("sum 100000").want("3")
		survivors.finish()
	})
}

func TestMessageLostWithItsSenderIsNotSkippedInSilence(t *testing.T) {
	eachNetmod(t, func(t *testing.T, netmod string) {
		job := startJob(t, 2, byKernel, netmod)
		sender, receiver := job.only(0), job.only(1)
		sender.do("offer 1").want("ok")
		sender.do("send 1 second").want("ok")
		job.do("sum 1 ring").want("2") // by now both have arrived
		sender.signal(syscall.SIGKILL)
		receiver.do("sum").want(failed)
		receiver.do("recv 0").want(failed)
		receiver.do("recv 0").want("second")
		receiver.finish()
	})
}

func TestFrozenRankIsGivenUpAndRefusedWhenItWakes(t *testing.T) {
	t.Parallel()
	eachNetmod(t, func(t *testing.T, netmod string) {
		job := startJob(t, 3, byLauncher, netmod, "TROUPE_PEER_TIMEOUT=2s")
		others, sleeper := job.only(0, 1), job.only(2)
		job.do("drill 1").want("[0 1 2] after 10 rounds")
		sleeper.freeze()
		others.do("recv 2").want(failed)
		others.do("failed").want("[2]")
		others.do("agree").want("true")

		sleeper.signal(syscall.SIGCONT)
		sleeper.do("send 0 late").want("ok", failed) // a short send doesn't wait to hear
		sleeper.do("recv 0").want(failed)
		sleeper.do("agree").want(noQuorum)
		sleeper.do("shrink").want(noQuorum)
		others.do("recv 2").want(failed)
		others.do("shrink").want("[0 1]")
		others.do("drill 2").want("[0 1] after 10 rounds")
		job.finish()
	})
}

// freeze returns once every thread of the processes has stopped.
func (r ranks) freeze() {
	r.signal(syscall.SIGSTOP)
	for _, p := range r.processes {
		check(r.t, unix.Waitid(unix.P_PID, p.Pid, new(unix.Siginfo), unix.WSTOPPED, nil))
	}
}
