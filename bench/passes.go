package bench

import (
	"slices"
	"time"

	"github.com/troupe/troupe/coll"
	"github.com/troupe/troupe/internal/engine/core"
	"github.com/troupe/troupe/internal/tool/workload"
)

// The C twin in internal/tool/mpitwin has the same constants and passes.
const (
	batches, batchSeconds = 9, 0.01
	// A case whose shortest batch takes longer than slowSeconds gets only slowBatches.
	slowBatches, slowSeconds = 3, 0.25
	// mostRoots bounds the untimed steps, which give each root a turn.
	mostRoots = 8
	// stolenAfter is the gap between two readings of the clock which shows that the rank lost its core.
	stolenAfter = 20 * time.Microsecond
)

func (t *trial) measure(brief bool) (timing Timing, err error) {
	if timing.Algorithm, err = t.verify(); err != nil {
		return timing, err
	}
	timing.Netmod, timing.Encrypted = t.c.Netmod(), (*core.Comm)(t.c).Encrypted()
	steps, count, err := t.calibrate()
	if err != nil {
		return timing, err
	}
	own, slowest := make([]float64, count), make([]float64, count)
	for i := range count {
		if own[i], slowest[i], err = t.batch(steps); err != nil {
			return timing, err
		}
	}
	slices.Sort(own)
	slices.Sort(slowest)
	calls := float64(steps * t.callsPerStep())
	timing.Seconds, timing.Steps = slowest[count/2]/calls, count*steps*t.callsPerStep()
	timing.LowSeconds, timing.HighSeconds = slowest[count/batches]/calls, slowest[count-1-count/batches]/calls

	stepSeconds := slowest[count/2] / float64(steps)
	if t.what.Form.Has(workload.Overlap) {
		if timing.Overlap, err = t.overlap(stepSeconds); err != nil {
			return timing, err
		}
	}
	if brief {
		return timing, nil
	}
	if timing.P99Seconds, err = t.tail(stepSeconds); err != nil {
		return timing, err
	}
	mine := own[count/2] / calls
	if t.what.Op.Collective() || t.what.Op.Dimensions() > 0 {
		if mine, err = t.afterBarriers(stepSeconds, t.communicate); err != nil {
			return timing, err
		}
	}
	timing.MinSeconds, timing.MeanSeconds, timing.MaxSeconds, err = t.overRanks(mine)
	return timing, err
}

func (t *trial) callsPerStep() int {
	if t.what.Op.Windowed() {
		return workload.Window
	}
	return 1
}

// cycle is the fewest steps that are worth timing: a round trip, or blocks of both lengths.
func (t *trial) cycle() int {
	if t.what.Op == workload.PingPong || t.what.Form.Has(workload.Uneven) {
		return 2
	}
	return 1
}

// verify checks every element, opens the links, and learns which algorithm runs.
func (t *trial) verify() (algorithm string, err error) {
	steps := 2
	if t.what.Op.Rooted() {
		steps *= min(t.size, mostRoots)
	}
	t.thorough = true
	err = t.run(steps)
	if err == nil && t.what.Form.Has(workload.Keyed) {
		// The engine remembers only the algorithm of a call without a key, which is the same.
		t.keyed = true
		err = t.run(steps)
	}
	t.thorough = false
	if err != nil || !t.what.Op.Collective() {
		return t.name, err
	}
	if row := (*core.Comm)(t.c).LastAlgorithm(); row != nil {
		return row.Name, nil
	}
	return "none", nil
}

// calibrate returns the steps in a batch, and the batches to time. It wants two
// long batches in a row, since one may owe its length to a hiccup.
func (t *trial) calibrate() (steps, count int, err error) {
	steps = t.cycle()
	for before := 0.0; ; {
		_, seconds, err := t.batch(steps)
		switch {
		case err != nil:
			return 0, 0, err
		case min(before, seconds) > slowSeconds:
			return steps, slowBatches, nil
		case min(before, seconds) >= batchSeconds:
			return steps, batches, nil
		case seconds < batchSeconds:
			steps *= 2
		}
		before = seconds
	}
}

// batch returns this rank's time for so many steps, and the slowest rank's.
func (t *trial) batch(steps int) (own, slowest float64, err error) {
	var mine, most [1]float64
	err = t.timeLaps(most[:], mine[:], steps)
	return mine[0], most[0], err
}

// timeLaps fills own with this rank's time for each run of so many steps, and slowest with the longest of any rank.
func (t *trial) timeLaps(slowest, own []float64, steps int) error {
	if err := coll.Barrier(t.ctx, t.c); err != nil {
		return err
	}
	start, before := time.Now(), time.Duration(0)
	for i := range own {
		if err := t.run(steps); err != nil {
			return err
		}
		now := time.Since(start)
		own[i], before = (now - before).Seconds(), now
	}
	return coll.Allreduce(t.ctx, t.c, slowest, own, coll.Max)
}

// tail returns the 99th percentile of a call. It has a pass of its own, so that
// reading the clock doesn't add to the median.
func (t *trial) tail(stepSeconds float64) (float64, error) {
	steps := 1
	if t.what.Op == workload.PingPong {
		steps = 2 // only a round trip can be timed on one clock
	}
	fitting := func(seconds float64) int { return int(seconds / (stepSeconds * float64(steps))) }
	// 100 samples are the fewest that have a percentile. Slow cases make do with the worst of fewer.
	laps := make([]float64, min(max(fitting(0.03), min(fitting(0.2), 100), min(fitting(1), 10), 3), 10_000))
	if err := t.timeLaps(laps, laps, steps); err != nil {
		return 0, err
	}
	slices.Sort(laps)
	return laps[(99*len(laps)+99)/100-1] / float64(steps*t.callsPerStep()), nil
}

// afterBarriers returns this rank's mean time in a call that follows a barrier,
// as the OSU benchmarks time it. Writing and checking the data don't count.
func (t *trial) afterBarriers(stepSeconds float64, call func(step int) error) (float64, error) {
	steps := 2 * min(max(int(batchSeconds/stepSeconds), 1), 500)
	var total time.Duration
	for range steps {
		step := t.begin()
		if err := coll.Barrier(t.ctx, t.c); err != nil {
			return 0, err
		}
		start := time.Now()
		if err := call(step); err != nil {
			return 0, err
		}
		total += time.Since(start)
		t.check(step)
	}
	return total.Seconds() / float64(steps), t.wrong
}

// overlap follows the OSU benchmarks. A rank computes, between the start of a call and
// the wait, for as long as the call takes alone. What the two together take beyond the
// computing is the part of the call that is not hidden. Both times are means over the ranks.
func (t *trial) overlap(stepSeconds float64) (float64, error) {
	alone, err := t.afterBarriers(stepSeconds, t.communicate)
	if err != nil {
		return 0, err
	}
	var computed time.Duration
	calls := 0
	together, err := t.afterBarriers(stepSeconds, func(step int) error {
		request := t.start(step)
		computed += compute(time.Duration(alone * float64(time.Second)))
		calls++
		_, err := request.Wait()
		return err
	})
	if err != nil {
		return 0, err
	}
	sums := []float64{together - computed.Seconds()/float64(calls), alone}
	if err := coll.Allreduce(t.ctx, t.c, sums, sums, coll.Sum); err != nil {
		return 0, err
	}
	return hidden(sums[0], sums[1]), nil
}

// hidden is the share of a call's time alone that no longer shows beside computing.
func hidden(shows, alone float64) float64 {
	if shows >= alone {
		return 0
	}
	return min(1-shows/alone, 1)
}

// compute keeps a core busy, and returns for how long. Time in which something
// else had the core doesn't count, or Troupe's own copying could pass for computing.
func compute(length time.Duration) (done time.Duration) {
	start, before := time.Now(), time.Duration(0)
	for done < length {
		now := time.Since(start)
		done, before = done+min(now-before, stolenAfter), now
	}
	return done
}

// overRanks sums up a figure over the ranks that make calls: the first of each pair, or all.
func (t *trial) overRanks(mine float64) (least, mean, most float64, err error) {
	all := make([]float64, t.size)
	if err := coll.Allgather(t.ctx, t.c, all, []float64{mine}); err != nil {
		return 0, 0, 0, err
	}
	stride := 1
	switch {
	case t.what.Op.Paired():
		stride = 2
	case t.what.Op == workload.CallAll:
		stride = t.size
	}
	least = all[0]
	for rank := 0; rank < t.size; rank += stride {
		least, mean, most = min(least, all[rank]), mean+all[rank], max(most, all[rank])
	}
	return least, mean / float64(t.size/stride), most, nil
}
