package agree

import (
	"errors"
	"math"
	"math/rand/v2"
	"reflect"
	"slices"
	"testing"

	"github.com/troupe/troupe/faults"
	"github.com/troupe/troupe/internal/codec"
)

func (n *network) startAll(ok bool, ranks ...int) {
	for _, rank := range ranks {
		n.start(rank, Value{OK: ok})
	}
}

func (n *network) reportAll(to, about []int, how standing) {
	for _, a := range to {
		for _, b := range about {
			n.report(a, b, how)
		}
	}
}

func among(ranks ...int) func(from, to int) bool {
	return func(from, to int) bool { return slices.Contains(ranks, from) && slices.Contains(ranks, to) }
}

func (n *network) want(t *testing.T, outcome Outcome, decision Value, ranks ...int) {
	t.Helper()
	for _, rank := range ranks {
		if got, v := n.members[rank].Outcome(); got != outcome || !equal(v, decision) {
			t.Errorf("rank %d has outcome %d, %v; want %d, %v", rank, got, v, outcome, decision)
		}
	}
}

func TestCostWhenNothingFails(t *testing.T) {
	for _, size := range []int{1, 2, 5, 6, 64, 1000} {
		n := newNetwork(size)
		for rank := range size {
			n.start(rank, Value{OK: rank != size-1})
		}
		n.settle(nil)
		height := int(math.Ceil(math.Log2(float64(size)) / 2))
		for rank, m := range n.members {
			n.want(t, Decided, Value{}, rank)
			if m.longestChainIn > 4*height {
				t.Fatalf("%d ranks: a chain of %d messages", size, m.longestChainIn)
			}
		}
		if n.sent != 4*(size-1) {
			t.Errorf("%d ranks sent %d messages", size, n.sent)
		}
	}
}

func TestCostAfterADeathIsLinear(t *testing.T) {
	const size = 500
	n := newNetwork(size)
	n.kill(0)
	for rank := 1; rank < size; rank++ {
		n.report(rank, 0, dead)
		n.start(rank, Value{OK: true})
	}
	n.settle(nil)
	n.want(t, Decided, Value{OK: true, Gone: []int{0}}, 1, size-1)
	if n.sent > 8*size {
		t.Errorf("%d messages", n.sent)
	}
}

func TestQuorums(t *testing.T) {
	for _, c := range []struct {
		here, suspected, dead, absent int
		want                          Outcome
	}{
		{3, 2, 0, 0, Decided}, {2, 3, 0, 0, NoQuorum}, {2, 2, 0, 0, NoQuorum},
		{1, 0, 4, 0, Decided}, {2, 0, 3, 0, Decided},
		{2, 1, 1, 0, Decided}, {1, 1, 1, 0, NoQuorum},
		{2, 1, 2, 0, NoQuorum}, {2, 1, 0, 2, Decided}, {1, 1, 0, 2, NoQuorum},
	} {
		standings := slices.Concat(slices.Repeat([]standing{dead}, c.dead), slices.Repeat([]standing{suspected}, c.suspected),
			slices.Repeat([]standing{absent}, c.absent))
		n := newNetwork(len(standings) + c.here)
		for rank := len(standings); rank < len(n.members); rank++ {
			for other, how := range standings {
				n.report(rank, other, how)
			}
			n.start(rank, Value{OK: true})
		}
		n.settle(nil)
		for _, m := range n.members[len(standings):] {
			if m.outcome != c.want || m.outcome == Decided && len(m.decision.Gone) != len(standings) {
				t.Errorf("%+v: got outcome %d, %v", c, m.outcome, m.decision)
			}
		}
	}
}

func TestDeathsDoNotTurnAMinorityIntoAQuorum(t *testing.T) {
	n := newNetwork(5)
	n.reportAll([]int{2, 3, 4}, []int{0, 1}, suspected)
	n.startAll(true, 2, 3, 4)
	n.settle(among(2, 3, 4))
	n.want(t, Decided, Value{OK: true, Gone: []int{0, 1}}, 2, 3, 4)

	n.kill(3)
	n.kill(4)
	n.reportAll([]int{0, 1}, []int{3, 4}, dead)
	n.reportAll([]int{0, 1}, []int{2}, suspected)
	n.startAll(false, 0, 1)
	n.settle(nil)
	n.want(t, NoQuorum, Value{}, 0, 1)
}

// Each half has every answer it needs on the way when one of its own dies, and only the other half is told.
func TestTwoHalvesCannotBothDecide(t *testing.T) {
	n := newNetwork(4)
	n.report(1, 2, suspected)
	n.reportAll([]int{3}, []int{0, 1}, suspected)
	n.report(2, 0, suspected)
	n.startAll(true, 1, 3)
	n.kill(3)
	n.report(0, 3, dead)
	n.report(0, 2, suspected)
	n.startAll(true, 0)
	n.settle(among(0, 1))
	n.want(t, Decided, Value{OK: true, Gone: []int{2, 3}}, 0, 1)

	n.kill(1)
	n.report(2, 1, dead)
	n.startAll(true, 2)
	n.settle(nil)
	if m := n.members[2]; m.held != nil {
		t.Errorf("rank 2 proposed %v on the word of a dead member", m.held)
	}
	n.report(2, 3, dead)
	n.want(t, NoQuorum, Value{}, 2)
}

// untilDecided delivers among the ranks, and stops before anyone hears the leader's decision.
func (n *network) untilDecided(leader int, ranks ...int) {
	n.settle(func(from, to int) bool { return n.members[leader].outcome == Pending && among(ranks...)(from, to) })
}

func (n *network) killAll(witness int, ranks ...int) {
	for _, rank := range ranks {
		n.kill(rank)
		n.report(witness, rank, dead)
	}
}

func TestLatestProposalWins(t *testing.T) {
	n := newNetwork(5)
	n.report(0, 3, suspected)
	n.startAll(true, 0, 1, 2, 3, 4)
	n.settle(func(int, int) bool { return n.members[0].held == nil })
	n.deliver(0, 4) // only rank 4 gets rank 0's proposal

	n.reportAll([]int{1, 2, 3, 4}, []int{0}, suspected)
	n.report(1, 4, suspected)
	n.untilDecided(1, 1, 2, 3)
	n.reportAll([]int{2, 3, 4}, []int{1}, suspected)
	n.settle(among(2, 3, 4))
	n.want(t, Decided, Value{OK: true, Gone: []int{0, 4}}, 1, 2, 3, 4)
}

func TestLateDecisionFromTheDeadIsShutOut(t *testing.T) {
	doomed, survivors := []int{0, 5, 6, 7, 8, 9}, []int{1, 2, 3, 4}
	n := newNetwork(10)
	n.reportAll([]int{0}, survivors, suspected)
	n.startAll(true, doomed...)
	n.settle(among(doomed...))
	n.want(t, Decided, Value{OK: true, Gone: survivors}, doomed...)

	n.killAll(1, doomed...)
	n.reportAll(survivors, []int{0}, dead)
	n.startAll(true, survivors...)
	n.untilDecided(1, survivors...)
	n.settle(among(9, 2)) // rank 9 had passed its decision to its parent
	n.settle(nil)
	n.want(t, Decided, Value{OK: true, Gone: doomed}, survivors...)
}

func TestProposalThatOnlyTheDeadHeldIsShutOut(t *testing.T) {
	doomed := []int{1, 3, 4}
	n := newNetwork(5)
	n.reportAll(doomed, []int{0}, suspected)
	n.report(1, 2, suspected)
	n.startAll(true, 0, 1, 2, 3, 4)
	n.untilDecided(1, doomed...)
	n.report(3, 1, suspected)
	n.deliver(3, 2) // rank 3 reports what it holds, ahead of rank 2's turn

	n.killAll(0, doomed...)
	n.untilDecided(0, 0, 2)
	n.killAll(2, 0)
	n.want(t, Decided, Value{OK: true, Gone: doomed}, 0, 2)
}

func TestRootThatDecidesAndLeavesBindsTheRest(t *testing.T) {
	n := newNetwork(3)
	n.startAll(false, 0)
	n.startAll(true, 1, 2)
	for _, link := range [][2]int{{1, 0}, {2, 0}, {0, 1}, {0, 2}, {1, 0}, {2, 0}} {
		n.deliver(link[0], link[1])
	}
	n.want(t, Decided, Value{}, 0)
	n.kill(0)
	n.reportAll([]int{1, 2}, []int{0}, dead)
	n.settle(nil)
	n.want(t, Decided, Value{}, 1, 2)
}

func TestMessagesSurviveEncoding(t *testing.T) {
	for _, msg := range []Message{{Kind: kindYes}, {Kind: kindReport, Value: Value{OK: true, Gone: []int{1}}, Held: &Proposal{onTree, Value{OK: false, Gone: []int{0, 2}}}}} {
		data, err := codec.Marshal(msg)
		if err != nil {
			t.Fatal(err)
		}
		if got, err := codec.Unmarshal[Message](data); err != nil || !reflect.DeepEqual(got, msg) {
			t.Errorf("%+v came back as %+v, %v", msg, got, err)
		}
	}
}

func TestMalformedMessagesAreRefused(t *testing.T) {
	for _, r := range []received{
		{0, Message{Kind: kindAsk}}, {3, Message{Kind: kindAsk}}, {1, Message{}}, {1, Message{Kind: 99}},
		{1, Message{Kind: kindDecide, Value: Value{Gone: []int{3}}}},
		{1, Message{Kind: kindDecide, Value: Value{Gone: []int{2, 1}}}},
		{1, Message{Kind: kindReport, Held: &Proposal{Turn: -2}}},
	} {
		if _, err := New(0, 3).Receive(r.from, r.msg); !errors.Is(err, faults.ErrMismatch) {
			t.Errorf("%+v: got %v", r, err)
		}
	}
}

func TestInquiriesNameTheLateMemberInFewMessages(t *testing.T) {
	const size, late = 1024, 1000
	n := newNetwork(size)
	for _, rank := range rand.New(rand.NewPCG(1, 0)).Perm(size) {
		if rank != late {
			n.start(rank, Value{OK: true})
			n.post(rank, n.members[rank].Inquire())
			n.settle(nil)
		}
	}
	for rank, m := range n.members {
		if rank != late {
			n.post(rank, m.Inquire())
		}
	}
	n.settle(nil)
	for rank, m := range n.members {
		if !slices.Equal(m.Awaits(), []int{late}) {
			t.Fatalf("%d awaits %v", rank, m.Awaits())
		}
	}
	if n.sent > 40*size {
		t.Errorf("it took %d messages a member", n.sent/size)
	}
}

func TestAMemberThatHasLostTheMajorityCannotEvictIt(t *testing.T) {
	for _, leaderHasLostIt := range []bool{false, true} {
		m := New(1, 5)
		m.own = Value{OK: true}
		m.turn.reports = map[int]Message{0: {Value: Value{OK: true, Gone: []int{2, 3, 4}}}}
		for rank := 2; rank < 5; rank++ {
			m.turn.reports[rank] = Message{Value: Value{OK: true, Gone: []int{0}}}
		}
		if leaderHasLostIt {
			m.lose(0, suspected)
		}
		if got := m.choose(); !slices.Equal(got.Gone, []int{0}) {
			t.Errorf("the leader would go on without %v, want only rank 0", got.Gone)
		}
	}
}
