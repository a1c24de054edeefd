package rpc

import "time"

const (
	// longestPenalty bounds how many waits go by without a poll, after polls have been in vain.
	longestPenalty = 1024
	// mostNearMisses in a row cost no penalty. While one end sleeps, the other's polls
	// just miss. If each then stopped at once, they would never come to poll together.
	mostNearMisses = 32
)

// pollingRecord says whether polling has lately paid off, for the waits of lone callers or those of the
// workers. A wait that polls saves two wake-ups if it ends within spin, and otherwise wastes that much CPU.
type pollingRecord struct {
	latest        time.Duration // how long the latest wait took
	skip, penalty int
	missed        bool // the latest poll has, and its wait has yet to end
	nearMisses    int
}

func (e *Endpoint) spinTime() time.Duration { return time.Duration(e.spin.Load()) }

// isWorthIt is asked once for each wait. It allows for the wake-ups, which made the latest longer if that didn't poll.
func (p *pollingRecord) isWorthIt(spin time.Duration) bool {
	switch {
	case p.latest == 0 || p.latest >= 2*spin:
		return false
	case p.skip > 0:
		p.skip--
		return false
	}
	return true
}

func (p *pollingRecord) note(waited, spin time.Duration) {
	p.latest = waited
	if !p.missed {
		return
	}
	p.missed = false
	p.nearMisses++
	switch {
	case waited >= 2*spin:
		p.penalty = min(2*p.penalty+1, longestPenalty)
		p.skip = p.penalty
	case p.nearMisses >= mostNearMisses:
		p.skip, p.nearMisses = longestPenalty, 0
	}
}

// notePoll comes before note. A miss doubles the penalty, and a hit takes only a little off. So
// requests that come at random aren't polled for, although some of them follow each other closely.
func (p *pollingRecord) notePoll(met bool) {
	p.missed = !met
	if met {
		p.penalty, p.nearMisses = p.penalty*15/16, 0
	}
}
