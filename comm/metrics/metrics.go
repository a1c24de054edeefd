// Package metrics exports Troupe's performance variables to Prometheus.
// Of Troupe's packages it imports only comm.
package metrics

import (
	"slices"
	"strconv"
	"strings"
	"sync"

	"github.com/prometheus/client_golang/prometheus"

	"github.com/troupe/troupe/comm"
)

// Collector is a [prometheus.Collector] for any number of communicators, of
// any worlds. It reads their variables when it is scraped, and costs nothing
// in between. It is safe for concurrent use.
type Collector struct {
	mu    sync.Mutex
	comms []*comm.Comm
}

// NewCollector returns a collector for these communicators and their ranks. Register one with each registry.
func NewCollector(comms ...*comm.Comm) *Collector {
	c := new(Collector)
	for _, added := range comms {
		c.Add(added)
	}
	return c
}

// Add exports a communicator too. It hides any earlier one with the same rank and name.
func (c *Collector) Add(added *comm.Comm) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if added != nil && !slices.Contains(c.comms, added) {
		c.comms = append(c.comms, added)
	}
}

// Remove ends the export of a communicator. Until then, a closed one keeps its last values.
func (c *Collector) Remove(removed *comm.Comm) {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.comms = slices.DeleteFunc(c.comms, func(other *comm.Comm) bool { return other == removed })
}

// Describe describes nothing, which makes the collector an unchecked one: it may have no communicator yet.
func (c *Collector) Describe(chan<- *prometheus.Desc) {}

// owner is what some variables are bound to.
type owner struct{ binding, world, rank, communicator string }

// Collect sends each variable once for each process, rank or communicator that it is bound to.
func (c *Collector) Collect(metrics chan<- prometheus.Metric) {
	c.mu.Lock()
	comms := slices.Clone(c.comms)
	c.mu.Unlock()
	seen := map[owner]bool{}
	for _, source := range slices.Backward(comms) {
		id := source.Group().Members()[source.Rank()]
		world, rank := valid(id.Job), strconv.Itoa(id.Rank)
		variables := source.Vars().PerfVars()
		for _, o := range []owner{
			{"process", world, "", ""}, {"rank", world, rank, ""}, {"communicator", world, rank, valid(source.Name())},
		} {
			if seen[o] {
				continue
			}
			seen[o] = true
			for _, variable := range variables {
				// A state for each pair of ranks would be too many series, and "links" sums them up.
				if variable.Binding == o.binding && variable.Class != "state" {
					collect(metrics, source.Vars(), variable, o)
				}
			}
		}
	}
}

func collect(metrics chan<- prometheus.Metric, vars *comm.Vars, variable comm.PerfVar, o owner) {
	labels := prometheus.Labels{"world": o.world}
	if variable.Binding != "process" {
		labels["rank"] = o.rank
	}
	if variable.Binding == "communicator" {
		labels["communicator"] = o.communicator
	}
	name, kind := nameAndKind(variable)
	desc := prometheus.NewDesc(name, variable.Description, variable.Labels, labels)
	samples, err := vars.Read(variable.Name)
	if err != nil {
		metrics <- prometheus.NewInvalidMetric(desc, err)
	}
	for _, sample := range samples {
		for i, label := range sample.Labels {
			sample.Labels[i] = valid(label)
		}
		metrics <- prometheus.MustNewConstMetric(desc, kind, sample.Float, sample.Labels...)
	}
}

func nameAndKind(variable comm.PerfVar) (string, prometheus.ValueType) {
	name := "troupe_" + variable.Name
	switch variable.Class {
	case "counter", "aggregate":
		return name + "_total", prometheus.CounterValue
	case "timer":
		return name + "_seconds_total", prometheus.CounterValue
	case "percentage":
		return name + "_percent", prometheus.GaugeValue
	}
	return name, prometheus.GaugeValue
}

// valid keeps one odd name from failing a whole scrape.
func valid(label string) string { return strings.ToValidUTF8(label, "\ufffd") }
