package collective

import (
	"errors"
	"fmt"

	"github.com/troupe/troupe/faults"
	"github.com/troupe/troupe/internal/engine/p2p/message"
	"github.com/troupe/troupe/internal/kernel"
	"github.com/troupe/troupe/internal/network/membership"
	"github.com/troupe/troupe/internal/sched"
)

// This file has the steps that only a halo exchange takes.

// stripRuns of each box in a Move are copied before the next box's, so that their pages are still known to the processor.
const stripRuns = 64

func (x *operation) move(step *sched.Step) {
	boxes := x.plan.Boxes[step.First:step.End]
	counts := &boxes[0].Counts
	strips := (counts[2] + stripRuns - 1) / stripRuns
	nth := func(n, count int) int {
		if step.Action == sched.MoveBackward {
			return count - 1 - n
		}
		return n
	}
	for i := range counts[0] {
		for j := range counts[1] {
			for strip := range strips {
				x.moveStrip(boxes, nth(i, counts[0]), nth(j, counts[1]), nth(strip, strips)*stripRuns)
			}
		}
	}
}

// moveStrip copies the strip of each box that begins with the run at i, j, k.
func (x *operation) moveStrip(boxes []sched.Box, i, j, k int) {
	for n := range boxes {
		box := &boxes[n]
		to, from := &box.ToStrides, &box.FromStrides
		kernel.CopyStrided(x.memory(box.To)[i*to[0]+j*to[1]+k*to[2]:], to[2],
			x.memory(box.From)[i*from[0]+j*from[1]+k*from[2]:], from[2], box.Run, min(stripRuns, box.Counts[2]-k))
	}
}

func (x *operation) checkHeader(step *sched.Step) {
	header := x.memory(step.From)
	err := x.Subdomain.CheckThickness(header, step)
	if err != nil {
		x.fail(fmt.Errorf("%w: %w", membership.ErrJointArgument, err))
		return
	}
	err = x.Subdomain.CheckFit(header, step, x.shape.Rank)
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
