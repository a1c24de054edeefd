package main

import (
	"maps"
	"slices"
	"strings"

	"github.com/troupe/troupe/internal/tool/report"
	"github.com/troupe/troupe/internal/tool/workload"
)

const (
	latencyBytes = 8
	// Up to mostOneByOne ranks, a map times one pair at a time, so that none can disturb another.
	mostOneByOne = 8
	// A link that stands out is timed alone up to mostRechecks times, and keeps its best time.
	mostRechecks = 3
	// rechecksPerRank bounds those. It is enough for all the links of one slow host, and more.
	rechecksPerRank = 16
)

// mappedRanks returns the first rank of each host, or all the ranks if there is only one host.
func mappedRanks(hostOf []int) (ranks []int) {
	oneHost := slices.Max(hostOf) == 0
	for rank, host := range hostOf {
		if oneHost || host == len(ranks) {
			ranks = append(ranks, rank)
		}
	}
	return ranks
}

// mapRounds lists each pair of the ranks once, in rounds in which no rank comes twice.
func mapRounds(ranks []int) [][][]int {
	var rounds [][][]int
	if len(ranks) > mostOneByOne {
		rounds = make([][][]int, len(ranks))
	}
	for i, a := range ranks {
		for j := i + 1; j < len(ranks); j++ {
			pair := []int{a, ranks[j]}
			if len(ranks) <= mostOneByOne {
				rounds = append(rounds, [][]int{pair})
			} else {
				rounds[(i+j)%len(ranks)] = append(rounds[(i+j)%len(ranks)], pair)
			}
		}
	}
	return rounds
}

// pairTimer times a case on several pairs of ranks at once.
type pairTimer func(what workload.Case, pairs [][]int) ([]report.Result, error)

// measureMap times the latency of each pair, and its bandwidth in each direction.
func measureMap(what workload.Case, hostOf []int, timePairs pairTimer, show func(fraction float64)) (results []report.Result, err error) {
	latency := workload.Case{Op: workload.PingPong, Algorithm: workload.Auto, Bytes: latencyBytes}
	bandwidth := workload.Case{Op: workload.Stream, Algorithm: workload.Auto, Bytes: what.Bytes}
	ranks := mappedRanks(hostOf)
	rounds := mapRounds(ranks)
	for i, pairs := range rounds {
		var back [][]int
		for _, pair := range pairs {
			back = append(back, []int{pair[1], pair[0]})
		}
		for pass, pairs := range [][][]int{pairs, pairs, back} {
			show(float64(3*i+pass) / float64(3*len(rounds)))
			timed, err := timePairs([]workload.Case{latency, bandwidth, bandwidth}[pass], pairs)
			if err != nil {
				return nil, err
			}
			results = append(results, timed...)
		}
	}
	unifyLinks(results)
	return results, recheckSlowLinks(results, rechecksPerRank*len(ranks), timePairs)
}

// unifyLinks describes the links of all pairs together, so that the results make one map.
func unifyLinks(results []report.Result) {
	netmods, encrypted := map[string]bool{}, false
	for _, r := range results {
		netmods[r.Netmod], encrypted = true, encrypted || *r.Encrypted
	}
	netmod := strings.Join(slices.Sorted(maps.Keys(netmods)), "+")
	for i := range results {
		results[i].Map, results[i].Netmod, results[i].Encrypted = true, netmod, &encrypted
	}
}

// recheckSlowLinks clears the links that were slow only for a moment, or because of the other pairs' traffic.
func recheckSlowLinks(results []report.Result, budget int, timePairs pairTimer) error {
	rechecks := map[int]int{}
	for {
		slow := slices.DeleteFunc(report.SlowLinks(results), func(i int) bool { return rechecks[i] == mostRechecks })
		if len(slow) == 0 || budget == 0 {
			return nil
		}
		for _, i := range slow[:min(len(slow), budget)] {
			rechecks[i]++
			budget--
			r := &results[i]
			what, err := r.Case()
			if err != nil {
				return err
			}
			again, err := timePairs(what, [][]int{{r.Pair.From, r.Pair.To}})
			if err != nil {
				return err
			}
			if best := again[0]; best.Seconds < r.Seconds {
				r.Seconds, r.Low, r.High, r.Steps = best.Seconds, best.Low, best.High, best.Steps
			}
		}
	}
}
