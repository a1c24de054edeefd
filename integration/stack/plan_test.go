package stack

import (
	"fmt"
	"math/rand/v2"
	"slices"
	"strings"
	"time"

	"github.com/troupe/troupe/internal/network/networktest"
)

const (
	peerTimeout = 2 * time.Second
	firstRound  = peerTimeout / 8 // without faults, every process has started by then
	roundPeriod = peerTimeout / 2
	forGood     = time.Duration(1 << 62)
	nobody      = -1
)

// plan is all that a seed decides. Processes and members are numbered through the job, and then through its guests.
type plan struct {
	seed    uint64
	network networktest.Config
	ranks   []int // of each process
	hosts   int   // the processes of the first job; the rest are guests, which it takes in with Grow
	sparse  bool  // watch_all is 0
	netmod  string
	copies  int // of each shard of a checkpoint
	rounds  []round
	faults  []fault
	// lone says that there is one fault and no mishap, so that the rules can tell what must come of it.
	lone    bool
	slowLog int // the process whose log handler is slow, or nobody
}

// round is one workload, which every member runs.
type round struct {
	number   int
	at       time.Duration // a member that is behind starts later
	workload *workload
	choice   int // for the workload's own use
	mishaps  []mishap
}

// mishap is something that one member's own program does in a round.
type mishap struct {
	kind   string
	member int
	length time.Duration
}

const (
	deadline     = "context deadline"
	endedContext = "context already ended"
	overrun      = "step that overruns"
	late         = "late member"
	stepFails    = "step that fails"
	rankFails    = "rank that fails"
	rankFinishes = "rank that finishes early"

	slowLog = "slow log handler"
)

var mishapKinds = []string{deadline, endedContext, overrun, late, stepFails, rankFails, rankFinishes}

type dice struct{ *rand.Rand }

func (d dice) oneIn(n int) bool { return d.IntN(n) == 0 }

func (d dice) between(least, most time.Duration) time.Duration {
	return (least + time.Duration(d.Int64N(int64(most-least)))).Truncate(time.Microsecond)
}

func pick[T any](d dice, from ...T) T { return from[d.IntN(len(from))] }

// encrypts picks few seeds, since TLS's key exchanges cost several times the rest of a trial.
func (p *plan) encrypts() bool { return *encryptAll || p.seed%20 == 1 }

// newPlan makes a seed's plan, and then leaves out the faults and mishaps that are not wanted.
func newPlan(seed uint64, wanted func(kind string) bool) *plan {
	d := dice{rand.New(rand.NewPCG(seed, 1))}
	p := &plan{seed: seed, sparse: d.oneIn(4), netmod: pick(d, "auto", "auto", "auto", "auto", "tcp", linkedName), slowLog: nobody}
	p.network = networktest.Config{
		Seed: seed, Latency: pick(d, 100*time.Microsecond, time.Millisecond, 4*time.Millisecond),
		Retransmit: pick(d, 0, 40*time.Millisecond, 200*time.Millisecond), BufferBytes: pick(d, 4<<10, 64<<10),
	}
	p.copies = pick(d, 2, 2, 3)
	p.chooseProcesses(d)
	p.chooseRounds(d)
	switch share := d.IntN(100); {
	case share < 2:
	case share < 10 || *aimAll:
		p.aimAtCheckpoints(d)
	case share < 45:
		p.lone = true
		p.addFault(d)
	case share < 57:
		p.addMishaps(d)
	default:
		for range 1 + d.IntN(4) {
			p.addFault(d)
		}
		if d.oneIn(2) {
			p.addMishaps(d)
		}
	}
	if d.oneIn(12) && wanted(slowLog) {
		p.slowLog = d.IntN(len(p.ranks))
	}
	p.faults = slices.DeleteFunc(p.faults, func(f fault) bool { return !wanted(f.kind.name) })
	p.lone = p.lone && len(p.faults) == 1
	for i := range p.rounds {
		p.rounds[i].mishaps = slices.DeleteFunc(p.rounds[i].mishaps, func(m mishap) bool { return !wanted(m.kind) })
	}
	for i, r := range p.rounds {
		if r.workload.needsAll && p.has(rankFinishes) {
			p.rounds[i].workload = alltoall
		}
	}
	return p
}

// chooseProcesses favours small jobs, since the cost grows with the square of the ranks.
func (p *plan) chooseProcesses(d dice) {
	p.hosts = pick(d, 2, 2, 2, 3, 3, 3, 3, 3, 4, 4, 4, 4, 5, 5, 5, 6, 7, 8+d.IntN(2))
	for range p.hosts {
		p.ranks = append(p.ranks, pick(d, 1, 1, 1, 1, 1, 1, 2, 2+d.IntN(2)))
	}
	if p.hosts <= 4 && d.oneIn(8) {
		p.ranks[d.IntN(p.hosts)] = p.members() - d.IntN(2) // about a quorum by itself
	}
	if p.hosts > 2 && d.oneIn(8) {
		p.hosts -= 1 + d.IntN(2)
	}
}

func (p *plan) chooseRounds(d dice) {
	for number := range 4 + d.IntN(2) {
		at := firstRound + time.Duration(number)*roundPeriod
		p.rounds = append(p.rounds, round{number: number, at: at, workload: pick(d, workloads...), choice: d.IntN(1 << 20)})
	}
	// The last round needs every pair, so that no lasting fault goes unnoticed.
	p.rounds[len(p.rounds)-1].workload = alltoall
	if p.hosts < len(p.ranks) {
		p.rounds[pick(d, 0, 0, 1, 2)].workload = grow
	}
}

func (p *plan) addFault(d dice) {
	f := fault{kind: pick(d, faultKinds...), at: p.chooseMoment(d), share: pick(d, 1, 1, 0.5)}
	order := d.Perm(len(p.ranks))
	f.these, f.those = order[:1], order[1:]
	if f.kind.scope == betweenHosts {
		switch cut := 1 + d.IntN(len(order)-1); d.IntN(4) {
		case 0: // a partition
			f.these, f.those = order[:cut], order[cut:]
		case 1: // one process from some
			f.those = order[cut:]
		case 2: // one pair
			f.those = order[1:2]
		}
	}
	f.length = pick(d, d.between(0, peerTimeout/2), d.between(peerTimeout/2, 2*peerTimeout), forGood)
	if f.kind.adjust != nil {
		f.kind.adjust(d, p, &f)
	}
	p.faults = append(p.faults, f)
}

// chooseMoment aims at the short times in which messages are under way.
func (p *plan) chooseMoment(d dice) time.Duration {
	busy := d.between(0, pick[time.Duration](d, 8, 30)*p.network.Latency)
	switch share := d.IntN(20); {
	case p.lone && share < 14:
		return p.rounds[d.IntN(3)].at + busy
	case p.lone:
		return d.between(firstRound, p.rounds[2].at)
	case share == 0: // while the job starts
		return busy
	case share < 4 && len(p.faults) > 0: // during the recovery from another fault
		return pick(d, p.faults...).at + busy
	case share < 7 && len(p.faults) > 0: // about when its verdict falls
		return pick(d, p.faults...).at + d.between(peerTimeout, 2*peerTimeout)
	case share < 16:
		return pick(d, p.rounds...).at + busy
	}
	return d.between(firstRound, p.rounds[len(p.rounds)-1].at)
}

func (p *plan) addMishaps(d dice) {
	for range 1 + d.IntN(2) {
		r := &p.rounds[d.IntN(len(p.rounds))]
		limit := pick(d, d.between(time.Microsecond, 20*p.network.Latency), d.between(peerTimeout/20, peerTimeout/2))
		if r.workload.timed && !d.oneIn(3) {
			everyone, one := d.oneIn(2), d.IntN(p.members())
			for member := range p.members() {
				if everyone || member == one {
					r.mishaps = append(r.mishaps, mishap{deadline, member, limit})
				}
			}
		}
		for range d.IntN(4) {
			kind := pick(d, endedContext, overrun, overrun, late, late, late, stepFails, rankFails, rankFinishes)
			if kind == endedContext && !r.workload.timed || (kind == overrun || kind == stepFails) && !r.workload.retries {
				continue
			}
			r.mishaps = append(r.mishaps, mishap{kind, d.IntN(p.members()), pick(d, limit/2, limit, 2*limit, 3*peerTimeout/2)})
		}
	}
}

func (p *plan) members() int { return p.firstMember(len(p.ranks)) }

func (p *plan) firstMember(process int) (first int) {
	for _, ranks := range p.ranks[:process] {
		first += ranks
	}
	return first
}

// majorityWithout reports whether the other processes hold more than half of the ranks.
func (p *plan) majorityWithout(processes []int) bool {
	left := p.members()
	for _, process := range processes {
		left -= p.ranks[process]
	}
	return 2*left > p.members()
}

// has reports whether the plan has a fault or a mishap of one of the kinds.
func (p *plan) has(kinds ...string) bool {
	return slices.ContainsFunc(p.faults, func(f fault) bool { return slices.Contains(kinds, f.kind.name) }) ||
		slices.ContainsFunc(p.rounds, func(r round) bool { return r.has(kinds...) })
}

func (r round) has(kinds ...string) bool {
	return slices.ContainsFunc(r.mishaps, func(m mishap) bool { return slices.Contains(kinds, m.kind) })
}

// harmless reports whether the faults must cost the job no process.
func (p *plan) harmless() bool {
	return len(p.faults) == 0 || len(p.faults) == 1 && p.faults[0].harmless()
}

func (p *plan) String() string {
	var b strings.Builder
	fmt.Fprintf(&b, "ranks of each process %v, of guests %v; sparse %v; encrypts %v; netmod %s; peer_timeout %v; network %+v\n",
		p.ranks[:p.hosts], p.ranks[p.hosts:], p.sparse, p.encrypts(), p.netmod, peerTimeout, p.network)
	for _, r := range p.rounds {
		fmt.Fprintf(&b, "round %d at %v: %s\n", r.number, r.at, r.workload.name)
		for _, m := range r.mishaps {
			fmt.Fprintf(&b, "    m%d: %s (%v)\n", m.member, m.kind, m.length)
		}
	}
	for _, f := range p.faults {
		fmt.Fprintf(&b, "at %v: %v\n", f.at, f)
	}
	if p.slowLog != nobody {
		fmt.Fprintf(&b, "p%d: %s\n", p.slowLog, slowLog)
	}
	return b.String()
}
