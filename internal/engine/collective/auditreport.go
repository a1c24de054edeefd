package collective

import (
	"cmp"
	"encoding/binary"
	"fmt"
	"math"
	"slices"

	"github.com/troupe/troupe/faults"
	"github.com/troupe/troupe/internal/kernel"
	"github.com/troupe/troupe/internal/network/wire"
)

// mostReportedCalls bounds the calls in a merged report. The latest stay.
const mostReportedCalls = 4 * recentCalls

// Report is what one rank, or several together, have in their ledgers.
type Report [wire.Ledgers]ledgerReport

type ledgerReport struct {
	ledgerSummary
	recent []reportedCall
}

// ledgerSummary is about the ranks that have made the most calls. Its fields are exported for encoding/binary.
type ledgerSummary struct {
	Calls, Keys, Sum         uint64
	Based                    uint64 // the position from which Sum counts
	MinVerified, MaxVerified uint64
	Excused                  uint64
	Round                    int64 // negative if the ranks differ in it
	Rank                     int32 // one that has this Sum
	Other                    int32 // one that has another, or faults.None
	Uneven                   bool  // some ranks have made other calls
}

type reportedCall struct {
	Position     uint64
	Tag          int64
	Failed       bool  // on some rank, so it has come to light
	Rank, Other  int32 // who has each signature; Other may be faults.None
	Ours, Theirs wire.Signature
}

// lastReport describes the calls that no collective has compared. It returns nil if there are none.
func (a *audit) lastReport(rank int) *Report {
	var marks [wire.Ledgers]ledgerMark
	compared := true
	for i := range marks {
		l := &a.ledgers[i]
		marks[i] = l.ledgerMark
		compared = compared && l.unchecked <= l.verified
	}
	if compared {
		return nil
	}
	return a.report(rank, &marks)
}

// report describes this rank's ledgers as they were at the marks.
func (a *audit) report(rank int, marks *[wire.Ledgers]ledgerMark) *Report {
	var report Report
	for i := range report {
		l, mark, part := &a.ledgers[i], &marks[i], &report[i]
		part.ledgerSummary = ledgerSummary{
			Calls: mark.calls, Keys: mark.keys, Sum: mark.sum - mark.base, Based: mark.based,
			MinVerified: mark.verified, MaxVerified: mark.verified,
			Excused: l.excused, Round: l.round, Rank: int32(rank), Other: faults.None,
		}
		if l.recent == nil {
			continue
		}
		for _, past := range l.recent {
			if past.position > mark.verified && past.position <= mark.calls {
				part.recent = append(part.recent, reportedCall{
					Position: past.position, Tag: past.tag, Failed: past.failed, Rank: int32(rank), Other: faults.None, Ours: past.signature,
				})
			}
		}
	}
	return &report
}

// Merge adds the report of other ranks.
func (r *Report) Merge(other *Report) {
	for i := range r {
		r[i].merge(&other[i])
	}
}

// Mismatch returns the error for calls that differed among the report's ranks although none of them failed, or nil.
func (r *Report) Mismatch() error {
	return cmp.Or(r[orderedLedger].mismatch(), r[keyedLedger].mismatch())
}

func (r *ledgerReport) merge(other *ledgerReport) {
	r.ledgerSummary = mergeSummaries(r.ledgerSummary, other.ledgerSummary)
	if r.Round < 0 {
		r.recent = nil // one tag may stand for two calls
		return
	}
	for _, theirs := range other.recent {
		at := slices.IndexFunc(r.recent, func(call reportedCall) bool { return call.Tag == theirs.Tag })
		if at < 0 {
			r.recent = append(r.recent, theirs)
		} else {
			r.recent[at].merge(&theirs)
		}
	}
	slices.SortStableFunc(r.recent, func(a, b reportedCall) int { return cmp.Compare(a.Position, b.Position) })
	r.recent = r.recent[max(0, len(r.recent)-mostReportedCalls):]
}

func mergeSummaries(a, b ledgerSummary) ledgerSummary {
	if b.Calls > a.Calls {
		a, b = b, a
	}
	a.MaxVerified, a.Uneven = max(a.MaxVerified, b.MaxVerified), a.Uneven || b.Uneven
	if a.Round != b.Round {
		a.Round = -1
	}
	if a.Calls != b.Calls || a.Keys != b.Keys {
		a.Uneven = true
		return a
	}
	a.MinVerified, a.Excused = min(a.MinVerified, b.MinVerified), max(a.Excused, b.Excused)
	if a.Based != b.Based { // a review had ended on only one of them, so their sums say nothing
		a.Excused = math.MaxUint64
	}
	switch {
	case a.Other != faults.None:
	case a.Sum != b.Sum:
		a.Other = b.Rank
	default:
		a.Other = b.Other
	}
	return a
}

func (c *reportedCall) merge(other *reportedCall) {
	c.Failed = c.Failed || other.Failed
	switch {
	case c.Other != faults.None:
	case !c.Ours.Matches(&other.Ours):
		c.Other, c.Theirs = other.Rank, other.Ours
	default:
		c.Other, c.Theirs = other.Other, other.Theirs
	}
}

// mismatch returns the error for calls that differed although none of them failed, or nil.
func (r *ledgerReport) mismatch() error {
	for i := range r.recent {
		if call := &r.recent[i]; call.Other != faults.None && !call.Failed && call.Position > r.MaxVerified {
			return fmt.Errorf("an earlier collective has a wrong result: %w", wire.Mismatch(int(call.Rank), &call.Ours, int(call.Other), &call.Theirs))
		}
	}
	if r.Other != faults.None && r.Excused <= r.MinVerified {
		return fmt.Errorf("an earlier collective has a wrong result: %w: ranks %d and %d differ in one of their last %d calls; "+
			"variable pedantic finds which", faults.ErrMismatch, r.Rank, r.Other, r.Calls-r.MinVerified)
	}
	return nil
}

// Encode returns the report as it travels.
func (r *Report) Encode() (encoded []byte) {
	for i := range r {
		// These fail only for a type that has no fixed size.
		encoded, _ = binary.Append(encoded, binary.NativeEndian, &r[i].ledgerSummary)
		encoded = append(encoded, uint8(len(r[i].recent)))
		encoded, _ = binary.Append(encoded, binary.NativeEndian, r[i].recent)
	}
	return encoded
}

// DecodeReport is the reverse of Encode.
func DecodeReport(encoded []byte) (*Report, error) {
	var report Report
	for i := range report {
		part := &report[i]
		read, err := binary.Decode(encoded, binary.NativeEndian, &part.ledgerSummary)
		if err != nil || read == len(encoded) {
			return nil, fmt.Errorf("%w: a report on collectives is cut short", wire.ErrBadFrame)
		}
		part.recent, encoded = make([]reportedCall, encoded[read]), encoded[read+1:]
		read, err = binary.Decode(encoded, binary.NativeEndian, part.recent)
		if err != nil {
			return nil, fmt.Errorf("%w: a report on collectives is cut short", wire.ErrBadFrame)
		}
		encoded = encoded[read:]
	}
	return &report, nil
}

func mergeEncodedReports(first, second []byte, _ kernel.Weights) ([]byte, error) {
	a, err := DecodeReport(first)
	if err != nil {
		return nil, err
	}
	b, err := DecodeReport(second)
	if err != nil {
		return nil, err
	}
	a.Merge(b)
	return a.Encode(), nil
}
