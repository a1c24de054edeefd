package collective

import (
	"errors"

	"github.com/troupe/troupe/faults"
	"github.com/troupe/troupe/internal/engine/p2p/message"
	"github.com/troupe/troupe/internal/kernel"
	"github.com/troupe/troupe/internal/sched"
)

// This file has the steps that only a halo exchange takes.

func (x *operation) move(step *sched.Step) {
	box, to, from := &x.plan.Boxes[step.First], x.memory(step.To), x.memory(step.From)
	for i := range box.Counts[0] {
		for j := range box.Counts[1] {
			kernel.CopyStrided(to[i*box.ToStrides[0]+j*box.ToStrides[1]:], box.ToStrides[2],
				from[i*box.FromStrides[0]+j*box.FromStrides[1]:], box.FromStrides[2], box.Run, box.Counts[2])
		}
	}
}

func (x *operation) checkHeader(step *sched.Step) {
	err := x.Subdomain.CheckHeader(x.memory(step.From), step, x.shape.Rank)
	if err != nil {
		x.fail(err)
	}
}

// explain returns a transfer's error as the call's. A halo's message is too long only if its header would not have passed.
func (x *operation) explain(op *message.Op) error {
	if x.Subdomain != nil && errors.Is(op.Err, faults.ErrTruncated) {
		return x.Subdomain.Misfit(x.shape.Rank, op.Partner.Rank)
	}
	return op.Err
}
