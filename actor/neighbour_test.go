package actor_test

import (
	"context"
	"encoding/json"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"os"
	"os/exec"
	"runtime"
	"slices"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/troupe/troupe/coll"
	"github.com/troupe/troupe/comm"
)

const (
	probeVariable = "NEIGHBOUR_URL"
	probeGap      = 2 * time.Millisecond
)

// BenchmarkNeighbour measures what two busy worlds of two ranks do to an HTTP
// handler that shares their two processors. An operation is one request, made
// from another process so that the client doesn't wait in the same queues.
func BenchmarkNeighbour(b *testing.B) {
	b.Run("alone", func(b *testing.B) { measureNeighbour(b, 0, nil) })
	for _, load := range []struct {
		name string
		step func(context.Context, *comm.Comm) error
	}{{"flat-out", allreduce}, {"waiting", pauseThenAllreduce}} {
		for _, spin := range []string{"0", "10us", "default", "1ms"} {
			var opts []comm.Option
			if spin != "default" {
				opts = append(opts, comm.WithVar("spin", spin))
			}
			b.Run(load.name+"/spin="+spin, func(b *testing.B) { measureNeighbour(b, 2, load.step, opts...) })
		}
	}
}

func allreduce(ctx context.Context, c *comm.Comm) error {
	var x [1]float64
	return coll.Allreduce(ctx, c, x[:], x[:], coll.Sum)
}

// pauseThenAllreduce has rank 1 wait for rank 0, which is idle as if it awaited a database.
func pauseThenAllreduce(ctx context.Context, c *comm.Comm) error {
	if c.Rank() == 0 {
		time.Sleep(200 * time.Microsecond)
	}
	return allreduce(ctx, c)
}

func measureNeighbour(b *testing.B, worlds int, step func(context.Context, *comm.Comm) error, opts ...comm.Option) {
	defer runtime.GOMAXPROCS(runtime.GOMAXPROCS(2))
	h := newHost()
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) { fmt.Fprintln(w, "ok") }))
	defer server.Close()

	ctx, cancel := context.WithCancel(b.Context())
	var running sync.WaitGroup
	defer running.Wait()
	defer cancel()
	var steps atomic.Int64
	for range worlds {
		running.Go(func() {
			err := comm.Run(ctx, 2, func(ctx context.Context, c *comm.Comm) (err error) {
				for ; err == nil; err = step(ctx, c) {
					if c.Rank() == 0 {
						steps.Add(1)
					}
				}
				return err
			}, append(slices.Clip(opts), h.Under(h.root))...)
			if ctx.Err() == nil {
				b.Error(err)
			}
		})
	}

	began := time.Now()
	latencies := probeFromOutside(b, server.URL)
	slices.Sort(latencies)
	b.ReportMetric(0, "ns/op")
	b.ReportMetric(float64(latencies[len(latencies)/2].Microseconds()), "p50-µs")
	b.ReportMetric(float64(latencies[len(latencies)*99/100].Microseconds()), "p99-µs")
	b.ReportMetric(float64(steps.Load())/time.Since(began).Seconds(), "allreduces/s")
}

func probeFromOutside(b *testing.B, url string) []time.Duration {
	client := exec.CommandContext(b.Context(), os.Args[0])
	client.Env, client.Stderr = append(os.Environ(), fmt.Sprintf("%s=%s %d", probeVariable, url, b.N)), os.Stderr
	output, err := client.Output()
	var latencies []time.Duration
	if err == nil {
		err = json.Unmarshal(output, &latencies)
	}
	if err != nil {
		b.Fatal(err)
	}
	return latencies
}

// probe is the client's process. It prints each request's time once all are made.
func probe(orders string) error {
	var url string
	var requests int
	if _, err := fmt.Sscan(orders, &url, &requests); err != nil {
		return err
	}
	latencies := make([]time.Duration, requests)
	for i := range latencies {
		time.Sleep(probeGap)
		began := time.Now()
		response, err := http.Get(url)
		if err != nil {
			return err
		}
		_, err = io.Copy(io.Discard, response.Body)
		if response.Body.Close(); err != nil {
			return err
		}
		latencies[i] = time.Since(began)
	}
	return json.NewEncoder(os.Stdout).Encode(latencies)
}
