package topology

import (
	"slices"
	"strings"
)

// idleSettings are those of SimGrid's settings that change no simulated time. One that ends in a slash stands for all below it.
var idleSettings = []string{
	"tracing", "tracing/", "contexts/", "debug/", "exception/", "precision/", "path", "maxmin/precision", "surf/precision",
	"cpu/optim", "network/optim", "cpu/maxmin-selective-update", "network/maxmin-selective-update",
	"smpi/display-timing", "smpi/display-allocs", "smpi/list-leaks", "smpi/privatization", "smpi/keep-temps", "smpi/shared-malloc",
}

var (
	off = []string{"0", "no", "off", "false"}
	one = []string{"1", "1.0", "0:1", "0:1.0"}

	// modelSettings has the values with which SimGrid's model is this one.
	modelSettings = map[string][]string{
		"network/model": {"cm02"}, "cpu/model": {"cas01"}, "host/model": {"default"}, "network/solver": {"maxmin"},
		"network/crosstraffic": off, "network/weight-s": {"0", "0.0"}, "network/tcp-gamma": {"0", "1e15"},
		"network/bandwidth-factor": one, "network/latency-factor": one, "smpi/bw-factor": one, "smpi/lat-factor": one,
		"smpi/simulate-computation": off, "smpi/wtime": {"0"}, "maxmin/concurrency-limit": {"-1"},
		"plugin": {"host_energy", "link_energy", "host_load", "link_load"},
	}
)

// readSetting reads an element of a <config>.
func (r *reader) readSetting(e *element) error {
	if e.kind != "prop" {
		return r.skip(e)
	}
	e.require("id")
	written := e.name("id")
	name := strings.ToLower(written)
	family, _, _ := strings.Cut(name, "/")
	switch {
	case name == "network/loopback-bw":
		r.loopback.Bandwidth = e.bandwidth("value")
	case name == "network/loopback-lat":
		r.loopback.LatencySeconds = e.latency("value")
	case slices.Contains(idleSettings, name), slices.Contains(idleSettings, family+"/"):
		e.text("value")
	default:
		if value := e.text("value"); !slices.Contains(modelSettings[name], strings.ToLower(value)) {
			e.fail("sets %.80s to %.40q, which isn't modelled", written, value)
		}
	}
	return r.end(e)
}
