package cluster

import (
	"cmp"
	"encoding/json"
	"slices"
	"time"

	"github.com/troupe/troupe/comm"
	"github.com/troupe/troupe/internal/network/auth"
)

// version begins every value in gossip.
const version = 2

// notice is what a member says about itself, from the start of its Join to the end of its rank.
type notice struct {
	Member string // in the topology
	Ticket string // new for each Join
	Since  int64  // orders the callers. Clocks needn't agree.
	Size   int
	// While it waits:
	Door    string
	Attempt int // rises whenever it gives one up
	// Once it has a rank:
	Rank     comm.MemberID
	Founding string // the Group of its welcome, if it is a founder
}

func (n notice) hasRank() bool { return n.Rank != comm.MemberID{} }

// invitation is how a running world asks for newcomers.
type invitation struct{ Ticket, Door string }

// board is a world's corner of the gossip. Everything on it is sealed with a
// key made from the secret, so other members can neither read nor forge it.
type board struct {
	gossip
	name    string
	secrets auth.Secrets // of this world alone
}

func newBoard(g gossip, name string, secrets auth.Secrets) *board {
	return &board{gossip: g, name: name, secrets: secrets.Derive("cluster", name)}
}

func (b *board) noticeKey() string     { return "troupe/members/" + b.name }
func (b *board) invitationKey() string { return "troupe/invitations/" + b.name }

// post must be repeated each interval: gossip doesn't send again what was lost.
func post[T notice | invitation](b *board, key string, value T) {
	plain, _ := json.Marshal(value) // these types always encode
	b.set(key, append([]byte{version}, b.secrets.Derive("gossip", key).Seal(plain)...))
}

func (b *board) withdraw(key string) { b.set(key, nil) }

// read returns the values under a key, and how many more have another secret or version.
func read[T notice | invitation](b *board, key string) (values []T, unreadable int, err error) {
	sealed, err := b.get(key)
	secrets := b.secrets.Derive("gossip", key)
	for _, each := range sealed {
		if len(each) == 0 {
			continue
		}
		var value T
		plain, opened := secrets.Open(each[1:])
		if each[0] != version || !opened || json.Unmarshal(plain, &value) != nil {
			unreadable++
			continue
		}
		values = append(values, value)
	}
	return values, unreadable, err
}

// view is what one member has heard. Another's may differ.
type view struct {
	self       string
	members    []string
	waiting    []notice // eldest first
	ranks      []notice
	unreadable int
	// Only a waiter reads these. The topology has no say in them, since a rank that has dropped out of it goes on.
	invitations []invitation
}

func (b *board) look() (v view, err error) {
	if v.members, v.self, err = b.topology(); err != nil {
		return v, err
	}
	var notices []notice
	notices, v.unreadable, err = read[notice](b, b.noticeKey())
	slices.SortFunc(notices, func(a, b notice) int {
		return cmp.Or(cmp.Compare(a.Since, b.Since), cmp.Compare(a.Ticket, b.Ticket))
	})
	for _, n := range notices {
		switch {
		case !slices.Contains(v.members, n.Member):
		case n.hasRank():
			v.ranks = append(v.ranks, n)
		default:
			v.waiting = append(v.waiting, n)
		}
	}
	return v, err
}

// founders returns those who are to found the world, the eldest first, or nil if it is running or they are too few.
func (v view) founders(size int) []notice {
	if len(v.ranks) > 0 || len(v.waiting) < size {
		return nil
	}
	return v.waiting[:size]
}

func (v view) isFounder(ticket string, size int) bool {
	return slices.ContainsFunc(v.founders(size), func(n notice) bool { return n.Ticket == ticket })
}

// has reports whether a ticket's holder is still there.
func (v view) has(ticket string) bool {
	return slices.ContainsFunc(slices.Concat(v.waiting, v.ranks), func(n notice) bool { return n.Ticket == ticket }) ||
		slices.ContainsFunc(v.invitations, func(i invitation) bool { return i.Ticket == ticket })
}

// expects reports whether all those that were welcomed may still come.
func (v view) expects(welcomed []entry) bool {
	attempts := map[string]int{}
	for _, n := range slices.Concat(v.waiting, v.ranks) {
		attempts[n.Ticket] = n.Attempt
	}
	return !slices.ContainsFunc(welcomed, func(e entry) bool {
		attempt, present := attempts[e.ID.Job]
		return !present || attempt > e.Detail.Attempt
	})
}

// pause waits for the next round of gossip, and reports false if done comes first.
func (b *board) pause(done <-chan struct{}) bool {
	select {
	case <-time.After(b.interval()):
		return true
	case <-done:
		return false
	}
}
