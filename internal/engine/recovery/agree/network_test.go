package agree

import (
	"fmt"
	"slices"
)

// member is a Machine, and the truth about it.
type member struct {
	*Machine
	value          Value
	down, dropped  bool
	endedAt        int // the event that gave it its outcome
	diedAt         int
	knows          []standing // what it has been told of each member
	longestChainIn int        // of messages, each sent after the last arrived
}

type parcel struct {
	msg   Message
	chain int
}

// network is the world around the Machines. Nothing happens in it unless a test says so.
type network struct {
	members        []*member
	queues         map[[2]int][]parcel // by sender and receiver
	clock, sent    int
	falseSuspicion bool
	askedToGiveUp  bool
	logf           func(string, ...any)
}

func newNetwork(size int) *network {
	n := &network{queues: map[[2]int][]parcel{}, logf: func(string, ...any) {}}
	for rank := range size {
		n.members = append(n.members, &member{Machine: New(rank, size), knows: make([]standing, size)})
	}
	return n
}

func (n *network) post(from int, sends []Send) {
	n.clock++
	m := n.members[from]
	if m.outcome != Pending && m.endedAt == 0 {
		m.endedAt = n.clock
		n.logf("%d ends with outcome %d, %v", from, m.outcome, m.decision)
	}
	for _, s := range sends {
		link := [2]int{from, s.To}
		n.queues[link] = append(n.queues[link], parcel{s.Message, m.longestChainIn + 1})
		n.sent++
	}
}

func (n *network) start(rank int, v Value) {
	n.logf("%d starts with %v", rank, v)
	n.members[rank].value = v
	n.post(rank, n.members[rank].Start(v))
}

func (m *member) voted() bool { return m.started || m.GivingUp() }

func (n *network) giveUp(rank int) {
	n.logf("%d asks to give up", rank)
	// A quorum then goes on without the rest, as if it suspected them.
	n.askedToGiveUp, n.falseSuspicion = true, true
	n.post(rank, n.members[rank].GiveUp(Agree))
}

func (n *network) timeOut(rank int) {
	n.logf("%d times out", rank)
	for m, before := n.members[rank], n.members[rank].number; m.number == before && m.outcome == Pending; {
		n.post(rank, m.Tick(func(a, b int) bool { return a == b }))
	}
}

func (n *network) deliver(from, to int) {
	link, m := [2]int{from, to}, n.members[to]
	p := n.queues[link][0]
	if n.queues[link] = n.queues[link][1:]; len(n.queues[link]) == 0 {
		delete(n.queues, link)
	}
	if m.down || m.knows[from] != reachable {
		return
	}
	n.logf("%d gets from %d: kind %d in turn %d, %v, held %v", to, from, p.msg.Kind, p.msg.Turn, p.msg.Value, p.msg.Held)
	m.longestChainIn = max(m.longestChainIn, p.chain)
	if m.dropped {
		if reply, due := Forgotten(p.msg); due {
			n.post(to, []Send{{from, reply}})
		}
		return
	}
	sends, err := m.Receive(from, p.msg)
	if err != nil {
		panic(err)
	}
	n.post(to, sends)
}

func (n *network) kill(rank int) {
	n.logf("%d dies", rank)
	n.clock++
	n.members[rank].down, n.members[rank].diedAt = true, n.clock
}

func (n *network) report(to, about int, how standing) {
	n.logf("%d loses %d, standing %d", to, about, how)
	m := n.members[to]
	m.knows[about] = max(m.knows[about], how)
	n.falseSuspicion = n.falseSuspicion || !n.members[about].down
	switch {
	case m.dropped:
	case how == absent:
		n.post(to, m.Absent(about))
	default:
		n.post(to, m.Lost(about, how == dead))
	}
}

// settle delivers in waves, one message a link, until the links that open admits are empty.
func (n *network) settle(open func(from, to int) bool) {
	for {
		var links [][2]int
		for link := range n.queues {
			if open == nil || open(link[0], link[1]) {
				links = append(links, link)
			}
		}
		if len(links) == 0 {
			return
		}
		slices.SortFunc(links, func(a, b [2]int) int { return slices.Compare(a[:], b[:]) })
		for _, link := range links {
			n.deliver(link[0], link[1])
		}
	}
}

// verdict checks the package's guarantees, once nothing more can happen.
func (n *network) verdict() error {
	for rank, m := range n.members {
		if !m.down && m.outcome == Pending {
			return fmt.Errorf("%d hangs", rank)
		}
		if m.outcome != Decided {
			continue
		}
		if err := n.valid(m.decision); err != nil {
			return fmt.Errorf("%d decided %v, but %w", rank, m.decision, err)
		}
		for other, later := range n.members {
			if later.outcome != Decided || later.endedAt < m.endedAt || equal(m.decision, later.decision) {
				continue
			}
			if !n.falseSuspicion || !m.down || m.diedAt > later.endedAt || !n.halfDeadBy(later.endedAt) {
				return fmt.Errorf("%d decided %v and %d decided %v", rank, m.decision, other, later.decision)
			}
		}
	}
	return nil
}

func equal(a, b Value) bool {
	return a.OK == b.OK && a.GivenUp == b.GivenUp && slices.Equal(a.Gone, b.Gone)
}

func (n *network) halfDeadBy(clock int) bool {
	balance := 0
	for _, m := range n.members {
		if m.voted() && m.down && m.diedAt < clock {
			balance++
		} else if m.voted() {
			balance--
		}
	}
	return balance >= 0
}

func (n *network) valid(decision Value) error {
	if decision.GivenUp {
		if !n.askedToGiveUp || decision.Calls != Agree {
			return fmt.Errorf("nobody asked to give such a call up")
		}
		return nil
	}
	refused := false
	for rank, m := range n.members {
		refused = refused || m.started && !m.value.OK
		if slices.Contains(decision.Gone, rank) {
			if !m.down && !slices.ContainsFunc(n.members, func(o *member) bool { return o.knows[rank] != reachable || !o.reaches(rank) }) {
				return fmt.Errorf("nobody lost %d", rank)
			}
		} else if !m.started || !equal(decision, decision.merge(m.value)) {
			return fmt.Errorf("%d was not counted", rank)
		}
	}
	if !decision.OK && !refused {
		return fmt.Errorf("every flag was true")
	}
	return nil
}
