package metrics_test

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"net/http/httptest"
	"regexp"
	"strings"
	"testing"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/promhttp"
	"github.com/prometheus/client_golang/prometheus/testutil/promlint"

	"github.com/troupe/troupe/coll"
	"github.com/troupe/troupe/comm"
	"github.com/troupe/troupe/comm/metrics"
	"github.com/troupe/troupe/internal/worldtest"
)

var worldLabel = regexp.MustCompile(`,?world="\w+"`)

// scrape returns the page, less the worlds' random names.
func scrape(t *testing.T, collector *metrics.Collector) string {
	t.Helper()
	registry := prometheus.NewPedanticRegistry()
	registry.MustRegister(collector)
	response := httptest.NewRecorder()
	promhttp.HandlerFor(registry, promhttp.HandlerOpts{}).ServeHTTP(response, httptest.NewRequest(http.MethodGet, "/metrics", nil))
	page := response.Body.String()
	if problems, err := promlint.New(strings.NewReader(page)).Lint(); response.Code != http.StatusOK || err != nil || len(problems) > 0 {
		t.Errorf("status %d, %v, %v:\n%s", response.Code, err, problems, page)
	}
	return worldLabel.ReplaceAllString(page, "")
}

func wantLines(t *testing.T, page string, counts map[string]int) {
	t.Helper()
	for line, want := range counts {
		if got := strings.Count(page, "\n"+line); got != want {
			t.Errorf("%d lines begin with %s, want %d", got, line, want)
		}
	}
	if t.Failed() {
		t.Log(page)
	}
}

func TestExportsTwoWorldsWhileAndAfterTheyRun(t *testing.T) {
	collector := metrics.NewCollector()
	for range 2 {
		err := comm.Run(t.Context(), 2, func(ctx context.Context, c *comm.Comm) error {
			collector.Add(c)
			scrape(t, collector)
			return coll.Bcast(ctx, c, make([]byte, 100), 0, coll.Algorithm("binomial"))
		})
		if err != nil {
			t.Fatal(err)
		}
	}
	wantLines(t, scrape(t, collector), map[string]int{
		`troupe_sent_bytes_total{netmod="inproc",rank="0"} 100`:                            2,
		`troupe_algorithm_calls_total{algorithm="binomial",collective="bcast",rank="1"} 1`: 2,
		`troupe_collective_calls_total{communicator="world",rank="1"} 1`:                   2,
		`troupe_members_alive_percent{communicator="world",rank="0"} 0`:                    2,
		`troupe_reconnects_total{`:                     2,
		`troupe_wait_time_seconds_total{`:              4,
		`# TYPE troupe_sent_messages_total counter`:    1,
		`# TYPE troupe_unexpected_messages_peak gauge`: 1,
	})
}

func TestCommunicatorsOfOneRank(t *testing.T) {
	err := comm.Run(t.Context(), 1, func(ctx context.Context, c *comm.Comm) error {
		older, err1 := c.Dup(ctx)
		newer, err2 := c.Dup(ctx)
		if err := errors.Join(err1, err2, coll.Barrier(ctx, newer)); err != nil {
			return err
		}
		older.SetName("a\"\n\xff")
		newer.SetName("a\"\n\xfe")
		const calls = `troupe_collective_calls_total{communicator="a\"\n` + "\ufffd" + `",rank="0"} `
		collector := metrics.NewCollector(c, older, nil, newer, c)
		wantLines(t, scrape(t, collector), map[string]int{calls + "1": 1, calls + "0": 0, "troupe_members{": 2, "troupe_sleeps_total{": 1})
		collector.Remove(newer)
		wantLines(t, scrape(t, collector), map[string]int{calls + "1": 0, calls + "0": 1})
		collector.Remove(older)
		collector.Remove(c)
		wantLines(t, scrape(t, collector), map[string]int{"troupe_": 0})
		return nil
	})
	if err != nil {
		t.Fatal(err)
	}
}

func TestAnIntercommunicatorHasItsOwnRanksLabels(t *testing.T) {
	server, client := worldtest.Inproc.New(t, 1)[0], worldtest.Inproc.New(t, 1)[0]
	port, err := server.OpenPort(t.Context(), "")
	worldtest.Is(t, err, nil)
	worldtest.Together(t, []*comm.Comm{server, client}, func(ctx context.Context, c *comm.Comm) error {
		meet := map[*comm.Comm]func(context.Context, string, int) (*comm.Comm, error){server: c.Accept, client: c.Connect}[c]
		inter, err := meet(ctx, port, 0)
		if err != nil {
			return err
		}
		wantLines(t, scrape(t, metrics.NewCollector(c, inter)), map[string]int{"troupe_sleeps_total{": 1})
		return inter.Disconnect(ctx)
	})
}

func ExampleCollector() {
	collector, registry := metrics.NewCollector(), prometheus.NewRegistry()
	registry.MustRegister(collector) // serve it with promhttp.HandlerFor

	err := comm.Run(context.Background(), 1, func(ctx context.Context, c *comm.Comm) error {
		collector.Add(c)
		return coll.Barrier(ctx, c)
	})

	families, gatherErr := registry.Gather()
	for _, family := range families {
		if family.GetName() == "troupe_collective_calls_total" {
			fmt.Println(family.GetMetric()[0].GetCounter().GetValue(), errors.Join(err, gatherErr))
		}
	}
	// Output: 1 <nil>
}
