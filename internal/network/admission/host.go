package admission

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net"
	"slices"
	"time"

	"github.com/troupe/troupe/internal/network/auth"
)

// candidate is a process whose application this one holds. It is under Process.mu.
type candidate[D any] struct {
	*Application[D]
	readyFor uint64 // the context of a view
}

// host serves one visitor. It ignores a failed write, since a visitor that misses an answer asks again.
func (p *Process[D]) host(conn net.Conn) {
	// This also ends the application of a candidate that has gone silent. Only a closed connection refuses a deadline.
	_ = conn.SetDeadline(time.Now().Add(applicationTimeouts * max(p.config.Timeout, shortestPatience)))
	v, err := auth.ReadMessage[visit[D]](conn, maxVisitBytes)
	if err != nil {
		return
	}
	if v.Status.Name != p.config.Name {
		_ = auth.WriteMessage(conn, answer[D]{Status: status{Name: p.config.Name}})
		return
	}
	p.directory.noteConnection(conn)
	if v.Application != nil {
		p.hold(conn, &v)
		return
	}
	own := p.status(p.Standing())
	if theirs := v.Status.View; theirs != nil && theirs.find(v.Status.Self) != nil && theirs.Beats(own.View) {
		p.Remember(theirs.find(v.Status.Self).Address)
		p.Resurvey()
	}
	_ = auth.WriteMessage(conn, answer[D]{Status: own})
}

// callBack makes sure that this process can reach a candidate at the address that it advertises.
func (p *Process[D]) callBack(v *visit[D]) error {
	entry := &v.Application.Entry
	if p.config.Check != nil {
		if err := p.config.Check(entry); err != nil {
			return err
		}
	}
	theirs, err := p.probe(p.life, entry.Address, status{Name: p.config.Name, Process: p.name})
	if err == nil && theirs.Process != v.Status.Process {
		err = errors.New("another process answers there")
	}
	if err != nil {
		return fmt.Errorf("it can't reach this process at %s, so check the firewall or set TROUPE_IP: %w", entry.Address, err)
	}
	return nil
}

// hold keeps an application for as long as its connection lasts, and tells the candidate of each view.
func (p *Process[D]) hold(conn net.Conn, v *visit[D]) {
	if err := p.callBack(v); err != nil {
		_ = auth.WriteMessage(conn, answer[D]{Problem: err.Error()})
		return
	}
	c, id := &candidate[D]{Application: v.Application}, v.Application.Entry.ID
	p.mu.Lock()
	p.candidates[id] = c
	p.mu.Unlock()
	listening, hungUp := context.WithCancel(context.Background())
	go func() {
		defer hungUp()
		p.hearCandidate(conn, c)
	}()
	for open := true; open; {
		p.mu.Lock()
		s, changed := p.standing, p.changed
		p.mu.Unlock()
		a := answer[D]{Status: p.status(s)}
		if a.Status.View != nil && s.Has(id) {
			a.Welcome = &s.Record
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
	p.mu.Lock()
	if p.candidates[id] == c {
		delete(p.candidates, id)
	}
	p.mu.Unlock()
	// The candidate hangs up first. Closing with its last word unread would send a reset, which could overtake the welcome.
	<-listening.Done()
}

func (p *Process[D]) hearCandidate(conn net.Conn, c *candidate[D]) {
	for {
		r, err := auth.ReadMessage[ready](conn, maxVisitBytes)
		if err != nil {
			return
		}
		p.mu.Lock()
		c.readyFor = r.Context
		p.mu.Unlock()
		nudge(p.wished)
	}
}

// ReadyFor lists the applications of the candidates that are ready for a view, the eldest first.
func (p *Process[D]) ReadyFor(view *Record[D]) (applications []*Application[D]) {
	p.mu.Lock()
	defer p.mu.Unlock()
	for id, c := range p.candidates {
		if c.readyFor == view.Context && !view.Has(id) {
			applications = append(applications, c.Application)
		}
	}
	slices.SortFunc(applications, func(a, b *Application[D]) int {
		return cmp.Or(cmp.Compare(a.Since, b.Since), cmp.Compare(a.Entry.ID.Job, b.Entry.ID.Job))
	})
	return applications
}
