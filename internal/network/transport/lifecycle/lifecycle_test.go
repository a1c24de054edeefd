package lifecycle

import (
	"math/rand/v2"
	"testing"
)

func TestBothEndsCloseUnderEveryInterleaving(t *testing.T) {
	for seed := range uint64(500) {
		random := rand.New(rand.NewPCG(seed, 0))
		states := [2]State{Active, State(random.IntN(2))}
		var inboxes [2][]Event
		apply := func(end int, event Event) {
			var reply Reply
			states[end], reply = states[end].On(event)
			if reply != Nothing {
				inboxes[1-end] = append(inboxes[1-end], map[Reply]Event{SendClose: PeerClose, SendCloseAck: PeerCloseAck}[reply])
			}
		}
		apply(0, Finish)
		for len(inboxes[0])+len(inboxes[1]) > 0 {
			switch end := random.IntN(2); {
			case states[end] == Active && random.IntN(3) == 0:
				apply(end, Finish)
			case len(inboxes[end]) > 0:
				event := inboxes[end][0]
				inboxes[end] = inboxes[end][1:]
				if apply(end, event); states[end] == RemoteClose {
					apply(end, Finish)
				}
			}
		}
		if states != [2]State{Closed, Closed} {
			t.Fatalf("seed %d ended in %v", seed, states)
		}
	}
}

func TestLossIsFinalUnlessClosed(t *testing.T) {
	for state := range States {
		want := Moribund
		if state == Closed {
			want = Closed
		}
		lost, _ := state.On(Lost)
		for event := range Lost + 1 {
			if next, reply := lost.On(event); next != want || reply != Nothing {
				t.Errorf("%v, lost, then event %d: %v and reply %d", state, event, next, reply)
			}
		}
	}
}

func TestExactlyOneOfTwoSimultaneousDialsWins(t *testing.T) {
	if !Wins(true, true, 1, 0) || Wins(false, true, 1, 0) {
		t.Error("the greater member's connection must win, and only it")
	}
	if Wins(false, false, 1, 1) || !Wins(false, false, 2, 1) {
		t.Error("a late loser must be refused, and a later redial taken")
	}
}
