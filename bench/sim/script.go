package sim

import (
	"cmp"
	"context"
	"math"
	"slices"

	"github.com/troupe/troupe/internal/sched"
)

const (
	mostTransfers       = 1 << 25
	mostTransfersAtOnce = 1 << 22
)

// posting is one side of a transfer.
type posting struct {
	bytes     int
	peer      int32
	sends     bool
	endsRound bool
	matched   bool
}

// compare orders a round's postings, so that a peer finds its own by bisection.
func (p posting) compare(q posting) int {
	if p.peer != q.peer || p.sends == q.sends {
		return cmp.Compare(p.peer, q.peer)
	}
	if p.sends {
		return 1
	}
	return -1
}

// script is the transfers of one rank's schedule, and how far it has come.
type script struct {
	round      []posting // posted
	rest       []posting
	unfinished int        // in the round
	short      [2]posting // holds a short round, so that a peer finds it without another cache miss
}

// scriptSize measures the work in some scripts.
type scriptSize struct{ postings, atOnce int }

func (s scriptSize) check(algorithm *sched.Algorithm, ranks int) error {
	var limit int
	var of string
	switch {
	case s.postings > 2*mostTransfers:
		limit, of = mostTransfers, "transfers"
	case s.atOnce > 2*mostTransfersAtOnce:
		limit, of = mostTransfersAtOnce, "transfers at once"
	default:
		return nil
	}
	return badArgument("%v by %s on %d ranks is past the simulator's limit of %d %s", algorithm.Kind, algorithm.Name, ranks, limit, of)
}

// scriptWriter turns schedules into scripts, which are far smaller.
type scriptWriter struct {
	algorithm *sched.Algorithm
	call      sched.Call
	schedule  sched.Schedule
	postings  []posting
}

// write leaves a rank's postings in w.postings.
func (w *scriptWriter) write(rank int) (size scriptSize) {
	w.call.Rank = rank
	w.algorithm.Build(&w.call, &w.schedule)
	w.postings = w.postings[:0]
	endRound := func() {
		if round := w.postings[size.postings:]; len(round) > 0 {
			slices.SortStableFunc(round, posting.compare)
			round[len(round)-1].endsRound = true
			size.postings, size.atOnce = len(w.postings), max(size.atOnce, len(round))
		}
	}
	for i := range w.schedule.Steps {
		switch step := &w.schedule.Steps[i]; step.Action {
		case sched.Send:
			w.postings = append(w.postings, posting{peer: int32(step.Peer), sends: true, bytes: step.From.Len * w.call.ElementBytes})
		case sched.Recv:
			w.postings = append(w.postings, posting{peer: int32(step.Peer), bytes: step.To.Len * w.call.ElementBytes})
		case sched.Wait:
			endRound()
		}
	}
	endRound()
	return size
}

// estimate takes every rank to be like the least busy of a few, so that a call
// far past the limits is refused before it fills memory.
func (w *scriptWriter) estimate() scriptSize {
	ranks := w.call.Size
	least := scriptSize{math.MaxInt, math.MaxInt}
	for _, rank := range [...]int{ranks / 3, ranks / 2, max(ranks-2, 0), ranks - 1} {
		size := w.write(rank)
		least = scriptSize{min(least.postings, size.postings), min(least.atOnce, size.atOnce)}
	}
	return scriptSize{least.postings * ranks, least.atOnce * ranks}
}

func writeScripts(ctx context.Context, algorithm *sched.Algorithm, call sched.Call) (scripts []script, transfers int, err error) {
	w := scriptWriter{algorithm: algorithm, call: call}
	if err := w.estimate().check(algorithm, call.Size); err != nil {
		return nil, 0, err
	}
	scripts = make([]script, call.Size)
	var total scriptSize
	for rank := range scripts {
		size := w.write(rank)
		total = scriptSize{total.postings + size.postings, total.atOnce + size.atOnce}
		if err := cmp.Or(ctx.Err(), total.check(algorithm, call.Size)); err != nil {
			return nil, 0, err
		}
		scripts[rank].rest = slices.Clone(w.postings)
	}
	return scripts, total.postings / 2, nil
}
