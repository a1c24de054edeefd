package sched

import (
	"fmt"
	"strings"

	"github.com/troupe/troupe/faults"
)

// flatRows are the algorithms that the others are made of. Of two with the
// same cost, the earlier is chosen.
var flatRows = [Kinds][]*Algorithm{
	Barrier: {&barrierDisseminationRow, &barrierTreeRow},
	Bcast:   {&bcastBinomialRow, &bcastKnomialRow, &bcastRingRow, &bcastBinaryTreeRow, &bcastScatterAllgatherRow},
	Reduce:  {&reduceBinomialRow, &reduceBinaryTreeRow, &reduceScatterGatherRow},
	Allreduce: {
		&allreduceRecursiveDoublingRow, &allreduceRabenseifnerRow, &allreduceRingRow,
		&allreduceCirculantRow, &allreduceDoubleTreeRow, &allreduceTreeRow,
	},
	Allgather: {&allgatherRecursiveDoublingRow, &allgatherRingRow, &allgatherBruckRow, &allgatherTreeRow},
	Alltoall:  {&alltoallLinearRow, &alltoallPairwiseRow, &alltoallBruckRow},
	Gather:    {&gatherLinearRow, &gatherBinomialRow},
	Scatter:   {&scatterLinearRow, &scatterBinomialRow},
	ReduceScatter: {
		&reduceScatterRecursiveHalvingRow, &reduceScatterRingRow, &reduceScatterCirculantRow,
		&reduceScatterPairwiseRow, &reduceScatterTreeRow,
	},
	Scan:   {&scanRecursiveDoublingRow, &scanLinearRow},
	Exscan: {&exscanRecursiveDoublingRow, &exscanLinearRow},
}

// fixedRows serve ranks of different releases. They suit any call, and no release may change them or their plans.
var fixedRows = [Kinds]*Algorithm{
	Barrier: &barrierTreeRow, Bcast: &bcastBinomialRow, Reduce: &reduceBinomialRow, Allreduce: &allreduceTreeRow,
	Allgather: &allgatherTreeRow, Alltoall: &alltoallPairwiseRow, Gather: &gatherLinearRow, Scatter: &scatterLinearRow,
	ReduceScatter: &reduceScatterPairwiseRow, Scan: &scanRecursiveDoublingRow, Exscan: &exscanRecursiveDoublingRow,
}

// Fixed returns the algorithm of a collective on which all releases agree.
func Fixed(kind Kind) *Algorithm { return fixedRows[kind] }

var twoLevelRows = [Kinds]*Algorithm{
	Barrier: &barrierTwoLevelRow, Bcast: &bcastTwoLevelRow, Reduce: &reduceTwoLevelRow,
	Allreduce: &allreduceTwoLevelRow, Allgather: &allgatherTwoLevelRow,
}

var multiLaneRows = [Kinds]*Algorithm{
	Bcast: &bcastMultiLaneRow, Reduce: &reduceMultiLaneRow, Allreduce: &allreduceMultiLaneRow,
	Allgather: &allgatherMultiLaneRow, Scan: &scanMultiLaneRow, Exscan: &exscanMultiLaneRow,
}

var rowsByKind, rowsByID = indexRows()

func indexRows() (byKind [Kinds][]*Algorithm, byID [256]*Algorithm) {
	for kind := range Kinds {
		rows := append([]*Algorithm(nil), flatRows[kind]...)
		for _, row := range [...]*Algorithm{multiLaneRows[kind], twoLevelRows[kind]} {
			if row != nil {
				rows = append(rows, row)
			}
		}
		rows = append(rows, &directRows[kind])
		byKind[kind] = rows[:len(rows):len(rows)]
		for _, row := range rows {
			byID[row.ID] = row
		}
	}
	byID[haloFacesRow.ID], byID[haloCornersRow.ID] = &haloFacesRow, &haloCornersRow
	return byKind, byID
}

// Table returns every algorithm, kind after kind.
func Table() []*Algorithm {
	var table []*Algorithm
	for _, rows := range rowsByKind {
		table = append(table, rows...)
	}
	return table
}

// Of returns the algorithms of one collective, with the direct one last.
// The caller must not change them.
func Of(kind Kind) []*Algorithm {
	if kind >= Kinds {
		return nil
	}
	return rowsByKind[kind]
}

// ByID returns the algorithm with an ID, or nil.
func ByID(id uint8) *Algorithm { return rowsByID[id] }

// Lookup finds an algorithm by name, whatever its case and word separator.
func Lookup(kind Kind, name string) (*Algorithm, error) {
	for _, row := range Of(kind) {
		if sameName(name, row.Name) {
			return row, nil
		}
	}
	var names []string
	for _, row := range Of(kind) {
		names = append(names, row.Name)
	}
	return nil, fmt.Errorf("%w: %v has no algorithm named %q; choose from %s",
		faults.ErrArgument, kind, name, strings.Join(names, ", "))
}
