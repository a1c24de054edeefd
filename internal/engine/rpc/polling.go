package rpc

import "time"

// longestPenalty bounds how many waits go by without a poll, after polls have been in vain.
const longestPenalty = 1024

// pollingRecord says whether polling has lately paid off, for the waits of lone callers or those of the
// workers. A wait that polls saves two wake-ups if it ends within spin, and otherwise wastes that much CPU.
type pollingRecord struct {
	latest        time.Duration // how long the latest wait took
	skip, penalty int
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

func (p *pollingRecord) note(waited time.Duration, polled, met bool) {
	p.latest = waited
	if polled {
		p.notePoll(met)
	}
}

// notePoll doubles the penalty for a miss, and takes only a little off for a hit. So requests
// that come at random aren't polled for, although some of them follow each other closely.
func (p *pollingRecord) notePoll(met bool) {
	if met {
		p.penalty = p.penalty * 7 / 8
		return
	}
	p.penalty = min(2*p.penalty+1, longestPenalty)
	p.skip = p.penalty
}
