package stack

import (
	"cmp"
	"fmt"
	"math/rand/v2"
	"slices"
	"strings"
	"time"

	"github.com/troupe/troupe/internal/network/networktest"
)

// groupPlan is all that a seed decides for a service. Each host runs at most one replica at a time.
type groupPlan struct {
	*plan   // for the seed, the network, the netmod and the faults
	hosts   int
	min     int
	style   style
	changes []change // by time
	// calm is when the last change has been made, and the last fault has healed.
	calm time.Duration
}

// style says what the rules may expect of calls.
type style string

const (
	graceful style = "graceful" // replicas only join and leave, so no call may fail
	lone     style = "lone"     // one replica of three or more is hurt, and only its share may fail
	rough    style = "rough"
)

// change is something that an operator does to a host.
type change struct {
	at    time.Duration
	kind  string
	host  int
	newer bool          // for a start: it is the next release
	limit time.Duration // for a leave
}

const (
	starts     = "replica starts"
	leaves     = "replica leaves"
	isKilled   = "replica is killed"
	revokes    = "view is revoked"
	rejoins    = "replica rejoins"
	groupsFrom = 2 * peerTimeout // by when those that start at once have one group
)

func newGroupPlan(seed uint64, wanted func(kind string) bool) *groupPlan {
	d := dice{rand.New(rand.NewPCG(seed, 2))}
	p := &groupPlan{
		plan:  &plan{seed: seed, sparse: d.oneIn(6), netmod: pick(d, "auto", "auto", "auto", "tcp", linkedName), slowLog: nobody},
		hosts: pick(d, 2, 3, 3, 3, 4, 4, 5, 5, 6), style: pick(d, graceful, lone, rough, rough),
	}
	p.network = networktest.Config{
		Seed: seed, Latency: pick(d, 100*time.Microsecond, time.Millisecond, 4*time.Millisecond),
		Retransmit: pick(d, 0, 40*time.Millisecond, 200*time.Millisecond), BufferBytes: pick(d, 4<<10, 64<<10),
	}
	if *groupSize > 0 {
		p.hosts = *groupSize
	}
	if p.style == lone {
		p.hosts = max(p.hosts, 3)
	}
	p.min = pick(d, 1, 2, p.hosts/2+1, p.hosts/2+1)
	running := make([]bool, p.hosts)
	for host := range running {
		running[host] = p.style == lone || host < p.min || !d.oneIn(3)
		if running[host] {
			p.changes = append(p.changes, change{at: pick(d, 0, d.between(0, peerTimeout/4)), kind: starts, host: host, newer: d.oneIn(6)})
		}
	}
	if p.style == lone {
		p.addLoneFault(d, wanted)
	} else {
		p.addChanges(d, running, wanted)
	}
	slices.SortStableFunc(p.changes, func(a, b change) int { return cmp.Compare(a.at, b.at) })
	p.calm = p.changes[len(p.changes)-1].at
	for _, f := range p.faults {
		p.calm = max(p.calm, f.at+f.length)
	}
	return p
}

// addLoneFault hurts host 0, which may be the oldest member or any other.
func (p *groupPlan) addLoneFault(d dice, wanted func(string) bool) {
	at := groupsFrom + d.between(0, peerTimeout/2)
	if !d.oneIn(3) {
		f := p.chooseFault(d, at)
		f.these, f.those = []int{0}, nil
		for host := 1; host < p.hosts; host++ {
			f.those = append(f.those, host)
		}
		if wanted(f.kind.name) && f.kind.scope != ownLinks {
			p.faults = append(p.faults, f)
		}
		// Pairs heal one by one. If the verdict falls meanwhile, it is on a broken pair, of which either end may pay.
		if f.kind.scope == betweenHosts && !f.harmless() && f.length < 2*longerTimeout {
			p.style = rough
		}
	} else if wanted(isKilled) {
		p.changes = append(p.changes, change{at: at, kind: isKilled})
		if d.oneIn(2) {
			p.changes = append(p.changes, change{at: at + p.restartDelay(d), kind: starts, newer: d.oneIn(2)})
		}
	}
}

// restartDelay allows for the three latencies that the kernel takes to free the port.
func (p *groupPlan) restartDelay(d dice) time.Duration {
	return 3*p.network.Latency + pick(d, 1, d.between(1, peerTimeout))
}

// addChanges puts many changes close together, so that they meet the changes of view that the others cause.
func (p *groupPlan) addChanges(d dice, running []bool, wanted func(string) bool) {
	at := pick(d, peerTimeout/4, peerTimeout, groupsFrom)
	for range 1 + d.IntN(6) {
		at += pick(d, 0, d.between(0, 30*p.network.Latency), d.between(0, peerTimeout/4), d.between(0, 2*peerTimeout))
		s := change{at: at, host: d.IntN(p.hosts), newer: d.oneIn(2), limit: 10 * peerTimeout}
		switch share := d.IntN(20); {
		case p.style == rough && share < 9:
			if f := p.chooseFault(d, at); wanted(f.kind.name) {
				p.faults = append(p.faults, f)
			}
			continue
		case p.style == rough && share == 9 && wanted(isKilled):
			at += p.restartAll(d, at, running)
			continue
		case !running[s.host]:
			s.kind = starts
		case p.style == rough && share < 14:
			s.kind = isKilled
		case share%4 == 0:
			s.kind = revokes
		case p.style == rough && d.oneIn(3):
			s.kind, s.limit = leaves, d.between(0, 20*p.network.Latency)
		default:
			s.kind = leaves
		}
		if s.kind == starts || wanted(s.kind) {
			p.changes = append(p.changes, s)
			running[s.host] = s.kind == starts || s.kind == revokes
		}
	}
}

func (p *groupPlan) restartAll(d dice, at time.Duration, running []bool) (takes time.Duration) {
	for host := range running {
		if running[host] {
			delay := p.restartDelay(d)
			p.changes = append(p.changes, change{at: at, kind: isKilled, host: host}, change{at: at + delay, kind: starts, host: host, newer: true})
			takes = max(takes, delay)
		}
	}
	return takes
}

// chooseFault picks one that heals, since in the end there must be one group.
func (p *groupPlan) chooseFault(d dice, at time.Duration) fault {
	passing := slices.DeleteFunc(slices.Clone(faultKinds), func(kind *faultKind) bool { return kind.fatal })
	f := fault{kind: pick(d, passing...), at: at, share: pick(d, 1, 1, 0.5)}
	order, cut := d.Perm(p.hosts), 1
	if f.kind.scope == betweenHosts {
		cut += d.IntN(p.hosts - 1)
	}
	f.these, f.those = order[:cut], order[cut:]
	if d.oneIn(4) {
		f.those = f.those[:1]
	}
	f.length = pick(d, d.between(0, peerTimeout/2), d.between(peerTimeout/2, 2*peerTimeout), d.between(2*peerTimeout, 4*peerTimeout))
	if f.kind.adjust != nil {
		f.kind.adjust(d, p.plan, &f)
	}
	return f
}

func (p *groupPlan) String() string {
	var b strings.Builder
	fmt.Fprintf(&b, "%s; %d hosts; Min %d; sparse %v; encrypts %v; netmod %s; peer_timeout %v; network %+v\n",
		p.style, p.hosts, p.min, p.sparse, p.encrypts(), p.netmod, peerTimeout, p.network)
	for _, s := range p.changes {
		fmt.Fprintf(&b, "at %v: %v\n", s.at, s)
	}
	for _, f := range p.faults {
		fmt.Fprintf(&b, "at %v: %v\n", f.at, f)
	}
	return b.String()
}

func (s change) String() string {
	text := fmt.Sprintf("%s on host %d", s.kind, s.host)
	switch {
	case s.kind == leaves:
		text += fmt.Sprint(", within ", s.limit)
	case s.kind == starts && s.newer:
		text += ", of the next release"
	}
	return text
}
