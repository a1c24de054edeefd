//go:build linux

package jobs

import (
	"fmt"
	"syscall"
	"testing"

	"github.com/troupe/troupe/internal/network/auth/authtest"
)

// One of two is no majority, so the survivor goes on only if it is sure of the death.
func TestDeathOnAnotherHostIsConfirmedWithoutALauncher(t *testing.T) {
	t.Parallel()
	for _, security := range []string{"default", "encrypt=off", "tls_dir"} {
		for victim, moment := range []string{"after work", "after Join"} {
			t.Run(security+" "+moment, func(t *testing.T) {
				t.Parallel()
				settings := []string{endlessTimeout}
				switch security {
				case "encrypt=off":
					settings = append(settings, "TROUPE_ENCRYPT=off")
				case "tls_dir":
					settings = append(settings, "TROUPE_TLS_DIR="+authtest.Dir(t))
				}
				job := newCluster(t, 2).startOnePerHost(settings...)
				if moment == "after work" {
					job.do("drill 1").wantMembers(0, 1)
				}
				survivor := job.only(1 - victim)
				job.only(victim).signal(syscall.SIGKILL)
				survivor.do(fmt.Sprint("recv ", victim)).want(failed)
				survivor.do("shrink").wantMembers(1 - victim)
				survivor.do("sum").want("1")
				survivor.finish()
			})
		}
	}
}

func TestDistrustedLifelineGivesOnlyASuspicion(t *testing.T) {
	t.Parallel()
	killLast := func(t *testing.T, size int) (survivors ranks) {
		job := newCluster(t, size).startOnePerHost(shortTimeout, "TROUPE_LIFELINE=suspect")
		job.do("drill 1").wantMembers(upTo(size)...)
		job.only(size - 1).signal(syscall.SIGKILL)
		return job.only(upTo(size - 1)...)
	}
	t.Run("one of two has no quorum", func(t *testing.T) {
		t.Parallel()
		survivor := killLast(t, 2)
		survivor.do("recv 1").want(failed)
		survivor.do("shrink").want(noQuorum)
		survivor.leave()
	})
	t.Run("two of three go on", func(t *testing.T) {
		t.Parallel()
		survivors := killLast(t, 3)
		survivors.do("drill 2").wantMembers(0, 1)
		survivors.finish()
	})
}

func TestDeathBeyondWatchAllReachesEveryWildcard(t *testing.T) {
	t.Parallel()
	hostOf := []int{0, 0, 0, 0, 0, 0, 1, 1, 1, 1, 1, 1}
	for _, victim := range []int{0, 8} {
		t.Run(fmt.Sprint("rank ", victim), func(t *testing.T) {
			job := newCluster(t, 2).startJob(firstHost, hostOf, everywhere(endlessTimeout, "TROUPE_WATCH_ALL=0"))
			rest := without(len(hostOf), victim)
			survivors := job.only(rest...).do("recv -1")
			job.only(victim).signal(syscall.SIGKILL)
			survivors.want(failed)
			survivors.do("shrink").wantMembers(rest...)
			survivors.do("sum").want(fmt.Sprint(len(rest)))
			survivors.finish()
		})
	}
}
