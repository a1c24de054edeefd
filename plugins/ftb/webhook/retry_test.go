package webhook_test

import (
	"bufio"
	"bytes"
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"io"
	"log/slog"
	"net"
	"net/http"
	"net/http/httptest"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/troupe/troupe/plugins/ftb"
	"github.com/troupe/troupe/plugins/ftb/webhook"
)

// receiver answers a sink's tries over pipes, and notes when they came.
type receiver struct {
	ftb.Sink
	log bytes.Buffer

	mu     sync.Mutex
	times  []time.Duration
	bodies []string
}

// answering gives the tries these answers in turn, and then the last again. An answer is
// a status and perhaps headers. An empty one closes the connection.
func answering(t *testing.T, attempts string, answers ...string) *receiver {
	r, began := &receiver{}, time.Now()
	settings := map[string]string{"url": "http://u:sesame1@127.0.0.1/sesame2?key=sesame3", "token": "sesame4"}
	if attempts != "" {
		settings["attempts"] = attempts
	}
	config := ftb.Config{Settings: must(webhook.New().Resolve(settings)), Logger: slog.New(slog.NewTextHandler(&r.log, nil))}
	r.Sink = must(webhook.New().Open(t.Context(), config))
	t.Cleanup(func() { r.Close() })
	webhook.TransportOf(r.Sink).DialContext = func(context.Context, string, string) (net.Conn, error) {
		ours, theirs := net.Pipe()
		go func() {
			defer ours.Close()
			body := must(io.ReadAll(must(http.ReadRequest(bufio.NewReader(ours))).Body))
			r.mu.Lock()
			defer r.mu.Unlock()
			r.times, r.bodies = append(r.times, time.Since(began)), append(r.bodies, string(body))
			if answer := answers[min(len(r.times), len(answers))-1]; answer != "" {
				fmt.Fprintf(ours, "HTTP/1.1 %s\nConnection: close\nContent-Length: 0\n\n", answer)
			}
		}()
		return theirs, nil
	}
	return r
}

func (r *receiver) wantTries(t *testing.T, times ...time.Duration) {
	t.Helper()
	r.mu.Lock()
	defer r.mu.Unlock()
	if !slices.Equal(r.times, times) {
		t.Errorf("the tries came at %v, want %v", r.times, times)
	}
}

// Virtual time begins at midnight on 1 January 2000.
func TestWaitsAsLongAsRetryAfterAsks(t *testing.T) {
	const backOff = 50 * time.Millisecond
	for answer, want := range map[string]time.Duration{
		"429\nRetry-After: 30":                               30 * time.Second,
		"503\nRetry-After: 86400":                            24 * time.Hour,
		"500\nRetry-After:  7 ":                              7 * time.Second,
		"408\nRetry-After: 7":                                7 * time.Second,
		"429\nRetry-After: Sat, 01 Jan 2000 00:02:00 GMT":    2 * time.Minute,
		"429\nRetry-After: Saturday, 01-Jan-00 00:02:00 GMT": 2 * time.Minute,
		"429\nRetry-After: Sat Jan  1 00:02:00 2000":         2 * time.Minute,
		"429\nRetry-After: Fri, 31 Dec 1999 23:00:00 GMT":    backOff,
		"429\nRetry-After: 0":                                backOff,
		"429\nRetry-After: -5":                               backOff,
		"429\nRetry-After: soon":                             backOff,

		"429\nRetry-After: Fri, 31 Dec 1999 23:00:40 GMT\nDate: Fri, 31 Dec 1999 23:00:00 GMT": 40 * time.Second,
	} {
		t.Run(answer, func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) {
				r := answering(t, "", answer, "204")
				if err := r.Publish(t.Context(), event("")); err != nil {
					t.Fatal(err)
				}
				r.wantTries(t, 0, want)
				if r.bodies[0] != r.bodies[1] {
					t.Errorf("the tries differ: %q", r.bodies)
				}
			})
		})
	}
	if !webhook.New().NoTimeout {
		t.Error("the host would cut the wait short")
	}
}

func TestRetryAfterHoldsForTheNextEvent(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		r := answering(t, "1", "429\nRetry-After: 30", "204")
		if first, second := r.Publish(t.Context(), event("")), r.Publish(t.Context(), event("")); first == nil || second != nil {
			t.Errorf("got %v, then %v", first, second)
		}
		r.wantTries(t, 0, 30*time.Second)
	})
}

func TestAnEndlessWaitEndsWithItsContext(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		r := answering(t, "", "429\nRetry-After: "+strings.Repeat("9", 30))
		for range 2 {
			ctx, cancel := context.WithTimeout(t.Context(), time.Hour)
			if err := r.Publish(ctx, event("")); !errors.Is(err, context.DeadlineExceeded) {
				t.Errorf("got %v", err)
			}
			cancel()
		}
		r.wantTries(t, 0)
		if !strings.Contains(r.log.String(), "429") {
			t.Errorf("the log lacks the cause: %s", &r.log)
		}
	})
}

func TestByDefaultAnEventOutlastsFifteenSecondsWithoutAnAnswer(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		began := time.Now()
		err := answering(t, "", "").Publish(t.Context(), event(""))
		if waited := time.Since(began); err == nil || waited < 15*time.Second || waited > 20*time.Second {
			t.Errorf("after %v: %v", waited, err)
		}
	})
}

func TestNothingIsPostedAfterGone(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		r := answering(t, "", "410", "204")
		for range 2 {
			if err := r.Publish(t.Context(), event("")); err == nil || !strings.Contains(err.Error(), "410") {
				t.Errorf("got %v", err)
			}
		}
		r.wantTries(t, 0)
	})
}

func TestNoFailureShowsASecret(t *testing.T) {
	for _, answer := range []string{"", "500 no /sesame2", "401 sesame4", "/sesame2?key=sesame3", "302\nLocation: http://[/sesame2", "200\nsesame4"} {
		synctest.Test(t, func(t *testing.T) {
			r := answering(t, "2", answer)
			if err := r.Publish(t.Context(), event("")); err == nil || strings.Contains(err.Error()+r.log.String(), "sesame") {
				t.Errorf("%q gave %v, and the log %s", answer, err, &r.log)
			}
		})
	}
}

// lossy loses what is written to it once it is cut, as when a firewall has forgotten the connection.
type lossy struct {
	net.Conn
	cut atomic.Bool
}

func (c *lossy) Write(data []byte) (int, error) {
	if c.cut.Load() {
		return len(data), nil
	}
	return c.Conn.Write(data)
}

func TestASilentHTTP2ConnectionIsReplaced(t *testing.T) {
	t.Parallel()
	server := httptest.NewUnstartedServer(http.HandlerFunc(func(_ http.ResponseWriter, r *http.Request) {
		if r.ProtoMajor != 2 {
			t.Errorf("the protocol is %s", r.Proto)
		}
	}))
	server.EnableHTTP2 = true
	server.StartTLS()
	defer server.Close()
	sink := must(open(t, map[string]string{"url": server.URL, "timeout": "200ms"}))
	var latest atomic.Pointer[lossy]
	transport := webhook.TransportOf(sink)
	transport.TLSClientConfig = &tls.Config{RootCAs: server.Client().Transport.(*http.Transport).TLSClientConfig.RootCAs}
	transport.DialContext = func(ctx context.Context, network, address string) (net.Conn, error) {
		conn, err := new(net.Dialer).DialContext(ctx, network, address)
		wrapped := &lossy{Conn: conn}
		latest.Store(wrapped)
		return wrapped, err
	}
	for range 2 {
		if err := sink.Publish(t.Context(), event("")); err != nil {
			t.Fatal(err)
		}
		latest.Load().cut.Store(true)
	}
	sink.Close()
}
