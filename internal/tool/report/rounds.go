package report

import (
	"cmp"
	"slices"
)

func median(rounds []Result, figure func(Result) float64) float64 {
	figures := make([]float64, len(rounds))
	for i, r := range rounds {
		figures[i] = figure(r)
	}
	slices.Sort(figures)
	return (figures[(len(figures)-1)/2] + figures[len(figures)/2]) / 2
}

// Median takes the median of each figure over the rounds of one case. If the
// rounds have MPIs, which are the same in each, it compares with the one whose median is least.
func Median(rounds []Result) Result {
	result := medianTimes(rounds)
	result.P99 = median(rounds, func(r Result) float64 { return r.P99 })
	result.Min = median(rounds, func(r Result) float64 { return r.Min })
	result.Mean = median(rounds, func(r Result) float64 { return r.Mean })
	result.Max = median(rounds, func(r Result) float64 { return r.Max })
	if result.Overlap != nil {
		result.Overlap = new(median(rounds, func(r Result) float64 { return *r.Overlap }))
	}
	if len(result.MPIs) == 0 {
		return result
	}
	result.MPIs = slices.Clone(result.MPIs)
	best := 0
	for i := range result.MPIs {
		result.MPIs[i].Seconds = median(rounds, func(r Result) float64 { return r.MPIs[i].Seconds })
		result.MPIs[i].Overlap = median(rounds, func(r Result) float64 { return r.MPIs[i].Overlap })
		if result.MPIs[i].Seconds < result.MPIs[best].Seconds {
			best = i
		}
	}
	result.MPI, result.MPISeconds = result.MPIs[best].Library, result.MPIs[best].Seconds
	// The two times of a round were taken close together, so their ratio is steadier than either.
	result.Ratio = median(rounds, func(r Result) float64 { return r.Seconds / r.MPIs[best].Seconds })
	if result.Overlap != nil {
		result.MPIOverlap = new(result.MPIs[best].Overlap)
	}
	if len(result.MPIs) == 1 {
		result.MPIs = nil
	}
	return result
}

// medianTimes returns the first round, with the median time of all, and bounds that take in the noise of all.
func medianTimes(rounds []Result) Result {
	result := rounds[0]
	result.Seconds = median(rounds, func(r Result) float64 { return r.Seconds })
	result.Low, result.High = rounds[0].low(), rounds[0].high()
	for _, r := range rounds {
		result.Low, result.High = min(result.Low, r.low()), max(result.High, r.high())
	}
	return result
}

// A prediction has no noise, and an older file doesn't tell it.
func (r Result) low() float64  { return cmp.Or(r.Low, r.Seconds) }
func (r Result) high() float64 { return cmp.Or(r.High, r.Seconds) }
