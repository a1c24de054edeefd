package service_test

import (
	"bytes"
	"context"
	"errors"
	"runtime"
	"runtime/pprof"
	"strings"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"go.opentelemetry.io/otel/trace"
	"google.golang.org/protobuf/types/known/wrapperspb"

	"github.com/troupe/troupe/comm"
	"github.com/troupe/troupe/faults"
	"github.com/troupe/troupe/internal/engine/rpc"
	"github.com/troupe/troupe/service"
)

// inPair runs a body with two members that have these methods too.
func inPair(t *testing.T, body func(f *fleet, caller, callee *replica), methods ...service.Handler) {
	inFleet(t, 2, 2, func(f *fleet) {
		f.config.Methods, f.config.Meta = append(f.config.Methods, methods...), map[string]string{"zone": "a"}
		pair := f.join(0, 2)
		settle(f.T, time.Second, pair...)
		body(f, pair[0], pair[1])
	})
}

func TestTheCallersContextReachesTheHandler(t *testing.T) {
	type seen struct {
		Left               time.Duration
		Span, State, Label string
		From               service.Member
		Remote, InGroup    bool
	}
	inspect, ended := service.Method[bool, seen]("inspect"), atomic.Pointer[error]{}
	inPair(t, func(f *fleet, caller, callee *replica) {
		state, _ := trace.ParseTraceState("vendor=value")
		span := trace.NewSpanContext(trace.SpanContextConfig{TraceID: trace.TraceID{1}, SpanID: trace.SpanID{2}, TraceFlags: 1, TraceState: state})
		got, err := inspect.Call(trace.ContextWithSpanContext(within(f.T, time.Minute), span), caller.Group, callee.id(), false)
		if err != nil || got.Left != time.Minute || got.Span != span.TraceID().String()+span.SpanID().String()+"01" || got.State != "vendor=value" ||
			!got.Remote || got.Label != "inspect" || got.From.ID != caller.id() || got.From.Meta["zone"] != "a" || !got.InGroup {
			f.Errorf("the handler saw %+v, %v", got, err)
		}
		ctx, cancel := context.WithCancel(context.Background())
		time.AfterFunc(time.Second, cancel)
		_, err = inspect.Call(ctx, caller.Group, callee.id(), true)
		expect(f.T, err, context.Canceled)
		time.Sleep(time.Second)
		expect(f.T, *ended.Swap(nil), context.Canceled)
		for range inspect.All(context.Background(), caller.Group, false) {
			break
		}
		if g, from := service.Incoming(ctx); g != nil || from.ID != (comm.MemberID{}) {
			f.Errorf("outside a handler, Incoming gave %v and %v", g, from)
		}
	}, inspect.Handle(func(ctx context.Context, waits bool) (s seen, err error) {
		derived, cancel := context.WithCancel(ctx)
		defer cancel()
		if waits {
			<-derived.Done()
			ended.Store(new(ctx.Err()))
		}
		deadline, _ := ctx.Deadline()
		span := trace.SpanContextFromContext(derived)
		g, from := service.Incoming(derived)
		s = seen{Left: time.Until(deadline), From: from, InGroup: g.View().Serving, Remote: span.IsRemote(), State: span.TraceState().String()}
		s.Span = span.TraceID().String() + span.SpanID().String() + span.TraceFlags().String()
		s.Label, _ = pprof.Label(ctx, "troupe.method")
		return s, nil
	}))
}

func TestAHandlersFailureIsThatCallsError(t *testing.T) {
	fail := service.Method[string, int]("fail")
	inPair(t, func(f *fleet, caller, callee *replica) {
		ctx := context.Background()
		for how, want := range map[string]string{"error": "no luck", "panic": "panic in the handler: no luck", "exit": "Goexit", "nested": "unknown method"} {
			_, err := fail.Call(ctx, caller.Group, callee.id(), how)
			if _, ours := errors.AsType[*faults.Error](err); !ours || !strings.Contains(err.Error(), want) || errors.Is(err, service.ErrUnknownMethod) {
				f.Errorf("%s gave %v", how, err)
			}
		}
		_, err := service.Method[int, int]("absent").Call(ctx, caller.Group, callee.id(), 0)
		expect(f.T, err, service.ErrUnknownMethod, "absent")
		_, err = service.Method[int, string]("echo").Call(ctx, caller.Group, callee.id(), 0)
		expect(f.T, err, faults.ErrMismatch)
		_, err = service.Method[string, int]("echo").Call(ctx, caller.Group, callee.id(), "text")
		expect(f.T, err, faults.ErrMismatch)
		_, err = service.Method[func(), string]("echo").Call(ctx, caller.Group, callee.id(), nil)
		expect(f.T, err, faults.ErrArgument)
		_, err = echo.Call(ctx, caller.Group, comm.MemberID{Job: "nobody"}, "")
		expect(f.T, err, faults.ErrClosed, "not a member")
		require(f.T, callee.Vars().Set("max_value", "100"))
		for _, length := range []int{200, 1 << 20} {
			_, err = echo.Call(ctx, caller.Group, callee.id(), strings.Repeat("x", length))
			expect(f.T, err, faults.ErrMismatch, "max_value")
		}
		if answers, missing := caller.askAll(ctx); answers != 2 {
			f.Errorf("afterwards, All lacks %v", missing)
		}
	}, fail.Handle(func(ctx context.Context, how string) (int, error) {
		switch g, from := service.Incoming(ctx); how {
		case "panic":
			panic("no luck")
		case "exit":
			runtime.Goexit()
		case "nested":
			return service.Method[int, int]("absent").Call(ctx, g, from.ID, 0)
		}
		return 0, errors.New("no luck")
	}))
}

func TestRequestsAndRepliesMayGainOrLoseFields(t *testing.T) {
	type before struct{ Kept, Gone int }
	type after struct{ Kept, Added int }
	inPair(t, func(f *fleet, caller, callee *replica) {
		got, err := service.Method[after, after]("double").Call(context.Background(), caller.Group, callee.id(), after{1, 2})
		if err != nil || got != (after{Kept: 2}) {
			f.Errorf("got %+v, %v", got, err)
		}
	}, service.Method[before, before]("double").Handle(func(_ context.Context, b before) (before, error) { return before{2 * b.Kept, b.Gone + 7}, nil }))
}

func TestPastTheLimitsACallIsRefusedAtOnce(t *testing.T) {
	inPair(t, func(f *fleet, caller, callee *replica) {
		flood := func(calls int, call func(context.Context) error) (refused, late int32) {
			var counts [2]atomic.Int32
			began, ctx := time.Now(), within(f.T, time.Second)
			require(f.T, together(calls, func(int) error {
				switch err := call(ctx); {
				case errors.Is(err, service.ErrOverloaded) && time.Since(began) < time.Second/2:
					counts[0].Add(1)
				case errors.Is(err, context.DeadlineExceeded) && time.Since(began) == time.Second:
					counts[1].Add(1)
				default:
					return err
				}
				return nil
			}))
			time.Sleep(time.Second)
			return counts[0].Load(), counts[1].Load()
		}
		to := callee.id()
		refused, late := flood(rpc.MaxHandlers+10, func(ctx context.Context) error {
			_, err := sleep.Call(ctx, caller.Group, to, time.Hour)
			return err
		})
		if refused != 10 || late != rpc.MaxHandlers {
			f.Errorf("%d were refused, and %d ran", refused, late)
		}
		thaw, text := callee.stack.Freeze(), strings.Repeat("x", rpc.MaxUnansweredBytes/4-100)
		refused, late = flood(5, func(ctx context.Context) error {
			_, err := echo.Call(ctx, caller.Group, to, text)
			return err
		})
		if refused != 1 || late != 4 {
			f.Errorf("of long calls to a frozen member, %d were refused, and %d sent", refused, late)
		}
		thaw()
		_, err := echo.Call(context.Background(), caller.Group, to, "")
		require(f.T, err)
	})
}

var mirror = service.Method[*wrapperspb.BytesValue, *wrapperspb.BytesValue]("mirror")

func mirrorHandler() service.Handler {
	return mirror.Handle(func(_ context.Context, v *wrapperspb.BytesValue) (*wrapperspb.BytesValue, error) { return v, nil })
}

// mirrorAllSizes has many callers at once send bodies on both sides of each limit.
func mirrorAllSizes(ctx context.Context, g *service.Group) error {
	sizes := []int{0, 64, 8<<10 - 40, 8 << 10, 32 << 10, 128<<10 - 50, 128 << 10, 300 << 10, 2<<20 + 1}
	return together(4*len(sizes), func(i int) error {
		want := bytes.Repeat([]byte{byte(i)}, sizes[i%len(sizes)])
		for reply := range mirror.All(ctx, g, wrapperspb.Bytes(want)) {
			if reply.Err != nil || !bytes.Equal(reply.Value.GetValue(), want) {
				return errors.Join(reply.Err, errors.New("All gave another reply"))
			}
		}
		members := g.View().Members
		for range 1 + 1000/(len(want)+20) {
			got, err := mirror.Call(ctx, g, members[i%len(members)].ID, wrapperspb.Bytes(want))
			if err != nil || !bytes.Equal(got.GetValue(), want) {
				return errors.Join(err, errors.New("Call gave another reply"))
			}
		}
		return nil
	})
}

func TestOver(t *testing.T) {
	t.Parallel()
	synctest.Test(t, func(t *testing.T) {
		ctx := context.Background()
		ranks, err := comm.New(ctx, 5)
		require(t, err)
		all, errs := make([]*replica, len(ranks)), make([]error, len(ranks))
		_ = together(len(ranks), func(i int) error {
			_, errs[i] = service.Over(ctx, ranks[i], make([]service.Handler, i%2)...)
			return nil
		})
		expect(t, errs[0], faults.ErrAborted)
		expect(t, errs[1], faults.ErrArgument, "Handle")
		require(t, together(len(ranks), func(i int) error {
			g, err := service.Over(ctx, ranks[i], append(usualMethods(), mirrorHandler())...)
			all[i] = &replica{Group: g}
			return err
		}))
		require(t, mirrorAllSizes(ctx, all[1].Group))
		require(t, all[4].Leave(ctx))
		settle(t, time.Second, all[:4]...)
		ranks[3].Abort(errors.New("on purpose"))
		settle(t, time.Second, all[:3]...)
		for range all[3].Views(ctx) { // it ends with the rank
		}
		ended, cancel := context.WithCancel(ctx)
		cancel()
		expect(t, all[2].Leave(ended), context.Canceled)
		settle(t, time.Second, all[:2]...)
		if answers, missing := all[0].askAll(ctx); answers != 2 || len(missing) > 0 {
			t.Errorf("All has %d answers, and lacks %v", answers, missing)
		}
		require(t, together(len(ranks), func(i int) error {
			_ = ranks[i].Close(ctx) // the group keeps the rank alive
			return all[i].Leave(ctx)
		}))
	})
}
