package replica

import (
	"context"
	"errors"
	"fmt"
	"net"
	"time"

	"github.com/troupe/troupe/internal/network/auth"
	"github.com/troupe/troupe/internal/network/membership"
)

const (
	// mostProbes are under way at once in a survey.
	mostProbes = 64
	// lookUpTime is how long the user's Peers may take. A survey doesn't wait that long, and the next has the answer.
	lookUpTime = 30 * time.Second
	// shortestPatience leaves time for a handshake on a busy host, however short peer_timeout is.
	shortestPatience = 250 * time.Millisecond
)

// patience is how long a peer, or the user's Peers, may take to answer.
func (g *Group) patience() time.Duration { return max(g.timeout/4, shortestPatience) }

// status describes this process. It may take the mailbox.
func (g *Group) status(s *standing) status {
	own := status{Name: g.config.Name, Process: g.process}
	if s != nil && s.has(s.incarnation.Self()) {
		own.Self, own.View = s.incarnation.Self(), s.summary()
		own.View.Terms = s.incarnation.Terms()
	}
	return own
}

func (g *Group) currentStatus() status {
	g.mu.Lock()
	s := g.standing
	g.mu.Unlock()
	return g.status(s)
}

// knock makes a visit, and returns the connection with its first answer.
func (g *Group) knock(ctx context.Context, address string, v visit) (net.Conn, answer, error) {
	var a answer
	conn, err := g.replica.Door.Visit(ctx, address)
	if err != nil {
		return nil, a, err
	}
	opened := conn // the function may run after the result has been set to nil
	stop := context.AfterFunc(ctx, func() { opened.Close() })
	if err = auth.WriteMessage(conn, v); err == nil {
		a, err = auth.ReadMessage[answer](conn, maxAnswerBytes)
	}
	if !stop() {
		err = ctx.Err()
	}
	if err != nil {
		conn.Close()
		return nil, a, err
	}
	g.directory.noteConnection(conn)
	return conn, a, nil
}

func (g *Group) probe(ctx context.Context, address string, own status) (status, error) {
	ctx, cancel := context.WithTimeout(ctx, g.patience())
	defer cancel()
	conn, a, err := g.knock(ctx, address, visit{Status: own})
	if err == nil {
		conn.Close()
	}
	return a.Status, err
}

// finding is the outcome of a survey. It counts only the groups that beat this process's own.
type finding struct {
	whole   *summary // one whose members all answer for it
	partial *summary // otherwise the best that was found, with a member that doesn't
	missing string   // which, and why

	replicas int   // that have answered, of this name and other than this one
	refusal  error // by a peer that has another secret or setting
	listed   bool  // Peers has answered, now or earlier
	unlisted error // why it hasn't now
}

// survey is one round of probes. It belongs to the goroutine that makes it.
type survey struct {
	finding
	group   *Group
	own     status
	aliases aliases
	asked   map[string]bool
	queue   []string
	replies map[string]probed
	groups  map[string]*summary // the latest view of each
}

type probed struct {
	address string
	status  status
	err     error
}

// aliases has the listed addresses at which members of this process's own view have answered, so that those aren't probed every time.
type aliases map[string]membership.MemberID

// survey probes the peers, and the members of the groups that they name, until it finds a whole one.
func (g *Group) survey(ctx context.Context, known aliases) finding {
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	returned := g.directory.lookUp(g.stay, lookUpTime)
	if returned != nil {
		g.sleep(ctx, g.patience(), returned)
	}
	s := &survey{group: g, own: g.currentStatus(), aliases: known, asked: map[string]bool{}, replies: map[string]probed{}, groups: map[string]*summary{}}
	var addresses []string
	addresses, s.listed, s.unlisted = g.directory.addresses()
	s.skipOwnGroup()
	for _, address := range addresses {
		s.ask(address)
	}
	results, running := make(chan probed), 0
	for running > 0 || len(s.queue) > 0 && ctx.Err() == nil {
		for ; running < mostProbes && len(s.queue) > 0 && ctx.Err() == nil; s.queue = s.queue[1:] {
			running++
			go func(address string) {
				theirs, err := g.probe(ctx, address, s.own)
				results <- probed{address, theirs, err}
			}(s.queue[0])
		}
		if running == 0 {
			break
		}
		result := <-results
		running--
		if s.whole == nil {
			s.take(result)
		}
		if s.whole != nil {
			cancel()
		}
	}
	return s.finding
}

func (s *survey) skipOwnGroup() {
	if s.own.View == nil {
		return
	}
	for _, member := range s.own.View.Members {
		s.asked[member.Address] = true
	}
	for address, id := range s.aliases {
		s.asked[address] = s.asked[address] || s.own.View.find(id) != nil
	}
}

func (s *survey) ask(address string) {
	if !s.asked[address] {
		s.asked[address], s.queue = true, append(s.queue, address)
	}
}

func (s *survey) take(p probed) {
	s.replies[p.address] = p
	theirs := p.status.View
	switch {
	case errors.Is(p.err, auth.ErrRefused) && !errors.Is(p.err, auth.ErrNotTroupe):
		s.refusal = p.err
	case p.err != nil || p.status.Name != s.own.Name:
	case s.own.View != nil && s.own.View.find(p.status.Self) != nil:
		s.aliases[p.address] = p.status.Self
	case p.status.Process != s.own.Process:
		s.replicas++
		s.group.see(theirs)
		if theirs != nil && len(theirs.Members) > 0 && (s.groups[theirs.Group] == nil || theirs.Epoch > s.groups[theirs.Group].Epoch) {
			s.groups[theirs.Group] = theirs
		}
	}
	s.partial = nil
	for _, view := range s.groups {
		if view.beats(s.own.View) {
			s.check(view)
		}
	}
}

// check sees whether a group is whole. One that isn't may be the memory of a member that has been frozen or cut off.
func (s *survey) check(view *summary) {
	missing := ""
	for _, member := range view.Members {
		s.ask(member.Address)
		switch p, answered := s.replies[member.Address]; {
		case missing != "":
		case p.err != nil:
			missing = fmt.Sprintf("member %v at %s, which can't be reached: %v", member.ID, member.Address, p.err)
		case !answered || p.status.Self != member.ID || p.status.View == nil || p.status.View.Group != view.Group:
			missing = fmt.Sprintf("the group to drop member %v, which is no longer at %s", member.ID, member.Address)
		}
	}
	switch {
	case missing == "" && view.beats(s.whole):
		s.whole = view
	case missing != "" && view.beats(s.partial):
		s.partial, s.missing = view, missing
	}
}

// see notes the epoch of a view, which may be nil.
func (g *Group) see(view *summary) {
	g.mu.Lock()
	defer g.mu.Unlock()
	if view != nil {
		g.seen = max(g.seen, view.Epoch)
	}
}
