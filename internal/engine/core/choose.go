package core

import (
	"github.com/troupe/troupe/internal/network/wire"
	"github.com/troupe/troupe/internal/sched"
	"github.com/troupe/troupe/internal/tuning"
)

// treeAllreduce is for Troupe's own rounds, since it needs the fewest links. The name is always there.
var treeAllreduce, _ = sched.Lookup(sched.Allreduce, "tree")

// choose finds the algorithm, and with it the signature.
func (x *collective) choose(form wire.Form) (err error) {
	c, r, shape := x.comm, x.comm.self, &x.shape
	// Field by field, here and below: a literal is built on the stack, and copying it stalls on those stores.
	shape.Kind, shape.Rank, shape.Size, shape.Root, shape.Count = x.Kind, c.context.Rank, len(c.members), x.Root, x.Count
	shape.ElementBytes, shape.SegmentBytes = max(x.Element.Size, 1), r.Settings.Segment
	shape.Commutative, shape.InPlace, shape.Placement = x.Commutative, x.InPlace, c.placement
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
	x.Chosen, x.call.Note.Chosen = algorithm, algorithm
	s := &x.signature
	*s, x.signed = wire.Signature{}, true
	s.Count, s.Root, s.Element = int64(shape.Count), int32(x.Root), x.Element.Code
	s.Kind, s.Algorithm, s.Form, s.Purpose, s.Use = x.Kind, algorithm.ID, form, x.purpose, x.id.use
	if x.Keyed && r.Settings.Pedantic {
		s.Form |= wire.Pedantic
	}
	if x.Keyed && shape.Count*shape.ElementBytes*shape.Size > shape.SegmentBytes {
		s.Segment = uint32(shape.SegmentBytes)
	}
	if x.Operator != "" {
		s.Operator.Set(x.Operator)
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
