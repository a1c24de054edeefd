package stack

import (
	"context"
	"fmt"
	"log/slog"
	"net/netip"
	"strconv"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"github.com/asynkron/protoactor-go/actor"

	"github.com/troupe/troupe/comm"
	"github.com/troupe/troupe/faults"
	"github.com/troupe/troupe/internal/engine/core"
	"github.com/troupe/troupe/internal/engine/mailbox"
	"github.com/troupe/troupe/internal/network/networktest"
)

const (
	// patience is the virtual time after which a trial has hung.
	patience = 20 * peerTimeout
)

// trial is one run of a plan, in a bubble.
type trial struct {
	plan      *plan
	history   *history
	network   *networktest.Network
	processes []*process
	members   []*member
	portName  chan string   // from the root of the hosts to that of the guests
	over      chan struct{} // closed when every process has ended
	tasks     sync.WaitGroup
}

// process is one process of the job, or of its guests.
type process struct {
	trial   *trial
	index   int
	name    string
	stack   *networktest.Process
	netmod  *fragileNetmod
	life    context.Context // ends when it is killed
	end     context.CancelFunc
	job     atomic.Pointer[string] // its job's id, once it has started
	wasSlow atomic.Bool
	dead    atomic.Bool
	reborn  atomic.Bool
	exited  atomic.Bool
	err     error // from Run; to be read once it has exited
}

// run carries the plan out, and reports whether every process ended.
func (t *trial) run() bool {
	t.network, t.portName, t.over = networktest.New(t.plan.network), make(chan string, 1), make(chan struct{})
	for index, ranks := range t.plan.ranks {
		p := &process{trial: t, index: index, name: "p" + strconv.Itoa(index)}
		p.stack = t.network.Start(netip.AddrFrom4([4]byte{192, 0, 2, byte(1 + index)}))
		p.netmod = &fragileNetmod{stack: p.stack}
		p.life, p.end = context.WithCancel(context.Background())
		t.processes = append(t.processes, p)
		for range ranks {
			number := len(t.members)
			t.members = append(t.members, &member{process: p, number: number, name: fmt.Sprintf("%s.m%d", p.name, number)})
		}
	}
	var running sync.WaitGroup
	for _, p := range t.processes {
		running.Go(p.run)
	}
	for _, f := range t.plan.faults {
		t.tasks.Go(func() { t.suffer(f) })
	}
	ended := make(chan struct{})
	go func() {
		running.Wait()
		close(t.over)
		t.tasks.Wait()
		close(ended)
	}()
	select {
	case <-ended:
		time.Sleep(2 * time.Second) // for the last events, and Proto.Actor's throttle of dead letters
		return true
	case <-time.After(patience):
		return false
	}
}

func (t *trial) judge() {
	for _, rule := range rules {
		rule(t)
	}
}

// pause waits, and reports whether the job is still running.
func (t *trial) pause(d time.Duration) bool {
	select {
	case <-time.After(d):
		return true
	case <-t.over:
		return false
	}
}

// pending says what each process that has not ended is waiting for.
func (t *trial) pending() (lines []string) {
	for _, m := range t.members {
		if c := m.current.Load(); !m.process.exited.Load() && c != nil {
			lines = append(lines, fmt.Sprintf("%s (killed: %v) has failed ranks %v and pending calls %+v", m.name, m.process.killed(), c.Failed(), c.Pending()))
		}
	}
	return lines
}

func (p *process) isGuest() bool { return p.index >= p.trial.plan.hosts }

// siblings returns the first process of p's job, and their number.
func (p *process) siblings() (first, size int) {
	plan := p.trial.plan
	if p.isGuest() {
		return plan.hosts, len(plan.ranks) - plan.hosts
	}
	return 0, plan.hosts
}

func (p *process) members() []*member {
	plan := p.trial.plan
	return p.trial.members[plan.firstMember(p.index):plan.firstMember(p.index+1)]
}

func (p *process) run() {
	t := p.trial
	first, size := p.siblings()
	options := []comm.Option{
		comm.Launched(), comm.WithLogger(slog.New(logHandler{process: p})),
		comm.WithLinkedNetmod(p.netmod.netmod()), comm.WithNetmod(t.plan.netmod),
		comm.WithVar("peer_timeout", peerTimeout.String()), comm.WithVar("start_timeout", (2 * peerTimeout).String()),
		core.NewOption[comm.Option](func(config *core.Config) { config.Raised = p.raised }),
		onStack(p.stack,
			"TROUPE_RANK="+strconv.Itoa(p.index-first), "TROUPE_SIZE="+strconv.Itoa(size),
			"TROUPE_ADDR="+t.processes[first].stack.IP().String()+":7400", "TROUPE_SECRET=the secret of job "+strconv.Itoa(first)),
	}
	if !t.plan.encrypts() {
		options = append(options, comm.WithVar("encrypt", "off"))
	}
	if t.plan.sparse {
		options = append(options, comm.WithVar("watch_all", "0"))
	}
	p.err = comm.Run(p.life, t.plan.ranks[p.index], func(ctx context.Context, c *comm.Comm) error {
		job := c.ID(c.Rank()).Job
		p.job.Store(&job)
		return t.members[t.plan.firstMember(first)+c.Rank()].run(ctx, c)
	}, options...)
	p.exited.Store(true)
	if !p.killed() {
		t.history.note(p.name, "exits: %v", p.err)
	}
	for _, m := range p.members() {
		t.history.noteGone(m.number)
	}
	p.stack.AwaitThaw()
	p.stack.Kill() // the kernel closes whatever is left
}

// onStack runs a process on the in-memory network, with nothing else in its environment.
func onStack(stack *networktest.Process, environ ...string) comm.Option {
	return core.NewOption[comm.Option](func(config *core.Config) {
		// A spin takes no virtual time, so nothing that it waits for can come.
		config.Stack, config.Environ = stack, append(environ, "TROUPE_SPIN=0s", "TROUPE_IP="+stack.IP().String())
		config.System, config.Spawn = actors, func(int) mailbox.Spawner { return spawn }
	})
}

// All trials share one actor system, since making one costs more than the rest of a small trial.
var (
	actors   = actor.NewActorSystem(actor.WithLoggerFactory(func(*actor.ActorSystem) *slog.Logger { return slog.New(slog.DiscardHandler) }))
	guardian = actor.WithGuardian(actor.NewOneForOneStrategy(0, 0, func(any) actor.Directive { return actor.StopDirective }))
)

func spawn(producer actor.Producer, mailbox actor.PropsOption) (*actor.PID, error) {
	return actors.Root.Spawn(actor.PropsFromProducer(producer, mailbox, guardian)), nil
}

func (p *process) raised(event faults.Event) {
	t, h := p.trial, p.trial.history
	switch {
	case p.killed():
	case event.Name == faults.QuorumLost:
		h.update(func() { h.noQuorum[p.index] = true })
	case event.Name == faults.Expelled:
		for _, other := range t.processes {
			first, _ := other.siblings()
			job, worldRank := other.job.Load(), t.plan.firstMember(other.index)-t.plan.firstMember(first)
			if job != nil && strings.HasPrefix(event.Payload, faults.RankPayload(*job, worldRank)) {
				h.update(func() { h.expulsions = append(h.expulsions, expulsion{by: p.index, of: other.index}) })
			}
		}
	}
}

func (p *process) killed() bool { return p.dead.Load() }

// kill cuts the process off, and then ends its goroutines. What they still do is left out of the history.
func (p *process) kill() {
	p.dead.Store(true) // first, since the next line wakes its goroutines
	p.stack.Kill()
	p.end() // last, or it could say goodbye
	for _, m := range p.members() {
		m.abort()
	}
}

// restart kills the process, and later starts a new job that listens at its address.
func (p *process) restart(delay time.Duration) {
	t := p.trial
	p.kill()
	if p.reborn.Swap(true) || !t.pause(delay) {
		return
	}
	t.history.note(p.name, "a stranger takes its address")
	err := comm.Run(context.Background(), 1, func(context.Context, *comm.Comm) error {
		<-t.over
		return nil
	}, onStack(t.network.Start(p.stack.IP())), comm.WithNetmod("tcp"))
	if err != nil {
		t.history.violate("the stranger at the address of %s failed: %v", p.name, err)
	}
}
