package replica

import (
	"context"
	"errors"
	"fmt"
	"net"
	"time"

	"github.com/troupe/troupe/internal/network/auth"
)

// candidate is a process whose application this one holds. It is under Group.mu.
type candidate struct {
	*application
	readyFor uint64 // the context of a view
}

// host serves one visitor.
func (g *Group) host(conn net.Conn) {
	// This also ends the application of a candidate that has gone silent. Only a closed connection refuses a deadline.
	_ = conn.SetDeadline(time.Now().Add(applicationTimeouts * max(g.timeout, shortestPatience)))
	v, err := auth.ReadMessage[visit](conn, maxVisitBytes)
	if err != nil {
		return
	}
	// A visitor that misses an answer asks again.
	if v.Status.Name != g.config.Name {
		_ = auth.WriteMessage(conn, answer{Status: status{Name: g.config.Name}})
		return
	}
	g.directory.noteConnection(conn)
	if v.Application != nil {
		g.hold(conn, &v)
		return
	}
	own := g.currentStatus()
	if theirs := v.Status.View; theirs != nil && theirs.find(v.Status.Self) != nil && theirs.beats(own.View) {
		g.directory.remember(rememberedTimeouts*g.timeout, theirs.find(v.Status.Self).Address)
		nudge(g.resurvey)
	}
	_ = auth.WriteMessage(conn, answer{Status: own})
}

// callBack makes sure that this process can reach a candidate at the address that it advertises.
func (g *Group) callBack(v *visit) error {
	seat := &v.Application.Entry.Seat
	if card := seat.Card; card.Ranks != 1 || card.Job != seat.ID.Job || card.First != 0 || card.Index != 0 || seat.ID.Rank != 0 {
		return fmt.Errorf("the application of %v is malformed", seat.ID)
	}
	theirs, err := g.probe(g.stay, seat.Card.Address, status{Name: g.config.Name, Process: g.process})
	if err == nil && theirs.Process != v.Status.Process {
		err = errors.New("another process answers there")
	}
	if err != nil {
		return fmt.Errorf("it can't reach this process at %s, so check the firewall or set TROUPE_IP: %w", seat.Card.Address, err)
	}
	return nil
}

// hold keeps an application for as long as its connection lasts, and tells the candidate of each view.
func (g *Group) hold(conn net.Conn, v *visit) {
	if err := g.callBack(v); err != nil {
		_ = auth.WriteMessage(conn, answer{Problem: err.Error()})
		return
	}
	c, id := &candidate{application: v.Application}, v.Application.Entry.Seat.ID
	g.mu.Lock()
	g.candidates[id] = c
	g.mu.Unlock()
	listening, hungUp := context.WithCancel(context.Background())
	go func() {
		defer hungUp()
		g.hearCandidate(conn, c)
	}()
	for open := true; open; {
		g.mu.Lock()
		s, changed := g.standing, g.changed
		g.mu.Unlock()
		a := answer{Status: g.status(s)}
		if a.Status.View != nil && s.has(id) {
			a.Welcome = &s.record
		}
		open = auth.WriteMessage(conn, a) == nil && a.Status.View != nil && a.Welcome == nil
		if open {
			select {
			case <-changed:
			case <-listening.Done():
				open = false
			}
		}
	}
	g.mu.Lock()
	if g.candidates[id] == c {
		delete(g.candidates, id)
	}
	g.mu.Unlock()
	// The candidate hangs up first. Closing with its last word unread would send a reset, which could overtake the welcome.
	<-listening.Done()
}

func (g *Group) hearCandidate(conn net.Conn, c *candidate) {
	for {
		r, err := auth.ReadMessage[ready](conn, maxVisitBytes)
		if err != nil {
			return
		}
		g.mu.Lock()
		c.readyFor = r.Context
		g.mu.Unlock()
		nudge(g.wished)
	}
}

// readyFor lists the applications of the candidates that are ready for a view.
func (g *Group) readyFor(view *record) (applications []*application) {
	g.mu.Lock()
	defer g.mu.Unlock()
	for id, c := range g.candidates {
		if c.readyFor == view.Context && !view.has(id) {
			applications = append(applications, c.application)
		}
	}
	return applications
}
