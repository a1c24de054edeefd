package report

import (
	"encoding/csv"
	"encoding/json"
	"fmt"
	"io"
	"net/url"
	"strconv"
	"strings"

	"github.com/troupe/troupe/faults"
)

// Writer prints results in one format. A table waits for Close, and the other
// formats are written as results come.
type Writer struct {
	out     io.Writer
	format  string
	results []Result
}

// NewWriter takes the format table, csv, json or go.
func NewWriter(out io.Writer, format string) (*Writer, error) {
	switch name := strings.ToLower(strings.TrimSpace(format)); name {
	case "table", "csv", "json", "go":
		return &Writer{out: out, format: name}, nil
	}
	return nil, fmt.Errorf("%w: no format is named %q; choose from table, csv, json, go", faults.ErrArgument, format)
}

// Add takes the next result.
func (w *Writer) Add(r Result) (err error) {
	switch w.format {
	case "csv":
		err = w.addCSV(r.line())
	case "json":
		err = json.NewEncoder(w.out).Encode(r.line())
	case "go":
		err = w.addGo(r.line())
	}
	w.results = append(w.results, r)
	return err
}

// Results returns all that were added.
func (w *Writer) Results() []Result { return w.results }

// Close prints what is still held back.
func (w *Writer) Close() error {
	if w.format != "table" || len(w.results) == 0 {
		return nil
	}
	return writeTables(w.out, w.results)
}

func (w *Writer) addCSV(l line) error {
	number := func(x float64) string { return strconv.FormatFloat(x, 'g', 6, 64) }
	optional := func(x float64) string { return blankIfZero(x, number) }
	share := func(x *float64) string { return blankIfNil(x, number) }
	var header, row []string
	var pair [5]string
	if l.Pair != nil {
		pair = [...]string{"1", strconv.Itoa(l.Pair.From), strconv.Itoa(l.Pair.To), inert(l.Pair.FromHost), inert(l.Pair.ToHost)}
	} else if l.Pairs > 0 {
		pair[0] = strconv.Itoa(l.Pairs)
	}
	for _, cell := range [][2]string{
		{"op", l.Op}, {"algo", inert(l.Algorithm)}, {"auto", strconv.FormatBool(l.Auto)}, {"netmod", inert(l.Netmod)},
		{"ranks", strconv.Itoa(l.Ranks)}, {"hosts", strconv.Itoa(l.Hosts)}, {"bytes", strconv.Itoa(l.Bytes)},
		{"seconds", number(l.Seconds)}, {"p99_seconds", optional(l.P99)},
		{"alg_bytes_per_second", number(l.AlgorithmBandwidth)}, {"bus_bytes_per_second", number(l.BusBandwidth)},
		{"mpi_seconds", optional(l.MPISeconds)}, {"ratio", optional(l.Ratio)}, {"version", strconv.Itoa(l.Version)},
		{"run", inert(l.Run)}, {"encrypted", l.encryption("true", "false")},
		{"type", l.elements()}, {"operator", l.operator()}, {"map", strconv.FormatBool(l.Map)},
		{"pairs", pair[0]}, {"from", pair[1]}, {"to", pair[2]}, {"from_host", pair[3]}, {"to_host", pair[4]},
		{"low_seconds", optional(l.Low)}, {"high_seconds", optional(l.High)},
		{"min_seconds", optional(l.Min)}, {"mean_seconds", optional(l.Mean)}, {"max_seconds", optional(l.Max)},
		{"messages_per_second", optional(l.MessageRate)}, {"overlap", share(l.Overlap)},
		{"mpi", inert(l.MPI)}, {"mpi_overlap", share(l.MPIOverlap)},
		{"baseline_seconds", optional(l.Baseline)}, {"verdict", inert(l.Verdict)}, {"settings", inert(l.changedSettings())},
	} {
		header, row = append(header, cell[0]), append(row, cell[1])
	}
	records := [][]string{header, row}
	if len(w.results) > 0 {
		records = records[1:]
	}
	return csv.NewWriter(w.out).WriteAll(records)
}

func blankIfZero(x float64, format func(float64) string) string {
	if x == 0 {
		return ""
	}
	return format(x)
}

func blankIfNil(x *float64, format func(float64) string) string {
	if x == nil {
		return ""
	}
	return format(*x)
}

// inert keeps a spreadsheet from running text as a formula.
func inert(text string) string {
	if strings.IndexAny(text, "=+-@") == 0 {
		return "'" + text
	}
	return text
}

// addGo names a case by the algorithm asked for, so that benchstat still pairs
// two runs in which the automatic choice differs.
func (w *Writer) addGo(l line) error {
	var text strings.Builder
	if len(w.results) == 0 && l.Machine != "" {
		fmt.Fprintf(&text, "machine: %s\n", l.Machine)
	}
	// A line of configuration holds until the next. Plain runs have none, so benchstat pairs them with any other.
	wasEncrypted := len(w.results) > 0 && w.results[len(w.results)-1].isEncrypted()
	if l.isEncrypted() != wasEncrypted {
		fmt.Fprintf(&text, "encrypted: %t\n", l.isEncrypted())
	}
	fmt.Fprintf(&text, "Benchmark%s/netmod=%s/ranks=%d/algo=%s/bytes=%d",
		strings.ToUpper(l.Op[:1])+l.Op[1:], url.PathEscape(l.Netmod), l.Ranks, url.PathEscape(l.Requested()), l.Bytes)
	if l.Type != "" {
		text.WriteString("/type=" + l.Type)
	}
	if l.Operator != "" {
		text.WriteString("/operator=" + l.Operator)
	}
	if l.Pairs > 0 {
		fmt.Fprintf(&text, "/pairs=%d", l.Pairs)
	}
	if l.Map {
		fmt.Fprintf(&text, "/from=%d/to=%d", l.Pair.From, l.Pair.To)
	}
	fmt.Fprintf(&text, "\t%d\t%.1f ns/op", max(l.Steps, 1), l.Seconds*1e9)
	if l.Overlap != nil {
		fmt.Fprintf(&text, "\t%.1f overlap-%%", *l.Overlap*100)
	}
	for _, metric := range []struct {
		value float64
		unit  string
	}{{l.AlgorithmBandwidth / 1e6, "MB/s"}, {l.P99 * 1e9, "p99-ns/op"}, {l.MPISeconds * 1e9, "mpi-ns/op"}, {l.MessageRate, "msgs/s"}} {
		if metric.value > 0 {
			fmt.Fprintf(&text, "\t%.2f %s", metric.value, metric.unit)
		}
	}
	_, err := fmt.Fprintln(w.out, text.String())
	return err
}
