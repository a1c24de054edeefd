package rpc

import (
	"encoding/binary"
	"fmt"
	"time"

	"go.opentelemetry.io/otel/trace"

	"github.com/troupe/troupe/internal/network/wire"
)

// A frame of kind wire.Call has its own kind in Element, and the call's id in Tag. Its payload is
// a head of Source bytes, and then a body. A reader ignores an unknown kind, and the end of a head
// that is longer than it knows, so a later release may add to both.
//
//	a request's head   the nanoseconds left or 0, the method, the span, its trace state
//	a reply's head     the status, in one byte; unless that is 0, the body is the error's text
//
// Numbers are varints, and each text follows its length. A body that is too long for
// a frame is offered as a message instead, and the frame has that message's tag in its place.

// kind says what a frame is for. The values travel, so they never change.
type kind uint32

const (
	requestFrame kind = iota + 1
	replyFrame
	cancelFrame
	leavingFrame // the sender is leaving, and waits to be released
	releaseFrame // the sender will make no more calls to the receiver
	goneFrame    // the sender has closed, but its rank lives on

	longBody kind = 1 << 8
)

const (
	tagBytes  = 8
	spanBytes = 16 + 8 + 1 // the trace's id, the span's, and the flags
	// maxTraceStateBytes is twice what W3C Trace Context asks to pass on, and leaves a head within the smallest frame.
	maxTraceStateBytes = 1024
)

// frame is one that has yet to be sent.
type frame struct {
	link *Link
	id   int64
	body *buffer // the frame's to release; may be nil
	kind kind

	status status
	requestHead
}

type requestHead struct {
	timeout time.Duration // 0 if there is no deadline
	method  string
	span    *trace.SpanContext // nil unless the call is traced
}

func (f *frame) appendHead(to []byte) []byte {
	switch f.kind {
	case replyFrame:
		return append(to, byte(f.status))
	case requestFrame:
		return f.appendRequest(to)
	default:
		return to
	}
}

func (h *requestHead) appendRequest(to []byte) []byte {
	to = appendText(binary.AppendUvarint(to, uint64(h.timeout)), h.method)
	if h.span == nil {
		return append(to, 0, 0)
	}
	traceID, spanID, state := h.span.TraceID(), h.span.SpanID(), h.span.TraceState().String()
	to = append(append(append(append(to, spanBytes), traceID[:]...), spanID[:]...), byte(h.span.TraceFlags()))
	if len(state) > maxTraceStateBytes {
		state = ""
	}
	return appendText(to, state)
}

func appendText(to []byte, text string) []byte {
	return append(binary.AppendUvarint(to, uint64(len(text))), text...)
}

var errBadHead = fmt.Errorf("%w: a method call is malformed", wire.ErrBadFrame)

// parseRequest returns the method's name apart, as a part of head, so that looking it up allocates nothing.
func parseRequest(head []byte) (h requestHead, method []byte, err error) {
	timeout, n := binary.Uvarint(head)
	if n <= 0 || time.Duration(timeout) < 0 {
		return h, nil, errBadHead
	}
	h.timeout, head = time.Duration(timeout), head[n:]
	var texts [3][]byte
	for i := range texts {
		length, n := binary.Uvarint(head)
		if n <= 0 || length > uint64(len(head)-n) {
			return h, nil, errBadHead
		}
		texts[i], head = head[n:][:length], head[n:][length:]
	}
	if span := texts[1]; len(span) >= spanBytes {
		state, _ := trace.ParseTraceState(string(texts[2])) // a trace goes on without a state that is malformed
		h.span = new(trace.NewSpanContext(trace.SpanContextConfig{
			TraceID: trace.TraceID(span), SpanID: trace.SpanID(span[16:]), TraceFlags: trace.TraceFlags(span[24]), TraceState: state, Remote: true,
		}))
	}
	return h, texts[0], nil
}
