package actor

import (
	"errors"
	"fmt"
	"log/slog"
	"sync"
	"sync/atomic"

	protoactor "github.com/asynkron/protoactor-go/actor"
	"github.com/asynkron/protoactor-go/remote"

	"github.com/troupe/troupe/internal/engine/pipe"
	"github.com/troupe/troupe/internal/network/membership"
)

// link is the system's dealings with one member, over one pipe. It lasts as long as the
// pipe, also while no Remote reaches the member, so that what still comes can be answered.
type link struct {
	router  *router
	node    *node
	pipe    *pipe.Pipe
	address string      // the member's
	open    atomic.Bool // some Remote reaches the member; written under the router's lock

	// mu guards the rest. The records about watches are queued under it, and so in the order of the changes. No actor is called under it.
	mu        sync.Mutex
	watching  map[watch]watchPIDs // the member's actors that this system's watch
	watchedBy map[watch]struct{}  // the reverse
	ended     bool
}

// watch names a watcher and its watchee, which are at the two ends of a link.
type watch struct{ watcher, watchee string }

type watchPIDs struct{ watcher, watchee *protoactor.PID }

// send queues a user message, which may be in an envelope, and reports whether it has.
func (l *link) send(to *protoactor.PID, message any) bool {
	if l.pipe.Member.Fate() != membership.Alive {
		return false
	}
	envelope, wrapped := message.(*protoactor.MessageEnvelope)
	if !wrapped {
		envelope = &protoactor.MessageEnvelope{Message: message}
	}
	buffer := pipe.NewRecord()
	var err error
	buffer.Bytes, err = l.encode(buffer.Bytes, to, envelope)
	if err == nil {
		_, essential := envelope.Message.(*protoactor.PoisonPill)
		err = l.pipe.Send(buffer, essential)
	}
	if err != nil && !errors.Is(err, pipe.ErrFull) && !errors.Is(err, pipe.ErrEnded) {
		l.warn("troupe: can't send a message", slog.String("actor", to.Id), slog.String("type", fmt.Sprintf("%T", envelope.Message)), slog.Any("error", err))
	}
	return err == nil
}

func (l *link) encode(data []byte, to *protoactor.PID, envelope *protoactor.MessageEnvelope) (_ []byte, err error) {
	defer catch(&err)
	message := envelope.Message
	if root, is := message.(remote.RootSerializable); is {
		message, err = root.Serialize()
		if err != nil {
			return nil, err
		}
	}
	t, err := l.router.types.of(message)
	if err != nil {
		return nil, err
	}
	data = appendTarget(data, t.kind, to.Id, to.RequestId)
	switch sender := envelope.Sender; {
	case sender == nil:
		data = appendNoSender(data)
	case isLocal(l.router.system, sender):
		data = appendSender(data, "", sender.Id, sender.RequestId)
	default:
		data = appendSender(data, sender.Address, sender.Id, sender.RequestId)
	}
	return l.node.appendMessage(appendHeader(data, envelope.Header, t.name), t, message)
}

// control queues a record about an actor's life, which no backlog refuses. from is the id of an actor of this system.
func (l *link) control(k kind, target, from string, why protoactor.TerminatedReason) (sent bool) {
	buffer := pipe.NewRecord()
	buffer.Bytes = append(appendHeader(appendSender(appendTarget(buffer.Bytes, k, target, 0), "", from, 0), nil, ""), byte(why))
	return l.pipe.Send(buffer, true) == nil
}

// watch reports false if the member's actors have already ended for this system.
func (l *link) watch(watcher, watchee *protoactor.PID) bool {
	l.mu.Lock()
	defer l.mu.Unlock()
	if l.ended || !l.open.Load() {
		return false
	}
	if l.watching == nil {
		l.watching = map[watch]watchPIDs{}
	}
	l.watching[watch{watcher.Id, watchee.Id}] = watchPIDs{watcher, watchee}
	l.control(watchKind, watchee.Id, watcher.Id, 0) // if the pipe has ended, end is yet to come
	return true
}

func (l *link) unwatch(watcher, watchee string) {
	l.mu.Lock()
	defer l.mu.Unlock()
	delete(l.watching, watch{watcher, watchee})
	l.control(unwatchKind, watchee, watcher, 0)
}

// answered ends a watch of this system's, and returns it unless it had ended.
func (l *link) answered(key watch) (pids watchPIDs, found bool) {
	l.mu.Lock()
	defer l.mu.Unlock()
	pids, found = l.watching[key]
	delete(l.watching, key)
	return pids, found
}

// admitWatch notes a watch of the member's. If the link is not open, it answers at once and reports false.
func (l *link) admitWatch(key watch) bool {
	l.mu.Lock()
	defer l.mu.Unlock()
	if !l.open.Load() {
		l.control(terminatedKind, key.watcher, key.watchee, protoactor.TerminatedReason_AddressTerminated)
		return false
	}
	if l.watchedBy == nil {
		l.watchedBy = map[watch]struct{}{}
	}
	l.watchedBy[key] = struct{}{}
	return true
}

// dropWatch forgets a watch of the member's, and reports whether there was one.
func (l *link) dropWatch(key watch) bool {
	l.mu.Lock()
	defer l.mu.Unlock()
	_, found := l.watchedBy[key]
	delete(l.watchedBy, key)
	return found
}

// answer tells a watcher of the member's that its watchee has ended, and reports whether there was such a watch.
func (l *link) answer(key watch, why protoactor.TerminatedReason) bool {
	l.mu.Lock()
	defer l.mu.Unlock()
	_, found := l.watchedBy[key]
	if found {
		delete(l.watchedBy, key)
		l.control(terminatedKind, key.watcher, key.watchee, why)
	}
	return found
}

// part ends the watches in both directions, since no Remote reaches the member any more. It tells the
// member of each, and not of the parting as such, which could be taken to end the watches of a later Connect.
// The router's lock is held. The caller runs notify once it is not.
func (l *link) part() (notify func()) {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.open.Store(false)
	for key := range l.watchedBy {
		l.control(terminatedKind, key.watcher, key.watchee, protoactor.TerminatedReason_AddressTerminated)
	}
	for key := range l.watching {
		l.control(unwatchKind, key.watchee, key.watcher, 0)
	}
	return l.takeWatches()
}

// end is part for a link whose pipe has ended.
func (l *link) end() (notify func()) {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.ended = true
	return l.takeWatches()
}

// takeWatches returns what tells this system's actors that the link's watches are over. The lock is held.
func (l *link) takeWatches() (notify func()) {
	watching, watchedBy := l.watching, l.watchedBy
	l.watching, l.watchedBy = nil, nil
	return func() {
		for _, pids := range watching {
			l.router.terminated(pids.watcher, pids.watchee, protoactor.TerminatedReason_AddressTerminated)
		}
		for key := range watchedBy { // or a lasting actor would keep the watchers of every member that has come and gone
			l.passUnwatch(key)
		}
	}
}

func (l *link) passUnwatch(key watch) {
	system := l.router.system
	process, alive := system.ProcessRegistry.GetLocal(key.watchee)
	if alive {
		process.SendSystemMessage(system.NewLocalPID(key.watchee), &protoactor.Unwatch{Watcher: protoactor.NewPID(l.address, key.watcher)})
	}
}

func (l *link) warn(text string, attrs ...any) {
	l.router.system.Logger().Warn(text, append(attrs, slog.String("member", l.pipe.Member.ID.String()))...)
}

// catch turns a panic in the user's code, such as a marshalling method, into an error.
func catch(err *error) {
	if reason := recover(); reason != nil {
		*err = fmt.Errorf("panic: %v", reason)
	}
}
