package sim

import (
	"math"
	"math/rand/v2"
	"slices"
	"testing"

	"github.com/troupe/troupe/bench/sim/internal/topology"
)

type plannedFlow struct {
	start   float64
	route   topology.Route
	bytes   int
	follows int // the index of an earlier flow, or -1
}

func endTimes(trunkBandwidth float64, plan []plannedFlow) []float64 {
	n := network{links: linkTable{}, trunk: trunk{bandwidth: trunkBandwidth}}
	ends, flows := make([]float64, len(plan)), map[int]*flow{}
	runUntil := func(until float64) {
		for finished := n.advance(until); len(finished) > 0; finished = n.advance(until) {
			for _, label := range finished {
				ends[label] = n.now
				delete(flows, int(label))
			}
		}
	}
	for i, f := range plan {
		runUntil(f.start)
		flows[i] = n.start(&f.route, f.bytes, uint64(i), flows[f.follows])
	}
	runUntil(math.Inf(1))
	return ends
}

// naiveRates is progressive filling from scratch, in which the trunk and each flow's greatest rate are links like any other.
func naiveRates(routes map[int]topology.Route, trunkBandwidth float64) map[int]float64 {
	hops, weights, used := map[int][]topology.Hop{}, map[int]float64{}, map[topology.Hop]float64{}
	for f, route := range routes {
		hops[f], weights[f] = append(slices.Clone(route.Hops), topology.Hop{ID: 1000 + uint64(f), Bandwidth: route.MaxRate}), 1
		if route.Trunk {
			hops[f] = append(hops[f], topology.Hop{ID: 999, Bandwidth: trunkBandwidth})
		}
		if route.Latency > 0 {
			weights[f] = 1 / route.Latency
		}
	}
	rates := map[int]float64{}
	for len(hops) > 0 {
		weight := map[topology.Hop]float64{}
		for f, route := range hops {
			for _, l := range route {
				weight[l] += weights[f]
			}
		}
		level, tightest := math.Inf(1), topology.Hop{}
		for l := range weight {
			if share := (l.Bandwidth - used[l]) / weight[l]; share < level {
				level, tightest = share, l
			}
		}
		for f, route := range hops {
			if slices.Contains(route, tightest) {
				rates[f] = level * weights[f]
				for _, l := range route {
					used[l] += rates[f]
				}
				delete(hops, f)
			}
		}
	}
	return rates
}

func naiveEndTimes(trunkBandwidth float64, plan []plannedFlow) []float64 {
	ends, left := make([]float64, len(plan)), map[int]float64{}
	for i, f := range plan {
		left[i] = float64(f.bytes + envelopeBytes)
	}
	for now := 0.0; len(left) > 0; {
		next, routes := math.Inf(1), map[int]topology.Route{}
		for i := range left {
			if due := plan[i].start + plan[i].route.Latency; due > now {
				next = min(next, due)
			} else if left[plan[i].follows] == 0 {
				routes[i] = plan[i].route
			}
		}
		rates := naiveRates(routes, trunkBandwidth)
		for i, rate := range rates {
			next = min(next, now+left[i]/rate)
		}
		for i, rate := range rates {
			due := now + left[i]/rate
			left[i] -= rate * (next - now)
			if left[i] < 1e-7 || due <= next {
				ends[i] = next
				delete(left, i)
			}
		}
		now = next
	}
	return ends
}

func TestNetworkMatchesNaiveSharing(t *testing.T) {
	seeds := uint64(100)
	if *fullSweep {
		seeds = 3000
	}
	for seed := range seeds {
		random := rand.New(rand.NewPCG(seed, 0))
		trunkBandwidth, links, variety := 1300*float64(random.IntN(2)*random.IntN(8)), 1+random.IntN(30), 1+random.IntN(4)
		plan, now := make([]plannedFlow, 30), 0.0
		for i := range plan {
			now += 0.05 * float64(random.IntN(3))
			route := topology.Route{Latency: 0.01 * float64(random.IntN(variety)), MaxRate: []float64{1e30, 1e30, 1000, 300}[random.IntN(variety)]}
			for range random.IntN(5) {
				id := random.IntN(links)
				route.Hops = append(route.Hops, topology.Hop{ID: uint64(id), Bandwidth: 1000 * float64(1+id%variety)})
			}
			route.Trunk = trunkBandwidth > 0 && (len(route.Hops) > 0 || random.IntN(2) == 0)
			plan[i] = plannedFlow{now, route, 250 * random.IntN(12), -1}
			if random.IntN(5) == 0 {
				plan[i].follows = i - 1
			}
		}
		got, want := endTimes(trunkBandwidth, plan), naiveEndTimes(trunkBandwidth, plan)
		for i := range want {
			if math.Abs(got[i]-want[i]) > 1e-7*want[i]+1e-20 {
				t.Fatalf("seed %d: flow %d ends at %v, want %v", seed, i, got[i], want[i])
			}
		}
		if !slices.Equal(got, endTimes(trunkBandwidth, plan)) {
			t.Fatalf("seed %d: a second run differs", seed)
		}
	}
}
