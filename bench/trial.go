package bench

import (
	"context"

	"github.com/troupe/troupe/coll"
	"github.com/troupe/troupe/comm"
	"github.com/troupe/troupe/internal/tool/workload"
)

// trial is one rank's part in a case, whatever the type of its elements.
type trial struct {
	ctx        context.Context
	c          *comm.Comm
	what       workload.Case
	rank, size int
	operation

	// options go to each collective. The first forces an algorithm and the second is the key, where there are any.
	options  []coll.Option
	next     int   // the number of the next step, which goes on rising so that no two steps in a row have the same data
	keyed    bool  // each step has its number for a key
	thorough bool  // every element is written and checked
	wrong    error // the first wrong result
}

// operation is the parts of one step. The C twin in internal/tool/mpitwin must do the same in each.
type operation struct {
	name        string // of the call that is made, unless it is a collective
	fill, check func(step int)
	call        func(step int) error
	start       func(step int) *comm.Request // the nonblocking form of call, if it has one
	close       func() error
}

func newTrial(ctx context.Context, c *comm.Comm, what workload.Case) (t *trial, err error) {
	t = &trial{ctx: ctx, c: c, what: what, rank: c.Rank(), size: c.Size()}
	if what.Algorithm != workload.Auto || what.Form.Has(workload.Keyed) {
		t.options = []coll.Option{{}, {}}
	}
	if what.Algorithm != workload.Auto {
		t.options[0] = coll.Algorithm(what.Algorithm)
	}
	if t.operation, err = operations[what.Type](t); err != nil {
		return nil, err
	}
	if t.fill == nil {
		t.fill = func(int) {}
	}
	if t.check == nil {
		t.check = func(int) {}
	}
	if t.close == nil {
		t.close = func() error { return nil }
	}
	return t, nil
}

// begin writes the input of the next step, and returns its number.
func (t *trial) begin() (step int) {
	step = t.next
	t.next++
	if t.keyed {
		t.options[1] = coll.Key(step)
	}
	t.fill(step)
	return step
}

func (t *trial) communicate(step int) error {
	if !t.what.Form.Has(workload.Nonblocking) {
		return t.call(step)
	}
	_, err := t.start(step).Wait()
	return err
}

func (t *trial) run(steps int) error {
	for range steps {
		step := t.begin()
		if err := t.communicate(step); err != nil {
			return err
		}
		t.check(step)
	}
	return t.wrong
}

// root moves at each step, so that no rank runs far ahead.
func (t *trial) root(step int) int { return step % t.size }
