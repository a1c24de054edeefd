package admission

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
func (p *Process[D]) patience() time.Duration { return max(p.config.Timeout/4, shortestPatience) }

// status describes this process. It may call the standing's Terms.
func (p *Process[D]) status(s *Standing[D]) status {
	own := status{Name: p.config.Name, Process: p.name}
	if s != nil && s.Has(s.Self) {
		own.Self, own.View = s.Self, s.Summary()
		if s.Terms != nil {
			own.View.Terms = s.Terms()
		}
	}
	return own
}

// knock makes a visit, and returns the connection with its first answer.
func (p *Process[D]) knock(ctx context.Context, address string, v visit[D]) (net.Conn, answer[D], error) {
	var a answer[D]
	conn, err := p.config.Door.Visit(ctx, address)
	if err != nil {
		return nil, a, err
	}
	opened := conn // the function may run after the result has been set to nil
	stop := context.AfterFunc(ctx, func() { opened.Close() })
	if err = auth.WriteMessage(conn, v); err == nil {
		a, err = auth.ReadMessage[answer[D]](conn, maxAnswerBytes)
	}
	if !stop() {
		err = ctx.Err()
	}
	if err != nil {
		conn.Close()
		return nil, a, err
	}
	p.directory.noteConnection(conn)
	return conn, a, nil
}

func (p *Process[D]) probe(ctx context.Context, address string, own status) (status, error) {
	ctx, cancel := context.WithTimeout(ctx, p.patience())
	defer cancel()
	conn, a, err := p.knock(ctx, address, visit[D]{Status: own})
	if err == nil {
		conn.Close()
	}
	return a.Status, err
}

// Finding is the outcome of a survey. It counts only the groups that beat this process's own.
type Finding struct {
	Whole   *Summary // one whose members all answer for it
	partial *Summary // otherwise the best that was found, with a member that doesn't
	missing string   // which, and why

	others   int   // that have answered, of this name and other than this one
	refusal  error // by a peer that has another secret or setting
	listed   bool  // Peers has answered, now or earlier
	unlisted error // why it hasn't now
}

// survey is one round of probes. It belongs to the goroutine that makes it.
type survey struct {
	Finding
	see     func(epoch uint64) uint64
	own     status
	aliases aliases
	asked   map[string]bool
	queue   []string
	replies map[string]probed
	groups  map[string]*Summary // the latest view of each
}

type probed struct {
	address string
	status  status
	err     error
}

// aliases has the listed addresses at which members of this process's own view have answered, so that those aren't probed every time.
type aliases map[string]membership.MemberID

// survey probes the peers, and the members of the groups that they name, until it finds a whole one.
func (p *Process[D]) survey(ctx context.Context, known aliases) Finding {
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	returned := p.directory.lookUp(p.life, lookUpTime)
	if returned != nil {
		p.sleep(ctx, p.patience(), returned)
	}
	s := &survey{see: p.See, own: p.status(p.Standing()), aliases: known, asked: map[string]bool{}, replies: map[string]probed{}, groups: map[string]*Summary{}}
	var addresses []string
	addresses, s.listed, s.unlisted = p.directory.addresses()
	s.skipOwnGroup()
	for _, address := range addresses {
		s.ask(address)
	}
	results, running := make(chan probed), 0
	for running > 0 || len(s.queue) > 0 && ctx.Err() == nil {
		for ; running < mostProbes && len(s.queue) > 0 && ctx.Err() == nil; s.queue = s.queue[1:] {
			running++
			go func(address string) {
				theirs, err := p.probe(ctx, address, s.own)
				results <- probed{address, theirs, err}
			}(s.queue[0])
		}
		if running == 0 {
			break
		}
		result := <-results
		running--
		if s.Whole == nil {
			s.take(result)
		}
		if s.Whole != nil {
			cancel()
		}
	}
	return s.Finding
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

func (s *survey) take(r probed) {
	s.replies[r.address] = r
	theirs := r.status.View
	switch {
	case errors.Is(r.err, auth.ErrRefused) && !errors.Is(r.err, auth.ErrNotTroupe):
		s.refusal = r.err
	case r.err != nil || r.status.Name != s.own.Name:
	case s.own.View != nil && s.own.View.find(r.status.Self) != nil:
		s.aliases[r.address] = r.status.Self
	case r.status.Process != s.own.Process:
		s.others++
		if theirs != nil {
			s.see(theirs.Epoch)
		}
		if theirs != nil && len(theirs.Members) > 0 && (s.groups[theirs.Group] == nil || theirs.Epoch > s.groups[theirs.Group].Epoch) {
			s.groups[theirs.Group] = theirs
		}
	}
	s.partial = nil
	for _, view := range s.groups {
		if view.Beats(s.own.View) {
			s.check(view)
		}
	}
}

// check sees whether a group is whole. One that isn't may be the memory of a member that has been frozen or cut off.
func (s *survey) check(view *Summary) {
	missing := ""
	for _, member := range view.Members {
		s.ask(member.Address)
		switch r, answered := s.replies[member.Address]; {
		case missing != "":
		case r.err != nil:
			missing = fmt.Sprintf("member %v at %s, which can't be reached: %v", member.ID, member.Address, r.err)
		case !answered || r.status.Self != member.ID || r.status.View == nil || r.status.View.Group != view.Group:
			missing = fmt.Sprintf("the group to drop member %v, which is no longer at %s", member.ID, member.Address)
		}
	}
	switch {
	case missing == "" && view.Beats(s.Whole):
		s.Whole = view
	case missing != "" && view.Beats(s.partial):
		s.partial, s.missing = view, missing
	}
}
