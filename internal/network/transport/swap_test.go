package transport

import (
	"net"
	"testing"
)

// beginSwap has every rank begin a swap.
func (j *job) beginSwap(id uint64, netmodName string) (routes []*Route) {
	for _, r := range j.ranks {
		route, err := r.node.Prepare(j.t.Context(), firstTransport+id, netmodName)
		j.check(err)
		r.BeginSwap(route)
		routes = append(routes, route)
	}
	return routes
}

// takesDial reports whether a peer takes a connection, as if the other end had just dialled it.
func (j *job) takesDial(p *Peer, via *loadedNetmod, generation uint64) bool {
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	j.check(err)
	j.t.Cleanup(func() { listener.Close() })
	conn, err := net.Dial("tcp", listener.Addr().String())
	j.check(err)
	made, err := p.endpoint.node.newConnection(conn, via)
	j.check(err)
	p.accept(made, via, hello{Generation: generation, Received: p.stream.log.acked})
	return p.stream.socket == socket(made)
}

// If each end took the other's dial and dropped its own, neither connection would last.
func TestARankThatHasSwappedRefusesADialOverTheOldNetmod(t *testing.T) {
	for _, swap := range [][2]string{{"tcp", "other"}, {"other", "other"}, {"other", "tcp"}} {
		t.Run(swap[0]+" to "+swap[1], func(t *testing.T) {
			j := newJob(t, swap[0], 2)
			j.send([]byte("before"))
			j.awaitSent()
			routes, p := j.beginSwap(1, swap[1]), j.ranks[0].to(1)
			old := p.stream.transport
			j.ranks[0].Reroute(routes[0], j.ranks[0].world) // its dial can't end, since nobody polls
			if j.takesDial(p, old, p.stream.generation+1) {
				t.Fatal("it has dropped its own dial for that one")
			}
			j.send([]byte("after"))
			j.awaitSent()
		})
	}
}

// Rank 1 takes a new connection, whose welcome rank 0 drops as it swaps. So rank 1 is a generation ahead.
func TestARankThatHasYetToSwapTakesADialOverTheNewNetmod(t *testing.T) {
	j := newJob(t, "tcp", 2)
	j.send([]byte("before"))
	j.awaitSent()
	routes, p := j.beginSwap(1, "other"), j.ranks[1].to(0)
	if !j.takesDial(p, routes[1].transport, p.stream.generation) {
		t.Error("it has kept the old connection, which the other rank has left")
	}
}

func TestALinkOutlivesTwoSwapsInOppositeOrders(t *testing.T) {
	j := newJob(t, "tcp", 2)
	j.send([]byte("before"))
	j.awaitSent()
	swaps := [][]*Route{j.beginSwap(1, "other"), j.beginSwap(2, "other")}
	for i, r := range j.ranks {
		r.Reroute(swaps[i][i], r.world)
		r.Reroute(swaps[1-i][i], r.world)
	}
	j.send([]byte("after"))
	j.awaitSent()
}
