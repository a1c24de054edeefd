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
	Member   string // in the topology
	Ticket   string // new for each Join
	Since    int64  // orders the callers. Clocks needn't agree.
	Size     int
	Proposal proposal      // that it follows, or by which it got its rank. Only the proposer gives more than the ID.
	Rank     comm.MemberID // once it has one
}

func (n notice) hasRank() bool { return n.Rank != comm.MemberID{} }

// proposal is one attempt to found the world.
type proposal struct {
	ID      string
	Address string   // of the rendezvous
	Tickets []string // by rank
}

// invitation is how a running world asks for newcomers.
type invitation struct {
	Member  string
	Port    string
	Partial bool // the world is in RefillUpTo
}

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

// jobSecrets differ between attempts, so that a latecomer to one can't enter the next.
func (b *board) jobSecrets(p proposal) auth.Secrets { return b.secrets.Derive("job", p.ID) }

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

// eldest returns the tickets of up to n of those who wait.
func (v view) eldest(n int) (tickets []string) {
	for _, waiter := range v.waiting[:min(n, len(v.waiting))] {
		tickets = append(tickets, waiter.Ticket)
	}
	return tickets
}

// hasAll reports whether the holders of the tickets are still there.
func (v view) hasAll(tickets []string) bool {
	present := map[string]bool{}
	for _, n := range slices.Concat(v.waiting, v.ranks) {
		present[n.Ticket] = true
	}
	return !slices.ContainsFunc(tickets, func(ticket string) bool { return !present[ticket] })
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
