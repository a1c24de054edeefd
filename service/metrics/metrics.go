// Package metrics exports a group's view and its method calls to Prometheus.
// It has no goroutine and no lock of its own.
package metrics

import (
	"context"
	"errors"
	"strings"
	"time"

	"github.com/prometheus/client_golang/prometheus"

	"github.com/troupe/troupe/faults"
	"github.com/troupe/troupe/internal/engine/rpc"
	"github.com/troupe/troupe/internal/replica"
	"github.com/troupe/troupe/service"
)

// NewCollector returns a collector of the group's epoch and member count, and of each method's calls,
// errors and latency from now on. Make one for each group: it counts for as long as the group lasts.
// Its metrics have the group's name as a label, so one registry can take those of several groups.
func NewCollector(g *service.Group) prometheus.Collector {
	group := prometheus.Labels{"group": valid((*replica.Group)(g).Name())}
	describe := func(name, help string) *prometheus.Desc { return prometheus.NewDesc(prefix+name, help, nil, group) }
	c := &collector{
		group:   g,
		epoch:   describe("epoch", "The epoch of this member's view."),
		members: describe("members", "The members in this member's view, or 0 while it is in no group."),
		serving: describe("serving", "1 if the view has enough members to serve, and else 0."),
		calls: prometheus.NewCounterVec(prometheus.CounterOpts{
			Name: prefix + "calls_total", Help: "Method calls that have ended, one for each member that was asked.", ConstLabels: group,
		}, []string{"method", "side"}),
		errors: prometheus.NewCounterVec(prometheus.CounterOpts{
			Name: prefix + "errors_total", Help: "Method calls that have ended with an error.", ConstLabels: group,
		}, []string{"method", "side", "class"}),
		latency: prometheus.NewHistogramVec(prometheus.HistogramOpts{
			Name: prefix + "call_seconds", Help: "How long method calls took.", ConstLabels: group,
			Buckets: prometheus.ExponentialBuckets(10e-6, 2, 21), // up to 10 s
		}, []string{"method", "side"}),
	}
	(*replica.Group)(g).Observe(c.observe)
	return c
}

const prefix = "troupe_service_"

type collector struct {
	group                   *service.Group
	epoch, members, serving *prometheus.Desc
	calls, errors           *prometheus.CounterVec
	latency                 *prometheus.HistogramVec
}

func (c *collector) observe(ctx context.Context, event rpc.Event) (context.Context, func(error)) {
	method, side, began := valid(event.Method), "caller", time.Now()
	if event.Served {
		side = "handler"
	}
	return ctx, func(err error) {
		c.latency.WithLabelValues(method, side).Observe(time.Since(began).Seconds())
		c.calls.WithLabelValues(method, side).Inc()
		if err != nil {
			c.errors.WithLabelValues(method, side, classOf(err)).Inc()
		}
	}
}

// classes are few, since each makes a series for every method.
var classes = []struct {
	err  error
	name string
}{
	{context.DeadlineExceeded, "deadline"}, {context.Canceled, "canceled"},
	{service.ErrOverloaded, "overloaded"}, {service.ErrUnknownMethod, "unknown_method"},
	{faults.ErrNoQuorum, "no_quorum"}, {faults.ErrProcFailed, "member_failed"}, {faults.ErrClosed, "closed"},
}

func classOf(err error) string {
	for _, class := range classes {
		if errors.Is(err, class.err) {
			return class.name
		}
	}
	return "other"
}

func (c *collector) Describe(descriptions chan<- *prometheus.Desc) {
	descriptions <- c.epoch
	descriptions <- c.members
	descriptions <- c.serving
	c.calls.Describe(descriptions)
	c.errors.Describe(descriptions)
	c.latency.Describe(descriptions)
}

func (c *collector) Collect(metrics chan<- prometheus.Metric) {
	view, serving := c.group.View(), 0.0
	if view.Serving {
		serving = 1
	}
	metrics <- prometheus.MustNewConstMetric(c.epoch, prometheus.GaugeValue, float64(view.Epoch))
	metrics <- prometheus.MustNewConstMetric(c.members, prometheus.GaugeValue, float64(len(view.Members)))
	metrics <- prometheus.MustNewConstMetric(c.serving, prometheus.GaugeValue, serving)
	c.calls.Collect(metrics)
	c.errors.Collect(metrics)
	c.latency.Collect(metrics)
}

// valid keeps one odd name from failing a whole scrape.
func valid(label string) string { return strings.ToValidUTF8(label, "\ufffd") }
