// Package admission brings processes together that have no launcher: one founds a group, and a group admits others.
// A service's replicas and a cluster's world both begin here. Each decides for itself who has failed.
//
// # Joining
//
// A process that is in no group surveys its peers, and applies to every member of the best group whose
// members all answer. Each calls it back. It is ready once all of them have its application, and admitted
// when they stand for a view that has it. If it finds no group it becomes a founder, which is a hidden view
// of itself, and others apply to it in the same way. A founder goes on surveying, and gives way to a better group.
//
// # Goroutines
//
// One goroutine at a time seeks, applies or founds. Another surveys in [Process.Watch], and each
// visitor has a third. They share what is under Process.mu, which is a leaf.
package admission

import (
	"context"
	"crypto/rand"
	"fmt"
	"sync"
	"time"

	"github.com/troupe/troupe/internal/network"
	"github.com/troupe/troupe/internal/network/membership"
	"github.com/troupe/troupe/internal/network/transport"
	"github.com/troupe/troupe/internal/vars"
)

// Config describes a process. D is what its members must know of each other, beyond their contacts.
type Config[D any] struct {
	Name    string          // processes with other names ignore each other
	Door    *transport.Door // nil for a group that takes nobody in
	Stack   network.Stack
	Timeout time.Duration // the variable peer_timeout
	// Peers says where other processes may be. It may be nil.
	Peers func(context.Context) ([]string, error)
	// Waiting hears why the process is in no group yet. Only Seek and Gather need it.
	Waiting func(reason string)
	// Fits, if set, returns an [UnfitError] for a view that this process can't be in.
	Fits func(*Summary) error
	// Check, if set, says why a candidate's entry is malformed.
	Check func(*Entry[D]) error
}

// Process is one process's side of founding and admitting.
type Process[D any] struct {
	config           Config[D]
	name             string          // tells it from all others that have had its address
	life             context.Context // bounds its calls to candidates, and to Peers
	wished, resurvey chan struct{}   // each holds at most one nudge
	directory        directory

	mu         sync.Mutex
	standing   *Standing[D]
	changed    chan struct{} // closed and replaced when standing changes
	candidates map[membership.MemberID]*candidate[D]
	seen       uint64 // the highest epoch, of any group
}

// Standing is the view that a member or a founder has. It never changes.
type Standing[D any] struct {
	Record[D]
	Self membership.MemberID
	// Terms, if set, returns what a newcomer must have in common with the members.
	Terms func() []vars.Assignment
}

// New returns a process that is in no group. It answers at its door, which the caller closes.
func New[D any](life context.Context, config Config[D]) *Process[D] {
	p := &Process[D]{
		config: config, name: rand.Text(), life: life, wished: make(chan struct{}, 1), resurvey: make(chan struct{}, 1),
		changed: make(chan struct{}), candidates: map[membership.MemberID]*candidate[D]{},
	}
	p.directory.init(config.Peers)
	if config.Door != nil {
		config.Door.Serve(p.host)
	}
	return p
}

// Stand replaces what visitors are told, and so welcomes the candidates that are in the view. It is nil for no group.
func (p *Process[D]) Stand(s *Standing[D]) {
	p.mu.Lock()
	defer p.mu.Unlock()
	if p.standing = s; s != nil {
		p.seen = max(p.seen, s.Epoch)
	}
	close(p.changed)
	p.changed = make(chan struct{})
}

// Standing returns what visitors are told.
func (p *Process[D]) Standing() *Standing[D] {
	p.mu.Lock()
	defer p.mu.Unlock()
	return p.standing
}

// See notes an epoch, and returns the highest that this process knows of. Its next view will be above that.
func (p *Process[D]) See(epoch uint64) uint64 {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.seen = max(p.seen, epoch)
	return p.seen
}

// Wished gets a value when a candidate may have become ready.
func (p *Process[D]) Wished() <-chan struct{} { return p.wished }

// Remember has the surveys of the next while probe addresses that Peers may not list.
func (p *Process[D]) Remember(addresses ...string) {
	p.directory.remember(RememberedTimeouts*p.config.Timeout, addresses...)
}

// Resurvey cuts the pause before the next survey short.
func (p *Process[D]) Resurvey() { nudge(p.resurvey) }

func (p *Process[D]) waitFor(format string, arguments ...any) {
	p.config.Waiting(fmt.Sprintf(format, arguments...))
}

func nudge(c chan struct{}) {
	select {
	case c <- struct{}{}:
	default:
	}
}

// sleep reports false if ctx has ended. A nudge ends it early.
func (p *Process[D]) sleep(ctx context.Context, d time.Duration, nudged <-chan struct{}) bool {
	select {
	case <-p.config.Stack.After(d):
	case <-nudged:
	case <-ctx.Done():
	}
	return ctx.Err() == nil
}
