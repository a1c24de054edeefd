package report

import (
	"fmt"
	"maps"
	"slices"

	"github.com/troupe/troupe/internal/tool/workload"
)

// What a comparison with a baseline finds.
const (
	Within = "ok"     // the median is within the threshold, or faster
	Noisy  = "noisy"  // it is past the threshold, but the noise of either run can explain that
	Slower = "slower" // even the fastest batches are past the threshold, and past the baseline's slow ones
)

// Baseline is a saved run that later ones are judged by.
type Baseline struct {
	threshold float64
	results   map[identity]Result
}

// identity is what two results must share to be the same case.
type identity struct {
	contest
	algorithm, netmod string
	hosts, from, to   int
}

func identityOf(r Result) identity {
	id := identity{contest: contestOf(r), algorithm: r.Requested(), netmod: r.Netmod, hosts: r.Hosts}
	if r.Map {
		id.from, id.to = r.Pair.From, r.Pair.To
	}
	return id
}

// NewBaseline allows a case to take 1+threshold times as long as it did. The
// results of one case count as its rounds, so saved runs can be joined.
func NewBaseline(saved []Result, threshold float64) *Baseline {
	b := &Baseline{threshold, map[identity]Result{}}
	_, rounds := distinct(saved, identityOf)
	for id, each := range rounds {
		b.results[id] = medianTimes(each)
	}
	return b
}

// MayHave reports whether any of these cases could find its match, as far as that is known before they are timed.
func (b *Baseline) MayHave(ranks int, cases []workload.Case) bool {
	has, hasMap := map[contest]bool{}, false
	for id, r := range b.results {
		id.pairs = 0 // the ranks' hosts decide how many "all" is
		has[id.contest], hasMap = true, hasMap || r.Map && r.Ranks == ranks
	}
	return slices.ContainsFunc(cases, func(c workload.Case) bool {
		r := Of(c)
		r.Ranks = ranks
		return has[contestOf(r)] || c.Op == workload.Map && hasMap
	})
}

// Judge returns r with the baseline's time and a verdict, or with neither if the baseline lacks the case.
func (b *Baseline) Judge(r Result) Result {
	before := b.results[identityOf(r)]
	r.Baseline = before.Seconds
	switch limit := before.Seconds * (1 + b.threshold); {
	case before.Seconds == 0:
		r.Verdict = ""
	case r.Seconds <= limit:
		r.Verdict = Within
	case r.low() <= max(limit, before.high()):
		r.Verdict = Noisy
	default:
		r.Verdict = Slower
	}
	return r
}

// Differences lists what else than the time has changed since the baseline, as far as both tell.
func (b *Baseline) Differences(results []Result) []string {
	changes := map[string]bool{}
	differ := func(what, before, now string) {
		if before != now {
			changes[fmt.Sprintf("%s was %q, and is %q", what, before, now)] = true
		}
	}
	for _, r := range results {
		before, ok := b.results[identityOf(r)]
		if !ok {
			continue
		}
		differ("the machine", before.Machine, r.Machine)
		if before.Encrypted != nil && r.Encrypted != nil {
			differ("encryption", before.encryption("on", "off"), r.encryption("on", "off"))
		}
		for name, value := range r.Settings {
			if was, ok := before.Settings[name]; ok {
				differ(name, was, value)
			}
		}
	}
	return slices.Sorted(maps.Keys(changes))
}
