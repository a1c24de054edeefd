package core

import (
	"context"
	"fmt"
	"maps"
	"slices"

	"github.com/troupe/troupe/faults"
	"github.com/troupe/troupe/internal/agree"
	"github.com/troupe/troupe/internal/codec"
	"github.com/troupe/troupe/internal/link"
	"github.com/troupe/troupe/internal/wire"
)

// votePieceBytes of a vote go in one frame, which the smallest ring has room for wherever its writer stands.
const votePieceBytes = 16 << 10

var errInStep = fmt.Errorf("%w: a step of Retry can't call Agree, Shrink or Retry on its own communicator", faults.ErrArgument)

// agreements runs a series of a communicator's agreements, one after another. One that its
// caller has stopped waiting for goes on, since the other members need it.
type agreements struct {
	comm    *Comm
	channel wire.Channel // tells its votes from those of the other series
	called  int64
	started int64
	queue   []*agreement // called and without an outcome; the first one is running
	decided *agreement   // the latest, which must go on answering
	early   []vote       // for those that have not started here
	losses  map[int]loss
	pieces  map[*link.Member][]byte // of the long votes that are arriving
}

type agreement struct {
	number  int64
	ok      bool
	call    *call // nil once its caller has left
	machine *agree.Machine
	value   agree.Value
}

type vote struct {
	number  int64
	from    *link.Member
	message agree.Message
}

type loss struct {
	confirmed  bool
	absentFrom int64 // the first agreement that the member never started, or 0 if that is unknown
}

// commit settles whether all members make a change, after a collective in which
// they compared their plans. failure is how that ended here.
//
// Its agreements are counted apart from the user's: a member that has failed
// earlier never makes this call, and its Agree must still meet the others'.
func (c *Comm) commit(ctx context.Context, op string, failure error) (agree.Value, error) {
	// If all was well here, every member has entered the call, so the wait ends by itself.
	ctx, cancel := context.WithCancel(context.WithoutCancel(ctx))
	defer cancel()
	if failure != nil {
		cancel() // others may wait for this rank's vote, but there is no need to wait for theirs
	}
	return c.commits.agree(ctx, op, failure == nil)
}

// agree returns the decision of the next agreement.
func (all *agreements) agree(ctx context.Context, op string, ok bool) (agree.Value, error) {
	c := all.comm
	if c.closed {
		return agree.Value{}, c.unusable
	}
	all.called++
	a := &agreement{number: all.called, ok: ok && ctx.Err() == nil}
	k := c.newCall(ctx, &Note{Op: op, Peer: faults.None, Tag: faults.None})
	a.call, all.queue = k, append(all.queue, a)
	if a.number == 1 {
		c.self.Endpoint.Follow(c.members, link.InAllEnds)
	}
	if err := ctx.Err(); err != nil {
		k.cancel(err)
	}
	all.proceed()
	k.await()
	err := k.err
	a.call = nil
	k.recycle()
	return a.value, err
}

// proceed takes outcomes, and starts the agreements that were waiting for them.
func (all *agreements) proceed() {
	for len(all.queue) > 0 {
		a := all.queue[0]
		if a.machine == nil {
			all.start(a)
		}
		outcome, value := a.machine.Outcome()
		if outcome == agree.Pending {
			return
		}
		all.queue, a.value = all.queue[1:], value
		var err error
		if outcome == agree.Decided {
			all.decided = a
		} else {
			err = fmt.Errorf("%w: too few of the %d members are in reach", faults.ErrNoQuorum, len(all.comm.members))
		}
		if a.call != nil && !a.call.signal.Raised {
			a.call.finish(err)
		}
	}
}

func (all *agreements) start(a *agreement) {
	c := all.comm
	a.machine, all.started = agree.New(c.context.Rank, len(c.members)), a.number
	var gone []int
	for index, member := range c.members {
		p := c.partners[index]
		if _, known := all.losses[index]; !known && member.Fate() != link.Alive && c.partner(index).Peer.Lost() != nil {
			all.note(index, loss{confirmed: member.Fate() != link.Suspected}) // it was lost before c was formed
		}
		if member.Fate() != link.Alive || p != nil && p.Gone() != nil {
			gone = append(gone, index)
		}
	}
	for _, index := range slices.Sorted(maps.Keys(all.losses)) {
		all.tellLoss(a, index)
	}
	all.send(a.number, a.machine.Start(agree.Value{OK: a.ok, Gone: gone}))
	early := all.early
	all.early = nil
	for _, v := range early {
		all.take(v)
	}
}

func (all *agreements) send(number int64, sends []agree.Send) {
	c := all.comm
	for _, send := range sends {
		partner := c.partner(send.To)
		if c.members[send.To].Fate() != link.Alive {
			continue // its loss is on the way, and a frame would open a link
		}
		payload, _ := codec.Marshal(send.Message) // it holds only numbers
		header := wire.Header{Kind: wire.Vote, Channel: all.channel, Context: c.context.ID, Tag: number, Element: uint32(len(payload))}
		for piece := range slices.Chunk(payload, votePieceBytes) {
			header.Element -= uint32(len(piece)) // how much is still to come
			c.self.Engine.Tell(partner.Peer, header, piece)
		}
		c.self.Engine.Watch(&c.context, partner)
	}
}

// watchAll finds the members that have closed the communicator without taking part.
func (all *agreements) watchAll() {
	for c, index := all.comm, 0; index < len(c.members); index++ {
		if partner := c.partner(index); index != c.context.Rank && c.members[index].Fate() == link.Alive {
			c.self.Engine.Watch(&c.context, partner)
		}
	}
}

func (all *agreements) receive(from *link.Member, f *wire.Frame) {
	payload := append(all.pieces[from], f.Payload...)
	if f.Element > 0 {
		if all.pieces == nil {
			all.pieces = map[*link.Member][]byte{}
		}
		all.pieces[from] = payload
		return
	}
	delete(all.pieces, from)
	message, err := codec.Unmarshal[agree.Message](payload)
	if err != nil {
		all.comm.self.Endpoint.Peer(from).Violated(err)
		return
	}
	all.take(vote{f.Tag, from, message})
	all.proceed()
}

// active returns the agreements that take events.
func (all *agreements) active() (active []*agreement) {
	if all.decided != nil {
		active = append(active, all.decided)
	}
	if len(all.queue) > 0 && all.queue[0].machine != nil {
		active = append(active, all.queue[0])
	}
	return active
}

func (all *agreements) take(v vote) {
	if v.number > all.started {
		all.early = append(all.early, v)
		return
	}
	from, among := all.comm.rankOf[v.from]
	if !among {
		return
	}
	for _, a := range all.active() {
		if a.number == v.number {
			sends, err := a.machine.Receive(from, v.message)
			if all.send(a.number, sends); err != nil {
				all.comm.self.Endpoint.Peer(v.from).Violated(err)
			}
			return
		}
	}
	if reply, due := agree.Forgotten(v.message); due {
		all.send(v.number, []agree.Send{{To: from, Message: reply}})
	}
}

func (all *agreements) note(index int, l loss) {
	if all.losses == nil {
		all.losses = map[int]loss{}
	}
	if !all.losses[index].confirmed {
		all.losses[index] = l
	}
}

// lose takes the news that nothing more will come from a member.
func (c *Comm) lose(index int, l loss) {
	c.agreements.lose(index, l)
	c.commits.lose(index, loss{confirmed: l.confirmed})
}

func (all *agreements) lose(index int, l loss) {
	if index == all.comm.context.Rank {
		return
	}
	all.note(index, l)
	for _, a := range all.active() {
		all.tellLoss(a, index)
	}
	all.proceed()
}

func (all *agreements) tellLoss(a *agreement, index int) {
	if l := all.losses[index]; l.absentFrom > 0 && l.absentFrom <= a.number {
		all.send(a.number, a.machine.Absent(index))
	} else {
		all.send(a.number, a.machine.Lost(index, l.confirmed))
	}
}

// Step runs a step of Retry, unless one is running, and refuses Agree and Shrink meanwhile.
// A member that fails early would skip such a call, so the others' would meet its next one.
func (c *Comm) Step(step func()) error {
	if c == nil {
		return errNilComm
	}
	if c.self.inCallback() {
		return errInCallback
	}
	if c.swapStepping(true) {
		return errInStep
	}
	defer c.swapStepping(false)
	step()
	return nil
}

func (c *Comm) swapStepping(now bool) (before bool) {
	c.self.Enter()
	defer c.self.Leave()
	before, c.stepping = c.stepping, now
	return before
}

// Agree returns the AND of the flags of the members that took part.
func (c *Comm) Agree(ctx context.Context, ok bool) (bool, error) {
	c.self.Enter()
	defer c.self.Leave()
	if c.stepping {
		return false, errInStep
	}
	value, err := c.agreements.agree(ctx, "Agree", ok)
	return value.OK && err == nil, err
}

// Shrink makes a communicator of the members that are agreed to be left.
func (c *Comm) Shrink(ctx context.Context) (*Comm, error) {
	requireContext(ctx)
	r := c.self
	if c.isInter() {
		return nil, errInter
	}
	r.Enter()
	if c.closed {
		defer r.Leave()
		return nil, c.unusable
	}
	if c.stepping {
		r.Leave()
		return nil, errInStep
	}
	child := r.newComm(familyID{mix(c.context.ID, ^uint64(c.agreements.called)), c.family.id.group}, c)
	child.name = c.name
	value, err := c.agreements.agree(ctx, "Shrink", true)
	r.Leave()
	if err == nil && slices.Contains(value.Gone, c.context.Rank) {
		err = fmt.Errorf("%w: the other members have given this rank up", faults.ErrProcFailed)
	}
	return child.complete(ctx, err, wire.ForShrink, func() []*link.Member {
		return slices.DeleteFunc(slices.Clone(c.members), func(member *link.Member) bool {
			_, gone := slices.BinarySearch(value.Gone, c.rankOf[member])
			return gone
		})
	})
}
