package wire

import (
	"bytes"
	"encoding/binary"
	"fmt"
	"hash/crc32"
	"math/bits"
	"strings"
	"unsafe"

	"github.com/troupe/troupe/faults"
	"github.com/troupe/troupe/internal/kernel"
	"github.com/troupe/troupe/internal/sched"
)

// Signature is what all ranks must agree on in a collective. It ends the
// payload of each of the collective's messages.
type Signature struct {
	Count     int64 // elements in a block
	Root      int32 // or, in a call that has none, a digest of further arguments
	Element   uint32
	Kind      sched.Kind
	Algorithm uint8
	Form      Form
	Purpose   Purpose
	Segment   uint32 // variable segment, where it may cut the data: a keyed call can straddle a change
	Operator  OperatorName
	Use       uint32 // how many calls with its key came before
	// Digests are about earlier calls, and so no part of what must match.
	Digests Digests
}

// Ledgers is how many sorts of calls a rank sums up apart: those without a key, and those with one.
const Ledgers = 2

// Digests sum up, for each ledger, which calls a rank has made and what their signatures were.
// The lowest bit of each says that a rank with another value has been heard of.
type Digests struct {
	Calls [Ledgers]uint16
	Sums  [Ledgers]uint32
}

// SetCalls stores the digest of a number that stands for a ledger's calls.
func (d *Digests) SetCalls(ledger int, calls uint64) { d.Calls[ledger] = uint16(calls << 1) }

// SetSum stores the digest of a ledger's sum.
func (d *Digests) SetSum(ledger int, sum uint64) { d.Sums[ledger] = uint32(sum << 1) }

// SameCalls reports whether all the ranks that were heard of have made the same calls in a ledger.
func (d *Digests) SameCalls(ledger int) bool { return d.Calls[ledger]&1 == 0 }

// Differ reports whether ranks that have made the same calls in some ledger have different sums there.
func (d *Digests) Differ() bool {
	return (d.Sums[0]&^uint32(d.Calls[0])|d.Sums[1]&^uint32(d.Calls[1]))&1 != 0
}

// Matches reports whether two ranks have made the same call.
func (s *Signature) Matches(theirs *Signature) bool {
	return *s == *theirs || s.matchesButForDigests(theirs)
}

func (s *Signature) matchesButForDigests(theirs *Signature) bool {
	ours := *s
	ours.Digests = theirs.Digests
	return ours == *theirs
}

// Meet is Matches for a signature that came with data. It notes in s how the digests
// differ, so that this travels on with what is made of that data.
func (s *Signature) Meet(theirs *Signature) bool { return *s == *theirs || s.meetDigests(theirs) }

func (s *Signature) meetDigests(theirs *Signature) bool {
	for i := range Ledgers {
		if s.Digests.Calls[i] != theirs.Digests.Calls[i] {
			s.Digests.Calls[i] |= 1
		}
		if s.Digests.Sums[i] != theirs.Digests.Sums[i] {
			s.Digests.Sums[i] |= 1
		}
	}
	return s.matchesButForDigests(theirs)
}

// SignatureBytes is the encoded size of a Signature.
const SignatureBytes = int(unsafe.Sizeof(Signature{}))

// Form tells apart the variants of one collective, which never match each other.
type Form uint8

// The bits of a Form.
const (
	Nonblocking Form = 1 << iota
	Variable         // each block has a length of its own
	Pedantic         // it begins with a checking round
	Apart            // the ranks of a host share no memory, as after a swap
)

// Purpose names the call on whose behalf Troupe runs a collective of its own.
type Purpose uint8

// ForUser marks a collective that the user called.
const (
	ForUser Purpose = iota
	ForDup
	ForSplit
	ForCreate
	ForSwap
	ForSetting
	ForPort
	ForMerge
	ForShrink
	ForKeys
	ForGrid
	ForSubgrid
	ForView
)

var purposes = [...]string{
	"", "Dup", "Split", "Create", "SwapNetmod", "SetAll", "Accept or Connect", "Merge", "Shrink", "RetireKeys", "NewGrid", "SubGrid", "a change of view",
}

func (p Purpose) String() string {
	if int(p) >= len(purposes) {
		return fmt.Sprintf("purpose %d", uint8(p))
	}
	return purposes[p]
}

// OperatorName is a name padded with zeros. A long one ends in its checksum.
type OperatorName [24]byte

// Set stores name in a zero OperatorName.
func (o *OperatorName) Set(name string) {
	if copy(o[:], name) < len(name) {
		copy(o[len(o)-9:], fmt.Sprintf("~%08x", crc32.ChecksumIEEE([]byte(name))))
	}
}

// NeedsAll reports whether no rank can complete the collective before all have called it.
func (s *Signature) NeedsAll() bool {
	return s.Kind == sched.Barrier || s.Count > 0 && !s.Kind.Rooted() && s.Kind != sched.Scan && s.Kind != sched.Exscan && s.Kind != sched.Halo
}

// Hash stands for the signature where there is room for one word.
func (s *Signature) Hash() uint64 {
	word := func(i int) uint64 { return binary.NativeEndian.Uint64(Bytes(s)[8*i:]) }
	mix := func(a, b uint64) uint64 {
		high, low := bits.Mul64(a^0x9e3779b97f4a7c15, b^0xc2b2ae3d27d4eb4f)
		return high ^ low
	}
	return mix(mix(word(0), word(1)), mix(word(2), word(3))) + mix(mix(word(4), word(5)), mix(word(6), word(7))+1)
}

func (s *Signature) String() string {
	if s.Purpose != ForUser {
		return s.Purpose.String()
	}
	var text strings.Builder
	if s.Form&Pedantic != 0 {
		text.WriteString("pedantic ")
	}
	if s.Form&Nonblocking != 0 {
		text.WriteString("nonblocking ")
	}
	text.WriteString(s.Kind.String())
	switch {
	case s.Kind == sched.Barrier:
	case s.Kind == sched.Halo:
		fmt.Fprintf(&text, " of %s with width %d", kernel.CodeName(s.Element), s.Count)
	case s.Element == kernel.CodeValue:
		text.WriteString(" of values")
	case s.Form&Variable != 0:
		fmt.Fprintf(&text, " of %s in blocks of any length", kernel.CodeName(s.Element))
	default:
		fmt.Fprintf(&text, " of %d × %s", s.Count, kernel.CodeName(s.Element))
	}
	if s.Kind.Reduces() {
		fmt.Fprintf(&text, " with operator %q", bytes.TrimRight(s.Operator[:], "\x00"))
	}
	if s.Kind.Rooted() {
		fmt.Fprintf(&text, " at root %d", s.Root)
	}
	if algorithm := sched.ByID(s.Algorithm); algorithm != nil {
		fmt.Fprintf(&text, " (%s)", algorithm.Name)
	}
	return text.String()
}

// Mismatch is the error for two ranks whose signatures differ.
func Mismatch(rank int, ours *Signature, peer int, theirs *Signature) error {
	here, there := ours.String(), theirs.String()
	if here == there && ours.Segment != theirs.Segment {
		there = "it with another value of variable segment"
	} else if here == there && ours.Root != theirs.Root {
		there = "it with other lengths or dimensions"
	}
	return fmt.Errorf("%w: rank %d called %s, but rank %d called %s", faults.ErrMismatch, rank, here, peer, there)
}

// Left is the error for a collective that a rank has gone from without doing its part.
func Left(rank int) error {
	return fmt.Errorf("%w: rank %d has left the collective", faults.ErrAborted, rank)
}

// Mix derives an id that no other communicator has, but for a chance in 2⁶⁴.
func Mix(parent, salt uint64) uint64 {
	for range 2 {
		high, low := bits.Mul64(parent^0x9e3779b97f4a7c15, 0xd6e8feb86659fd93)
		parent = bits.RotateLeft64(high^low, 29) + salt
	}
	return parent
}
