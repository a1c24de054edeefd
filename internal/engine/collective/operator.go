package collective

import (
	"cmp"
	"fmt"
	"unsafe"

	"github.com/troupe/troupe/faults"
	"github.com/troupe/troupe/internal/kernel"
)

var noOperator kernel.Operator

// operator returns a blank one for a call that is no reduction.
func (d *Spec) operator() *kernel.Operator { return cmp.Or(d.Operator, &noOperator) }

// runsUserCode reports whether combining does. A value's marshalling methods are the user's code too.
func (d *Spec) runsUserCode() bool {
	return d.Operator != nil && (d.Operator.Custom || d.Element.IsValue())
}

// apply runs the operator on buffers. The user's runs with the mailbox lent.
func (x *operation) apply(dst, a, b unsafe.Pointer, n int, weights kernel.Weights) {
	if x.custom {
		x.self.CallOut(func() { x.Operator.Apply(dst, a, b, n) })
	} else {
		x.Operator.Combine(dst, a, b, n, weights)
	}
}

// merge combines two encoded values. That runs their marshalling methods, whatever the operator.
func (x *operation) merge(a, b []byte, weights kernel.Weights) (merged []byte, err error) {
	x.self.CallOut(func() { merged, err = x.Blocks.Merge(a, b, weights) })
	return merged, err
}

// advanceAside goes on with the schedule on a new goroutine, since the one that
// runs the mailbox is in another call, which the operator must not be able to end.
// It counts as a transfer meanwhile, so that nothing else advances or finishes x.
func (x *operation) advanceAside() {
	r := x.self
	x.transfers++
	go func() {
		r.Enter()
		defer r.Leave()
		x.transfers--
		x.advanceHere()
	}()
}

// advanceHere advances on a goroutine that may run operators.
func (x *operation) advanceHere() {
	r := x.self
	r.RunsOperators = x.custom
	x.advance()
	r.Engine.Report()
	r.RunsOperators = false
}

// operatorFailed makes an operator's panic the collective's error, since it may run on any goroutine.
func (x *operation) operatorFailed(reason any) {
	name := x.operator().Name
	if reason != nil {
		x.fail(fmt.Errorf("%w: operator %q panicked: %v", faults.ErrArgument, name, reason))
		return
	}
	x.self.RunsOperators, x.inline = false, false
	x.fail(fmt.Errorf("%w: operator %q called runtime.Goexit", faults.ErrArgument, name))
	x.endLoans()
	if endpoint := x.self.Endpoint; x.transfers == 0 {
		endpoint.Post(x.advance)
	} else {
		endpoint.Post(func() {}) // another goroutine has to run the mailbox now
	}
}
