package stack

import (
	"slices"
	"strings"
	"time"
)

// rules judge a trial whose processes have all ended, so they read its history without the lock.
// That every call ends, and that results are right, has been checked by then.
var rules = []func(*trial){
	decisionsAreTheSame,
	onlyThoseOutOfTouchAreExpelled,
	harmlessFaultsCostNothing,
	aQuorumRecovers,
	givingUpIsPrompt,
}

// cutOff reports whether a process was expelled or lost its quorum.
func (h *history) cutOff(process int) bool {
	return h.noQuorum[process] || slices.ContainsFunc(h.expulsions, func(e expulsion) bool { return e.of == process })
}

// decisionsAreTheSame compares members that were alive together. Once those
// who decided are all dead, the others may decide afresh.
func decisionsAreTheSame(t *trial) {
	h := t.history
	counts := func(c *call) bool {
		excused := c.tentative && (h.cutOff(c.member.process.index) || c.member.process.isGuest())
		return c.decision != "" && !excused
	}
	for _, first := range h.calls {
		for _, second := range h.calls {
			together := first.end <= second.end && second.end < h.gone[first.member.number]
			if first.round == second.round && together && counts(first) && counts(second) && first.decision != second.decision {
				h.violate("decisions differ: in round %d, %s got %q and %s got %q",
					first.round.number, first.member.name, first.decision, second.member.name, second.decision)
				return // later rounds differ because of this one
			}
		}
	}
}

func onlyThoseOutOfTouchAreExpelled(t *trial) {
	liable := t.liable()
	for _, e := range t.history.expulsions {
		if !slices.Contains(liable, e.of) {
			t.history.violate("wrong expulsion: p%d expelled p%d, but only %v may be", e.by, e.of, liable)
			return
		}
	}
}

// liable returns the processes that may be expelled.
func (t *trial) liable() (processes []int) {
	p := t.plan
	if p.harmless() {
		return nil
	}
	for _, f := range p.faults {
		both := slices.Concat(f.these, f.those)
		switch {
		case f.at < firstRound: // any process may fail to start, and leave without a word
			for process := range p.ranks {
				processes = append(processes, process)
			}
		case f.kind.scope == oneRank:
		case f.kind.scope == wholeProcess && (f.kind.fatal || len(t.history.noQuorum) == 0):
			processes = append(processes, f.these...)
		case f.kind.scope == betweenHosts && f.length == forGood && t.isLone():
			processes = p.losers(f)
		default:
			processes = append(processes, both...)
		}
	}
	return processes
}

// losers returns who may be expelled for a lone cut that never heals: the
// side that the quorum can't reach, or the one process that is in every broken pair.
func (p *plan) losers(f fault) []int {
	isPartition := len(f.these)+len(f.those) == len(p.ranks)
	for _, sides := range [][2][]int{{f.these, f.those}, {f.those, f.these}} {
		if p.majorityWithout(sides[0]) && (isPartition || len(sides[0]) == 1 && len(sides[1]) > 1) {
			return sides[0]
		}
	}
	return slices.Concat(f.these, f.those)
}

// isLone reports whether one fault struck a membership of all the plan's processes.
func (t *trial) isLone() bool {
	return t.plan.lone && !slices.ContainsFunc(t.history.calls, func(c *call) bool {
		return c.round.workload == grow && c.end >= t.plan.faults[0].at
	}) && !slices.ContainsFunc(t.plan.rounds, func(r round) bool { return r.workload == grow && r.at >= t.plan.faults[0].at })
}

func harmlessFaultsCostNothing(t *trial) {
	p, h := t.plan, t.history
	if !p.harmless() {
		return
	}
	if len(h.noQuorum) > 0 {
		h.violate("needless loss: processes %v lost their quorum", h.noQuorum)
	}
	for _, c := range h.calls {
		excused := strings.HasPrefix(c.decision, givenUp) && c.round.has(deadline, endedContext, stepFails)
		if c.round.workload == grow && c.err != nil && (!t.isLone() && len(p.faults) > 0 || p.has(rankFails, rankFinishes)) {
			return // a meeting at a port is not repeated, and the guests then fail
		}
		if c.err != nil && !excused {
			h.violate("needless error: %s in round %d: %v", c.member.name, c.round.number, c.err)
			return
		}
	}
	if p.has(rankFails, rankFinishes) {
		return
	}
	for _, m := range t.members {
		if m.process.err != nil || m.comm().Size() != len(t.members) {
			h.violate("needless loss: %s ended as one of %d, with error %v", m.name, m.comm().Size(), m.process.err)
			return
		}
	}
}

// aQuorumRecovers holds every Retry after a lone fault to a time limit, if the fault leaves a quorum in touch.
func aQuorumRecovers(t *trial) {
	p, h := t.plan, t.history
	if !t.isLone() {
		return
	}
	f := p.faults[0]
	needed, limit := p.members()/2+1, f.at+3*peerTimeout
	switch {
	case f.kind.name == kill:
		needed = p.members() - p.ranks[f.these[0]]
	case f.kind.name == abort:
		needed = p.members() - 1
	case f.harmless() || p.majorityWithout(f.these):
	case f.kind.scope != betweenHosts || !p.majorityWithout(f.those):
		return
	}
	for i := range p.rounds {
		r := &p.rounds[i]
		if f.kind.name == kill || f.kind.name == abort {
			// A confirmed death needs no time-out, but a swap opens links one after another, in many round trips each.
			limit = max(f.at, r.at) + peerTimeout/4 + 250*p.network.Latency
		}
		if f.delay > 0 && f.kind.scope == betweenHosts {
			limit = f.at + f.length + 3*peerTimeout // packets still come, so the silence may begin at any moment of it
		}
		if f.kind.name == noDescriptors {
			limit = max(f.at, r.at) + 3*peerTimeout // it does no harm until a round needs a new link
		}
		if f.kind.name == netmodCrash && r.workload.name == swapRound && p.hosts < len(p.ranks) {
			return // the guests may not have used that netmod yet, and a swap to it then breaks further pairs
		}
		if !r.workload.retries || r.at < f.at {
			continue
		}
		inTime := 0
		for _, c := range h.calls {
			if c.round == r && c.err == nil && c.end <= limit {
				inTime++
			}
		}
		if inTime < needed {
			h.violate("no recovery: %d members had completed round %d by %v, and not %d", inTime, r.number, limit, needed)
			return
		}
	}
}

// givingUpIsPrompt bounds how long an agreement outlasts its context. It needs
// only a quorum's mailboxes, and without a quorum it takes twice peer_timeout.
func givingUpIsPrompt(t *trial) {
	p := t.plan
	if p.has(freeze) {
		return
	}
	allowed, lastFault := peerTimeout/4, time.Duration(0)
	for _, f := range p.faults {
		allowed, lastFault = 2*peerTimeout+peerTimeout/4, max(lastFault, f.at+f.delay)
		if f.length < forGood {
			lastFault = max(lastFault, f.at+f.length+f.delay)
		}
	}
	for _, c := range t.history.calls {
		if c.expiry < forGood && !c.member.dead() && c.end > max(c.expiry, c.stepEnd, lastFault)+allowed {
			t.history.violate("slow to give up: the context of %s in round %d ended at %v, and its call at %v", c.member.name, c.round.number, c.expiry, c.end)
			return
		}
	}
}
