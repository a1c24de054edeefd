package stack

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"log/slog"
	"math/rand/v2"
	"sync"
	"sync/atomic"
	"time"

	"go.opentelemetry.io/otel/trace"

	"github.com/troupe/troupe/coll"
	"github.com/troupe/troupe/comm"
	"github.com/troupe/troupe/faults"
	"github.com/troupe/troupe/internal/engine/core"
	"github.com/troupe/troupe/service"
)

// replica is the program of one process of a service. It calls the others, follows the views, and uses their communicators.
type replica struct {
	*process
	trial  *groupTrial
	newer  bool
	dice   dice            // the calling goroutine's
	stay   context.Context // ends when it is to leave, or is killed
	quit   context.CancelFunc
	limit  atomic.Int64 // of its Leave
	group  atomic.Pointer[service.Group]
	joined chan struct{}
	done   chan struct{}
	worked atomic.Uint64 // the latest epoch in which a collective has succeeded
}

func newReplica(t *groupTrial, p *process, newer bool, number uint64) *replica {
	r := &replica{
		process: p, trial: t, newer: newer, dice: dice{rand.New(rand.NewPCG(t.plan.seed, 3+number))},
		joined: make(chan struct{}), done: make(chan struct{}),
	}
	r.stay, r.quit = context.WithCancel(p.life)
	return r
}

// violate ignores a killed replica, whose goroutines only wind down.
func (r *replica) violate(rule int, format string, arguments ...any) {
	if h := r.trial.history; !r.killed() {
		h.violate("rule %d: %s at %v: %s", rule, r.name, h.now(), fmt.Sprintf(format, arguments...))
	}
}

// task is what a handler is to do.
type task int

const (
	answers task = iota
	fails
	panics
	awaitsCancel
)

// Request is exported, since the next release embeds it.
type Request struct {
	Call    string
	Task    task
	Takes   time.Duration // whatever its context does
	Payload []byte        // all sevens
}

type response struct {
	Call, By, Caller string
	Left             time.Duration // until its deadline
	Trace            trace.TraceID
	Added            int // see newerRequest
}

type newerRequest struct {
	Request
	Added int
}

var (
	ask      = service.Method[Request, response]("ask")
	askNewer = service.Method[newerRequest, response]("ask")
)

func (r *replica) handle(ctx context.Context, q newerRequest) (response, error) {
	t := r.trial
	_, from := service.Incoming(ctx)
	answer := response{Call: q.Call, By: r.name, Caller: from.Meta["name"], Trace: trace.SpanContextFromContext(ctx).TraceID(), Added: q.Added}
	if deadline, ok := ctx.Deadline(); ok {
		answer.Left = time.Until(deadline)
	}
	t.locked(func() { t.handlerRuns[[2]string{q.Call, r.name}]++ })
	if runs := t.runs(q.Call, r.name); runs > 1 {
		r.violate(6, "the handler has run %d times for %s", runs, q.Call)
	}
	if bytes.Count(q.Payload, []byte{7}) != len(q.Payload) {
		r.violate(5, "the request of %s has changed since it was sent", q.Call)
	}
	time.Sleep(q.Takes)
	switch q.Task {
	case fails:
		return answer, errors.New("as asked")
	case panics:
		panic("as asked")
	case awaitsCancel:
		<-ctx.Done()
		return answer, ctx.Err()
	}
	return answer, nil
}

func (t *groupTrial) runs(call, replica string) (runs int) {
	t.locked(func() { runs = t.handlerRuns[[2]string{call, replica}] })
	return runs
}

func (r *replica) join() (*service.Group, error) {
	plan := r.trial.plan
	config := service.Config{Name: "trial", Listen: ":7400", Min: plan.min, Meta: map[string]string{"name": r.name, "host": fmt.Sprint(r.index)}}
	var addresses []string
	for host := range plan.hosts {
		addresses = append(addresses, hostIP(host).String()+":7400")
	}
	config.Peers = service.Static(addresses...)
	options := []comm.Option{
		comm.WithLogger(slog.New(logHandler{process: r.process})), onStack(r.stack, "TROUPE_SECRET=the group's secret"),
		comm.WithLinkedNetmod(r.netmod.netmod()), comm.WithNetmod(plan.netmod), comm.WithVar("stream_eager_limit", "4KiB"),
	}
	if r.newer {
		config.Methods = []service.Handler{askNewer.Handle(r.handle)}
		options = append(options, comm.WithVar("peer_timeout", longerTimeout.String()),
			core.NewOption[comm.Option](func(config *core.Config) { config.Release, config.Features = "next", []string{"next"} }))
	} else {
		config.Methods = []service.Handler{ask.Handle(func(ctx context.Context, q Request) (response, error) { return r.handle(ctx, newerRequest{Request: q}) })}
		options = append(options, comm.WithVar("peer_timeout", peerTimeout.String()))
	}
	if !plan.encrypts() {
		options = append(options, comm.WithVar("encrypt", "off"))
	}
	if plan.sparse {
		options = append(options, comm.WithVar("watch_all", "0"))
	}
	g, err := service.Join(r.stay, config, options...)
	for err != nil && plan.has(noDescriptors) && r.stay.Err() == nil { // it may be unable to listen, and is started again
		time.Sleep(peerTimeout / 2)
		g, err = service.Join(r.stay, config, options...)
	}
	return g, err
}

func (r *replica) run() {
	t := r.trial
	defer close(r.done)
	defer r.exited.Store(true)
	g, err := r.join()
	if err != nil {
		t.locked(func() { t.abandoned = true })
		if r.stay.Err() == nil {
			r.violate(2, "Join has failed: %v", err)
		}
		return
	}
	r.group.Store(g)
	close(r.joined)
	var work sync.WaitGroup
	work.Go(func() { r.follow(g, &work) })
	work.Go(func() {
		for number := 0; r.pause(r.dice.between(0, peerTimeout/4)); number++ {
			r.call(g, fmt.Sprintf("call %d of %s", number, r.name))
		}
	})
	<-r.stay.Done()
	limit, began := time.Duration(r.limit.Load()), t.history.now()
	ctx, cancel := context.WithTimeout(r.life, limit)
	defer cancel()
	last := g.View().Self.ID
	err = g.Leave(ctx)
	r.judgeLeave(last, began, limit, err)
	work.Wait()
}

// pause reports whether the replica is to go on.
func (r *replica) pause(d time.Duration) bool {
	select {
	case <-time.After(d):
		r.stack.AwaitThaw()
	case <-r.stay.Done():
	}
	return r.stay.Err() == nil
}

// leave returns when the port is free for the next replica.
func (r *replica) leave(limit time.Duration) {
	select {
	case <-r.joined:
	case <-time.After(min(limit, peerTimeout)):
	}
	r.limit.Store(int64(limit))
	r.quit()
	<-r.done
	r.stack.AwaitThaw()
	r.kill()
	time.Sleep(3*r.trial.plan.network.Latency + 1)
}

func (r *replica) kill() {
	r.dead.Store(true)
	r.stack.Kill()
	r.end()
}

func (r *replica) revoke() {
	g := r.group.Load()
	if g == nil || g.View().Comm == nil {
		return
	}
	view := g.View()
	view.Comm.Revoke()
	if r.trial.plan.style == graceful {
		time.Sleep(peerTimeout / 2)
		if g.View().Epoch == view.Epoch {
			r.violate(7, "epoch %d goes on, although its communicator is revoked", view.Epoch)
		}
	}
}

func (r *replica) follow(g *service.Group, work *sync.WaitGroup) {
	var last service.View
	ended := make(chan struct{})
	for view := range g.Views(context.Background()) {
		close(ended)
		ended = make(chan struct{})
		if !r.killed() {
			r.trial.history.note(r.name, "epoch %d has %v", view.Epoch, namesOf(view))
			r.judgeView(last, view)
		}
		last = view
		if view.Comm != nil {
			viewEnded := ended
			work.Go(func() { r.use(view, viewEnded) })
		}
	}
	close(ended)
	if r.stay.Err() == nil {
		r.violate(3, "its views have ended")
	}
}

// use runs a collective in a view, and then checks that the view's communicators end with it.
func (r *replica) use(view service.View, ended <-chan struct{}) {
	ctx := r.life
	if _, err := view.Comm.Shrink(ctx); !errors.Is(err, faults.ErrArgument) || view.Comm.Close(ctx) != nil {
		r.violate(7, "Close has failed, or Shrink gave %v", err)
	}
	var names []string
	child, err := view.Comm.Dup(ctx)
	if err == nil {
		names, err = coll.AllgatherValue(ctx, child, r.name)
	}
	switch {
	case err == nil && fmt.Sprint(names) == fmt.Sprint(namesOf(view)):
		r.worked.Store(view.Epoch)
	case err == nil, !errors.Is(err, faults.ErrRevoked) && !isAny(err, faults.ErrProcFailed, faults.ErrAborted, faults.ErrClosed):
		r.violate(7, "a collective in epoch %d gave %v, %v", view.Epoch, names, err)
	}
	<-ended
	for _, c := range []*comm.Comm{view.Comm, child} {
		if c == nil {
			continue
		}
		if err := comm.SendValue(ctx, c, 0, 0, 0); !errors.Is(err, faults.ErrRevoked) {
			r.violate(7, "epoch %d has ended, but a send on %s gives %v", view.Epoch, c.Name(), err)
		}
	}
}

// made is one call, to one member or to all.
type made struct {
	Request
	timeout       time.Duration
	trace         trace.TraceID
	began         time.Duration
	before, after service.View
	toAll         bool
	replies       []service.Reply[response]
}

func (r *replica) call(g *service.Group, name string) {
	d := r.dice
	c := made{
		Request: Request{
			Call: name, Task: pick(d, answers, answers, answers, answers, answers, fails, panics, awaitsCancel),
			Takes: pick(d, 0, 0, d.between(0, peerTimeout/8)), Payload: bytes.Repeat([]byte{7}, pick(d, 0, 100, 100, 10<<10)),
		},
		timeout: pick(d, ample, ample, ample, d.between(1, 5*r.trial.plan.network.Latency)+1),
		trace:   trace.TraceID{1, byte(d.Uint32())}, began: r.trial.history.now(), before: g.View(),
	}
	ctx := trace.ContextWithSpanContext(r.life, trace.NewSpanContext(trace.SpanContextConfig{TraceID: c.trace, SpanID: trace.SpanID{1}}))
	var cancel context.CancelFunc
	if c.Task == awaitsCancel { // it has no deadline that could end the handler instead
		c.timeout /= 8
		ctx, cancel = context.WithCancel(ctx)
		defer time.AfterFunc(c.timeout, cancel).Stop()
	} else {
		ctx, cancel = context.WithTimeout(ctx, c.timeout)
	}
	defer cancel()
	c.toAll = len(c.before.Members) == 0 || d.oneIn(2)
	if r.newer {
		c.replies = send(ctx, r, askNewer, &c, newerRequest{c.Request, 1})
	} else {
		c.replies = send(ctx, r, ask, &c, c.Request)
	}
	clear(c.Payload)
	c.after = g.View()
	r.judgeCall(&c)
}

// ample is enough for any call between healthy members.
const ample = peerTimeout / 2

func send[Q any](ctx context.Context, r *replica, method service.Method[Q, response], c *made, q Q) (replies []service.Reply[response]) {
	g := r.group.Load()
	if c.toAll {
		for reply := range method.All(ctx, g, q) {
			replies = append(replies, reply)
		}
		return replies
	}
	reply := service.Reply[response]{From: pick(r.dice, c.before.Members...)}
	reply.Value, reply.Err = method.Call(ctx, g, reply.From.ID, q)
	return append(replies, reply)
}
