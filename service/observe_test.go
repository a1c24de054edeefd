package service_test

import (
	"context"
	"errors"
	"net/http"
	"net/http/httptest"
	"slices"
	"strings"
	"testing"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/promhttp"
	"github.com/prometheus/client_golang/prometheus/testutil/promlint"
	"go.opentelemetry.io/otel/attribute"
	"go.opentelemetry.io/otel/codes"
	sdktrace "go.opentelemetry.io/otel/sdk/trace"
	"go.opentelemetry.io/otel/sdk/trace/tracetest"
	"go.opentelemetry.io/otel/trace"

	"github.com/troupe/troupe/coll"
	"github.com/troupe/troupe/comm"
	"github.com/troupe/troupe/comm/telemetry"
	"github.com/troupe/troupe/internal/worldtest"
	"github.com/troupe/troupe/service"
	"github.com/troupe/troupe/service/metrics"
)

// Packages comm/telemetry and service/metrics are tested here, which spares two test binaries.

var observed = service.Method[bool, int]("observed")

// observedPair returns the first of two members, whose handlers fail on request.
func observedPair(t *testing.T, inHandler func(context.Context), opts ...comm.Option) *service.Group {
	var groups [2]*service.Group
	worldtest.Together(t, worldtest.Inproc.New(t, 2, opts...), func(ctx context.Context, c *comm.Comm) (err error) {
		groups[c.Rank()], err = service.Over(ctx, c, observed.Handle(func(ctx context.Context, fails bool) (int, error) {
			inHandler(ctx)
			if fails {
				return 0, errors.New("as asked")
			}
			return 0, nil
		}))
		return err
	})
	t.Cleanup(func() {
		for _, g := range groups {
			worldtest.Is(t, g.Leave(context.Background()), nil)
		}
	})
	return groups[0]
}

func TestSpansNestFromTheCallerToWhatTheHandlerCalls(t *testing.T) {
	recorder := tracetest.NewSpanRecorder()
	provider := sdktrace.NewTracerProvider(sdktrace.WithSpanProcessor(recorder))
	option := telemetry.WithTracerProvider(provider)
	alone := worldtest.Inproc.New(t, 1, option, telemetry.WithTracerProvider(nil))[0]
	g := observedPair(t, func(ctx context.Context) { worldtest.Is(t, coll.Barrier(ctx, alone, coll.Key("inner")), nil) }, option)
	ctx, root := provider.Tracer("test").Start(t.Context(), "root")
	if _, err := observed.Call(ctx, g, g.View().Members[1].ID, true); err == nil {
		t.Error("the call has not failed")
	}
	childOf := func(parent trace.SpanContext, name string, kind trace.SpanKind, status codes.Code) sdktrace.ReadOnlySpan {
		t.Helper()
		children := slices.DeleteFunc(recorder.Ended(), func(s sdktrace.ReadOnlySpan) bool { return s.Parent().SpanID() != parent.SpanID() })
		if len(children) != 1 {
			t.Fatalf("there are %d spans in place of %s", len(children), name)
		}
		s := children[0]
		if s.Name() != name || s.SpanKind() != kind || s.Status().Code != status || s.SpanContext().TraceID() != parent.TraceID() {
			t.Errorf("got %s, %v, %v; want %s, %v, %v", s.Name(), s.SpanKind(), s.Status(), name, kind, status)
		}
		return s
	}
	call := childOf(root.SpanContext(), "world/observed", trace.SpanKindClient, codes.Error)
	handler := childOf(call.SpanContext(), "world/observed", trace.SpanKindServer, codes.Error)
	barrier := childOf(handler.SpanContext(), "Barrier", trace.SpanKindInternal, codes.Unset)
	if !slices.Contains(barrier.Attributes(), attribute.String("troupe.key", "inner")) || barrier.StartTime().Before(handler.StartTime()) {
		t.Errorf("the barrier began at %v, with %v", barrier.StartTime(), barrier.Attributes())
	}
}

func TestPrometheusGetsTheViewAndEachMethodsCalls(t *testing.T) {
	g := observedPair(t, func(context.Context) {})
	registry := prometheus.NewPedanticRegistry()
	registry.MustRegister(metrics.NewCollector(g))
	for _, fails := range []bool{false, false, true} {
		for reply := range observed.All(t.Context(), g, fails) {
			worldtest.Equal(t, "whether it has failed", reply.Err != nil, fails)
		}
	}
	_, err := service.Method[int, int]("odd \xff").Call(t.Context(), g, g.View().Self.ID, 0)
	worldtest.Is(t, err, service.ErrUnknownMethod)

	response := httptest.NewRecorder()
	promhttp.HandlerFor(registry, promhttp.HandlerOpts{}).ServeHTTP(response, httptest.NewRequest(http.MethodGet, "/metrics", nil))
	page := response.Body.String()
	if problems, err := promlint.New(strings.NewReader(page)).Lint(); err != nil || len(problems) > 0 {
		t.Errorf("%v, %v", err, problems)
	}
	for _, want := range []string{
		`epoch{group="world"} 1`, `members{group="world"} 2`, `serving{group="world"} 1`,
		`calls_total{group="world",method="observed",side="caller"} 6`,
		`calls_total{group="world",method="observed",side="handler"} 3`,
		`call_seconds_count{group="world",method="observed",side="caller"} 6`,
		`errors_total{class="other",group="world",method="observed",side="caller"} 2`,
		`errors_total{class="unknown_method",group="world",method="odd ` + "\ufffd" + `",side="caller"} 1`,
	} {
		if !strings.Contains(page, "\ntroupe_service_"+want+"\n") {
			t.Errorf("there is no %s in\n%s", want, page)
		}
	}
}
