package core

import (
	"cmp"
	"fmt"
	"net/netip"

	"github.com/troupe/troupe/faults"
	"github.com/troupe/troupe/internal/codec"
	"github.com/troupe/troupe/internal/network/auth"
	"github.com/troupe/troupe/internal/network/membership"
)

// delegation describes a group to another job.
type delegation struct {
	Processes []credentials
	Members   []membership.MemberID // by rank
	Listeners []uint64              // by rank: see [transport.Route.Listener]
}

type credentials struct {
	Card membership.Card
	Key  []byte
}

// introduce takes the cards of this group's members, and returns the other group's members.
func (m *meeting) introduce(cards []membership.Card) []*membership.Member {
	var sealed []byte
	if m.parley != nil {
		theirs := m.tradeDelegations(cards)
		if m.err == nil {
			sealed, m.err = theirs.seal(m.comm.self.member.Process.Key())
		}
	}
	if sealed = fromRoot(m, sealed); m.err != nil {
		return nil
	}
	var theirs delegation
	if theirs, m.err = unseal(sealed, m.comm.members[m.root].Process.Key()); m.err != nil {
		return nil
	}
	return m.admit(theirs)
}

func (m *meeting) tradeDelegations(cards []membership.Card) (theirs delegation) {
	ours := delegation{Listeners: m.listeners}
	listed := map[*membership.Process]bool{}
	for rank, member := range m.comm.members {
		ours.Members = append(ours.Members, member.ID)
		if !listed[member.Process] {
			listed[member.Process] = true
			ours.Processes = append(ours.Processes, credentials{cards[rank], member.Process.Key()})
		}
	}
	key := m.parley.Key()
	sealed, err := ours.seal(key)
	m.err = cmp.Or(m.err, err)
	if sealed = trade(m, sealed); m.err == nil {
		theirs, m.err = unseal(sealed, key)
	}
	if m.err == nil {
		m.err = checkReach(append(ours.Processes, theirs.Processes...))
	}
	return theirs
}

// checkReach refuses a loopback address among several hosts, where calling it would look like a death.
func checkReach(processes []credentials) error {
	var hidden, spread bool
	for _, p := range processes {
		address, err := netip.ParseAddrPort(p.Card.Address)
		hidden, spread = hidden || err != nil || address.Addr().IsLoopback(), spread || p.Card.Host != processes[0].Card.Host
	}
	if hidden && spread {
		return fmt.Errorf("%w: the groups span hosts or network namespaces, but a process has only a loopback address: set TROUPE_IP",
			faults.ErrArgument)
	}
	return nil
}

func (m *meeting) admit(theirs delegation) (members []*membership.Member) {
	node := m.comm.self.world.node
	if len(theirs.Listeners) != len(theirs.Members) {
		m.err = fmt.Errorf("%w: the other group names %d listeners for %d members", faults.ErrMismatch, len(theirs.Listeners), len(theirs.Members))
		return nil
	}
	m.remoteListeners = theirs.Listeners
	for _, p := range theirs.Processes {
		if p.Card.Ranks < 1 || p.Card.Ranks > maxLocalRanks {
			m.err = fmt.Errorf("%w: a process of the other group claims %d ranks", faults.ErrMismatch, p.Card.Ranks)
			return nil
		}
		m.met = append(m.met, node.Meet(p.Card, p.Key))
	}
	for _, id := range theirs.Members {
		member := node.Monitor.Member(id)
		if _, ours := m.comm.rankOf[member]; ours {
			m.err = fmt.Errorf("%w: member %v is in both groups", faults.ErrArgument, id)
		} else if member == nil {
			m.err = fmt.Errorf("%w: member %v is in none of the other group's processes", faults.ErrMismatch, id)
		} else if err := member.Err(); err != nil {
			m.err = fmt.Errorf("member %v of the other group is known to have ended: %w", id, err)
		}
		members = append(members, member)
	}
	return members
}

// seal encrypts a delegation, so that the keys in it are safe on a connection without TLS.
func (d delegation) seal(key []byte) ([]byte, error) {
	plain, err := codec.Marshal(d)
	if err != nil {
		return nil, err
	}
	return delegationKey(key).Seal(plain), nil
}

func unseal(sealed, key []byte) (delegation, error) {
	plain, ok := delegationKey(key).Open(sealed)
	if !ok {
		return delegation{}, fmt.Errorf("%w: the other group's description was altered on its way", faults.ErrMismatch)
	}
	return codec.Unmarshal[delegation](plain)
}

func delegationKey(key []byte) auth.Secrets { return auth.Secrets{Current: key}.Derive("delegation") }
