//go:build linux

package jobs

import (
	"fmt"
	"regexp"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/troupe/troupe/faults"
	"github.com/troupe/troupe/integration/internal/crew"
)

const (
	peerTimeout = 2 * time.Second
	// verdictTime is the longest that a verdict may take after the last fault.
	verdictTime = 2 * peerTimeout

	// With this setting no silence lasts long enough to count, so only evidence can tell of a death.
	endlessTimeout = "TROUPE_PEER_TIMEOUT=1h"

	expelledEvent   = "FTB_TROUPE_EXPELLED"
	quorumLostEvent = "FTB_TROUPE_QUORUM_LOST"
)

var shortTimeout = fmt.Sprint("TROUPE_PEER_TIMEOUT=", peerTimeout)

// upTo returns the numbers below n.
func upTo(n int) (numbers []int) {
	for i := range n {
		numbers = append(numbers, i)
	}
	return numbers
}

// without returns the ranks of a job but for one.
func without(size, rank int) []int { return slices.Delete(upTo(size), rank, rank+1) }

func everywhere(settings ...string) func(int) []string {
	return func(int) []string { return settings }
}

// startOnePerHost starts rank i on host i.
func (c cluster) startOnePerHost(settings ...string) ranks {
	c.t.Helper()
	return c.startJob(firstHost, upTo(len(c.hosts)), everywhere(settings...))
}

// newFilteredCluster is a cluster whose hosts each have the empty nftables chains "in" and "out".
func newFilteredCluster(t *testing.T, hosts int) cluster {
	t.Helper()
	c := newCluster(t, hosts)
	if out, err := c.hub.command(nil, "nft", "add table ip probe; add chain ip probe c; add rule ip probe c ip protocol tcp reject with tcp reset").CombinedOutput(); err != nil {
		lacking(t, "needs nftables, for firewalls: %v: %s", err, out)
	}
	for _, h := range c.hosts {
		h.nft("add table ip wall",
			"add chain ip wall in { type filter hook input priority 0; }",
			"add chain ip wall out { type filter hook output priority 0; }")
	}
	return c
}

// nft applies the commands all at once.
func (h host) nft(commands ...string) {
	h.t.Helper()
	h.run(`nft "$1"`, strings.Join(commands, "; "))
}

// wantMembers requires that the ranks' work end in the same round, with these members.
func (r ranks) wantMembers(worldRanks ...int) {
	r.t.Helper()
	if got, want := r.answer(), fmt.Sprint(worldRanks); !strings.HasPrefix(got, want) {
		r.t.Fatalf("the ranks answer %q, want the members %s", got, want)
	}
}

// leave has ranks exit that the job went on without. Their Close may well report an error.
func (r ranks) leave() {
	r.t.Helper()
	for _, p := range r.processes {
		p.Dismiss()
	}
	for _, p := range r.processes {
		_, _ = output(r.t, p)
	}
}

// wantFrom requires that each of the ranks has published the event, or that none has.
func (l eventLog) wantFrom(r ranks, name string, want bool) {
	l.t.Helper()
	events := l.read()
	for _, p := range r.processes {
		got := slices.ContainsFunc(events, func(e faults.Event) bool { return e.PID == p.Pid && e.Name == name })
		if got != want {
			l.t.Errorf("rank %d published %s: %t, want %t; the events are %v", slices.Index(r.job, p), name, got, want, events)
		}
	}
}

func TestOnlyTheMajorityOutlivesAFirewallThatResets(t *testing.T) {
	t.Parallel()
	c, log := newFilteredCluster(t, 5), newEventLog(t)
	job := c.startOnePerHost(append(log.settings(), shortTimeout)...)
	two, three := job.only(0, 1), job.only(2, 3, 4)
	job.do("drill 1").wantMembers(0, 1, 2, 3, 4)

	// The resets themselves must pass, or this would be plain loss.
	const reject = "{ 10.9.0.3, 10.9.0.4, 10.9.0.5 } tcp flags & rst == 0 reject with tcp reset"
	for _, h := range c.hosts[:2] {
		h.nft("add rule ip wall in ip saddr "+reject, "add rule ip wall out ip daddr "+reject)
	}
	job.do("outlive 2 2")
	three.wantMembers(2, 3, 4)
	two.want(noQuorum)
	three.do("sum").want("3")
	three.finish()
	two.leave()

	log.wantFrom(three, expelledEvent, true)
	log.wantFrom(three, quorumLostEvent, false)
	log.wantFrom(two, quorumLostEvent, true)
	log.wantFrom(two, expelledEvent, false)
}

// Rank 4 still reaches rank 0, so its suspicions of the other three are heard.
func TestOnlyTheRankWhosePacketsAreLostIsExpelled(t *testing.T) {
	t.Parallel()
	for _, state := range []string{"waiting", "working"} {
		t.Run(state, func(t *testing.T) {
			t.Parallel()
			c, log := newFilteredCluster(t, 5), newEventLog(t)
			job := c.startOnePerHost(append(log.settings(), shortTimeout, "TROUPE_LOG=warn")...)
			healthy, reporters, outcast := job.only(0, 1, 2, 3), job.only(1, 2, 3), job.only(4)
			job.do("drill 1").wantMembers(0, 1, 2, 3, 4)

			for _, h := range c.hosts[1:4] {
				h.nft("add rule ip wall in ip saddr 10.9.0.5 drop")
			}
			if state == "waiting" {
				reporters.do("recv 4").want(failed)
			}
			job.do("outlive 2 1")
			healthy.wantMembers(0, 1, 2, 3)
			outcast.want(noQuorum, failed)
			healthy.do("drill 3").wantMembers(0, 1, 2, 3)
			healthy.finish()
			outcast.leave()

			log.wantFrom(healthy, expelledEvent, true)
			log.wantFrom(healthy, quorumLostEvent, false)
			for _, p := range healthy.processes {
				wantExpulsionOfRank4(t, p, "level=")
			}
			if state == "waiting" {
				for _, p := range reporters.processes {
					wantExpulsionOfRank4(t, p, "recv 4:")
				}
			}
		})
	}
}

// wordPattern keeps an address or a fraction in one piece, so that no part of it passes for a rank.
var wordPattern = regexp.MustCompile(`time=\S+|\w+(\.\w+)*`)

// wantExpulsionOfRank4 looks among the process's lines with a marker for one that names rank 4 and its reporters.
// A verdict need not wait for all three, but one number alone could be the writer's own rank.
func wantExpulsionOfRank4(t *testing.T, p *crew.Process, marker string) {
	t.Helper()
	for line := range strings.Lines(p.Stderr()) {
		before, after, marked := strings.Cut(strings.ToLower(line), marker)
		words := wordPattern.FindAllString(before+" "+after, -1)
		reporters := slices.DeleteFunc([]string{"1", "2", "3"}, func(rank string) bool { return !slices.Contains(words, rank) })
		if marked && strings.Contains(after, "expelled") && slices.Contains(words, "4") && len(reporters) >= 2 {
			return
		}
	}
	t.Errorf("process %d wrote no line with %q that says who was expelled, and on whose reports", p.Pid, marker)
}

func TestBriefOutageExpelsNobody(t *testing.T) {
	t.Parallel()
	const outage = peerTimeout * 45 / 100
	for name, action := range map[string]string{"loss": "drop", "resets": "tcp flags & rst == 0 reject with tcp reset"} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			c := newFilteredCluster(t, 3)
			job := c.startOnePerHost(shortTimeout)
			job.do("drill 1").wantMembers(0, 1, 2)

			// The kernel ends the outage, so a busy machine can't prolong it.
			c.hosts[0].nft(
				fmt.Sprintf("add set ip wall cut { type ipv4_addr; timeout %dms; }", outage.Milliseconds()),
				"add element ip wall cut { 10.9.0.2, 10.9.0.3 }",
				"add rule ip wall in ip saddr @cut counter "+action,
				"add rule ip wall out ip daddr @cut counter "+action)
			job.do("drill 2").wantMembers(0, 1, 2)
			c.hosts[0].run("nft list table ip wall | grep -q 'counter packets [1-9]'") // the outage did hit the job
			job.do(fmt.Sprint("watch ", verdictTime)).want(quiet)
			job.do("drill 3").wantMembers(0, 1, 2)
			job.finish()
		})
	}
}
