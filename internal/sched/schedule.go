// Package sched holds the collective algorithms. Each is a pure function from
// a [Call] to one rank's [Schedule]. It imports only faults.
//
// Costs are written with p ranks, n bytes in a block, L = ⌈log₂ p⌉, q the
// greatest power of two up to p, and S segments in a block.
package sched

// Kind names a collective. Its values travel between ranks, so they never change.
type Kind uint8

// The collectives, with the lengths of Src and Dst in blocks of Call.Count elements.
const (
	Barrier       Kind = iota // no buffers
	Bcast                     // Dst 1, filled at the root; no Src
	Reduce                    // Src 1; Dst 1 at the root only
	Allreduce                 // Src 1, Dst 1
	Allgather                 // Src 1, Dst Size
	Alltoall                  // Src Size, Dst Size
	Gather                    // Src 1; Dst Size at the root only
	Scatter                   // Src Size at the root only; Dst 1
	ReduceScatter             // Src Size, Dst 1
	Scan                      // Src 1, Dst 1
	Exscan                    // Src 1, Dst 1, untouched on rank 0
	Kinds                     // how many there are
)

// Halo is the exchange among neighbours in a grid. It is not among the Kinds, since it has no algorithms to choose from.
const Halo Kind = 64

// Call is all that an algorithm may know about one rank's part in a collective.
type Call struct {
	Kind             Kind
	Rank, Size, Root int
	Count            int // elements in one block
	ElementBytes     int
	SegmentBytes     int // how much a pipelined algorithm sends at a time
	Commutative      bool
	// Weighted says that the operator needs each Combine's Weights. That changes no message.
	Weighted bool
	// InPlace says that Src and Dst share memory. In Allgather and Gather, Src is this
	// rank's block of Dst. In Alltoall and ReduceScatter they overlap in any way, and
	// elsewhere they are the same. It may differ among ranks, so it never changes a message.
	InPlace bool
	// Uneven says that an element is a block whose length only its sender knows.
	Uneven bool
	// TakeTurns says that the ranks outnumber the threads that run them. A direct algorithm then does
	// the least work, rather than take the fewest rounds. That changes no bits.
	TakeTurns bool
	// SmallHost has a two-level algorithm reduce directly within this rank's host even where
	// nothing is shared, so that the netmod doesn't change the bits.
	SmallHost  bool
	Sharing    Sharing    // among the ranks of this rank's host, which all give the same
	ChunkBytes int        // the most that a rank copies into shared memory at a time
	Placement  *Placement // nil puts every rank on a host of its own
	Subdomain  *Subdomain // of a Halo
}

// Sharing is what memory some ranks are expected to share. It shapes a schedule for
// speed. Where the memory is missing after all, the same schedule runs over messages.
type Sharing uint8

// Each is more than the one before.
const (
	SharesNothing   Sharing = iota
	SharesMemory            // they can read what another has copied to its board
	SharesAddresses         // they can also read each other's buffers
)

// Buffer names one of a call's three memories.
type Buffer uint8

// Src is never written. Scratch holds Schedule.Scratch elements, and anything at first.
const (
	Src Buffer = iota
	Dst
	Scratch
)

// Span is a run of elements in a buffer. It may be empty.
type Span struct {
	Buffer      Buffer
	Offset, Len int
}

// Action is what a step does.
type Action uint8

// Steps start in order. Send and Recv only start a transfer, whose span is
// busy until the next Wait, and a send may not finish before its receive has
// started. Between two ranks, the k-th send meets the k-th receive.
//
// Post and Lend are sends to several members of the team at once, and Read and Fold
// are their receives. Those two end only once they have the data. A rank takes every
// post that is meant for it, in the order of the rounds, and before its own next post.
const (
	Send    Action = iota // From goes to Peer
	Recv                  // To comes from Peer
	Copy                  // To = From; they are the same span or don't overlap
	Combine               // To = From op With; To is either operand or overlaps neither
	Wait                  // until every transfer and loan started so far is done
	Pack                  // To = the parts of From, one after another
	Unpack                // the parts of To = From
	Post                  // part i of From goes to member i, and From is free at once
	Lend                  // like Post, but a part is busy until it has been read, or the next Wait
	Read                  // part i of To = what member i has posted for this rank
	Fold                  // To = the left fold of what the members have posted; From stands for this rank's

	Move         // copies the boxes from First to End, which have the same Counts, side by side
	MoveBackward // likewise, from their last runs to their first
	WriteHeader  // To = the lengths of the subdomain
	CheckHeader  // From has Peer's lengths, which must suit the width, and be the subdomain's in the dimensions whose bits Round has
)

// These stand in a step's Peer for the readers of a post that has several.
const (
	Everyone = -1 // the other members of the team
	Higher   = -2 // the members after the poster
)

// Step is one instruction of a schedule.
type Step struct {
	Action Action
	// Weights is how many ranks' elements From and With hold, in a Combine of a Weighted call. Each operand of a Fold holds one.
	Weights [2]int32
	// Peer is a rank in Send and Recv. From Post to Fold, it is the readers of the post.
	Peer           int
	To, From, With Span
	Layout         Layout // of the span that has parts
	Round          int    // tells a rank's posts apart
	// First and End bound the members that this rank posts to, reads or folds. It skips itself.
	First, End int
	// Offset is where this rank's part begins, in a post whose parts lie one after another.
	Offset int
}

// Layout cuts a span into parts of Len elements, Stride apart, as far as it reaches. With a
// negative Stride they count from its end. In the zero Layout, every part is the whole span.
type Layout struct{ Stride, Len int }

// Part returns the i-th part of a span.
func (l Layout) Part(s Span, i int) Span {
	switch {
	case l.Stride == 0:
		return s
	case l.Stride < 0:
		return s.sub(s.Len+(i+1)*l.Stride, l.Len)
	}
	start := min(i*l.Stride, s.Len)
	return s.sub(start, min(l.Len, s.Len-start))
}

// Pieces calls move for each of the copies that make up a Pack or an Unpack.
func (s *Step) Pieces(move func(to, from Span)) {
	packed, spread := s.To, s.From
	if s.Action == Unpack {
		packed, spread = spread, packed
	}
	for i, done := 0, 0; done < packed.Len; i++ {
		part := s.Layout.Part(spread, i)
		if s.Action == Unpack {
			move(part, packed.sub(done, part.Len))
		} else {
			move(packed.sub(done, part.Len), part)
		}
		done += part.Len
	}
}

// Schedule is one rank's part in a collective. An unwritten Wait ends it.
type Schedule struct {
	Steps   []Step
	Boxes   []Box // of the Moves
	Scratch int   // elements
	// Team has the rank of each member that posts or reads, or is nil if that is every rank. It must not be changed.
	Team   []int
	Member int  // this rank's place in the team
	Posts  bool // some member posts

	builder builder // kept here so that building allocates nothing
}
