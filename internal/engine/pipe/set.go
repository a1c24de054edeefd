// Package pipe carries records from a rank to any member, once and in order, outside all communicators.
// So a pipe lasts as long as its two ranks, whatever is revoked or closed, and is no call of the program's.
//
// Sending only queues a record. Whoever next runs the mailbox writes all that is queued as one run of
// bytes, cut into frames, as far as the receiver's credit goes. The receiver copies the frames' bytes, and a
// worker goroutine hands the records to a [Reader] without the mailbox. Only then does it return the credit.
// Workers are started when there is something to deliver, one at most for each pipe, and poll for a
// moment before they end. A reader that blocks holds up only its own pipe.
//
// State belongs to the holder of the rank's mailbox, except where a comment names a lock or the worker.
// The order is the mailbox, Set.mu, Pipe.mu. No reader or consumer is called under any of them.
package pipe

import (
	"context"
	"iter"
	"maps"
	"runtime"
	"slices"
	"sync"
	"sync/atomic"

	"github.com/troupe/troupe/internal/engine/mailbox"
	"github.com/troupe/troupe/internal/engine/p2p/message"
	"github.com/troupe/troupe/internal/network/membership"
	"github.com/troupe/troupe/internal/network/transport"
	"github.com/troupe/troupe/internal/network/wire"
)

// Consumer takes what comes through a rank's pipes.
type Consumer interface {
	// Open is called once for each pipe, before its first record or its end.
	Open(p *Pipe) Reader
	// Closed says that the rank has ended. Its pipes may still be delivering.
	Closed()
}

// Reader takes what comes through one pipe. Its calls never overlap.
type Reader interface {
	// Read takes a record, which is valid only during the call.
	Read(record []byte)
	// Ended follows the last record, once either rank has ended. It is given this rank's records that never left it whole.
	Ended(unsent iter.Seq[[]byte])
}

// Set is one rank's pipes.
type Set struct {
	box    *mailbox.Mailbox
	credit int // never changes

	ready    []*Pipe // those that await a worker, oldest first
	workers  int
	looking  int // the workers that have no pipe, and will look at ready before they end
	lingerer mailbox.Lingerer
	flushing []*Pipe // the spare memory of due

	// returning counts the workers that have delivered, and will flush the pipes that are due without being asked.
	returning atomic.Int32
	// unanswered says that a worker is delivering, and nothing has been sent since it began. What follows a first answer is better batched.
	unanswered atomic.Bool
	flushPost  func() // never changes once there is a pipe

	mu       sync.Mutex // guards the rest
	pipes    map[*membership.Member]*Pipe
	due      []*Pipe // those that have something to flush
	consumer Consumer
	closed   bool
}

// Init readies the set of the rank that has this mailbox. Until Attach, each sender's first records wait, up to its credit.
func (s *Set) Init(box *mailbox.Mailbox) {
	s.box, s.credit = box, box.Settings.Credit
	box.Engine.Pipes = s
}

// Attach gives the set its consumer for good, unless it has one. It returns the one
// that the set has, or nil if the rank has ended. It needs no mailbox.
func (s *Set) Attach(consumer Consumer) Consumer {
	s.mu.Lock()
	defer s.mu.Unlock()
	switch {
	case s.closed:
		return nil
	case s.consumer == nil:
		s.consumer = consumer
		s.box.Endpoint.Post(func() {
			for _, p := range s.all() {
				s.schedule(p)
			}
		})
	}
	return s.consumer
}

func (s *Set) attached() Consumer {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.consumer
}

func (s *Set) all() []*Pipe {
	s.mu.Lock()
	defer s.mu.Unlock()
	return slices.Collect(maps.Values(s.pipes))
}

// To returns the pipe to a member, or nil if this rank has ended. If the
// member has, the pipe is a new one that soon ends too. It needs no mailbox.
func (s *Set) To(member *membership.Member) *Pipe {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.closed {
		return nil
	}
	p := s.pipes[member]
	if p == nil {
		p = &Pipe{Member: member, set: s, due: true}
		if s.pipes == nil {
			s.pipes, s.flushPost = map[*membership.Member]*Pipe{}, s.flush
		}
		s.pipes[member], s.due = p, append(s.due, p) // a flush has the link watched
		s.box.Endpoint.Post(s.flushPost)
	}
	return p
}

// flushSoon needs no mailbox. Scheduling the mailbox wakes a thread, which costs as much as
// the message. So an answer is left to the worker that has brought the request, or is written on the spot.
func (s *Set) flushSoon(p *Pipe) {
	s.mu.Lock()
	s.due = append(s.due, p)
	s.mu.Unlock()
	if s.returning.Load() > 0 {
		return
	}
	entered := s.unanswered.Swap(false) && s.box.TryEnter()
	if !entered {
		s.box.Endpoint.Post(s.flushPost) // if the rank has ended, the reader gets the records back
		return
	}
	defer s.box.Leave()
	s.flush()
}

func (s *Set) flush() {
	s.mu.Lock()
	due := s.due
	s.due = s.flushing
	s.mu.Unlock()
	for _, p := range due {
		p.flush()
	}
	clear(due)
	s.flushing = due[:0]
}

// Handle implements message.Handler.
func (s *Set) Handle(from *message.Peer, f *wire.Frame) {
	p := s.To(from.Link.(*transport.Peer).Member)
	if p != nil && !p.lost {
		p.arrive(f)
	}
}

// Lost ends the pipe to a member, after its last frame.
func (s *Set) Lost(member *membership.Member) {
	s.mu.Lock()
	p := s.pipes[member]
	s.mu.Unlock()
	if p != nil {
		p.lose()
	}
}

// Drain waits until all that has been sent so far has left this rank, or can't. Others may enter meanwhile.
func (s *Set) Drain(ctx context.Context, chosen func(*Pipe) bool) error {
	s.flush()
	for p, mark := range s.backlogs(chosen) {
		var never mailbox.Signal
		err := s.box.Await(ctx, &never, mailbox.When(func() bool { return p.lost || p.sent.Load() >= mark }))
		if err != nil {
			return err
		}
	}
	return nil
}

// backlogs returns how far each chosen pipe has to get.
func (s *Set) backlogs(chosen func(*Pipe) bool) map[*Pipe]uint64 {
	marks := map[*Pipe]uint64{}
	for _, p := range s.all() {
		if chosen(p) {
			p.mu.Lock()
			marks[p] = p.queued
			p.mu.Unlock()
		}
	}
	return marks
}

// Close ends all the pipes of a rank that is ending. What has come is still delivered.
func (s *Set) Close() {
	s.mu.Lock()
	s.closed = true
	consumer := s.consumer
	s.mu.Unlock()
	for _, p := range s.all() {
		p.lose()
	}
	if consumer != nil {
		go consumer.Closed()
	}
}

func (s *Set) forget(p *Pipe) {
	s.mu.Lock()
	defer s.mu.Unlock()
	delete(s.pipes, p.Member)
}

// schedule finds a worker for a pipe, if it has work and no worker.
func (s *Set) schedule(p *Pipe) {
	if p.claimed || p.inbox == nil && !p.lost {
		return
	}
	s.mu.Lock()
	attached := s.consumer != nil
	if !attached && p.lost {
		// A rank that is never attached must not keep the bytes of all who have come and gone.
		// The lock keeps a new consumer from being given this pipe, of whose end it would never hear.
		delete(s.pipes, p.Member)
	}
	s.mu.Unlock()
	if !attached {
		return
	}
	p.claimed = true
	s.ready = append(s.ready, p)
	s.summon()
}

// summon makes sure that some worker looks at the pipes that are ready.
func (s *Set) summon() {
	if s.looking > 0 {
		s.box.Raise(&s.lingerer.Signal)
		return
	}
	s.workers++
	s.looking++
	go s.work(nil)
}

// work is a worker. It begins with p, if that is not nil.
func (s *Set) work(p *Pipe) {
	defer func() {
		if p != nil { // its reader has called runtime.Goexit
			go s.work(p)
		}
	}()
	for {
		done := p
		if p != nil {
			s.unanswered.Store(true)
			records := p.deliver()
			p = nil
			unanswered := s.unanswered.Swap(false)
			if unanswered || records > 1 {
				s.yield()
			}
		}
		p = s.next(done)
		if p == nil {
			return
		}
	}
}

// yield runs the goroutines that a reader has started. They are queued on this processor, and another would take long to steal them.
func (s *Set) yield() {
	s.returning.Add(1)
	runtime.Gosched()
	s.returning.Add(-1)
}

// next takes back the pipe that a worker has served, if any, and gives it another. With nil the worker ends. It takes the mailbox.
func (s *Set) next(done *Pipe) (p *Pipe) {
	s.box.Enter()
	defer s.box.Leave()
	if done != nil {
		s.looking++
		done.release()
		s.flush()
	}
	defer func() { // middleware may end the goroutine in a poll
		s.looking--
		if p == nil {
			s.workers--
		}
		if len(s.ready) > 0 {
			s.summon()
		}
	}()
	for raised := true; raised && len(s.ready) == 0; {
		raised = s.box.Linger(&s.lingerer)
	}
	if len(s.ready) == 0 {
		return nil
	}
	p = s.ready[0]
	s.ready = slices.Delete(s.ready, 0, 1)
	p.take()
	return p
}
