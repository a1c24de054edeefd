package message

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"slices"
	"testing"

	"github.com/troupe/troupe/faults"
	"github.com/troupe/troupe/internal/engine/p2p/match"
	"github.com/troupe/troupe/internal/network/wire"
)

// call is a send or a receive, with what a naive matcher says of it.
type call struct {
	rank, peer int
	tag        int64
	sends      bool
	buffer     []byte
	mode       Mode
	op         *Op // until it is done
	expire     context.CancelFunc

	content   []byte // what is sent, or what was received
	eager     bool
	id        int64
	cancelled bool
	match     *call

	ends   int
	err    error
	source int
	gotTag int64
}

type trial struct {
	t      *testing.T
	seed   uint64
	random *rand.Rand
	ranks  []*testRank
	calls  []*call
	dead   int // a rank, or -1
	seen   map[string]int

	// The naive matcher.
	travelling map[[2]int][]*call
	unexpected [3][]*call
	lastQueued [3][3]*call // by receiver and sender
	posted     [3][]*call
	knowsLoss  [3]bool
}

func TestRandomInterleavingsAgreeWithANaiveMatcher(t *testing.T) {
	seen := map[string]int{}
	for seed := range uint64(1500) {
		r := &trial{t: t, seed: seed, random: rand.New(rand.NewPCG(seed, 0)), dead: -1, seen: seen, travelling: map[[2]int][]*call{}}
		r.run(2+r.random.IntN(2), reach(seed)%reaches)
	}
	for _, outcome := range []string{"eager", "starved", "offered", "truncated", "withdrawn", "cancelled too late", "lost while landing"} {
		if seen[outcome] == 0 {
			t.Errorf("no trial had the outcome %q: %v", outcome, seen)
		}
	}
}

func (r *trial) expect(holds bool, format string, parts ...any) {
	if !holds {
		r.t.Fatalf("seed %d: %s", r.seed, fmt.Sprintf(format, parts...))
	}
}

func (r *trial) run(size int, reach reach) {
	for rank := range size {
		r.ranks = append(r.ranks, newTestRank(rank, size, reach))
		for _, link := range r.ranks[rank].links {
			link.pull = r.pull
		}
	}
	// Ranks that lend buffers share a process, so they never vanish.
	mortal, deliveries := reach != byLoan && r.random.IntN(2) == 0, 4+r.random.IntN(30)
	for range 300 {
		rank, peer := r.random.IntN(size), r.random.IntN(size)
		switch action := r.random.IntN(9 + deliveries); {
		case rank == r.dead:
		case action < 4:
			r.send(rank, peer)
		case action < 8:
			r.receive(rank, peer)
		case action == 8 && len(r.calls) > 0:
			r.cancel(r.calls[max(0, len(r.calls)-1-r.random.IntN(10))])
		case mortal && r.dead < 0 && r.random.IntN(100) == 0:
			r.kill(rank)
		default:
			r.deliver(peer, rank)
		}
	}
	r.drain()
	for _, c := range r.calls {
		r.expect(c.op == nil || c.rank == r.dead || c.match == nil && (c.peer != r.dead || c.peer < 0), "%+v is stuck", c)
		c.expire = nil
		r.cancel(c)
	}
	r.drain()
	r.verify()
}

func (r *trial) start(c *call) *Op {
	c.op = r.ranks[c.rank].op(c.peer, c.tag, c.buffer, c.mode)
	c.op.Owner, c.op.Note = r, len(r.calls)
	r.calls = append(r.calls, c)
	return c.op
}

// Completed reuses the buffer and the operation at once, as a caller may.
func (r *trial) Completed(op *Op) {
	c := r.calls[op.Note]
	c.op, c.err, c.source, c.gotTag = nil, op.Err, op.Source, op.Tag
	c.ends++
	if !c.sends {
		c.content = bytes.Clone(op.Data[:op.Bytes])
	}
	clear(c.buffer)
	r.ranks[c.rank].Release(op)
}

func (r *trial) send(rank, peer int) {
	c := &call{rank: rank, peer: peer, tag: r.random.Int64N(3), sends: true, content: make([]byte, r.random.IntN(1+1000>>r.random.IntN(11)))}
	for i := range c.content {
		c.content[i] = byte(1 + r.random.IntN(255))
	}
	if c.buffer = bytes.Clone(c.content); r.random.IntN(8) == 0 {
		c.mode = Synchronous
	}
	op := r.start(c)
	if c.eager = r.ranks[rank].send(op); c.eager {
		r.Completed(op)
	} else {
		c.id = op.id
	}
	r.travelling[[2]int{rank, peer}] = append(r.travelling[[2]int{rank, peer}], c)
	r.ranks[rank].Report()

	held := 0
	for _, other := range slices.Concat(r.travelling[[2]int{rank, peer}], r.unexpected[peer]) {
		if other.rank == rank && other.eager {
			held += len(other.content) + envelopeCost
		}
	}
	r.expect(held <= r.ranks[rank].settings.Credit, "%d bytes are unreceived, which is beyond the credit", held)
	r.expect(!c.eager || c.mode == Standard && len(c.content) <= eagerLimit, "%+v went eagerly", c)
}

func (c *call) accepts(send *call) bool {
	return (c.peer == match.Any || c.peer == send.rank) && (c.tag == match.Any || c.tag == send.tag)
}

// pair matches c with the first in the queue that fits it, and reports whether there was one.
func pair(c *call, queue *[]*call, fits func(*call) bool) bool {
	i := slices.IndexFunc(*queue, fits)
	if i >= 0 {
		c.match, (*queue)[i].match = (*queue)[i], c
		*queue = slices.Delete(*queue, i, i+1)
	}
	return i >= 0
}

func (r *trial) receive(rank, peer int) {
	c := &call{rank: rank, peer: peer, tag: r.random.Int64N(4) - 1, buffer: make([]byte, 1000>>r.random.IntN(4))}
	if r.random.IntN(3) == 0 {
		c.peer = match.Any
	}
	if r.random.IntN(5) == 0 {
		c.mode, c.buffer = Allocate, nil
	}
	op := r.start(c)
	if r.random.IntN(2) == 0 {
		op.Ctx, c.expire = context.WithCancel(context.Background())
	}
	if !pair(c, &r.unexpected[rank], c.accepts) {
		r.posted[rank] = append(r.posted[rank], c)
	}
	r.ranks[rank].Receive(op)
	r.ranks[rank].Report()
}

func (r *trial) cancel(c *call) {
	if c.op == nil || c.rank == r.dead {
		return
	}
	c.cancelled = true
	r.posted[c.rank] = slices.DeleteFunc(r.posted[c.rank], func(other *call) bool { return other == c })
	if c.expire != nil {
		c.expire()
		return
	}
	r.ranks[c.rank].Cancel(c.op, context.Canceled)
	r.ranks[c.rank].Report()
}

func (r *trial) pull(to []byte, address uint64) bool {
	for _, c := range r.calls {
		if offset := address - wire.Address(c.buffer); offset < uint64(len(c.buffer)) {
			return c.rank != r.dead && r.random.IntN(4) > 0 && copy(to, c.buffer[offset:]) == len(to)
		}
	}
	return false
}

// kill loses a rank, and the last of its frames.
func (r *trial) kill(rank int) {
	r.dead = rank
	for _, link := range r.ranks[rank].links {
		link.frames = link.frames[:r.random.IntN(len(link.frames)+1)]
	}
}

// deliver hands over the next frame or the news of a loss, and reports whether there was one.
func (r *trial) deliver(from, to int) bool {
	frames := r.ranks[from].links[to].frames
	switch {
	case to == r.dead, len(frames) == 0 && (from != r.dead || r.knowsLoss[to]):
		return false
	case len(frames) == 0:
		r.knowsLoss[to] = true
		r.unexpected[to] = slices.DeleteFunc(r.unexpected[to], func(c *call) bool { return c == r.lastQueued[to][from] && !c.eager })
		r.ranks[to].Lose(r.ranks[to].partners[from].Peer, faults.ErrProcFailed)
		r.ranks[to].Report()
		return true
	case frames[0].Kind == wire.Eager || frames[0].Kind == wire.Offer:
		route := [2]int{from, to}
		send := r.travelling[route][0]
		r.travelling[route] = r.travelling[route][1:]
		if !pair(send, &r.posted[to], func(c *call) bool { return c.accepts(send) }) {
			r.unexpected[to], r.lastQueued[to][from] = append(r.unexpected[to], send), send
		}
	case frames[0].Kind == wire.Withdraw:
		r.unexpected[to] = slices.DeleteFunc(r.unexpected[to], func(c *call) bool { return c.rank == from && c.id == frames[0].Tag })
	}
	err := r.ranks[to].takeFrom(r.ranks[from])
	r.expect(err == nil, "%v", err)
	r.expect(r.ranks[to].Counters.Unexpected == len(r.unexpected[to]), "rank %d holds %+v, not %d", to, r.ranks[to].Counters, len(r.unexpected[to]))
	return true
}

func (r *trial) drain() {
	for moved := true; moved; {
		moved = false
		for route := range len(r.ranks) * len(r.ranks) {
			moved = r.deliver(route/len(r.ranks), route%len(r.ranks)) || moved
		}
	}
}

func (r *trial) verify() {
	for _, c := range r.calls {
		if c.rank != r.dead {
			r.expect(c.ends == 1, "%+v ended %d times", c, c.ends)
			r.expect(bytes.Count(c.buffer, []byte{0}) == len(c.buffer), "the buffer of %+v was written after its end", c)
			r.seen[r.outcome(c)]++
		}
	}
	for rank, engine := range r.ranks {
		engine.context.watchers = nil
		if rank != r.dead {
			engine.Close(&engine.context)
			counters := engine.Counters
			r.expect(counters.Pending == 0 && counters.Unexpected == 0 && counters.UnexpectedBytes == 0, "rank %d is left with %+v", rank, counters)
		}
	}
	r.unexpected = [3][]*call{}
	r.drain()
	for from, sender := range r.ranks {
		for to, receiver := range r.ranks {
			spent, owed := sender.partners[to].Peer.spent, receiver.partners[from].Peer.owed
			r.expect(spent == owed || from == r.dead || to == r.dead, "rank %d has spent %d, but rank %d owes %d", from, spent, to, owed)
		}
	}
}

// outcome checks how a call ended, and names it.
func (r *trial) outcome(c *call) string {
	switch send := c.match; {
	case errors.Is(c.err, context.Canceled):
		r.expect(c.cancelled && c.match == nil, "%+v ended with its context, but was matched or never cancelled", c)
		if c.sends {
			return "withdrawn"
		}
		return "cancelled"
	case errors.Is(c.err, faults.ErrProcFailed) && (c.sends || send == nil):
		r.expect(r.dead >= 0 && c.peer == r.dead, "%+v blames a living rank", c)
		return "lost"
	case errors.Is(c.err, faults.ErrProcFailed):
		r.expect(send.rank == r.dead && !send.eager, "%+v failed, though %+v could be received", c, send)
		return "lost while landing"
	case c.sends:
		r.expect(c.err == nil && (c.eager || c.match != nil), "%+v ended unmatched, or with an error", c)
		switch {
		case c.eager:
			return "eager"
		case c.cancelled:
			return "cancelled too late"
		case c.mode == Standard && len(c.content) <= eagerLimit:
			return "starved"
		}
		return "offered"
	}
	send := c.match
	r.expect(send != nil && c.source == send.rank && c.gotTag == send.tag, "%+v should have met %+v", c, send)
	if c.mode != Allocate && len(send.content) > len(c.buffer) {
		r.expect(errors.Is(c.err, faults.ErrTruncated), "%+v is too short for %+v", c, send)
		return "truncated"
	}
	r.expect(c.err == nil && bytes.Equal(c.content, send.content), "%+v should have got %+v", c, send)
	return "received"
}

func (c *call) String() string {
	if c == nil {
		return "nothing"
	}
	kind := map[bool]string{false: "receive from", true: "send to"}[c.sends]
	return fmt.Sprintf("rank %d's %s %d (tag %d, %d bytes, error %v)", c.rank, kind, c.peer, c.tag, len(c.buffer), c.err)
}
