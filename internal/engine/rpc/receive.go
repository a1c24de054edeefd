package rpc

import (
	"context"
	"encoding/binary"
	"fmt"
	"time"

	"go.opentelemetry.io/otel/trace"

	"github.com/troupe/troupe/internal/engine/p2p/message"
	"github.com/troupe/troupe/internal/network/transport"
	"github.com/troupe/troupe/internal/network/wire"
)

// contextHost is an Endpoint as the engine sees it.
type contextHost Endpoint

func (*contextHost) Expects(*wire.Header, *wire.Signature) bool { return false }

// arrival is a frame that has come. It is valid only while it is being handled.
type arrival struct {
	link       *Link
	id         int64
	head, body []byte
	long       bool // body is the tag of the message that follows
}

func (h *contextHost) Handle(from *message.Peer, f *wire.Frame) {
	e, peer := (*Endpoint)(h), from.Link.(*transport.Peer)
	link, kind := e.byMember[peer.Member], kind(f.Element)
	if link == nil || f.Kind != wire.Call {
		return
	}
	// The header's check has seen that the head is within the payload.
	a := arrival{link: link, id: f.Tag, head: f.Payload[:f.Source], body: f.Payload[f.Source:], long: kind&longBody != 0}
	var err error
	kind &^= longBody
	switch {
	case a.long && len(a.body) != tagBytes, kind == replyFrame && len(a.head) == 0:
		err = errBadHead
	case kind == requestFrame:
		err = e.takeRequest(&a)
	case kind == replyFrame:
		e.takeReply(&a)
	case kind == goneFrame:
		e.lose(link, hasLeft(link.ID))
	default:
		e.takeNotice(link, kind, a.id)
	}
	if err != nil {
		peer.Violated(err)
	}
}

// receiveLong fetches the message that a frame announces. Without done, it throws it away.
func (e *Endpoint) receiveLong(a *arrival, done func(*buffer, error)) {
	op := e.newTransfer(a.link, int64(binary.LittleEndian.Uint64(a.body)&^(1<<63)), func(data []byte, err error) {
		if done != nil {
			done(&buffer{data: data}, err)
		}
	})
	op.Mode, op.Limit = message.Allocate, e.box.Settings.MaxValue
	if done == nil {
		op.Mode = message.Discard
	}
	e.box.Engine.Receive(op)
}

func (e *Endpoint) takeRequest(a *arrival) error {
	head, name, err := parseRequest(a.head)
	if err != nil {
		return err
	}
	m := e.service.methods[string(name)]
	if m == nil {
		e.refuse(a, unknownMethod, fmt.Sprintf("%v %.80q", ErrUnknownMethod, name))
		return nil
	}
	r := &request{link: a.link, id: a.id, method: m, values: m.base}
	if head.timeout > 0 {
		r.deadline = time.Now().Add(head.timeout)
	}
	if head.span != nil {
		r.values = trace.ContextWithRemoteSpanContext(r.values, *head.span)
	}
	if !a.long {
		r.body = copyOf(a.body)
	}
	e.mu.Lock()
	admitted := e.admitRequest(r)
	if admitted && !a.long {
		e.schedule(r)
	}
	e.mu.Unlock()
	switch {
	case !admitted:
		r.body.Release()
		e.refuse(a, overloaded, fmt.Sprintf("%v: it is serving %d calls", ErrOverloaded, MaxHandlers))
	case a.long:
		e.receiveLong(a, func(body *buffer, err error) {
			r.body, r.missing = body, err
			e.mu.Lock()
			defer e.mu.Unlock()
			e.schedule(r)
		})
	}
	return nil
}

func (e *Endpoint) refuse(a *arrival, s status, text string) {
	if a.long {
		e.receiveLong(a, nil)
	}
	e.send(&frame{link: a.link, kind: replyFrame, id: a.id, status: s, body: errorBody(text)})
}

func (e *Endpoint) takeReply(a *arrival) {
	link, id, s := a.link, a.id, status(a.head[0])
	if !a.long {
		e.deliver(link, id, s, copyOf(a.body), nil)
		return
	}
	e.mu.Lock()
	wanted := link.unanswered[id].call != nil
	if !wanted {
		e.complete(link, id, nil, nil)
	}
	e.mu.Unlock()
	if wanted {
		e.receiveLong(a, func(body *buffer, err error) { e.deliver(link, id, s, body, err) })
	} else {
		e.receiveLong(a, nil)
	}
}

// deliver ends a call with the body of its reply, or with the reason why that is missing.
func (e *Endpoint) deliver(link *Link, id int64, s status, body *buffer, err error) {
	if err == nil && s != succeeded {
		err = errorFrom(link, s, body.data)
	}
	e.mu.Lock()
	defer e.mu.Unlock()
	e.complete(link, id, body, err)
}

// takeNotice takes a frame that has no body.
func (e *Endpoint) takeNotice(link *Link, kind kind, id int64) {
	e.mu.Lock()
	defer e.mu.Unlock()
	switch kind {
	case cancelFrame:
		if r := link.served[id]; r != nil {
			r.cancel(context.Canceled)
		}
	case leavingFrame:
		link.isLeaving = true
		e.releaseIfDue(link)
	case releaseFrame:
		link.hasReleased = true
		e.noteProgress()
	default:
	}
}
