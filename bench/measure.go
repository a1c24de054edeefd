// Package bench times Troupe's operations on the caller's own ranks, and checks
// their results meanwhile. It is what `troupe bench` runs.
//
// A measurement's state belongs to the goroutine that calls [Measure].
package bench

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"

	"github.com/troupe/troupe/coll"
	"github.com/troupe/troupe/comm"
	"github.com/troupe/troupe/faults"
	"github.com/troupe/troupe/internal/tool/workload"
)

// AllPairs is the [Case.Pairs] that makes as many pairs as the ranks allow.
const AllPairs = workload.AllPairs

// Case is one thing to time.
type Case struct {
	// Op is an operation of `troupe bench` other than "map", in any of its forms:
	// "pingpong", "allreduce", "ialltoallv" or "allreduce+keyed+in-place", say.
	Op string
	// Algorithm is as for [coll.Algorithm]. Empty leaves the choice to Troupe.
	Algorithm string
	// Bytes is one rank's vector, or one block where there is one for each rank.
	// It is a multiple of the size of an element.
	Bytes int
	// Type names the elements' type, and Operator a reduction's. Empty means "float32" and "sum".
	Type, Operator string
	// Pairs is how many pairs of ranks run "pingpong", "stream", "bistream" or "call"
	// at once, or AllPairs. 0 means one. If the ranks have several hosts, every pair spans two.
	Pairs int
	// Brief leaves out the further passes that give the p99 and the ranks' own times.
	Brief bool
}

// Timing is the time of one call at the slowest rank. For pingpong it is one
// way, and for a stream one message of the 16 in flight.
type Timing struct {
	Algorithm  string  // the one that ran; for other operations than collectives, the call that they make
	Seconds    float64 // the median of nine batches of at least 10 ms, or of three that take over 250 ms
	P99Seconds float64 // of calls timed one by one
	Steps      int     // calls in those batches

	// LowSeconds and HighSeconds show the noise. Seven of the nine batches lie between them, or all three.
	LowSeconds, HighSeconds float64
	// MinSeconds, MeanSeconds and MaxSeconds sum up the ranks' own mean times for
	// a call that follows a barrier, or the pairs' own times.
	MinSeconds, MeanSeconds, MaxSeconds float64
	// Overlap, in the form of that name, is the share of a call's time that computing hides, from 0 to 1.
	Overlap float64

	// Pairs is how many pairs ran, if the operation has any. From and To are the ranks of the first.
	Pairs, From, To int
	// Netmod and Encrypted describe the links from the first rank that took part to the others that did.
	Netmod    string
	Encrypted bool
}

// Measure times a case, which takes a fifth of a second or more. Every rank of c
// calls it with the same case, and gets the same Timing. Nothing else may use c
// meanwhile. A wrong result is an error.
func Measure(ctx context.Context, c *comm.Comm, what Case) (Timing, error) {
	hostOf := c.Placement().HostOf
	checked, err := what.check(hostOf)
	if err != nil {
		return Timing{}, err
	}
	var timing Timing
	if checked.Op.Paired() {
		timing, err = measurePairs(ctx, c, checked, checked.PairsOn(hostOf), what.Brief)
	} else if timing, err = measureOn(ctx, c, checked, what.Brief); err == nil {
		timing, err = coll.BcastValue(ctx, c, timing, 0)
	}
	if err != nil {
		return Timing{}, fmt.Errorf("%s: %w", checked.Describe(), err)
	}
	return timing, nil
}

func (what Case) check(hostOf []int) (workload.Case, error) {
	checked, caseErr := workload.NewCase(what.Op, what.Algorithm, what.Bytes)
	elements, typeErr := workload.ParseType(what.Type)
	operator, operatorErr := workload.ParseOperator(what.Operator)
	if err := errors.Join(caseErr, typeErr, operatorErr); err != nil {
		return checked, err
	}
	if checked.Op == workload.Map {
		return checked, fmt.Errorf("%w: a map is many cases: time pingpong and stream on each pair of ranks", faults.ErrArgument)
	}
	checked.Type, checked.Operator, checked.Pairs = elements, operator, what.Pairs
	return checked, checked.Measurable(hostOf)
}

// measurePairs gives the pairs a communicator in which pair i has ranks 2i and 2i+1. The other ranks sleep meanwhile.
func measurePairs(ctx context.Context, c *comm.Comm, what workload.Case, pairs [][2]int, brief bool) (timing Timing, err error) {
	color, key := comm.NoColor, 0
	for i, pair := range pairs {
		if side := slices.Index(pair[:], c.Rank()); side >= 0 {
			color, key = 0, 2*i+side
		}
	}
	paired, err := c.Split(ctx, color, key)
	if err != nil {
		return timing, err
	}
	if paired != nil {
		timing, err = measureOn(ctx, paired, what, brief)
		if err != nil {
			paired.Revoke() // or Close would wait for the sends that are under way
		}
		err = cmp.Or(err, paired.Close(ctx))
	}
	if err != nil {
		return timing, err
	}
	timing.Pairs, timing.From, timing.To = len(pairs), pairs[0][0], pairs[0][1]
	return coll.BcastValue(ctx, c, timing, timing.From)
}

func measureOn(ctx context.Context, c *comm.Comm, what workload.Case, brief bool) (Timing, error) {
	t, err := newTrial(ctx, c, what)
	if err != nil {
		return Timing{}, err
	}
	timing, err := t.measure(brief)
	return timing, cmp.Or(err, t.close())
}
