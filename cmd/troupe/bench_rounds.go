package main

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"time"

	"github.com/troupe/troupe/internal/tool/mpitwin"
	"github.com/troupe/troupe/internal/tool/report"
	"github.com/troupe/troupe/internal/tool/workload"
)

// A case that seems slower than its baseline gets so many more chances, with
// pauses between them, since what disturbs a machine often lasts for seconds.
const retries, retryPause = 8, time.Second

// measurement times cases in rounds. In each, the MPIs and the netmods take
// turns, so that a drift in the machine's speed hits all alike.
type measurement struct {
	job      *benchJob
	stages   []stage
	rounds   int
	brief    bool // only the medians are wanted
	twins    []*mpitwin.Twin
	baseline *report.Baseline // may be nil
	bar      *caseProgress
}

// stage is the cases for one number of ranks.
type stage struct {
	ranks     int
	cases     []workload.Case
	histories [][]*history // by netmod, and then by case
}

// history is what is known of one case on one netmod. A map has many results, in the same order each time.
type history struct {
	what    workload.Case
	rounds  [][]report.Result
	retries [][]report.Result
	emitted bool
}

func (m *measurement) add(ranks int, cases []workload.Case) {
	if len(cases) == 0 {
		return
	}
	s := stage{ranks: ranks, cases: cases, histories: make([][]*history, len(m.job.netmods))}
	for n := range s.histories {
		for _, c := range cases {
			s.histories[n] = append(s.histories[n], &history{what: c})
		}
	}
	m.stages = append(m.stages, s)
}

// run emits each result as soon as it is final. After a failure, a case counts with the rounds that it has had.
func (m *measurement) run(ctx context.Context, emit func(report.Result) error) (err error) {
	var all []*history
	for _, s := range m.stages {
		all = append(all, slices.Concat(s.histories...)...)
	}
	m.bar = newCaseProgress(m.job.stderr, m.rounds*len(all))
	defer m.bar.clear()
	finish := func(h *history) (err error) {
		if h.emitted {
			return nil
		}
		h.emitted = true
		m.bar.clear()
		for _, r := range h.results() {
			err = cmp.Or(err, emit(r))
		}
		return err
	}
	for round := 0; round < m.rounds && err == nil; round++ {
		err = m.runRound(ctx, func(h *history) error {
			if len(h.rounds) < m.rounds || m.baseline != nil {
				return nil
			}
			return finish(h)
		})
	}
	for try := 0; try < retries && m.baseline != nil && err == nil; try++ {
		err = m.retrySlower(ctx)
	}
	for _, h := range all {
		err = cmp.Or(err, finish(h))
	}
	return err
}

func (m *measurement) runRound(ctx context.Context, measured func(*history) error) error {
	for _, s := range m.stages {
		mpis, err := m.runTwins(ctx, s)
		if err != nil {
			return err
		}
		for n, netmod := range m.job.netmods {
			err := m.measure(ctx, netmod, s.ranks, s.histories[n], func(i int, results []report.Result) error {
				h := s.histories[n][i]
				results[0].MPIs = mpis[i]
				h.rounds = append(h.rounds, results)
				m.bar.next("")
				return measured(h)
			})
			if err != nil {
				return err
			}
		}
	}
	return nil
}

// runTwins returns the MPIs' figures, by case.
func (m *measurement) runTwins(ctx context.Context, s stage) ([][]report.MPITiming, error) {
	mpis, named := make([][]report.MPITiming, len(s.cases)), map[string]int{}
	for _, twin := range m.twins {
		m.bar.show(cmp.Or(twin.Library, "MPI"), 0)
		timings, err := twin.Run(ctx, m.job.mpiJob(s.ranks), s.cases)
		if err != nil {
			return nil, err
		}
		library := twin.Library
		named[library]++
		if named[library] > 1 { // one library, with other options
			library += fmt.Sprintf(" (%d)", named[library])
		}
		for i, t := range timings {
			if t.Seconds > 0 {
				mpis[i] = append(mpis[i], report.MPITiming{Library: library, Seconds: t.Seconds, Overlap: t.Overlap})
			}
		}
	}
	return mpis, nil
}

// measure times cases in one session, and passes on the results of each with its index.
func (m *measurement) measure(ctx context.Context, netmod string, ranks int, cases []*history, measured func(int, []report.Result) error) error {
	m.bar.show(cases[0].what.Describe(), 0)
	return m.job.withSession(ctx, netmod, ranks, func(s *session) error {
		for i, h := range cases {
			show := func(fraction float64) { m.bar.show(h.what.Describe(), fraction) }
			show(0)
			var results []report.Result
			var err error
			if h.what.Op == workload.Map {
				results, err = measureMap(h.what, s.hostOf(ranks), s.measurePairs(ranks), show)
			} else {
				results, err = s.measure(h.what, ranks, m.brief)
			}
			if err == nil {
				err = measured(i, results)
			}
			if err != nil {
				return err
			}
		}
		return nil
	})
}

// retrySlower times once more each case that is still slower than the baseline.
func (m *measurement) retrySlower(ctx context.Context) error {
	isSlower := func(r report.Result) bool { return m.baseline.Judge(r).Verdict == report.Slower }
	var pause <-chan time.Time
	for _, s := range m.stages {
		for n, netmod := range m.job.netmods {
			slower := slices.DeleteFunc(slices.Clone(s.histories[n]), func(h *history) bool { return !slices.ContainsFunc(h.results(), isSlower) })
			if len(slower) == 0 {
				continue
			}
			if pause == nil {
				pause = time.After(retryPause)
				select {
				case <-pause:
				case <-ctx.Done():
					return ctx.Err()
				}
			}
			err := m.measure(ctx, netmod, s.ranks, slower, func(i int, results []report.Result) error {
				slower[i].retries = append(slower[i].retries, results)
				return nil
			})
			if err != nil {
				return err
			}
		}
	}
	return nil
}

// results gives the medians over the rounds. Only slow cases get retries, so those would bias the
// median, and only lower the least time. They count by their medians: among so many batches, a few are fast by luck.
func (h *history) results() (results []report.Result) {
	for i := 0; len(h.rounds) > 0 && i < len(h.rounds[0]); i++ {
		var rounds []report.Result
		for _, round := range h.rounds {
			rounds = append(rounds, round[i])
		}
		result := report.Median(rounds)
		for _, retry := range h.retries {
			result.Low = min(result.Low, retry[i].Seconds)
		}
		results = append(results, result)
	}
	return results
}
