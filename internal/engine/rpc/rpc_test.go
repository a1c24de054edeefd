package rpc

import (
	"math/rand/v2"
	"testing"
	"time"

	"go.opentelemetry.io/otel/trace"
)

// Whatever parses must come out the same when it is sent on, also with a later release's bytes behind it.
func FuzzRequestHead(f *testing.F) {
	state, _ := trace.ParseTraceState("vendor=value")
	span := trace.NewSpanContext(trace.SpanContextConfig{TraceID: trace.TraceID{1}, SpanID: trace.SpanID{2}, TraceState: state})
	f.Add((&requestHead{time.Second, "search", &span}).appendRequest(nil))
	f.Add((&requestHead{method: "search"}).appendRequest(nil))
	f.Add([]byte{0, 200})
	f.Fuzz(func(t *testing.T, data []byte) {
		first, method, err := parseRequest(data)
		if err != nil || len(data) > maxTraceStateBytes {
			return
		}
		first.method = string(method)
		second, method, err := parseRequest(append(first.appendRequest(nil), "later"...))
		if err != nil || string(method) != first.method || second.timeout != first.timeout ||
			(first.span == nil) != (second.span == nil) || first.span != nil && !first.span.Equal(*second.span) {
			t.Errorf("%+v came back as %+v for %q: %v", first, second, method, err)
		}
	})
}

func TestOnlyWaitsThatAreAlmostAllShortPoll(t *testing.T) {
	const spin, waits = 100 * time.Microsecond, 100_000
	random := rand.New(rand.NewPCG(1, 2))
	for mean, want := range map[time.Duration][2]int{spin / 10: {99, 100}, spin: {0, 10}, 10 * spin: {0, 1}} {
		var record pollingRecord
		polled := 0
		for range waits {
			wait, polls := time.Duration(random.ExpFloat64()*float64(mean)), record.isWorthIt(spin)
			if polls {
				polled++
				record.notePoll(wait < spin)
			}
			record.note(wait, spin)
		}
		if percent := 100 * polled / waits; percent < want[0] || percent > want[1] {
			t.Errorf("of random waits of %v, %d%% have polled", mean, percent)
		}
	}
}
