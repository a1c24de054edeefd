package collective

import (
	"fmt"
	"unsafe"

	"github.com/troupe/troupe/faults"
	"github.com/troupe/troupe/internal/kernel"
)

// userOperator is the state of a collective whose operator is the user's code.
type userOperator struct {
	apply   kernel.Func // the user's
	guarded kernel.Func // x.applyLent, kept since making it allocates
}

// guardOperator has the operator run with the mailbox lent. A value's is covered by merge.
func (x *operation) guardOperator() {
	x.call.Signal.RunsOperators = true
	if x.Element.IsValue() {
		return
	}
	if x.user.guarded == nil {
		x.user.guarded = x.applyLent
	}
	x.user.apply, x.Apply = x.Apply, x.user.guarded
}

func (x *operation) applyLent(dst, a, b unsafe.Pointer, n int) {
	x.self.CallOut(func() { x.user.apply(dst, a, b, n) })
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
	r.RunsOperators = x.Custom
	x.advance()
	r.Engine.Report()
	r.RunsOperators = false
}

// operatorFailed makes an operator's panic the collective's error, since it may run on any goroutine.
func (x *operation) operatorFailed(reason any) {
	if reason != nil {
		x.fail(fmt.Errorf("%w: operator %q panicked: %v", faults.ErrArgument, x.Operator, reason))
		return
	}
	x.self.RunsOperators, x.inline = false, false
	x.fail(fmt.Errorf("%w: operator %q called runtime.Goexit", faults.ErrArgument, x.Operator))
	x.endLoans()
	if endpoint := x.self.Endpoint; x.transfers == 0 {
		endpoint.Post(x.advance)
	} else {
		endpoint.Post(func() {}) // another goroutine has to run the mailbox now
	}
}
