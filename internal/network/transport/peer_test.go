package transport

import (
	"fmt"
	"math/rand/v2"
	"testing"

	"github.com/troupe/troupe/internal/network/membership"
	"github.com/troupe/troupe/internal/network/wire"
	"github.com/troupe/troupe/internal/sys"
)

func TestAnEndIsHeardOfAfterTheLastFrame(t *testing.T) {
	for _, c := range []struct {
		netmod string
		ranks  []int
	}{
		{"inproc", []int{2}}, {"shm", []int{2}}, {"tcp", []int{2}}, {"other", []int{2}},
		{"", []int{1, 1}}, {"tcp", []int{1, 1}}, {"other", []int{1, 1}},
	} {
		if c.netmod == "shm" && !sys.Supported {
			continue
		}
		t.Run(fmt.Sprint(c.netmod, c.ranks), func(t *testing.T) {
			j, random := newJob(t, c.netmod, c.ranks...), rand.New(rand.NewPCG(1, 0))
			j.sendSome(random, 500)
			j.awaitSent()
			j.sendSome(random, 500)
			j.ranks[0].Finish(&membership.End{Fate: membership.Finished})
			j.await(func() bool { return len(j.ranks[1].lostAt) > 0 && j.ranks[0].Finished() })
			if at, fate := j.ranks[1].lostAt[0], j.ranks[1].world[0].Fate(); at != len(j.sent) || fate != membership.Finished {
				t.Fatalf("fate %d came after %d of %d frames", fate, at, len(j.sent))
			}
			j.awaitSent()
		})
	}
}

func TestMoreSendersThanArePolledAreAllHeard(t *testing.T) {
	const senders = maxPolled + 8
	for _, netmod := range []string{"inproc", "auto"} {
		sizes := []int{1 + senders}
		if netmod == "auto" {
			sizes = []int{1, senders}
		}
		j := newJob(t, netmod, sizes...)
		for round := 1; round <= 3; round++ {
			for _, r := range j.ranks[1:] {
				r.to(0).Send(&wire.Header{Kind: wire.Eager}, nil, nil)
			}
			j.await(func() bool { return len(j.ranks[0].frames) == round*senders })
			j.ranks[0].runPosts() // this is when idle sources make way
		}
		if polled := len(j.ranks[0].polled); polled > maxPolled {
			t.Errorf("%s: it polls %d sources", netmod, polled)
		}
	}
}

func TestAProcessThatIsGoneIsConfirmedDead(t *testing.T) {
	j := newJob(t, "tcp", 1, 1)
	j.send(nil)
	j.awaitSent()
	j.ranks[1].Close()
	j.ranks[1].node.Close()
	j.ranks = j.ranks[:1]
	j.await(func() bool { return len(j.ranks[0].lostAt) > 0 })
	if fate := j.ranks[0].world[1].Fate(); fate != membership.Dead {
		t.Errorf("its fate is %d", fate)
	}
}
