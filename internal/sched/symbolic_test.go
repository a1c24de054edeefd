package sched

import (
	"errors"
	"fmt"
	"math/bits"
)

// rankSet holds up to 128 ranks.
type rankSet [2]uint64

func onlyRank(rank int) (s rankSet) {
	s[rank/64] = 1 << (rank % 64)
	return s
}

func (s rankSet) with(t rankSet) rankSet { return rankSet{s[0] | t[0], s[1] | t[1]} }
func (s rankSet) meets(t rankSet) bool   { return s[0]&t[0]|s[1]&t[1] != 0 }

func (s rankSet) weight() int32 { return int32(bits.OnesCount64(s[0]) + bits.OnesCount64(s[1])) }

func ranksBelow(end int) (s rankSet) {
	for rank := range end {
		s = s.with(onlyRank(rank))
	}
	return s
}

// term stands for one element: the reduction of element index of some ranks' input.
// The zero term is memory that nothing has filled.
type term struct {
	ranks       rankSet
	tree        uint64 // a hash of the operands' order and grouping
	index       int32
	first, last uint8
	shuffled    bool // not in rank order
	regrouped   bool // not a left fold
}

func input(rank, index int) term {
	return term{ranks: onlyRank(rank), tree: uint64(rank), index: int32(index), first: uint8(rank), last: uint8(rank)}
}

func (a term) op(b term) term {
	tree := (a.tree+1)*0x9e3779b97f4a7c15 ^ (b.tree+1)*0xc2b2ae3d27d4eb4f
	return term{
		ranks: a.ranks.with(b.ranks), tree: tree ^ tree>>29, index: a.index, first: a.first, last: b.last,
		shuffled:  a.shuffled || b.shuffled || a.last+1 != b.first,
		regrouped: a.regrouped || b.first != b.last,
	}
}

type cell struct {
	term
	sends    int32 // unfinished sends that read it
	incoming bool
	readOnly bool
	earlier  term // what it first held, if it is in Dst and has been filled again
}

// symbolicRank runs a schedule on terms, with sends that wait for their receives.
type symbolicRank struct {
	call     Call
	schedule Schedule
	memory   [3][]cell
	next     int
	started  []*posting
	loans    int  // parts that it has lent, and that are yet to be read
	waiting  bool // in a Wait
	heard    rankSet
	clock    Cost
}

// posting is one side of a transfer.
type posting struct {
	cells []cell
	sends bool
	peer  int
	// These are as of the Wait that follows it.
	heard rankSet
	start Cost
	load  int // bytes that its rank moves in the same direction in this round
	match *posting
}

type symbolicWorld struct {
	ranks     []symbolicRank
	unmatched map[[2]int][]*posting // by sender and receiver
	posts     map[[2]int][]symbolicPost
	transfers int
	widest    int // the most transfers between two Waits
}

// run builds and runs every rank's schedule. Ranks for which inPlace holds pass one buffer.
func (w *symbolicWorld) run(row *Algorithm, call Call, inPlace func(rank int) bool) error {
	w.ranks = append(w.ranks[:cap(w.ranks)], make([]symbolicRank, max(call.Size-cap(w.ranks), 0))...)[:call.Size]
	w.unmatched, w.transfers, w.widest = map[[2]int][]*posting{}, 0, 0
	w.posts = map[[2]int][]symbolicPost{}
	for rank := range w.ranks {
		call.Rank, call.InPlace = rank, inPlace(rank)
		w.ranks[rank].prepare(row, call)
	}
	for moved := true; moved; {
		moved = false
		for rank := range w.ranks {
			r := &w.ranks[rank]
			for r.next <= len(r.schedule.Steps) && r.finishWait() {
				before := r.next
				if err := w.runToWait(r); err != nil {
					return fmt.Errorf("rank %d, step %d: %w", rank, r.next, err)
				}
				if r.next == before {
					break
				}
				moved = true
			}
		}
	}
	for rank := range w.ranks {
		if r := &w.ranks[rank]; r.next <= len(r.schedule.Steps) || !r.finishWait() {
			return fmt.Errorf("rank %d waits for ever at step %d", rank, r.next)
		}
	}
	for pair, posts := range w.posts {
		if len(posts) > 0 {
			return fmt.Errorf("rank %d doesn't read a post of rank %d", pair[1], pair[0])
		}
	}
	return nil
}

func (r *symbolicRank) prepare(row *Algorithm, call Call) {
	r.call, r.next, r.started, r.heard, r.clock = call, 0, r.started[:0], onlyRank(call.Rank), Cost{}
	r.loans, r.waiting = 0, false
	row.Build(&r.call, &r.schedule)
	srcLen, dstLen := call.Lens()
	for buffer, length := range [3]int{srcLen, dstLen, r.schedule.Scratch} {
		r.memory[buffer] = append(r.memory[buffer][:0], make([]cell, length)...)
	}
	given := r.cellsOf(Src)
	if call.Kind == Bcast && call.Rank == call.Root {
		given = r.memory[Dst]
	} else if r.sharesMemory() && (call.Kind == Allgather || call.Kind == Gather) {
		given = given[call.Rank*call.Count:][:call.Count]
	}
	for i := range given {
		given[i] = cell{term: input(call.Rank, i), readOnly: !r.sharesMemory()}
	}
	if call.Kind == Exscan && call.Rank == 0 {
		for i := range r.memory[Dst] {
			r.memory[Dst][i].readOnly = true
		}
	}
}

func (r *symbolicRank) sharesMemory() bool { return r.call.InPlace && len(r.memory[Dst]) > 0 }

func (r *symbolicRank) memoryOf(buffer Buffer) Buffer {
	if buffer == Src && r.sharesMemory() {
		return Dst
	}
	return buffer
}

func (r *symbolicRank) cellsOf(buffer Buffer) []cell { return r.memory[r.memoryOf(buffer)] }

func (r *symbolicRank) access(s Span, writing bool) ([]cell, error) {
	cells := r.cellsOf(s.Buffer)
	if s.Offset < 0 || s.Len < 0 || s.Offset+s.Len > len(cells) {
		return nil, fmt.Errorf("%v is outside a buffer of %d", s, len(cells))
	}
	cells = cells[s.Offset : s.Offset+s.Len]
	for i := range cells {
		switch c := &cells[i]; {
		case c.incoming || writing && c.sends > 0:
			return nil, fmt.Errorf("%v is busy", s)
		case writing && c.readOnly:
			return nil, fmt.Errorf("%v may not be written", s)
		case !writing && c.ranks == rankSet{}:
			return nil, fmt.Errorf("%v is read before it is filled", s)
		case writing && s.Buffer == Dst && !r.call.InPlace && c.earlier == term{}:
			c.earlier = c.term
		}
	}
	return cells, nil
}

// operand is access for something that is read while to is written.
func (r *symbolicRank) operand(s, to Span) ([]cell, error) {
	overlaps := r.memoryOf(s.Buffer) == r.memoryOf(to.Buffer) && s.Offset < to.Offset+to.Len && to.Offset < s.Offset+s.Len
	if s.Len != to.Len || overlaps && s.Offset != to.Offset {
		return nil, fmt.Errorf("%v doesn't suit %v", s, to)
	}
	return r.access(s, false)
}

func (r *symbolicRank) compute(step *Step) error {
	to, toErr := r.access(step.To, true)
	from, fromErr := r.operand(step.From, step.To)
	if err := errors.Join(toErr, fromErr); err != nil {
		return err
	}
	if step.Action == Copy {
		for i := range to {
			to[i].term = from[i].term
		}
		return nil
	}
	with, err := r.operand(step.With, step.To)
	for i := range with {
		a, b := from[i].term, with[i].term
		if a.index != b.index || a.ranks.meets(b.ranks) {
			return fmt.Errorf("combines %+v with %+v", a, b)
		}
		if weights := [2]int32{a.ranks.weight(), b.ranks.weight()}; r.call.Weighted && weights != step.Weights {
			return fmt.Errorf("takes operands of weights %v for %v", weights, step.Weights)
		}
		to[i].term = a.op(b)
	}
	return err
}

func (r *symbolicRank) start(step *Step) (err error) {
	if step.Peer < 0 || step.Peer >= r.call.Size || step.Peer == r.call.Rank {
		return fmt.Errorf("%d is no peer", step.Peer)
	}
	p := &posting{sends: step.Action == Send, peer: step.Peer, heard: r.heard, start: r.clock}
	if p.sends {
		p.cells, err = r.access(step.From, false)
	} else {
		p.cells, err = r.access(step.To, true)
	}
	for i := range p.cells {
		if p.sends {
			p.cells[i].sends++
		} else {
			p.cells[i].incoming = true
		}
	}
	r.started = append(r.started, p)
	return err
}

// runToWait runs the steps up to the next Wait, and offers their transfers to the peers.
func (w *symbolicWorld) runToWait(r *symbolicRank) (err error) {
	for steps := r.schedule.Steps; r.next < len(steps) && steps[r.next].Action != Wait; r.next++ {
		switch step := &steps[r.next]; step.Action {
		case Send, Recv:
			err = r.start(step)
		case Post, Lend:
			err = w.post(r, step)
		case Read, Fold:
			if !w.hasPosts(r, step) {
				return nil
			}
			if step.Action == Read {
				err = w.read(r, step)
			} else {
				err = w.fold(r, step)
			}
		case Pack, Unpack:
			step.Pieces(func(to, from Span) { err = errors.Join(err, r.compute(&Step{Action: Copy, To: to, From: from})) })
		default:
			err = r.compute(step)
		}
		if err != nil {
			return err
		}
	}
	r.next++
	r.waiting = true
	w.widest = max(w.widest, len(r.started))
	var sent, received int
	for _, p := range r.started {
		if p.sends {
			sent += len(p.cells) * r.call.ElementBytes
		} else {
			received += len(p.cells) * r.call.ElementBytes
		}
	}
	for _, p := range r.started {
		pair := [2]int{p.peer, r.call.Rank}
		if p.load = received; p.sends {
			p.load, pair = sent, [2]int{r.call.Rank, p.peer}
		}
		if err := w.offer(pair, p); err != nil {
			return err
		}
	}
	return nil
}

func (w *symbolicWorld) offer(pair [2]int, p *posting) error {
	queue := w.unmatched[pair]
	if len(queue) == 0 || queue[0].sends == p.sends {
		w.unmatched[pair] = append(queue, p)
		return nil
	}
	send, recv := queue[0], p
	if w.unmatched[pair] = queue[1:]; p.sends {
		send, recv = recv, send
	}
	if len(send.cells) != len(recv.cells) {
		return fmt.Errorf("rank %d sends %d elements, and rank %d expects %d", pair[0], len(send.cells), pair[1], len(recv.cells))
	}
	for i := range send.cells {
		recv.cells[i].term = send.cells[i].term
	}
	send.match, recv.match = recv, send
	w.transfers++
	return nil
}

// finishWait reports whether all started transfers are done, and frees their spans if so.
func (r *symbolicRank) finishWait() bool {
	if !r.waiting || r.loans > 0 {
		return !r.waiting
	}
	for _, p := range r.started {
		if p.match == nil {
			return false
		}
	}
	for _, p := range r.started {
		end := later(p.start, p.match.start).plus(Cost{1, max(p.load, p.match.load)})
		r.clock = later(r.clock, end)
		if !p.sends { // a real send may end without a word from its receiver
			r.heard = r.heard.with(p.match.heard)
		}
		for i := range p.cells {
			p.cells[i].sends, p.cells[i].incoming = 0, false
		}
	}
	r.started, r.waiting = r.started[:0], false
	return true
}

func later(a, b Cost) Cost { return Cost{max(a.Rounds, b.Rounds), max(a.Bytes, b.Bytes)} }

func (w *symbolicWorld) cost() (cost Cost) {
	for rank := range w.ranks {
		cost = later(cost, w.ranks[rank].clock)
	}
	return cost
}
