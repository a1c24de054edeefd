package collective

import (
	"math/bits"

	"github.com/troupe/troupe/internal/network/wire"
	"github.com/troupe/troupe/internal/sched"
)

// recentCalls is how many calls a ledger can describe. A mismatch before those is found, but not spelled out.
const recentCalls = 16

// audit finds the mismatches that no call finds by itself. Two ranks that each
// take themselves for the root of a Bcast read nothing, and so both succeed.
//
// Each rank sums a hash of the signatures of such calls. A collective that needs
// all the ranks carries digests of the sums in its signature, and hears from
// every rank, so by its end all know alike whether any two differ. That costs no
// message. They also differ after a call that failed on some ranks, so then the
// collective goes on with a review, in which the ranks merge reports on their
// recent calls. What no such collective follows is compared when the ranks close:
// see [Context.Close].
//
// It belongs to whoever runs the rank's mailbox.
type audit struct {
	// Calls with a key have their own ledger, since the ranks may be at different
	// points among those. Sums are compared only where the ranks have made the same calls.
	ledgers [wire.Ledgers]ledger
}

const (
	orderedLedger = iota
	keyedLedger
)

// ledger sums up a rank's calls of one sort. A position is a count of those calls.
type ledger struct {
	ledgerMark
	excused   uint64 // the latest position at which the sums may have parted without a mismatch that is still unknown
	unchecked uint64 // the latest position of a call with a term
	round     int64  // how often keys have been retired; tags in recent are unique only in between

	recent *[recentCalls]pastCall // those that have ended, by position modulo the length
}

type pastCall struct {
	position  uint64
	tag       int64
	failed    bool
	signed    bool
	signature wire.Signature
}

// ledgerMark is the part of a ledger that a collective keeps as it was when it began to compare it.
type ledgerMark struct {
	calls    uint64
	keys     uint64 // the sum of a hash of each call's key
	sum      uint64 // of the calls' terms
	base     uint64 // the sum at the last review, which settled all differences up to there
	based    uint64 // the position of that review
	verified uint64 // the position up to which all ranks have compared their sums
}

// auditEntry is a collective's part in the audit.
type auditEntry struct {
	position  uint64
	term      uint64 // what it has added to the sum
	comparing bool
	reviewing bool
	marks     [wire.Ledgers]ledgerMark
}

func (a *audit) ledgerOf(id callID) *ledger {
	if id.channel == wire.Keyed {
		return &a.ledgers[keyedLedger]
	}
	return &a.ledgers[orderedLedger]
}

func hashKey(key int64) uint64 {
	high, low := bits.Mul64(uint64(key)^0x9e3779b97f4a7c15, 0xd6e8feb86659fd93)
	return high ^ low
}

// count gives a call its position.
func (a *audit) count(id callID) (*ledger, uint64) {
	l := a.ledgerOf(id)
	l.calls++
	if id.channel == wire.Keyed {
		l.keys += hashKey(id.key())
	}
	return l, l.calls
}

// enter records the start of a collective, which has a signature unless it has already failed.
func (a *audit) enter(x *operation) {
	var l *ledger
	l, x.position = a.count(x.id)
	x.term, x.comparing, x.reviewing = 0, false, false
	switch {
	case !x.signed:
	case !x.choice.needsAll:
		high, low := bits.Mul64(x.signatureHash(), uint64(x.id.tag)*useStride|1)
		x.term = high ^ low
		l.sum += x.term
		l.unchecked = x.position
	default:
		// Such a call needs no term: it can't succeed unless all ranks have made it.
		x.comparing = true
		digests, ordered, keyed := &x.signature.Digests, &a.ledgers[orderedLedger], &a.ledgers[keyedLedger]
		x.marks[orderedLedger] = ordered.ledgerMark
		x.marks[keyedLedger] = keyed.ledgerMark
		digests.SetSum(orderedLedger, ordered.sum-ordered.base)
		digests.SetSum(keyedLedger, keyed.sum-keyed.base)
		digests.SetCalls(keyedLedger, keyed.keys)
		if x.Keyed { // else the sequence number says it, and a signature that stays the same is cheaper on the board
			digests.SetCalls(orderedLedger, ordered.calls)
		}
	}
}

// enterFailed records a call that ended before it had an id.
func (a *audit) enterFailed(id callID) {
	l, position := a.count(id)
	l.excused = position
	*l.slot(position) = pastCall{position: position, tag: id.tag, failed: true}
}

// enterSkipped counts the uses of a key that this rank will never call.
func (a *audit) enterSkipped(key int64, uses uint32) {
	l := &a.ledgers[keyedLedger]
	l.calls += uint64(uses)
	l.keys += uint64(uses) * hashKey(key)
	l.excused = l.calls
}

// keysRetired forgets the recent keyed calls, whose tags may now be used again.
func (a *audit) keysRetired(round int64) {
	l := &a.ledgers[keyedLedger]
	l.round = round
	if l.recent != nil {
		clear(l.recent[:])
	}
}

func (l *ledger) slot(position uint64) *pastCall {
	if l.recent == nil {
		l.recent = new([recentCalls]pastCall)
	}
	return &l.recent[position%recentCalls]
}

// leave records the end of a collective. It returns the mismatch that its review has found, if any.
func (a *audit) leave(x *operation) (mismatch error) {
	l, failed := a.ledgerOf(x.id), x.err != nil
	if past := l.slot(x.position); past.position < x.position {
		past.position, past.tag, past.failed, past.signed = x.position, x.id.tag, failed, x.signed
		past.signature = x.signature
	}
	switch {
	case failed:
		l.excused = max(l.excused, x.position)
		if x.comparing { // others may have completed a review that this rank has missed
			for i := range a.ledgers {
				a.ledgers[i].excused = max(a.ledgers[i].excused, x.marks[i].calls)
			}
		}
	case x.reviewing:
		return a.concludeReview(x)
	case x.comparing:
		a.verify(x, orderedLedger)
		a.verify(x, keyedLedger)
	}
	return nil
}

// verify notes that all ranks have compared a ledger in a collective, if they had made the same calls.
func (a *audit) verify(x *operation, ledger int) {
	if l := &a.ledgers[ledger]; x.signature.Digests.SameCalls(ledger) {
		l.verified = max(l.verified, x.marks[ledger].calls)
	}
}

// signatureOf returns the signature of a call that has ended, or nil if it isn't remembered.
func (a *audit) signatureOf(id callID) *wire.Signature {
	if l := a.ledgerOf(id); l.recent != nil && id.channel != wire.Retiring {
		for i := range l.recent {
			if past := &l.recent[i]; past.signed && past.tag == id.tag {
				return &past.signature
			}
		}
	}
	return nil
}

// needsReview reports whether a collective that has done its work must go on with a review. All ranks get the same answer.
func (x *operation) needsReview() bool {
	return x.comparing && !x.reviewing && x.signature.Digests.Differ()
}

// beginReview makes a collective into the allreduce of the ranks' reports. It keeps its id and
// signature: between two ranks, the review's messages follow the collective's own.
func (x *operation) beginReview() {
	own := x.comm.audit.report(x.shape.Rank, &x.marks)
	x.reviewing, x.checking = true, false
	x.deliverUneven()
	x.Element.Size, x.Element.Code = 1, 0
	x.Blocks = &Blocks{Src: [][]byte{own.Encode()}, Dst: make([][]byte, 1), Merge: mergeEncodedReports}
	x.build(treeAllreduce, &sched.Call{
		Kind: sched.Allreduce, Rank: x.shape.Rank, Size: x.shape.Size, Count: 1, ElementBytes: assumedBlockBytes, Commutative: true,
	})
}

func (a *audit) concludeReview(x *operation) (mismatch error) {
	merged, err := DecodeReport(x.Blocks.Dst[0])
	if err != nil {
		return err
	}
	for i := range a.ledgers {
		l, mark, part := &a.ledgers[i], &x.marks[i], &merged[i]
		if part.Uneven {
			continue
		}
		if mismatch == nil {
			mismatch = part.mismatch()
		}
		// Keyed calls end in any order, so each rank keeps the base of the latest position.
		if mark.calls >= l.based {
			l.based, l.base = mark.calls, mark.sum
		}
		l.verified = max(l.verified, mark.calls)
	}
	return mismatch
}
