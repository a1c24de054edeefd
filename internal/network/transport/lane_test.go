package transport

import (
	"bytes"
	"math/rand/v2"
	"testing"
)

func TestALaneGrowsBothWaysAtOnce(t *testing.T) {
	for unread := range 4 * firstStretch.Cells {
		j := newJob(t, "inproc", 2)
		for range unread {
			j.send(nil)
		}
		j.send(bytes.Repeat([]byte{1}, 4*firstStretch.ArenaBytes))
		j.awaitSent()
	}
}

func TestATrimmedLaneKeepsItsUnreadFrames(t *testing.T) {
	j, random := newJob(t, "inproc", 2), rand.New(rand.NewPCG(1, 2))
	for round := range 4 {
		j.sendSome(random, 40)
		if round%2 == 0 {
			j.awaitSent()
		}
		sender := j.ranks[0]
		if !sender.Oversized() {
			t.Fatal("a wide lane goes unnoticed")
		}
		if sender.Trim(); sender.Oversized() || sender.to(1).lane.wide() {
			t.Fatal("the lane is still wide")
		}
	}
	j.awaitSent()
}
