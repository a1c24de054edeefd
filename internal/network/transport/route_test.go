package transport

import (
	"fmt"
	"math/rand/v2"
	"testing"

	"github.com/troupe/troupe/internal/sys"
)

func TestOrderSurvivesSwaps(t *testing.T) {
	netmods := []string{"other", "inproc", "tcp", "auto"}
	if sys.Supported {
		netmods = append(netmods, "shm")
	}
	for seed := range uint64(20) {
		t.Run(fmt.Sprint(seed), func(t *testing.T) {
			random := rand.New(rand.NewPCG(seed, 0))
			j := newJob(t, netmods[random.IntN(len(netmods))], 2)
			for swap := range uint64(6) {
				name := netmods[random.IntN(len(netmods))]
				var routes [2]*Route
				for i, r := range j.ranks {
					route, err := r.node.Prepare(t.Context(), firstTransport+1+swap, name)
					j.check(err)
					r.BeginSwap(route)
					routes[i] = route
				}
				for _, i := range random.Perm(2) {
					if j.sendSome(random, random.IntN(20)); random.IntN(3) == 0 {
						j.ranks[1].Poll()
					}
					j.ranks[i].Reroute(routes[i], j.ranks[i].world)
				}
				j.sendSome(random, 1+random.IntN(20))
				j.awaitSent()
				for i, r := range j.ranks {
					for _, route := range r.EndSwap(routes[i]) {
						r.node.Release(route)
					}
				}
			}
		})
	}
}
