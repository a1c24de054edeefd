package transport

// Looking at a stream costs a system call. A rank that sleeps between its pieces of work, as a
// service's does, would make one for every member each time that it woke. These spare it that.

// PollSignalled is Poll for a rank that goes to sleep as soon as it has no work. It leaves out
// the streams whose sockets have yet to signal, and has a socket signal again once it is empty.
func (e *Endpoint) PollSignalled() bool {
	if !e.asleep {
		return e.Poll()
	}
	worked := e.hasPost.Load()
	if worked {
		e.runPosts()
	}
	for _, source := range e.polled {
		if source.state().armed {
			continue
		}
		worked = source.poll() || worked
		if s, ok := source.(*stream); ok && s.socket != nil && s.drained && s.landing == nil && len(s.bulk) == 0 {
			s.inBurst = false
			s.arm()
		}
	}
	return e.pollRest(worked)
}

func (s *stream) arm() {
	s.armed = true
	s.socket.Sleep(s.wantsToWrite())
}

// Wake keeps the peer's frames from signalling, while the other peers' still do. Sleep must follow.
func (p *Peer) Wake() {
	for _, source := range p.sources {
		if s, ok := source.(*stream); ok && s.socket != nil {
			s.armed = false
			s.socket.Wake()
		}
		source.wake()
	}
}

// Poll looks at the peer's paths alone, and reports whether there was any work.
func (p *Peer) Poll() (worked bool) {
	for _, s := range p.sources {
		worked = s.poll() || worked
	}
	return worked
}

// Sleep undoes Wake.
func (p *Peer) Sleep() {
	for _, s := range p.sources {
		if !s.sleep() {
			p.endpoint.signal(s)
		}
	}
}
