package rendezvous

import (
	"context"
	"errors"
	"fmt"
	"net"
	"net/netip"
	"strconv"
	"sync"
	"time"

	"github.com/troupe/troupe/internal/network"
	"github.com/troupe/troupe/internal/network/auth"
	"github.com/troupe/troupe/plugins/netmod"
)

// flushTime is how long a closing rendezvous waits for a process to read its last notices.
const flushTime = 10 * time.Second

// Rendezvous is where the processes of a job meet. A launcher's serves one
// start after another; rank 0's serves one.
type Rendezvous struct {
	size     int
	addr     string
	secret   []byte // a launcher's; nil at rank 0
	server   *auth.Server
	closing  context.Context
	shutDown context.CancelFunc

	mu          sync.Mutex
	round       *round // the newest
	connected   map[*member]*round
	affected    map[int]int64      // by index
	departures  map[int]*departure // by index; nil at rank 0, as is expulsions
	expulsions  chan Expulsion
	firstExit   *exit
	lastRefusal error
}

type exit struct {
	index int
	how   string
}

// Supervise opens a rendezvous on loopback, with a new secret, for a launcher
// that is about to start size processes.
func Supervise(size int) (*Rendezvous, error) { return SuperviseWithin(size, netmod.Ports{}) }

// SuperviseWithin is Supervise on a port of a range.
func SuperviseWithin(size int, ports netmod.Ports) (*Rendezvous, error) {
	listener, _, err := network.Listen(context.Background(), network.System{}, netip.AddrPortFrom(loopback, 0), ports)
	if err != nil {
		return nil, fmt.Errorf("opening the rendezvous: %w", err)
	}
	r := &Rendezvous{size: size, secret: newSecret(), round: newRound(size, nil)}
	r.departures, r.expulsions = map[int]*departure{}, make(chan Expulsion, size)
	r.serve(listener, guardRendezvous(auth.Secrets{Current: r.secret}, "", nil))
	return r, nil
}

// Environ returns the variables that lead one process to a launcher's rendezvous.
func (r *Rendezvous) Environ(index int) []string {
	return []string{
		envRank + "=" + strconv.Itoa(index),
		envSize + "=" + strconv.Itoa(r.size),
		envLauncherAddr + "=" + r.addr,
		envLauncherSecret + "=" + string(r.secret),
	}
}

// Exited reports the end of a process; how reads like "exited with status 3".
// Every unfinished start fails, now and later. If the end was abnormal, the
// processes of finished starts are told.
func (r *Rendezvous) Exited(index int, how string, abnormal bool) {
	r.mu.Lock()
	defer r.mu.Unlock()
	if r.firstExit == nil {
		r.firstExit = &exit{index, how}
	}
	r.round.lose(index, how)
	for m, round := range r.connected {
		if abnormal && round.failure == nil {
			m.tell(notice{Dead: []int{index}})
		}
	}
}

// Close delivers what is still to be told, and drops every connection.
func (r *Rendezvous) Close() {
	r.shutDown()
	r.server.Close()
}

func (r *Rendezvous) serve(listener net.Listener, guard auth.Guard) {
	r.addr = listener.Addr().String()
	r.connected, r.affected = map[*member]*round{}, map[int]int64{}
	r.closing, r.shutDown = context.WithCancel(context.Background())
	guard.Dropped = func(_ net.Addr, why error) {
		// A health check would hide the refusal that explains a missing rank.
		if errors.Is(why, auth.ErrRefused) && !errors.Is(why, auth.ErrNotTroupe) {
			r.noteRefusal(why)
		}
	}
	r.server = guard.Serve(listener, r.attend)
}

func (r *Rendezvous) noteRefusal(why error) {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.lastRefusal = why
}

// attend serves one proven connection until either end closes.
func (r *Rendezvous) attend(conn net.Conn) {
	defer conn.Close()
	defer context.AfterFunc(r.closing, func() {
		_ = conn.SetReadDeadline(time.Now())
		_ = conn.SetWriteDeadline(time.Now().Add(flushTime))
	})()
	out := &outbox{conn: conn}
	defer out.flush()

	hello, err := auth.ReadMessage[arrival](conn, maxArrivalBytes)
	if err != nil {
		return
	}
	m := &member{arrival: hello, reached: ipOf(conn.LocalAddr()), tell: out.post, left: make(chan struct{})}
	if refusal := r.checkVacant(m); refusal != nil {
		m.tell(notice{Failure: refusal})
		return
	}
	if !r.admit(m) {
		return
	}
	defer r.leave(m)
	for {
		next, err := auth.ReadMessage[request](conn, maxRequestBytes)
		if err != nil {
			return
		}
		r.handle(m, next)
	}
}

// checkVacant refuses a process whose rank another one still holds from an earlier start. Only a launcher can
// tell, since ranks stay connected to it. It catches a child that was given an environment from before Join.
func (r *Rendezvous) checkVacant(m *member) *failure {
	for _, holder := range r.holders(m.Index) {
		if r.secret != nil && holder.PID != m.PID && !holder.awaitLeaving() {
			return &failure{classArgument, fmt.Sprintf("process %d is already rank %d, and this one has only inherited its variables: "+
				"to run alone, use comm.Run, or set %s=0 and %s=1", holder.PID, m.Index, envRank, envSize)}
		}
	}
	return nil
}

// holders lists the connected processes that have an index.
func (r *Rendezvous) holders(index int) (holders []*member) {
	r.mu.Lock()
	defer r.mu.Unlock()
	for m := range r.connected {
		if m.Index == index {
			holders = append(holders, m)
		}
	}
	return holders
}

// awaitLeaving reports whether a process has left. One that has exited may not have been seen to yet.
func (m *member) awaitLeaving() bool {
	select {
	case <-m.left:
		return true
	case <-time.After(drainTime):
		return false
	}
}

func (r *Rendezvous) admit(m *member) bool {
	r.mu.Lock()
	defer r.mu.Unlock()
	if r.round.isFull() && r.round.isOver() {
		if r.secret == nil {
			// This one is early for rank 0's next start, and will dial again.
			return false
		}
		r.round = newRound(r.size, nil)
		if r.firstExit != nil {
			r.round.lose(r.firstExit.index, r.firstExit.how)
		}
	}
	if refusal := r.round.admit(m); refusal != nil {
		r.lastRefusal = errors.New(refusal.Text)
		m.tell(notice{Failure: refusal})
		return false
	}
	r.connected[m] = r.round
	return true
}

func (r *Rendezvous) handle(m *member, next request) {
	r.mu.Lock()
	defer r.mu.Unlock()
	if next.Affected != 0 {
		r.affected[m.Index] = next.Affected
		return
	}
	if next.Departure != nil {
		r.takeDeparture(m, *next.Departure)
		return
	}
	if !next.GiveUp {
		r.connected[m].takeCard(m, next.Card)
		return
	}
	hint := ""
	if r.lastRefusal != nil {
		hint = fmt.Sprintf(" (one process was turned away: %v)", r.lastRefusal)
	}
	r.connected[m].giveUp(m, next.TimedOut, hint)
}

func (r *Rendezvous) leave(m *member) {
	r.mu.Lock()
	defer r.mu.Unlock()
	// When the rendezvous itself is going, m is not the one to blame.
	if r.closing.Err() == nil {
		r.connected[m].lose(m.Index, "left")
	}
	delete(r.connected, m)
	close(m.left)
}

// outbox writes notices in order, so that a frozen process holds up nobody.
// It holds at most four, and one for each death.
type outbox struct {
	conn    net.Conn
	writer  sync.WaitGroup
	mu      sync.Mutex
	queue   []notice
	writing bool
	closed  bool
}

func (o *outbox) post(n notice) {
	o.mu.Lock()
	defer o.mu.Unlock()
	if o.closed {
		return
	}
	o.queue = append(o.queue, n)
	if !o.writing {
		o.writing = true
		o.writer.Go(o.drain)
	}
}

func (o *outbox) drain() {
	for {
		o.mu.Lock()
		batch := o.queue
		o.queue, o.writing = nil, len(batch) > 0
		o.mu.Unlock()
		if len(batch) == 0 {
			return
		}
		for _, n := range batch {
			// The reader meets the same error, once it has taken the process's last reports.
			_ = auth.WriteMessage(o.conn, n)
		}
	}
}

func (o *outbox) flush() {
	o.mu.Lock()
	o.closed = true
	o.mu.Unlock()
	o.writer.Wait()
}
