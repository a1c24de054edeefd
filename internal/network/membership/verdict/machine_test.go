package verdict

import (
	"errors"
	"flag"
	"fmt"
	"math/rand/v2"
	"reflect"
	"slices"
	"testing"

	"github.com/troupe/troupe/faults"
	"github.com/troupe/troupe/internal/codec"
)

var schedules = flag.Int("schedules", 1000, "how many random schedules to run")

// process is a Machine with the driver that it needs, and the truth about it.
type process struct {
	*Machine
	dead     bool
	slow     bool
	silent   []int      // ticks since each other process was in touch
	gaveUp   []bool     // on each other process
	sent     []uint64   // the version that each has been sent
	queues   [][]Gossip // to each
	expelled []int
	noQuorum bool
}

// group is a world in which nothing happens unless a test says so.
type group struct {
	t         *testing.T
	processes []*process
	cut       map[[2]int]bool
	everCut   map[int]bool
	views     map[uint64]map[int]View // by epoch, and by who holds it
}

func newGroup(t *testing.T, ranks ...int) *group {
	g := &group{t: t, cut: map[[2]int]bool{}, everCut: map[int]bool{}, views: map[uint64]map[int]View{}}
	for self, n := 0, len(ranks); self < n; self++ {
		g.processes = append(g.processes, &process{
			Machine: New(self, ranks), silent: make([]int, n), gaveUp: make([]bool, n), sent: make([]uint64, n), queues: make([][]Gossip, n),
		})
	}
	return g
}

func (g *group) separate(some, others []int, cut bool) {
	for _, a := range some {
		for _, b := range others {
			if a != b {
				g.cut[[2]int{a, b}], g.cut[[2]int{b, a}] = cut, cut
				g.everCut[a], g.everCut[b] = true, true
			}
		}
	}
}

func (g *group) inTouch(a, b int) bool {
	return !g.cut[[2]int{a, b}] && !g.processes[a].gaveUp[b] && !g.processes[b].gaveUp[a]
}

// acted does a driver's work after an event.
func (g *group) acted(self int) {
	p := g.processes[self]
	for to := range g.processes {
		if to != self && p.sent[to] != p.Version() {
			p.queues[to], p.sent[to] = append(p.queues[to], p.Gossip(p.sent[to])), p.Version()
		}
	}
	for _, outcome := range p.Outcomes() {
		p.noQuorum = p.noQuorum || outcome.NoQuorum
		if e := outcome.Expelled; e != nil {
			p.expelled, p.gaveUp[e.Process] = append(p.expelled, e.Process), true
		}
		for _, other := range outcome.Unreachable {
			p.gaveUp[other] = true
		}
	}
	holders := g.views[p.view.Epoch]
	if holders == nil {
		holders = map[int]View{}
		g.views[p.view.Epoch] = holders
	}
	for other, view := range holders {
		if !g.processes[other].dead && !reflect.DeepEqual(view, p.view) {
			g.t.Fatalf("process %d holds %+v, and %d holds %+v", self, p.view, other, view)
		}
	}
	holders[self] = p.view
}

// deliver passes one piece of gossip, if it can. A last word gets through although its sender has given the receiver up.
func (g *group) deliver(from, to int) bool {
	sender, receiver := g.processes[from], g.processes[to]
	if len(sender.queues[to]) == 0 || receiver.dead || receiver.gaveUp[from] || g.cut[[2]int{from, to}] {
		return false
	}
	gossip := sender.queues[to][0]
	sender.queues[to] = sender.queues[to][1:]
	if err := receiver.Receive(from, gossip); err != nil {
		g.t.Fatal(err)
	}
	g.acted(to)
	return true
}

func (g *group) settle() {
	for busy := true; busy; {
		busy = false
		for from := range g.processes {
			for to := range g.processes {
				busy = g.deliver(from, to) || busy
			}
		}
	}
}

func (g *group) tick(self int) {
	p := g.processes[self]
	if p.dead {
		return
	}
	var suspects []Suspicion
	for other, theirs := range g.processes {
		p.silent[other]++
		if !theirs.dead && g.inTouch(self, other) {
			p.silent[other] = 0
		}
		switch {
		case other == self || !p.Judges(other):
		case p.gaveUp[other]:
			suspects = append(suspects, Suspicion{other, Cut})
		case p.silent[other] > TicksPerTimeout:
			suspects = append(suspects, Suspicion{other, Overdue})
		case p.silent[other] > TicksPerTimeout/2:
			suspects = append(suspects, Suspicion{other, Late})
		}
	}
	p.Suspect(suspects, p.reports[self].Trouble, p.slow)
	p.Tick()
	g.acted(self)
}

// pass lets ticks go by on a network that is quick wherever it isn't cut.
func (g *group) pass(ticks int) {
	for range ticks {
		for self := range g.processes {
			g.tick(self)
			g.settle()
		}
	}
}

func (g *group) confirm(self, dead int) {
	if p := g.processes[self]; !p.dead && !p.gaveUp[dead] {
		p.Ended(dead, 0)
		g.acted(self)
	}
}

func (g *group) kill(victims ...int) {
	for _, victim := range victims {
		g.processes[victim].dead = true
	}
	for self := range g.processes {
		for _, victim := range victims {
			g.confirm(self, victim)
		}
	}
}

// standing lists the living processes that still have a quorum, and checks that they agree on that.
func (g *group) standing() (in []int) {
	for self, p := range g.processes {
		if !p.dead && !p.stopped {
			in = append(in, self)
		}
	}
	for _, self := range in {
		for other, theirs := range g.processes {
			// One that has stopped voting is expelled only once some pair is broken.
			lingers := !theirs.dead && g.inTouch(self, other)
			if isIn := g.processes[self].isIn(other); isIn != slices.Contains(in, other) && (!isIn || !lingers) {
				g.t.Fatalf("%v have a quorum, but %d holds %+v", in, self, g.processes[self].view)
			}
		}
	}
	return in
}

func TestWhoStaysAfterOneFault(t *testing.T) {
	for name, c := range map[string]struct {
		ranks       []int
		fault       func(*group)
		stay        []int
		lostQuorums int
	}{
		"a partition":              {[]int{1, 1, 1, 1, 1}, func(g *group) { g.separate([]int{0, 1}, []int{2, 3, 4}, true) }, []int{2, 3, 4}, 2},
		"ranks count":              {[]int{4, 1, 1, 1}, func(g *group) { g.separate([]int{0}, []int{1, 2, 3}, true) }, []int{0}, 3},
		"halves":                   {[]int{1, 1, 1, 1}, func(g *group) { g.separate([]int{0, 1}, []int{2, 3}, true) }, nil, 4},
		"one in most pairs":        {[]int{1, 1, 1, 1, 1}, func(g *group) { g.separate([]int{1}, []int{2, 3, 4}, true) }, []int{0, 2, 3, 4}, 0},
		"a tie":                    {[]int{1, 1, 1}, func(g *group) { g.separate([]int{0}, []int{1}, true) }, []int{0, 2}, 0},
		"the quorum's sole holder": {[]int{1, 1, 5}, func(g *group) { g.separate([]int{2}, []int{0}, true) }, []int{1, 2}, 0},
		"two sides, and a process in touch with both": {[]int{1, 1, 1, 1, 3, 3, 1}, func(g *group) {
			g.separate([]int{0, 1, 2, 3}, []int{4, 5}, true)
		}, []int{4, 5, 6}, 0},
		"one that admits to trouble": {[]int{1, 1, 1}, func(g *group) {
			g.processes[0].Suspect(nil, "has run out of descriptors", false)
			g.separate([]int{0}, []int{1}, true)
		}, []int{1, 2}, 0},
		"most die": {[]int{1, 1, 1, 1, 1}, func(g *group) { g.kill(0, 1, 2) }, []int{3, 4}, 0},
		"half are left, and one is dead": {[]int{1, 1, 1, 1}, func(g *group) {
			g.kill(0)
			g.separate([]int{1}, []int{2, 3}, true)
		}, []int{2, 3}, 1},
		"the dead no longer count": {[]int{1, 1, 1, 1, 1}, func(g *group) {
			g.kill(0, 1)
			g.pass(1)
			g.separate([]int{2}, []int{3, 4}, true)
		}, []int{3, 4}, 1},
		"a brief outage": {[]int{1, 1, 1}, func(g *group) {
			g.separate([]int{0, 1, 2}, []int{0, 1, 2}, true)
			g.pass(TicksPerTimeout)
			g.separate([]int{0, 1, 2}, []int{0, 1, 2}, false)
		}, []int{0, 1, 2}, 0},
	} {
		t.Run(name, func(t *testing.T) {
			g := newGroup(t, c.ranks...)
			c.fault(g)
			g.pass(2 * TicksPerTimeout)
			lost := 0
			for _, p := range g.processes {
				if p.noQuorum {
					lost++
				}
			}
			if stay := g.standing(); !slices.Equal(stay, c.stay) || lost != c.lostQuorums {
				t.Errorf("%v stay and %d have lost the quorum, want %v and %d", stay, lost, c.stay, c.lostQuorums)
			}
		})
	}
}

// Gossip is held back for any time, so ballots duel and verdicts race with deaths.
func TestRandomSchedules(t *testing.T) {
	expulsions := 0
	count := uint64(*schedules)
	if testing.Short() {
		count /= 10
	}
	for seed := range count {
		random := rand.New(rand.NewPCG(seed, 0))
		ranks := make([]int, 2+random.IntN(6))
		for i := range ranks {
			ranks[i] = 1 + random.IntN(1+random.IntN(4))
		}
		g, pick := newGroup(t, ranks...), func() int { return random.IntN(len(ranks)) }
		faultOdds, tickOdds := 50+random.IntN(400), 2+random.IntN(12)
		for range 1500 {
			switch a, b := pick(), pick(); {
			case random.IntN(faultOdds) == 0 && random.IntN(4) == 0:
				g.processes[a].dead = true
			case random.IntN(faultOdds) == 0:
				order, split := random.Perm(len(ranks)), pick()
				g.separate(order[:split], order[split:][:1+random.IntN(len(ranks)-split)], random.IntN(4) > 0)
			case random.IntN(faultOdds) == 0:
				g.processes[a].slow = !g.processes[a].slow
			case random.IntN(tickOdds) == 0:
				g.tick(a)
			case g.processes[b].dead && random.IntN(8) == 0:
				g.confirm(a, b)
			default:
				g.deliver(a, b)
			}
		}
		g.pass(6*TicksPerTimeout + slowTicks)
		t.Run(fmt.Sprint(seed), func(t *testing.T) {
			g.t = t
			in := g.standing()
			for _, a := range in {
				expulsions += len(g.processes[a].expelled)
				if i := slices.IndexFunc(in, func(b int) bool { return !g.inTouch(a, b) && a != b }); i >= 0 {
					t.Errorf("%d and %d both stay, although they are out of touch", a, in[i])
				}
			}
		})
	}
	if expulsions == 0 {
		t.Error("no schedule expelled anybody")
	}
}

func FuzzGossip(f *testing.F) {
	sender := New(1, []int{1, 2, 3})
	sender.Suspect([]Suspicion{{2, Cut}}, "trouble", true)
	for _, g := range []Gossip{sender.Gossip(0), {View: &View{Epoch: 1, Ranks: []int{1, 2, 0}, Expelled: []Expulsion{{Process: 2}}}}} {
		encoded, _ := codec.Marshal(g)
		f.Add(encoded)
	}
	f.Fuzz(func(t *testing.T, encoded []byte) {
		gossip, err := codec.Unmarshal[Gossip](encoded)
		if err != nil {
			return
		}
		m := New(0, []int{1, 2, 3})
		if err := m.Receive(1, gossip); err != nil && (!errors.Is(err, faults.ErrMismatch) || m.Version() != 1) {
			t.Fatalf("got %v at version %d", err, m.Version())
		}
		for range 2 * TicksPerTimeout {
			m.Tick()
		}
	})
}

func TestNobodyPaysForTheFreezeOfAProcessThatTheQuorumNeeds(t *testing.T) {
	g := newGroup(t, 1, 2, 3)
	g.separate([]int{2}, []int{0, 1}, true)
	for range TicksPerTimeout + 2 {
		g.tick(0)
		g.tick(1)
		g.settle()
	}
	g.processes[2].Suspect(nil, "was held up", false)
	g.separate([]int{2}, []int{0}, false)
	g.settle()
	g.pass(settleTicks) // one link takes longer to come back
	g.separate([]int{2}, []int{1}, false)
	g.pass(3 * TicksPerTimeout)
	if in := g.standing(); len(in) != 3 {
		t.Errorf("only %v are left", in)
	}
}

func TestAVerdictOnAPairWaitsForASlowNetworkButNotForEver(t *testing.T) {
	g := newGroup(t, 1, 1, 1)
	g.processes[2].slow = true
	g.separate([]int{0}, []int{1}, true)
	g.pass(TicksPerTimeout + slowTicks)
	if in := g.standing(); len(in) != 3 {
		t.Errorf("only %v are left already", in)
	}
	g.pass(TicksPerTimeout)
	if in := g.standing(); !slices.Equal(in, []int{0, 2}) {
		t.Errorf("%v are left", in)
	}
}
