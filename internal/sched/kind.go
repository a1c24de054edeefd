package sched

import (
	"fmt"
	"strings"

	"github.com/troupe/troupe/faults"
)

var kindNames = [Kinds]string{
	"barrier", "bcast", "reduce", "allreduce", "allgather", "alltoall",
	"gather", "scatter", "reduce-scatter", "scan", "exscan",
}

func (k Kind) String() string {
	if k == Halo {
		return "halo"
	}
	if k >= Kinds {
		return fmt.Sprintf("collective %d", uint8(k))
	}
	return kindNames[k]
}

// ParseKind finds a collective by name, whatever its case and word separator.
func ParseKind(name string) (Kind, error) {
	for kind, known := range kindNames {
		if sameName(name, known) {
			return Kind(kind), nil
		}
	}
	return 0, fmt.Errorf("%w: no collective is named %q; choose from %s",
		faults.ErrArgument, name, strings.Join(kindNames[:], ", "))
}

// sameName compares a name as it was typed with a lower-case, hyphenated one.
// It allocates nothing, since a call may name its algorithm every time.
func sameName(typed, known string) bool {
	const separators = "-_ \t\r\n"
	for {
		typed, known = strings.TrimLeft(typed, separators), strings.TrimPrefix(known, "-")
		if typed == "" || known == "" {
			return typed == known
		}
		if !strings.EqualFold(typed[:1], known[:1]) {
			return false
		}
		typed, known = typed[1:], known[1:]
	}
}

// Rooted reports whether the collective has a root.
func (k Kind) Rooted() bool { return k == Bcast || k == Reduce || k == Gather || k == Scatter }

// Reduces reports whether the collective takes an operator.
func (k Kind) Reduces() bool {
	return k == Reduce || k == Allreduce || k == ReduceScatter || k == Scan || k == Exscan
}

// Lens returns how many elements Src and Dst hold on this rank.
func (c Call) Lens() (src, dst int) { return c.Kind.Lens(c.Count, c.Size, c.Rank == c.Root) }

// Lens is [Call.Lens] for blocks of count elements among size ranks.
func (k Kind) Lens(count, size int, isRoot bool) (src, dst int) {
	one, all, atRoot := count, count*size, 0
	if isRoot {
		atRoot = 1
	}
	switch k {
	case Bcast:
		return 0, one
	case Reduce:
		return one, one * atRoot
	case Allreduce, Scan, Exscan:
		return one, one
	case Allgather:
		return one, all
	case Alltoall:
		return all, all
	case Gather:
		return one, all * atRoot
	case Scatter:
		return all * atRoot, one
	case ReduceScatter:
		return all, one
	}
	return 0, 0
}
