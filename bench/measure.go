// Package bench times Troupe's operations on the caller's own ranks, and checks
// their results meanwhile. It is what `troupe bench` runs.
package bench

import (
	"context"
	"fmt"
	"slices"
	"time"

	"github.com/troupe/troupe/coll"
	"github.com/troupe/troupe/comm"
	"github.com/troupe/troupe/internal/engine/core"
	"github.com/troupe/troupe/internal/tool/workload"
)

// Case is one thing to time.
type Case struct {
	// Op is "pingpong" or "stream", between ranks 0 and 1, or a collective such as "allreduce".
	Op string
	// Algorithm is as for [coll.Algorithm]. Empty leaves the choice to Troupe.
	Algorithm string
	// Bytes is one rank's vector, or one block where there is one for each rank.
	// It is a multiple of 4, since the elements are float32.
	Bytes int
}

// Timing is the time of one call at the slowest rank. For pingpong it is one
// way, and for stream one message of the 16 in flight.
type Timing struct {
	Algorithm  string  // the one that ran; "send" for pingpong and "isend" for stream
	Seconds    float64 // the median of nine batches of at least 10 ms
	P99Seconds float64 // of calls timed one by one
	Steps      int     // calls in the nine batches
}

const (
	batches      = 9
	batchSeconds = 0.01
	// mostRoots bounds the untimed steps, which give each root a turn.
	mostRoots = 8
)

// Measure times a case, which takes a fifth of a second or more. Every rank of c
// calls it with the same case, and gets the same Timing. Nothing else may use c
// meanwhile. A wrong result is an error.
func Measure(ctx context.Context, c *comm.Comm, what Case) (Timing, error) {
	checked, err := workload.NewCase(what.Op, what.Algorithm, what.Bytes)
	if err == nil {
		err = checked.Measurable(c.Size())
	}
	if err != nil {
		return Timing{}, err
	}
	timing, err := newTrial(ctx, c, checked).measure()
	if err != nil {
		return Timing{}, fmt.Errorf("%s: %w", checked.Describe(), err)
	}
	return timing, nil
}

func (t *trial) measure() (timing Timing, err error) {
	if timing.Algorithm, err = t.verify(); err != nil {
		return timing, err
	}
	steps, err := t.calibrate()
	if err != nil {
		return timing, err
	}
	var times [batches]float64
	for i := range times {
		if times[i], err = t.batch(steps); err != nil {
			return timing, err
		}
	}
	slices.Sort(times[:])
	median, callsPerStep := times[batches/2]/float64(steps), 1
	if t.op == workload.Stream {
		callsPerStep = workload.Window
	}
	p99, err := t.tail(median)
	timing.Seconds, timing.P99Seconds = median/float64(callsPerStep), p99/float64(callsPerStep)
	timing.Steps = batches * steps * callsPerStep
	return timing, err
}

// verify checks every element, opens the links, and learns which algorithm runs.
func (t *trial) verify() (algorithm string, err error) {
	t.thorough = true
	err = t.run(0, 2*min(t.size, mostRoots))
	t.thorough = false
	switch {
	case err != nil:
		return "", err
	case t.op == workload.PingPong:
		return "send", nil
	case t.op == workload.Stream:
		return "isend", nil
	}
	if row := (*core.Comm)(t.c).LastAlgorithm(); row != nil {
		return row.Name, nil
	}
	return "none", nil
}

// calibrate wants two long batches in a row, since one may owe its length to a hiccup.
func (t *trial) calibrate() (steps int, err error) {
	steps = 2
	for long := 0; long < 2; {
		seconds, err := t.batch(steps)
		if err != nil {
			return 0, err
		}
		if long++; seconds < batchSeconds {
			steps, long = 2*steps, 0
		}
	}
	return steps, nil
}

func (t *trial) run(first, steps int) error {
	for step := first; step < first+steps; step++ {
		if err := t.step(t, step); err != nil {
			return err
		}
	}
	return t.wrong
}

// batch returns the slowest rank's time for so many steps.
func (t *trial) batch(steps int) (float64, error) {
	var seconds [1]float64
	err := t.timeLaps(seconds[:], steps)
	return seconds[0], err
}

// timeLaps fills laps with the longest that any rank took over each run of so many steps.
func (t *trial) timeLaps(laps []float64, steps int) error {
	if err := coll.Barrier(t.ctx, t.c); err != nil {
		return err
	}
	start, before := time.Now(), time.Duration(0)
	for i := range laps {
		if err := t.run(i*steps, steps); err != nil {
			return err
		}
		now := time.Since(start)
		laps[i], before = (now - before).Seconds(), now
	}
	return coll.Allreduce(t.ctx, t.c, laps, laps, coll.Max)
}

// tail returns the 99th percentile of a step. It has a pass of its own, so that
// reading the clock doesn't add to the median.
func (t *trial) tail(median float64) (float64, error) {
	steps := 1
	if t.op == workload.PingPong {
		steps = 2 // only a round trip can be timed on one clock
	}
	fitting := func(seconds float64) int { return int(seconds / (median * float64(steps))) }
	// 100 samples are the fewest that have a percentile. Slow cases make do with the worst of fewer.
	laps := make([]float64, min(max(fitting(0.03), min(fitting(0.2), 100), 10), 10_000))
	if err := t.timeLaps(laps, steps); err != nil {
		return 0, err
	}
	slices.Sort(laps)
	return laps[(99*len(laps)+99)/100-1] / float64(steps), nil
}
