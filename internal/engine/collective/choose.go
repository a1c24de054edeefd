package collective

import (
	"math"
	"math/bits"

	"github.com/troupe/troupe/internal/kernel"
	"github.com/troupe/troupe/internal/network/wire"
	"github.com/troupe/troupe/internal/sched"
	"github.com/troupe/troupe/internal/tuning"
)

// treeAllreduce is for Troupe's own rounds, since it needs the fewest links. The name is always there.
var treeAllreduce, _ = sched.Lookup(sched.Allreduce, "tree")

// choice is all that a collective's algorithm, signature and plan follow from. A
// spare collective keeps those for the next call, which is most often the same.
type choice struct {
	placement        *sched.Placement // stands for the topology; nil if nothing is kept
	subdomain        *sched.Subdomain
	operator         *kernel.Operator
	count, root      int
	element          kernel.Element
	forced           string
	segment, latency int
	digest           uint32
	kind             sched.Kind
	form             wire.Form
	purpose          wire.Purpose
	keyed, inPlace   bool
	uneven, pedantic bool
	apart, byProcess bool

	algorithm *sched.Algorithm
	hash      uint64 // of the signature, without what differs from call to call
	needsAll  bool   // as the signature says
	planned   bool   // the collective's plan is the one for this choice
}

// fits compares field by field, since building a choice and then reading it would stall on the stores.
// It compares the forced names' lengths first, since they are nearly always empty and == would make a call.
func (k *choice) fits(x *operation) bool {
	c, settings := x.comm, &x.self.Settings
	return k.placement == c.Placement && k.count == x.Count && k.root == x.Root && k.element == x.Element &&
		k.operator == x.Operator && k.kind == x.Kind && k.form == x.form && k.purpose == x.Purpose &&
		k.keyed == x.Keyed && k.inPlace == x.InPlace && k.uneven == (x.Blocks != nil) && k.apart == c.apart && k.byProcess == x.ByProcess &&
		k.segment == settings.Segment && k.latency == settings.LatencyBytes && k.pedantic == settings.Pedantic &&
		k.subdomain == x.Subdomain && k.digest == x.Digest && len(k.forced) == len(x.Algorithm) && (k.forced == "" || k.forced == x.Algorithm)
}

// choose finds the algorithm, and with it the signature.
func (x *operation) choose() error {
	c, settings := x.comm, &x.self.Settings
	if !x.choice.fits(x) {
		x.choice.placement = nil
		if err := x.chooseAnew(x.form); err != nil {
			return err
		}
		x.choice = choice{
			placement: c.Placement, count: x.Count, root: x.Root, element: x.Element, operator: x.Operator, forced: x.Algorithm,
			segment: settings.Segment, latency: settings.LatencyBytes, kind: x.Kind, form: x.form, purpose: x.Purpose,
			keyed: x.Keyed, inPlace: x.InPlace, uneven: x.Blocks != nil, pedantic: settings.Pedantic,
			apart: c.apart, byProcess: x.ByProcess, algorithm: x.Chosen, hash: x.signature.Hash(),
			subdomain: x.Subdomain, digest: x.Digest, needsAll: x.signature.NeedsAll(),
		}
	}
	algorithm := x.choice.algorithm
	x.Chosen, x.call.Note.Chosen = algorithm, algorithm
	x.signature.Use, x.signature.Digests, x.signed = x.id.use, wire.Digests{}, true
	if x.Purpose == wire.ForUser {
		c.userCalls++
		c.self.callsByAlgorithm[algorithm.ID]++
		if !x.Keyed {
			c.lastAlgorithm = algorithm
		}
	}
	return nil
}

// signatureHash is never 0. It is worked out when it is first needed, and again once the digests have changed.
func (x *operation) signatureHash() uint64 {
	if x.hash == 0 {
		s := &x.signature
		calls := uint64(s.Use)<<32 | uint64(s.Digests.Calls[0])<<16 | uint64(s.Digests.Calls[1])
		sums := uint64(s.Digests.Sums[0])<<32 | uint64(s.Digests.Sums[1])
		high, low := bits.Mul64(x.choice.hash^calls, sums^0xc2b2ae3d27d4eb4f)
		x.hash = high ^ low | 1
	}
	return x.hash
}

// lastingHash leaves out the parts of the signature that differ for each call with a key.
func (x *operation) lastingHash() uint64 {
	sums := &x.signature.Digests.Sums
	return (x.choice.hash+(uint64(sums[0])<<32|uint64(sums[1]))*useStride)<<1 | 1
}

func (x *operation) chooseAnew(form wire.Form) (err error) {
	c, r, shape := x.comm, x.self, &x.shape
	shape.Kind, shape.Rank, shape.Size, shape.Root, shape.Count = x.Kind, c.messages.Rank, len(c.scope.Members), x.Root, x.Count
	shape.ElementBytes, shape.SegmentBytes = max(x.Element.Size, 1), r.Settings.Segment
	operator := x.operator()
	shape.Commutative, shape.InPlace, shape.Placement = operator.Commutative, x.InPlace, c.Placement
	shape.Uneven, shape.Weighted, shape.Subdomain = x.Blocks != nil, operator.Weighted != nil, x.Subdomain
	if shape.Uneven {
		form |= wire.Variable
		shape.Count, shape.ElementBytes = 1, assumedBlockBytes
	}
	var algorithm *sched.Algorithm
	if x.Subdomain != nil {
		algorithm = x.Subdomain.Algorithm()
	} else if x.ByProcess && c.ByProcess.Hosts() < shape.Size {
		algorithm, shape.Placement = sched.AllgatherByProcess, c.ByProcess
	} else if x.Algorithm == "" || tuning.IsAuto(x.Algorithm) {
		algorithm = c.chooseAlgorithm(shape)
	} else if algorithm, err = sched.Lookup(x.Kind, x.Algorithm); err != nil {
		return err
	}
	if err := algorithm.Check(shape); err != nil {
		return err
	}
	x.Chosen = algorithm
	form |= x.chooseSharing(algorithm)
	s := &x.signature
	*s = wire.Signature{}
	s.Count, s.Root, s.Element = int64(shape.Count), int32(x.Root)|int32(x.Digest), x.Element.Code
	s.Kind, s.Algorithm, s.Form, s.Purpose = x.Kind, algorithm.ID, form, x.Purpose
	if x.Keyed && r.Settings.Pedantic {
		s.Form |= wire.Pedantic
	}
	if x.Keyed && shape.Count*shape.ElementBytes*shape.Size > shape.SegmentBytes {
		s.Segment = uint32(shape.SegmentBytes)
	}
	if x.Operator != nil {
		s.Operator.Set(operator.Name)
	}
	return nil
}

func (c *Context) chooseAlgorithm(shape *sched.Call) *sched.Algorithm {
	if c.fixed {
		return sched.Fixed(shape.Kind)
	}
	if table := c.self.process.tuning; table != nil {
		tuned := table.Choose(shape.Kind, shape.Size, c.Placement.Hosts(), shape.Count*shape.ElementBytes)
		if tuned != nil && tuned.Check(shape) == nil && (c.direct || !tuned.Direct()) {
			return tuned
		}
	}
	if c.direct {
		rows := sched.Of(shape.Kind)
		return rows[len(rows)-1]
	}
	return c.self.plans.Select(shape, &sched.Tuning{LatencyBytes: max(c.self.Settings.LatencyBytes, 1), Crowded: c.crowded})
}

// chooseSharing says what memory the plan may count on. It returns the part of that which the ranks must compare.
func (x *operation) chooseSharing(algorithm *sched.Algorithm) wire.Form {
	c, shape := x.comm, &x.shape
	shape.Sharing, shape.SmallHost, shape.ChunkBytes = c.sharing, c.smallHost, c.self.Settings.DirectChunk
	shape.TakeTurns = c.takeTurns
	if x.Element.Size == 0 {
		shape.ChunkBytes = math.MaxInt // elements that take no memory all fit at once
	}
	switch {
	case !algorithm.TwoLevel() && (!algorithm.Direct() || !c.direct):
		shape.Sharing = sched.SharesNothing
	case c.fixed, c.unmappable, c.apart && !x.Keyed: // a keyed call can straddle the swap
		shape.Sharing = sched.SharesNothing
		return wire.Apart
	}
	return 0
}
