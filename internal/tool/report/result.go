// Package report writes timings as tables, CSV, JSON, Go benchmark lines, charts
// and pages, reads saved JSON, and compares runs. Its values belong to their caller's goroutine.
package report

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/troupe/troupe/internal/tool/workload"
	"github.com/troupe/troupe/internal/vars"
)

const (
	version = 1
	// Simulated is the Netmod of a prediction.
	Simulated = "simulated"
)

// Result is the timing of one case. Results may share their maps and pointers, so nothing changes those.
type Result struct {
	Op        string `json:"op"`                // with its form
	Type      string `json:"type,omitzero"`     // empty for float32
	Operator  string `json:"operator,omitzero"` // empty for sum
	Algorithm string `json:"algo"`              // the one that ran
	Auto      bool   `json:"auto"`              // Troupe chose it
	Netmod    string `json:"netmod"`
	Ranks     int    `json:"ranks"`
	Hosts     int    `json:"hosts"`
	Bytes     int    `json:"bytes"`
	Pairs     int    `json:"pairs,omitzero"` // if several ran at once
	Pair      *Pair  `json:"pair,omitzero"`  // if one ran
	Map       bool   `json:"map,omitzero"`   // it is one cell of a map, and so has a Pair

	Seconds float64 `json:"seconds"`
	P99     float64 `json:"p99_seconds,omitzero"`
	Steps   int     `json:"steps,omitzero"` // timed for Seconds
	// Low and High bound the usual times of a batch, over all rounds.
	Low  float64 `json:"low_seconds,omitzero"`
	High float64 `json:"high_seconds,omitzero"`
	// Min, Mean and Max sum up the ranks' own times.
	Min     float64  `json:"min_seconds,omitzero"`
	Mean    float64  `json:"mean_seconds,omitzero"`
	Max     float64  `json:"max_seconds,omitzero"`
	Overlap *float64 `json:"overlap,omitzero"`

	// Encrypted says whether Troupe encrypted the links. It is nil for a prediction, and in a file that doesn't say.
	Encrypted *bool `json:"encrypted,omitzero"`

	// These are of the fastest MPI. If there were several, MPIs lists them all.
	MPI        string      `json:"mpi,omitzero"`
	MPISeconds float64     `json:"mpi_seconds,omitzero"`
	MPIOverlap *float64    `json:"mpi_overlap,omitzero"`
	Ratio      float64     `json:"ratio,omitzero"` // Troupe's time over MPI's
	MPIs       []MPITiming `json:"mpis,omitzero"`

	Baseline float64 `json:"baseline_seconds,omitzero"`
	Verdict  string  `json:"verdict,omitzero"`

	Machine  string            `json:"machine,omitzero"`
	Run      string            `json:"run,omitzero"`      // the name of the file that it was first read from
	Settings map[string]string `json:"settings,omitzero"` // rank 0's control variables, and its GOMAXPROCS
}

// Pair is two ranks, and their hosts' names. A stream goes from the first to the second.
type Pair struct {
	From     int    `json:"from"`
	To       int    `json:"to"`
	FromHost string `json:"from_host,omitzero"`
	ToHost   string `json:"to_host,omitzero"`
}

// MPITiming is one library's figures for a case.
type MPITiming struct {
	Library string  `json:"library"`
	Seconds float64 `json:"seconds"`
	Overlap float64 `json:"overlap,omitzero"`
}

// line is a Result as stored. Readers ignore fields that they don't know, so
// adding one needs no new version.
type line struct {
	Version int `json:"version"`
	Result
	AlgorithmBandwidth float64 `json:"alg_bytes_per_second"`
	BusBandwidth       float64 `json:"bus_bytes_per_second"`
	MessageRate        float64 `json:"messages_per_second,omitzero"`
}

func (r Result) line() line {
	l := line{Version: version, Result: r}
	if c, err := r.Case(); err == nil {
		l.AlgorithmBandwidth, l.BusBandwidth, l.MessageRate = c.Rates(r.Ranks, r.Seconds)
	}
	return l
}

// Of returns a result that names a case, and has no figures yet.
func Of(c workload.Case) Result {
	r := Result{Op: c.Name(), Auto: c.Algorithm == workload.Auto, Bytes: c.Bytes}
	if c.Type != workload.Float32 {
		r.Type = c.Type.String()
	}
	if c.Operator != workload.Sum {
		r.Operator = c.Operator.String()
	}
	return r
}

// Case returns what was timed, with the choice of algorithm left open.
func (r Result) Case() (workload.Case, error) {
	c, caseErr := workload.NewCase(r.Op, workload.Auto, r.Bytes)
	elements, typeErr := workload.ParseType(r.Type)
	operator, operatorErr := workload.ParseOperator(r.Operator)
	c.Type, c.Operator, c.Pairs = elements, operator, r.Pairs
	return c, cmp.Or(caseErr, typeErr, operatorErr)
}

// Describe names the case in a message.
func (r Result) Describe() string {
	c, _ := r.Case() // it was checked when it was measured or read
	if c.Op.Collective() {
		c.Algorithm = r.Requested()
	}
	if r.Map {
		return fmt.Sprintf("%s from %v to %v", c.Describe(), r.from(), r.to())
	}
	return fmt.Sprintf("%s on %d ranks over %s", c.Describe(), r.Ranks, r.links())
}

// baseOp is the operation without its form.
func (r Result) baseOp() string {
	op, _, _ := workload.ParseName(r.Op)
	return op.String()
}

// operator is empty unless r is a reduction.
func (r Result) operator() string {
	if c, _ := r.Case(); c.Op.Reduces() {
		return c.Operator.String()
	}
	return ""
}

func (r Result) elements() string { return cmp.Or(r.Type, workload.Float32.String()) }

// changedSettings lists the variables that don't have their defaults.
func (r Result) changedSettings() string {
	var changed []string
	for _, name := range slices.Sorted(maps.Keys(r.Settings)) {
		if byDefault, ok := defaults[name]; (!ok || r.Settings[name] != byDefault) && name != "netmod" {
			changed = append(changed, name+"="+r.Settings[name])
		}
	}
	return strings.Join(changed, " ")
}

var defaults = func() map[string]string {
	settings, values := vars.Defaults(), map[string]string{}
	for _, v := range vars.All() {
		values[v.Name] = v.Get(&settings)
	}
	return values
}()

func (r Result) isEncrypted() bool { return r.Encrypted != nil && *r.Encrypted }

// encryption returns one of two words, or nothing if that is unknown.
func (r Result) encryption(yes, no string) string {
	switch {
	case r.Encrypted == nil:
		return ""
	case *r.Encrypted:
		return yes
	}
	return no
}

// links names the netmod, so that an encrypted run is told from a plain one.
func (r Result) links() string {
	if r.isEncrypted() {
		return r.Netmod + " (encrypted)"
	}
	return r.Netmod
}

// Requested is the algorithm as it was asked for.
func (r Result) Requested() string {
	if r.Auto {
		return workload.Auto
	}
	return r.Algorithm
}
