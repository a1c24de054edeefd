package core

import (
	"context"
	"errors"
	"slices"
	"testing"

	"github.com/troupe/troupe/faults"
	"github.com/troupe/troupe/internal/engine/calls"
	"github.com/troupe/troupe/internal/engine/p2p"
	"github.com/troupe/troupe/internal/network/membership"
)

func TestLongGoneJobsAreForgotten(t *testing.T) {
	const guests, remembered = 100, 70
	ctx, config := t.Context(), Config{Environ: []string{"TROUPE_NETMOD=tcp"}}
	comms, err := Start(ctx, "New", 1, config)
	if err != nil {
		t.Fatal(err)
	}
	c := comms[0]
	defer c.Close(ctx)
	port, err := c.OpenPort(ctx, "")
	if err != nil {
		t.Fatal(err)
	}
	crash := errors.New("crash")
	visit := func() *Comm {
		guest, err := Start(ctx, "Run", 1, config)
		if err != nil {
			t.Fatal(err)
		}
		left := make(chan error)
		go guest[0].Drive(ctx, func(ctx context.Context, c *Comm) error {
			host, err := c.Connect(ctx, port, 0)
			if err == nil {
				err = host.context.Receive(ctx, &p2p.Message{})
			}
			return errors.Join(err, crash)
		}, func(err error) { left <- err })
		inter, err := c.Accept(ctx, port, 0)
		if err != nil {
			t.Fatal(err)
		}
		sent, received := inter.context.Send(ctx, &p2p.Message{}), inter.context.Receive(ctx, &p2p.Message{})
		if end := <-left; sent != nil || !errors.Is(received, faults.ErrProcFailed) || !errors.Is(end, crash) {
			t.Fatalf("sent with %v and received with %v, and the guest ended with %v", sent, received, end)
		}
		return inter
	}

	kept := visit()
	defer kept.Close(ctx)
	var met []membership.MemberID
	for range guests {
		inter := visit()
		met = append(met, inter.Peers()[0].ID)
		inter.Close(ctx)
	}
	node := c.self.world.node
	known := slices.DeleteFunc(met, func(id membership.MemberID) bool { return node.Monitor.Member(id) == nil })
	links := held(c, func() int { return len(slices.Collect(c.self.Endpoint.Peers())) })
	failures := held(c, func() int { return len(c.self.p2p.Failed) })
	if len(known) == 0 || max(len(known), links, failures) > remembered {
		t.Errorf("of %d guests, %d processes, %d links and %d failures are on record", guests, len(known), links, failures)
	}
	// A communicator that has a forgotten member still knows what became of it.
	for _, from := range []int{0, -1} {
		if err := kept.context.Receive(ctx, &p2p.Message{Note: calls.Note{Peer: from}}); !errors.Is(err, faults.ErrProcFailed) {
			t.Errorf("a receive from %d gives %v", from, err)
		}
	}
}
