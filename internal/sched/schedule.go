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

// Call is all that an algorithm may know about one rank's part in a collective.
type Call struct {
	Kind             Kind
	Rank, Size, Root int
	Count            int // elements in one block
	ElementBytes     int
	SegmentBytes     int // how much a pipelined algorithm sends at a time
	Commutative      bool
	// InPlace says that Src and Dst are the same memory, in Reduce, Allreduce,
	// Scan or Exscan. It may differ among ranks, so it never changes a message.
	InPlace   bool
	Placement *Placement // nil puts every rank on a host of its own
}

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
const (
	Send    Action = iota // From goes to Peer
	Recv                  // To comes from Peer
	Copy                  // To = From; they are the same span or don't overlap
	Combine               // To = From op With; To is either operand or overlaps neither
	Wait                  // until every transfer started so far is done
)

// Step is one instruction of a schedule.
type Step struct {
	Action         Action
	Peer           int
	To, From, With Span
}

// Schedule is one rank's part in a collective. An unwritten Wait ends it.
type Schedule struct {
	Steps   []Step
	Scratch int // elements

	builder builder // kept here so that building allocates nothing
}
