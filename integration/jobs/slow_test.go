//go:build linux

package jobs

import (
	"context"
	"fmt"
	"os/exec"
	"strings"
	"syscall"
	"testing"
	"time"
)

// longStall outlasts the silence that gets a process expelled.
const longStall = verdictTime + peerTimeout/4

var deadlineExceeded = context.DeadlineExceeded.Error()

// startOnOneHost starts a job with no launcher in a namespace, where the port is sure to be free.
func startOnOneHost(t *testing.T, size int, settings ...string) ranks {
	t.Helper()
	h := newHost(t)
	return h.startJob(size, func(_ int, env []string) *exec.Cmd { return h.command(append(env, settings...), program("rank")) })
}

func (h host) startJob(size int, prepare func(rank int, env []string) *exec.Cmd) ranks {
	h.t.Helper()
	job := ranks{t: h.t}
	for rank := range size {
		job.job = append(job.job, start(h.t, prepare(rank, byHand(rank, size, "127.0.0.1:7400")), nil))
	}
	return job.only(upTo(size)...).joined()
}

func TestOneOverrunInALoopOfRetriesSplitsNothing(t *testing.T) {
	t.Parallel()
	eachNetmod(t, func(t *testing.T, netmod string) {
		job := startOnOneHost(t, 4, netmod, endlessTimeout)
		job.do("persist 400ms").wantMembers(0, 1, 2, 3)
		job.do("sum").want("4")
		job.finish()
	})
}

func TestGivingUpNeedsOnlyAQuorum(t *testing.T) {
	t.Parallel()
	for call, result := range map[string]string{"agree": "true", "shrink": "[0 1 2]", "retry": "3"} {
		for rank, netmod := range map[int]string{0: "tcp", 2: "shm"} {
			t.Run(fmt.Sprint(call, " without rank ", rank), func(t *testing.T) {
				t.Parallel()
				job := startOnOneHost(t, 3, "TROUPE_NETMOD="+netmod, endlessTimeout)
				others, sleeper := job.only(without(3, rank)...), job.only(rank)
				job.do("sum").want("3")
				sleeper.freeze()
				began := time.Now()
				others.do("within 200ms "+call).want(deadlineExceeded, aborted)
				if took := time.Since(began); took > 5*time.Second {
					t.Errorf("the calls took %v", took)
				}

				sleeper.signal(syscall.SIGCONT)
				sleeper.do(call).want(aborted)
				job.do(call).want(result)
				job.do("sum").want("3")
				job.finish()
			})
		}
	}
}

// wantNoneLostBut requires that the job's work end with all its ranks, or with all but one, and reports whether that is lost.
func (r ranks) wantNoneLostBut(rank int) (lost bool) {
	r.t.Helper()
	rest := without(len(r.job), rank)
	theirs := r.only(rest...).answer()
	if !strings.HasPrefix(theirs, fmt.Sprint(upTo(len(r.job)))) && !strings.HasPrefix(theirs, fmt.Sprint(rest)) {
		r.t.Fatalf("the healthy ranks answer %q", theirs)
	}
	own := r.only(rank).answer()
	if own != theirs && strings.HasPrefix(own, "[") {
		r.t.Fatalf("rank %d goes on as %s, and the others as %s", rank, own, theirs)
	}
	return own != theirs
}

// The pauses end while only some of the others suspect the sleeper, or while they reach their verdict.
// It is rank 0, which a tie with any other would spare.
func TestRankFrozenForAboutTheTimeoutEvictsNobodyElse(t *testing.T) {
	t.Parallel()
	for _, percent := range []time.Duration{100, 103, 135, 160} {
		pause := peerTimeout * percent / 100
		t.Run(pause.String(), func(t *testing.T) {
			t.Parallel()
			job := startOnOneHost(t, 5, "TROUPE_NETMOD=tcp", shortTimeout)
			others, sleeper := job.only(1, 2, 3, 4), job.only(0)
			job.do("drill 1").wantMembers(0, 1, 2, 3, 4)
			sleeper.freeze()
			job.do("drill 2")
			time.Sleep(pause)
			sleeper.signal(syscall.SIGCONT)
			job.wantNoneLostBut(0)

			// Whatever the sleeper suspected on waking has had its effect by the end of this.
			others.do(fmt.Sprint("watch ", verdictTime)).want(quiet, failed)
			job.do("drill 3").wantNoneLostBut(0)
			others.finish()
			sleeper.leave()
		})
	}
}

func TestBriefFreezeExpelsNobody(t *testing.T) {
	t.Parallel()
	job := startOnOneHost(t, 3, shortTimeout)
	job.only(0).freeze()
	job.do("drill 1")
	time.Sleep(peerTimeout * 2 / 5)
	job.only(0).signal(syscall.SIGCONT)
	job.wantMembers(0, 1, 2)
	job.do(fmt.Sprint("watch ", verdictTime)).want(quiet)
	job.finish()
}

func TestRankOutOfDescriptorsEvictsNobodyElse(t *testing.T) {
	t.Parallel()
	eachNetmod(t, func(t *testing.T, netmod string) {
		const size, starved = 8, 1
		h := newHost(t)
		job := h.startJob(size, func(rank int, env []string) *exec.Cmd {
			env = append(env, netmod, shortTimeout)
			if rank == starved {
				return h.command(env, "sh", "-c", `ulimit -n 32 && exec "$0"`, program("rank"))
			}
			return h.command(env, program("rank"))
		})
		others, victim := job.only(without(size, starved)...), job.only(starved)
		victim.do("hoard").want("ok")
		if lost := job.do("drill 1").wantNoneLostBut(starved); !lost {
			job.finish()
			return
		}
		victim.leave()
		others.do("drill 2").wantMembers(without(size, starved)...)
		others.finish()
		if text := victim.processes[0].Stderr(); !strings.Contains(text, "ulimit -n") {
			t.Errorf("the error %q doesn't name the limit", text)
		}
	})
}

func TestSlowLogHandlerFailsNobody(t *testing.T) {
	t.Parallel()
	h := newHost(t)
	job := h.startJob(4, func(rank int, env []string) *exec.Cmd {
		if rank == 0 {
			env = append(env, fmt.Sprint(slowLogVariable, "=", longStall))
		}
		return h.command(append(env, "TROUPE_NETMOD=tcp", shortTimeout), program("rank"))
	})
	slow, others, survivors := job.only(0), job.only(1, 2), job.only(0, 1, 2)
	job.do("drill 1").wantMembers(0, 1, 2, 3)

	job.only(3).signal(syscall.SIGKILL) // which gives the handler something to log
	others.do("recv 0")
	slow.want(logged)
	slow.do("send 1 awake").answer()
	slow.do("send 2 awake").answer()
	others.want("awake")
	survivors.do("drill 2").wantMembers(0, 1, 2)
	survivors.finish()
}

func TestSlowOperatorFailsNobody(t *testing.T) {
	t.Parallel()
	// With new links, rank 2 dials rank 0 while that is in the operator.
	for _, links := range []string{"new", "open"} {
		t.Run(links+" links", func(t *testing.T) {
			t.Parallel()
			job := startOnOneHost(t, 4, "TROUPE_NETMOD=tcp", shortTimeout)
			if links == "open" {
				job.do("sum 1 recursive-doubling").want("4")
			}
			job.do(fmt.Sprint("slow-sum ", longStall)).want("4")
			job.do("drill 1").wantMembers(0, 1, 2, 3)
			job.finish()
		})
	}
}
