package agree

import (
	"flag"
	"fmt"
	"math"
	"math/rand/v2"
	"slices"
	"testing"
)

var (
	schedules = flag.Int("schedules", 5000, "how many random schedules to run")
	replay    = flag.Uint64("seed", 0, "replay this schedule alone, and log its events")
)

// schedule drives a network through random delays and faults.
type schedule struct {
	*network
	random *rand.Rand
	speed  [][]float64 // of each link's messages
	notice [][]float64 // how soon one member hears of another's loss
	cut    [][]bool
	// spared is a majority that no fault touches, and that must therefore decide.
	spared []bool

	faults                    int // still to come
	faultRate, leaveRate      float64
	partitions, forget, exact bool
	giveUps, timeOuts         int // still to come
}

// choice is an event that could happen next.
type choice struct {
	weight float64
	what   int
	a, b   int
}

const (
	starts = iota
	arrives
	suspects
	confirms
)

func newSchedule(seed uint64) *schedule {
	r := rand.New(rand.NewPCG(seed, 0))
	size := 1 + r.IntN(7)
	if r.IntN(10) == 0 {
		size = 8 + r.IntN(16)
	}
	s := &schedule{
		network: newNetwork(size), random: r, spared: make([]bool, size),
		faults: r.IntN(2*size + 1), faultRate: math.Pow(2, -1-4*r.Float64()), leaveRate: float64(r.IntN(3)) / 2,
		partitions: r.IntN(4) > 0,
	}
	if r.IntN(2) == 0 {
		s.giveUps, s.timeOuts = 1+r.IntN(size), r.IntN(2*size)
	}
	s.exact = !s.partitions && r.IntN(2) == 0
	if s.partitions && r.IntN(4) == 0 {
		for _, rank := range r.Perm(size)[:size/2+1] {
			s.spared[rank] = true
		}
	} else {
		s.forget = s.partitions && r.IntN(8) == 0
	}
	// Speeds spread over orders of magnitude leave some events pending for a whole run.
	spread := 16 * r.Float64()
	for range size {
		speed, notice := make([]float64, size), make([]float64, size)
		for i := range size {
			speed[i], notice[i] = math.Exp(-spread*r.Float64()), math.Exp(-spread*r.Float64())
		}
		s.speed, s.notice, s.cut = append(s.speed, speed), append(s.notice, notice), append(s.cut, make([]bool, size))
	}
	return s
}

func (s *schedule) choices(list []choice) []choice {
	for a, m := range s.members {
		if m.down {
			continue
		}
		if !m.started && m.outcome == Pending {
			list = append(list, choice{s.speed[a][a], starts, a, a})
		}
		for b, other := range s.members {
			if len(s.queues[[2]int{b, a}]) > 0 && !s.cut[a][b] {
				list = append(list, choice{s.speed[b][a], arrives, b, a})
			}
			if m.knows[b] == reachable && !s.exact && (other.down || s.cut[a][b] || other.knows[a] != reachable) {
				list = append(list, choice{s.notice[b][a], suspects, a, b})
			}
			if m.knows[b] < dead && other.down {
				list = append(list, choice{s.notice[a][b], confirms, a, b})
			}
		}
	}
	return list
}

func (s *schedule) run() error {
	var list []choice
	for range 100_000 {
		if s.faults > 0 && s.random.Float64() < s.faultRate {
			s.faults--
			s.fault()
		}
		s.hurry()
		if list = s.choices(list[:0]); len(list) == 0 {
			if s.timeOutOne() {
				continue
			}
			return s.check()
		}
		s.happen(s.pick(list))
	}
	return fmt.Errorf("it never ends")
}

// hurry has a member ask to give up, or time out too soon.
func (s *schedule) hurry() {
	rank := s.random.IntN(len(s.members))
	switch m := s.members[rank]; {
	case m.down || m.dropped || s.random.Float64() >= s.faultRate:
	case s.giveUps > 0:
		s.giveUps--
		s.giveUp(rank)
	case s.timeOuts > 0 && m.GivingUp():
		s.timeOuts--
		s.timeOut(rank)
	}
}

// timeOutOne lets time pass once nothing else can happen, and reports whether any member was waiting for that.
func (s *schedule) timeOutOne() bool {
	for _, rank := range s.random.Perm(len(s.members)) {
		if m := s.members[rank]; !m.down && m.outcome == Pending && m.GivingUp() {
			s.timeOut(rank)
			return true
		}
	}
	return false
}

func (s *schedule) pick(list []choice) choice {
	total := 0.0
	for _, c := range list {
		total += c.weight
	}
	point := total * s.random.Float64()
	for _, c := range list {
		if point -= c.weight; point < 0 {
			return c
		}
	}
	return list[0]
}

func (s *schedule) happen(c choice) {
	switch c.what {
	case starts:
		v := Value{OK: s.random.IntN(2*len(s.members)) > 0}
		for rank, how := range s.members[c.a].knows {
			if how != reachable {
				v.Gone = append(v.Gone, rank)
			}
		}
		s.start(c.a, v)
	case arrives:
		s.deliver(c.a, c.b)
	case suspects:
		s.report(c.a, c.b, suspected)
	case confirms:
		if !s.members[c.b].voted() && s.random.IntN(2) == 0 {
			s.report(c.a, c.b, absent)
		} else {
			s.report(c.a, c.b, dead)
		}
	}
	for rank, m := range s.members {
		if m.endedAt != s.clock || m.down {
			continue
		}
		if !s.spared[rank] && s.random.Float64() < s.leaveRate {
			s.die(rank)
		} else if m.outcome == NoQuorum || s.forget {
			m.dropped = s.random.IntN(2) == 0
			s.falseSuspicion = s.falseSuspicion || s.forget
		}
	}
}

// die may take with it the tail of what the member had sent.
func (s *schedule) die(rank int) {
	if s.spared[rank] || s.members[rank].down {
		return
	}
	s.kill(rank)
	for to := range s.members {
		if link := [2]int{rank, to}; s.random.IntN(2) == 0 {
			s.queues[link] = s.queues[link][:s.random.IntN(len(s.queues[link])+1)]
		}
	}
}

func (s *schedule) fault() {
	size := len(s.members)
	a, b := s.random.IntN(size), s.random.IntN(size)
	if s.random.IntN(2) == 0 { // aim at a leader
		a = max(s.members[a].leader(), root)
	}
	separable := func(a, b int) bool { return a != b && (!s.spared[a] || !s.spared[b]) }
	switch kind := s.random.IntN(8); {
	case !s.partitions || kind < 2:
		s.die(a)
	case kind == 2: // a whole side dies
		for rank, how := range s.members[a].knows {
			if how == reachable && s.random.IntN(4) > 0 {
				s.die(rank)
			}
		}
	case kind == 3:
		side := s.random.Uint64()
		for a := range size {
			for b := range size {
				s.cut[a][b] = s.cut[a][b] || side>>a&1 != side>>b&1 && separable(a, b)
			}
		}
	case separable(a, b) && !s.members[b].down:
		s.report(b, a, suspected)
	}
}

func (s *schedule) check() error {
	for rank, m := range s.members {
		if !m.down && m.outcome == NoQuorum && (s.exact || s.spared[rank]) {
			return fmt.Errorf("%d should have had a quorum", rank)
		}
	}
	return s.verdict()
}

func TestRandomSchedules(t *testing.T) {
	if *replay != 0 {
		s := newSchedule(*replay)
		s.logf = t.Logf
		if err := s.run(); err != nil {
			t.Fatal(err)
		}
		return
	}
	var outcomes [NoQuorum + 1]int
	count := uint64(*schedules)
	if testing.Short() {
		count /= 10
	}
	for seed := range count {
		s := newSchedule(seed + 1)
		if err := s.run(); err != nil {
			t.Fatalf("%v; replay with -run RandomSchedules -seed %d", err, seed+1)
		}
		for _, m := range s.members {
			outcomes[m.outcome]++
		}
	}
	t.Logf("%d members decided, %d had no quorum and %d died first", outcomes[Decided], outcomes[NoQuorum], outcomes[Pending])
}

func TestSeedReplaysItsRun(t *testing.T) {
	transcript := func(seed uint64) (lines []string) {
		s := newSchedule(seed)
		s.logf = func(format string, args ...any) { lines = append(lines, fmt.Sprintf(format, args...)) }
		if err := s.run(); err != nil {
			t.Error(err)
		}
		return lines
	}
	for seed := range uint64(50) {
		if !slices.Equal(transcript(seed+1), transcript(seed+1)) {
			t.Errorf("seed %d ran two ways", seed+1)
		}
	}
}
