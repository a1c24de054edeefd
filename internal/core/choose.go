package core

import (
	"github.com/troupe/troupe/internal/sched"
	"github.com/troupe/troupe/internal/tuning"
	"github.com/troupe/troupe/internal/wire"
)

// choose finds the algorithm, and with it the signature.
func (x *collective) choose(form wire.Form) (err error) {
	c, r, shape := x.comm, x.comm.self, &x.shape
	*shape = sched.Call{
		Kind: x.Kind, Rank: c.context.Rank, Size: len(c.members), Root: x.Root, Count: x.Count,
		ElementBytes: max(x.Element.Size, 1), SegmentBytes: r.Settings.Segment,
		Commutative: x.Commutative, InPlace: x.InPlace, Placement: c.placement,
	}
	if x.Blocks != nil {
		form |= wire.Variable
		shape.Count, shape.ElementBytes = 1, assumedBlockBytes
	}
	var algorithm *sched.Algorithm
	if x.Algorithm == "" || tuning.IsAuto(x.Algorithm) {
		algorithm = c.chooseAlgorithm(shape)
	} else if algorithm, err = sched.Lookup(x.Kind, x.Algorithm); err != nil {
		return err
	}
	if err := algorithm.Check(shape); err != nil {
		return err
	}
	x.algorithm, x.call.note.algorithm = algorithm, algorithm
	x.signature = wire.Signature{
		Count: int64(shape.Count), Root: int32(x.Root), Element: x.Element.Code,
		Kind: x.Kind, Algorithm: algorithm.ID, Form: form, Purpose: x.purpose,
	}
	if x.Keyed && r.Settings.Pedantic {
		x.signature.Form |= wire.Pedantic
	}
	if x.Keyed && shape.Count*shape.ElementBytes*shape.Size > shape.SegmentBytes {
		x.signature.Segment = uint32(shape.SegmentBytes)
	}
	if x.Operator != "" {
		x.signature.Operator.Set(x.Operator)
	}
	if !x.Keyed {
		past := &c.history[x.id.tag&7]
		past.sequence = x.id.tag
		past.signature = x.signature
	}
	if x.purpose == wire.ForUser {
		c.userCalls++
		r.callsByAlgorithm[algorithm.ID]++
		if !x.Keyed {
			c.lastAlgorithm = algorithm
		}
	}
	return nil
}

func (c *Comm) chooseAlgorithm(shape *sched.Call) *sched.Algorithm {
	if table := c.self.world.tuning; table != nil {
		tuned := table.Choose(shape.Kind, shape.Size, c.placement.Hosts(), shape.Count*shape.ElementBytes)
		if tuned != nil && tuned.Check(shape) == nil && (c.direct || !tuned.Direct()) {
			return tuned
		}
	}
	if c.direct {
		rows := sched.Of(shape.Kind)
		return rows[len(rows)-1]
	}
	return sched.Select(shape, &sched.Tuning{LatencyBytes: max(c.self.Settings.LatencyBytes, 1), Crowded: c.crowded})
}
