package p2p

import "github.com/troupe/troupe/internal/engine/calls"

// Matched returns the index of the member whose message a pending receive has met, if it has met one.
func Matched(k *calls.Call) (index int, matched bool) {
	t, is := k.Work.(*transfer)
	if !is || k.Kind != calls.Receive || t.op.Unmatched() || t.op.Source < 0 {
		return 0, false
	}
	return t.op.Source, true
}
