package rendezvous

import (
	"time"

	"github.com/troupe/troupe/internal/network/auth"
)

// A process tells `troupe run` whom the job has expelled, so that it can end them, and whom
// it has gone on without, so that it can tell a job that has recovered from one that is lost.

// departureTime bounds such a report to a launcher that has stopped reading.
const departureTime = time.Second

// Departure is what one process knows of the ranks of another, or of its own.
type Departure struct {
	Index, Ranks int    // the process, and how many ranks it has
	LeftBehind   int    // how many of those the teller has shrunk past, so far
	Expulsion    string // why it was expelled, if it was
	// Ended says that the process is the teller, whose ranks have all ended, and Failed is how many of them failed.
	Ended  bool
	Failed int
}

// Expulsion asks a launcher to end a process.
type Expulsion struct {
	Index int
	Cause string
}

// Supervised reports whether `troupe run` has started the job, and so wants to hear of departures.
func (j *Job) Supervised() bool {
	g, ok := j.session.(*guest)
	return ok && g.supervised
}

// Report tells `troupe run` of a departure. The job must be Supervised.
func (j *Job) Report(d Departure) {
	g := j.session.(*guest)
	g.reporter.mu.Lock()
	defer g.reporter.mu.Unlock()
	_ = g.conn.SetWriteDeadline(time.Now().Add(departureTime))
	_ = auth.WriteMessage(g.conn, request{Departure: &d}) // without it, the failure counts as not recovered from
}

// departure is what a launcher has heard of one process in one start of the job.
type departure struct {
	round      *round
	leftBehind map[int]int // by teller
	ranks      int
	ended      bool
	failed     int
	expelled   bool
}

// takeDeparture needs r.mu.
func (r *Rendezvous) takeDeparture(teller *member, news Departure) {
	if r.expulsions == nil || news.Index < 0 || news.Index >= r.size {
		return
	}
	d, round := r.departures[news.Index], r.connected[teller]
	if d == nil || d.round != round && round == r.round {
		d = &departure{round: round, leftBehind: map[int]int{}}
		r.departures[news.Index] = d
	}
	if d.round != round {
		return
	}
	d.ranks, d.leftBehind[teller.Index] = news.Ranks, news.LeftBehind
	if news.Ended {
		d.ended, d.failed = true, news.Failed
	}
	if news.Expulsion != "" && !d.expelled {
		d.expelled = true
		select {
		case r.expulsions <- Expulsion{news.Index, news.Expulsion}:
		default: // nobody listens
		}
	}
}

// Expulsions delivers the processes that the job has expelled.
func (r *Rendezvous) Expulsions() <-chan Expulsion { return r.expulsions }

// RecoveredFrom reports whether some process that has ended well went on without every failed
// rank of another. If those all finished, whatever went wrong in it afterwards is not made up for.
func (r *Rendezvous) RecoveredFrom(index int, endedWell func(index int) bool) bool {
	r.mu.Lock()
	defer r.mu.Unlock()
	d := r.departures[index]
	if d == nil {
		return false
	}
	failed := d.ranks
	if d.ended && (d.failed > 0 || !d.expelled) {
		failed = d.failed
	}
	for teller, leftBehind := range d.leftBehind {
		if failed > 0 && leftBehind >= failed && endedWell(teller) {
			return true
		}
	}
	return false
}
