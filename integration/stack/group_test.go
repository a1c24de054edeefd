package stack

import (
	"context"
	"fmt"
	"net/netip"
	"slices"
	"sync"
	"time"

	"github.com/troupe/troupe/comm"
	"github.com/troupe/troupe/internal/network/networktest"
	"github.com/troupe/troupe/service"
)

const (
	// longerTimeout is the next release's peer_timeout. The others have peerTimeout.
	longerTimeout = 3 * peerTimeout / 2
	// mergeTime is how long replicas may take to be one group again, once the last verdict is due.
	mergeTime = 4 * peerTimeout
)

// groupTrial is one run of a group's plan, in a bubble.
type groupTrial struct {
	*trial // for the history and the network; its processes are the hosts' latest
	plan   *groupPlan

	mu          sync.Mutex // guards the rest, and trial.processes
	replicas    []*replica // all that have been started
	troubled    time.Duration
	abandoned   bool                         // a Join has been given up, which a group can't tell from a death
	views       map[uint64][][]comm.MemberID // by epoch
	handlerRuns map[[2]string]int            // by call and replica
}

func newGroupTrial(p *groupPlan, h *history) *groupTrial {
	return &groupTrial{trial: &trial{plan: p.plan, history: h}, plan: p, views: map[uint64][][]comm.MemberID{}, handlerRuns: map[[2]string]int{}}
}

func (t *groupTrial) locked(do func()) {
	t.mu.Lock()
	defer t.mu.Unlock()
	do()
}

func hostIP(host int) netip.Addr { return netip.AddrFrom4([4]byte{192, 0, 2, byte(1 + host)}) }

func (t *groupTrial) newProcess(host int) *process {
	p := &process{trial: t.trial, index: host, name: fmt.Sprintf("h%d.%d", host, len(t.replicas)), stack: t.network.Start(hostIP(host))}
	p.netmod = &fragileNetmod{stack: p.stack}
	p.life, p.end = context.WithCancel(context.Background())
	return p
}

// run carries the plan out, and reports whether every replica ended.
func (t *groupTrial) run() bool {
	t.network, t.over = networktest.New(t.plan.network), make(chan struct{})
	for host := range t.plan.hosts {
		idle := t.newProcess(host) // faults need a process to name its host
		idle.stack.Kill()
		t.processes = append(t.processes, idle)
	}
	ended := make(chan struct{})
	go func() {
		defer close(ended)
		t.tasks.Go(t.watchForTwoGroups)
		var operators sync.WaitGroup
		for host := range t.plan.hosts {
			operators.Go(func() { t.operate(host) })
		}
		for _, f := range t.plan.faults {
			operators.Go(func() { t.suffer(f) })
		}
		operators.Wait()
		t.awaitOneGroup()
		for _, r := range t.running() {
			operators.Go(func() { r.leave(10 * peerTimeout) })
			time.Sleep(time.Duration(t.plan.seed%3) * 40 * time.Millisecond)
		}
		operators.Wait()
		close(t.over)
		t.tasks.Wait()
	}()
	select {
	case <-ended:
		time.Sleep(2 * time.Second) // as in a job
		return true
	case <-time.After(t.plan.calm + patience):
		return false
	}
}

// judge has nothing to do, since each rule is checked as the run goes.
func (t *groupTrial) judge() {}

func (t *groupTrial) pending() (lines []string) {
	for _, r := range t.started() {
		if g := r.group.Load(); !r.exited.Load() && g != nil {
			lines = append(lines, fmt.Sprintf("%s (killed: %v) has not ended, in epoch %d", r.name, r.killed(), g.View().Epoch))
		}
	}
	return lines
}

func (t *groupTrial) started() []*replica {
	t.mu.Lock()
	defer t.mu.Unlock()
	return slices.Clone(t.replicas)
}

// running lists the replicas that have not been told to leave, or killed.
func (t *groupTrial) running() []*replica {
	return slices.DeleteFunc(t.started(), func(r *replica) bool { return r.stay.Err() != nil })
}

func (t *groupTrial) noteTrouble(who string, what fmt.Stringer) {
	t.history.note(who, "%v", what)
	t.locked(func() { t.troubled = t.history.now() })
}

func (t *groupTrial) suffer(f fault) {
	time.Sleep(f.at)
	t.history.count(f.kind.name)
	t.noteTrouble("FAULT", f)
	var heal func()
	t.locked(func() { heal = f.kind.inject(t.trial, f) })
	time.Sleep(f.length)
	if f.length > 0 {
		t.noteTrouble("HEALED", f)
	}
	heal()
}

// wasFrozen reports whether a host's replica may have been frozen at some time since then.
func (t *groupTrial) wasFrozen(host int, since time.Duration) bool {
	return slices.ContainsFunc(t.plan.faults, func(f fault) bool {
		return f.kind.name == freeze && f.these[0] == host && f.at <= t.history.now() && since <= f.at+f.length
	})
}

// operate makes a host's changes in turn. One that has to wait for the last is late.
func (t *groupTrial) operate(host int) {
	var r *replica
	for _, s := range t.plan.changes {
		if s.host != host {
			continue
		}
		time.Sleep(s.at - t.history.now())
		t.history.count(s.kind)
		t.noteTrouble("CHANGE", s)
		switch s.kind {
		case starts:
			r = t.start(host, s.newer)
		case leaves:
			r.leave(s.limit)
		case revokes:
			r.revoke()
		case isKilled:
			r.kill()
			time.Sleep(3*t.plan.network.Latency + 1) // for the kernel to free the port
		}
	}
}

func (t *groupTrial) start(host int, newer bool) *replica {
	t.mu.Lock()
	defer t.mu.Unlock()
	r := newReplica(t, t.newProcess(host), newer, uint64(len(t.replicas)))
	t.processes[host], t.replicas = r.process, append(t.replicas, r)
	t.tasks.Go(r.run)
	return r
}

func idsOf(view service.View) (ids []comm.MemberID) {
	for _, m := range view.Members {
		ids = append(ids, m.ID)
	}
	return ids
}
