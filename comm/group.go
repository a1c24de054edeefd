package comm

import (
	"fmt"
	"slices"

	"github.com/troupe/troupe/faults"
	"github.com/troupe/troupe/internal/network/membership"
)

// MemberID names a rank for its whole life, in every communicator that it belongs to.
type MemberID struct {
	Job  string // new at each start
	Rank int    // in that job's world
}

func (id MemberID) String() string { return membership.MemberID(id).String() }

// ID returns who has a rank in c, or the zero MemberID if c has no such rank.
// In an intercommunicator, the rank is one of the remote group.
func (c *Comm) ID(rank int) MemberID {
	if peers := c.core().Peers(); rank >= 0 && rank < len(peers) {
		return MemberID(peers[rank].ID)
	}
	return MemberID{}
}

// NoRank is the rank of a member that is not in a group. It is no peer: a receive takes it for [AnySource], so use [NoPeer] there.
const NoRank = -1

// Group is an ordered set of members. It never changes, and the zero Group is empty.
type Group struct{ members []MemberID }

// Group returns c's members. In an intercommunicator, they are this rank's own group.
func (c *Comm) Group() Group {
	var g Group
	for _, member := range c.core().Members() {
		g.members = append(g.members, MemberID(member.ID))
	}
	return g
}

// Size returns the number of members.
func (g Group) Size() int { return len(g.members) }

// Members returns the members, by rank.
func (g Group) Members() []MemberID { return slices.Clone(g.members) }

// Rank returns a member's rank in g, or [NoRank].
func (g Group) Rank(id MemberID) int { return slices.Index(g.members, id) }

func (g Group) ranks() map[MemberID]int {
	ranks := make(map[MemberID]int, len(g.members))
	for rank, id := range g.members {
		ranks[id] = rank
	}
	return ranks
}

func groupError(op, format string, rank int) error {
	err := fmt.Errorf("%w: "+format, faults.ErrArgument, rank)
	return &faults.Error{Op: op, Rank: faults.None, Peer: faults.None, Tag: faults.None, Err: err}
}

func (g Group) pick(op string, ranks []int) (Group, error) {
	var picked Group
	seen := make([]bool, len(g.members))
	for _, rank := range ranks {
		if rank < 0 || rank >= len(seen) {
			return Group{}, groupError(op, "the group has no rank %d", rank)
		}
		if seen[rank] {
			return Group{}, groupError(op, "rank %d is listed twice", rank)
		}
		seen[rank], picked.members = true, append(picked.members, g.members[rank])
	}
	return picked, nil
}

// Include returns the members with these ranks, in this order.
func (g Group) Include(ranks ...int) (Group, error) { return g.pick("Include", ranks) }

// Exclude returns g without the members that have these ranks.
func (g Group) Exclude(ranks ...int) (Group, error) {
	excluded, err := g.pick("Exclude", ranks)
	if err != nil {
		return Group{}, err
	}
	return g.Difference(excluded), nil
}

func (g Group) filter(other Group, keepShared bool) Group {
	ranks := other.ranks()
	return Group{slices.DeleteFunc(g.Members(), func(id MemberID) bool {
		_, shared := ranks[id]
		return shared != keepShared
	})}
}

// Union returns g's members, followed by those that only other has.
func (g Group) Union(other Group) Group {
	return Group{slices.Concat(g.members, other.Difference(g).members)}
}

// Intersection returns g's members that other has too.
func (g Group) Intersection(other Group) Group { return g.filter(other, true) }

// Difference returns g's members that other doesn't have.
func (g Group) Difference(other Group) Group { return g.filter(other, false) }

// Translate returns, for each of these ranks of g, the member's rank in other, or [NoRank]. [NoPeer] stays as it is.
func (g Group) Translate(other Group, ranks ...int) ([]int, error) {
	theirs, translated := other.ranks(), make([]int, len(ranks))
	for i, rank := range ranks {
		if rank == NoPeer {
			translated[i] = NoPeer
			continue
		}
		if rank < 0 || rank >= len(g.members) {
			return nil, groupError("Translate", "the group has no rank %d", rank)
		}
		var shared bool
		if translated[i], shared = theirs[g.members[rank]]; !shared {
			translated[i] = NoRank
		}
	}
	return translated, nil
}

// Likeness is how two groups compare.
type Likeness int

// The results of [Group.Compare].
const (
	Unequal   Likeness = iota // their members differ
	Similar                   // they have the same members, in another order
	Identical                 // they have the same members in the same order
)

// Compare compares g with other.
func (g Group) Compare(other Group) Likeness {
	switch {
	case slices.Equal(g.members, other.members):
		return Identical
	case g.Size() == other.Size() && g.Difference(other).Size() == 0:
		return Similar
	}
	return Unequal
}
