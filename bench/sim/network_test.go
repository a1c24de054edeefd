package sim

import (
	"math"
	"math/rand/v2"
	"slices"
	"testing"
)

type plannedFlow struct {
	start           float64
	from, to, bytes int
}

func endTimes(p Platform, plan []plannedFlow) []float64 {
	n, ends := newNetwork(p, p.Hosts), make([]float64, len(plan))
	runUntil := func(until float64) {
		for finished := n.advance(until); len(finished) > 0; finished = n.advance(until) {
			for _, label := range finished {
				ends[label] = n.now
			}
		}
	}
	for i, f := range plan {
		runUntil(f.start)
		n.start(f.from, f.to, f.bytes, uint64(i))
	}
	runUntil(math.Inf(1))
	return ends
}

// naiveRates is progressive filling from scratch. routes lists each flow's links.
func naiveRates(routes map[int][]int, capacity []float64) map[int]float64 {
	rates, spare := map[int]float64{}, slices.Clone(capacity)
	for len(rates) < len(routes) {
		users := make([][]int, len(spare))
		for f, route := range routes {
			if _, solved := rates[f]; !solved {
				for _, l := range route {
					users[l] = append(users[l], f)
				}
			}
		}
		level, tightest := math.Inf(1), 0
		for l := range users {
			if share := spare[l] / float64(len(users[l])); len(users[l]) > 0 && share < level {
				level, tightest = share, l
			}
		}
		for _, f := range users[tightest] {
			rates[f] = level
			for _, l := range routes[f] {
				spare[l] -= level
			}
		}
	}
	return rates
}

func naiveEndTimes(p Platform, plan []plannedFlow) []float64 {
	capacity := slices.Repeat([]float64{p.Link.Bandwidth}, 2*p.Hosts+1)
	capacity[2*p.Hosts] = p.Backbone.Bandwidth
	ends, left := make([]float64, len(plan)), map[int]float64{}
	for i, f := range plan {
		if f.from == f.to && p.Loopback.Bandwidth > 0 {
			ends[i] = f.start + p.Loopback.LatencySeconds + float64(f.bytes+envelopeBytes)/p.Loopback.Bandwidth
		} else {
			left[i] = float64(f.bytes + envelopeBytes)
		}
	}
	for now := 0.0; len(left) > 0; {
		next, routes := math.Inf(1), map[int][]int{}
		for i := range left {
			if due := plan[i].start + 2*p.Link.LatencySeconds + p.Backbone.LatencySeconds; due > now {
				next = min(next, due)
			} else if routes[i] = []int{plan[i].from, p.Hosts + plan[i].to}; p.Backbone.Bandwidth > 0 {
				routes[i] = append(routes[i], 2*p.Hosts)
			}
		}
		rates := naiveRates(routes, capacity)
		for i, rate := range rates {
			next = min(next, now+left[i]/rate)
		}
		for i, rate := range rates {
			if left[i] -= rate * (next - now); left[i] < 1e-7 {
				ends[i] = next
				delete(left, i)
			}
		}
		now = next
	}
	return ends
}

func TestNetworkMatchesNaiveSharing(t *testing.T) {
	for seed := range uint64(150) {
		random := rand.New(rand.NewPCG(seed, 0))
		p := Platform{
			Hosts:    2 + random.IntN(20),
			Link:     Link{1000, 0.01 * float64(random.IntN(3))},
			Backbone: Link{1300 * float64(random.IntN(2)*random.IntN(8)), 0.02 * float64(random.IntN(2))},
			Loopback: Link{Bandwidth: 5000 * float64(random.IntN(2))},
		}
		plan, now := make([]plannedFlow, 50), 0.0
		for i := range plan {
			now += 0.05 * float64(random.IntN(3))
			plan[i] = plannedFlow{now, random.IntN(p.Hosts), random.IntN(p.Hosts), 250 * random.IntN(12)}
		}
		got, want := endTimes(p, plan), naiveEndTimes(p, plan)
		for i := range want {
			if math.Abs(got[i]-want[i]) > 1e-7*want[i] {
				t.Fatalf("seed %d: flow %d ends at %v, want %v", seed, i, got[i], want[i])
			}
		}
		if !slices.Equal(got, endTimes(p, plan)) {
			t.Fatalf("seed %d: a second run differs", seed)
		}
	}
}
