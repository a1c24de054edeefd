package sched

import (
	"fmt"

	"github.com/troupe/troupe/faults"
)

// Algorithm is one row of the table. Rows are shared, and never change.
type Algorithm struct {
	ID               uint8 // travels between ranks; 1 to 127; mostly ten to a kind, of which x7 is multi-lane, x8 two-level and x9 direct
	Kind             Kind
	Name             string
	NeedsCommutative bool // it doesn't combine in rank order
	Splits           bool // it may send a block in pieces

	family family
	build  func(*builder)
	cost   func(shape) Cost // of a flat row, on two ranks or more
	// onHosts estimates the time where ranks share their hosts' links. A flat row's is for consecutive
	// ranks, and may be left out. It is math.MaxInt where the row is of no use.
	onHosts func(shape, machine) int
	// bounded says that the cost is an upper bound, not the exact figure.
	bounded bool
	// The catalogue's columns.
	about, rounds, bytes string
}

type family uint8

const (
	flat family = iota // knows nothing of hosts
	twoLevel
	multiLane
	direct
)

// Direct reports whether this row is the one for ranks that share memory.
func (a *Algorithm) Direct() bool { return a.family == direct }

// TwoLevel reports whether this row has phases within each host, which are direct where memory is shared.
func (a *Algorithm) TwoLevel() bool { return a.family == twoLevel }

// ByHosts reports whether this row works host by host, and so combines in rank order only if each host's ranks are consecutive.
func (a *Algorithm) ByHosts() bool { return a.family == twoLevel || a.family == multiLane }

// Check reports why the algorithm can't serve a call, if it can't.
func (a *Algorithm) Check(call *Call) error {
	switch {
	case call.Kind != a.Kind:
		return fmt.Errorf("%w: %s is an algorithm for %v, not %v", faults.ErrArgument, a.Name, a.Kind, call.Kind)
	case call.Rank < 0 || call.Rank >= call.Size:
		return fmt.Errorf("%w: rank %d is not among %d ranks", faults.ErrArgument, call.Rank, call.Size)
	case a.Kind.Rooted() && (call.Root < 0 || call.Root >= call.Size):
		return fmt.Errorf("%w: root %d is not among %d ranks", faults.ErrArgument, call.Root, call.Size)
	case call.Count < 0:
		return fmt.Errorf("%w: a block can't hold %d elements", faults.ErrArgument, call.Count)
	case call.Placement != nil && len(call.Placement.ranks) != call.Size:
		return fmt.Errorf("%w: the placement has %d ranks, not %d", faults.ErrArgument, len(call.Placement.ranks), call.Size)
	case a.NeedsCommutative && !call.Commutative:
		return fmt.Errorf("%w: %v by %s needs a commutative operator, since it doesn't combine in rank order",
			faults.ErrArgument, a.Kind, a.Name)
	case a.ByHosts() && !hostsKeepOrder(call):
		return fmt.Errorf("%w: %v by %s needs a commutative operator, or consecutive ranks on each host",
			faults.ErrArgument, a.Kind, a.Name)
	}
	return nil
}

// hostsKeepOrder reports whether combining host by host gives the right result.
func hostsKeepOrder(call *Call) bool {
	return call.Commutative || !call.Kind.Reduces() || call.Placement == nil || call.Placement.blocked
}

// Build replaces s with this rank's part in a call that has passed Check.
// It reuses the memory of s.
func (a *Algorithm) Build(call *Call, s *Schedule) {
	srcLen, dstLen := call.Lens()
	b := &s.builder
	*b = builder{steps: s.Steps[:0], boxes: s.Boxes[:0], placement: call.Placement, subdomain: call.Subdomain, weighted: call.Weighted}
	b.sharing, b.uneven, b.smallHost, b.chunkBytes = call.Sharing, call.Uneven, call.SmallHost, call.ChunkBytes
	b.takeTurns = call.TakeTurns && call.Size > fewRanks
	b.task = task{shape: shapeOf(call), rank: call.Rank, src: Span{Src, 0, srcLen}, dst: Span{Dst, 0, dstLen}}
	if call.InPlace && dstLen > 0 {
		b.src = b.sourceInPlace(a.Kind)
	}
	b.run(a.build, b.task)
	s.Steps, s.Boxes, s.Scratch = b.steps, b.boxes, b.scratchPeak
	s.Team, s.Member, s.Posts = b.team, b.teamRank, b.round > 0
	if last := len(s.Steps) - 1; last >= 0 && s.Steps[last].Action == Wait {
		s.Steps = s.Steps[:last]
	}
}

// sourceInPlace returns the span to take for Src when that lies in Dst. One memory gets
// one name, so that algorithms can compare spans.
func (b *builder) sourceInPlace(kind Kind) Span {
	switch kind {
	case Allgather, Gather:
		return b.block(b.dst, b.rank)
	case Alltoall, ReduceScatter:
		saved := b.scratch(b.src.Len)
		b.copy(saved, b.src)
		return saved
	default:
		return b.dst
	}
}
