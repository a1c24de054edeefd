package stack

import (
	"fmt"
	"time"

	"github.com/troupe/troupe/internal/network/networktest"
)

// fault is something that is done to the job from outside.
type fault struct {
	kind         *faultKind
	at, length   time.Duration
	these, those []int         // processes; a fault of one process has it in these, and the rest in those
	share        float64       // of the connections, for a reset or a silence
	delay        time.Duration // that is added to each packet, or that passes before a restart
}

type scope int

const (
	betweenHosts scope = iota // it parts these from those
	ownLinks                  // it breaks some links of one process, and either end of such a link may pay for that
	wholeProcess              // it stops a process, and only that one may pay
	oneRank
)

type faultKind struct {
	name   string
	scope  scope
	fatal  bool                            // it ends a process or a rank
	adjust func(d dice, p *plan, f *fault) // may be nil
	inject func(t *trial, f fault) (heal func())
}

const (
	kill   = "kill"
	freeze = "freeze"
	abort  = "rank that aborts"

	noDescriptors = "no descriptors"
	netmodCrash   = "netmod crash"
)

var faultKinds = []*faultKind{
	{name: "loss one way", inject: onPairs(func(n *networktest.Network, a, b *networktest.Process, _ fault) func() {
		return n.Lose(a, b)
	}), adjust: func(d dice, _ *plan, f *fault) {
		if d.oneIn(2) {
			f.these, f.those = f.those, f.these
		}
	}},
	{name: "loss both ways", inject: onPairs(func(n *networktest.Network, a, b *networktest.Process, _ fault) func() {
		return all(n.Lose(a, b), n.Lose(b, a))
	})},
	{name: "rejecting firewall", inject: onPairs(func(n *networktest.Network, a, b *networktest.Process, _ fault) func() {
		return n.Reject(a, b)
	})},
	{name: "reset", adjust: instant, inject: onPairs(func(n *networktest.Network, a, b *networktest.Process, f fault) func() {
		n.Reset(a, b, f.share)
		return all()
	})},
	{name: "silent connections", adjust: instant, inject: onPairs(func(n *networktest.Network, a, b *networktest.Process, f fault) func() {
		n.Silence(a, b, f.share)
		return all()
	})},
	{name: "delay", inject: onPairs(func(n *networktest.Network, a, b *networktest.Process, f fault) func() {
		return n.Delay(a, b, f.delay)
	}), adjust: func(d dice, _ *plan, f *fault) {
		f.length = min(f.length, 2*peerTimeout)
		f.delay = d.between(0, f.length+1) / 2
	}},
	{name: freeze, scope: wholeProcess, adjust: passing, inject: func(t *trial, f fault) func() {
		return t.processes[f.these[0]].stack.Freeze()
	}},
	{name: noDescriptors, scope: ownLinks, adjust: passing, inject: func(t *trial, f fault) func() {
		return t.processes[f.these[0]].stack.ExhaustDescriptors()
	}},
	{name: netmodCrash, scope: ownLinks, inject: func(t *trial, f fault) func() {
		return t.processes[f.these[0]].netmod.crash()
	}, adjust: func(_ dice, p *plan, _ *fault) { p.netmod = linkedName }},
	{name: kill, scope: wholeProcess, fatal: true, adjust: instant, inject: func(t *trial, f fault) func() {
		t.processes[f.these[0]].kill()
		return all()
	}},
	{name: "restart", scope: wholeProcess, fatal: true, inject: func(t *trial, f fault) func() {
		t.processes[f.these[0]].restart(f.delay)
		return all()
	}, adjust: func(d dice, p *plan, f *fault) {
		// The kernel takes up to three latencies to free the port.
		f.length, f.delay = 0, 3*p.network.Latency+pick(d, 1, d.between(1, peerTimeout))
	}},
	{name: abort, scope: oneRank, fatal: true, adjust: instant, inject: func(t *trial, f fault) func() {
		t.members[t.plan.firstMember(f.these[0])].abort()
		return all()
	}},
}

func instant(_ dice, _ *plan, f *fault) { f.length = 0 }

// passing is for a fault that a process must get over before its own calls can end. It still outlasts every verdict.
func passing(_ dice, _ *plan, f *fault) { f.length = min(f.length, 7*peerTimeout/2) }

func onPairs(inject func(n *networktest.Network, a, b *networktest.Process, f fault) (heal func())) func(*trial, fault) func() {
	return func(t *trial, f fault) func() {
		var heals []func()
		for _, a := range f.these {
			for _, b := range f.those {
				heals = append(heals, inject(t.network, t.processes[a].stack, t.processes[b].stack, f))
			}
		}
		return all(heals...)
	}
}

func all(functions ...func()) func() {
	return func() {
		for _, f := range functions {
			f()
		}
	}
}

// harmless reports whether the fault, if it comes alone, must expel nobody.
func (f fault) harmless() bool {
	return !f.kind.fatal && f.at >= firstRound && f.length+f.delay < peerTimeout/2
}

func (f fault) String() string {
	text := fmt.Sprintf("%s, processes %v", f.kind.name, f.these)
	if f.kind.scope == betweenHosts {
		text += fmt.Sprintf(" to %v", f.those)
	}
	switch {
	case f.length == forGood:
		text += ", for good"
	case f.length > 0:
		text += fmt.Sprintf(", for %v", f.length)
	case f.kind.scope == betweenHosts:
		text += fmt.Sprintf(", share %v", f.share)
	}
	if f.delay > 0 {
		text += fmt.Sprintf(", delay %v", f.delay)
	}
	return text
}

// suffer injects a fault at its time, and heals it after its length, unless the job is over first.
func (t *trial) suffer(f fault) {
	if !t.pause(f.at) {
		return
	}
	t.history.count(f.kind.name)
	t.history.note("FAULT", "%v", f)
	heal := f.kind.inject(t, f)
	if f.length > 0 && f.length < forGood && t.pause(f.length) {
		t.history.note("HEALED", "%v", f)
		heal()
	}
}
