// Package telemetry turns calls into OpenTelemetry spans: those of a rank, and
// the method calls of a service. It uses no global provider, and keeps no state.
package telemetry

import (
	"context"
	"strings"

	"go.opentelemetry.io/otel/attribute"
	"go.opentelemetry.io/otel/codes"
	"go.opentelemetry.io/otel/trace"

	"github.com/troupe/troupe/comm"
	"github.com/troupe/troupe/faults"
	"github.com/troupe/troupe/internal/engine/calls"
	"github.com/troupe/troupe/internal/engine/core"
	"github.com/troupe/troupe/internal/engine/rpc"
)

const scope = "github.com/troupe/troupe"

// WithTracerProvider makes a span of each call, as a child of the span in the call's context.
// Give it to [comm.Run], [comm.Join] or service.Join. A nil provider makes none.
//
// A method call has a client span for each member that it asks. The handler's span is a child of
// that, and is in the handler's context. The provider runs as an observer does: see [comm.WithObserver].
func WithTracerProvider(provider trace.TracerProvider) comm.Option {
	return core.NewOption[comm.Option](func(config *core.Config) {
		if provider != nil {
			s := spans{provider.Tracer(scope)}
			config.Observers = append(config.Observers, s.ofCall)
			config.MethodObservers = append(config.MethodObservers, s.ofMethod)
		}
	})
}

type spans struct{ tracer trace.Tracer }

// ofCall dates its span back, since an observer sees a call only when it has ended.
func (s spans) ofCall(call calls.Record) {
	_, span := s.tracer.Start(call.Context, call.Op, trace.WithTimestamp(call.Start))
	if span.IsRecording() {
		span.SetAttributes(text("troupe.communicator", call.Comm), attribute.Int("troupe.rank", call.Rank),
			attribute.Int("troupe.world_rank", call.WorldRank), attribute.Int("troupe.bytes", call.Bytes))
		if call.Peer != faults.None {
			span.SetAttributes(attribute.Int("troupe.peer", call.Peer))
		}
		if call.Tag != faults.None {
			span.SetAttributes(attribute.Int("troupe.tag", call.Tag))
		}
		if call.Key != "" {
			span.SetAttributes(text("troupe.key", call.Key))
		}
		if call.Algorithm != "" {
			span.SetAttributes(text("troupe.algorithm", call.Algorithm))
		}
		setError(span, call.Err)
	}
	span.End(trace.WithTimestamp(call.End))
}

func (s spans) ofMethod(ctx context.Context, event rpc.Event) (context.Context, func(error)) {
	kind := trace.SpanKindClient
	if event.Served {
		kind = trace.SpanKindServer
	}
	ctx, span := s.tracer.Start(ctx, valid(event.Group+"/"+event.Method), trace.WithSpanKind(kind))
	if span.IsRecording() {
		span.SetAttributes(text("rpc.system", "troupe"), text("rpc.service", event.Group), text("rpc.method", event.Method),
			text("troupe.member", event.Peer.String()))
	}
	return ctx, func(err error) {
		setError(span, err)
		span.End()
	}
}

func setError(span trace.Span, err error) {
	if err != nil {
		span.SetStatus(codes.Error, valid(err.Error()))
	}
}

func text(key, value string) attribute.KeyValue { return attribute.String(key, valid(value)) }

// valid keeps one odd name from failing a whole batch, which is exported as protobuf.
func valid(s string) string { return strings.ToValidUTF8(s, "\ufffd") }
