package collective

import (
	"github.com/troupe/troupe/internal/engine/calls"
	"github.com/troupe/troupe/internal/network/wire"
)

// Describe returns a pending collective's place in [Context.Sequence], or 0 if it has a key,
// and whether it can end only once all the members have called it.
func Describe(k *calls.Call) (sequence int64, needsAll bool) {
	x, is := k.Work.(*operation)
	if !is || x.Keyed || x.id.channel != wire.Ordered {
		return 0, false
	}
	return x.id.tag, x.signed && x.signature.NeedsAll()
}
