// Package report writes timings as tables, CSV, JSON, Go benchmark lines, charts
// and pages, and reads saved JSON. Of Troupe's packages it imports only faults
// and workload.
package report

import (
	"bufio"
	"bytes"
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"strings"
	"unicode"

	textunicode "golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"

	"github.com/troupe/troupe/faults"
	"github.com/troupe/troupe/internal/tool/workload"
)

const (
	version = 1
	// Simulated is the Netmod of a prediction.
	Simulated = "simulated"

	maxLineBytes = 64 << 10
	maxResults   = 100_000
	// These keep logarithms and quotients finite.
	leastSeconds, mostSeconds = 1e-30, 1e30
)

// Result is the timing of one case.
type Result struct {
	Op        string  `json:"op"`
	Algorithm string  `json:"algo"` // the one that ran
	Auto      bool    `json:"auto"` // Troupe chose it
	Netmod    string  `json:"netmod"`
	Ranks     int     `json:"ranks"`
	Hosts     int     `json:"hosts"`
	Bytes     int     `json:"bytes"`
	Seconds   float64 `json:"seconds"`
	P99       float64 `json:"p99_seconds,omitzero"`
	Steps     int     `json:"steps,omitzero"` // timed for Seconds

	// Encrypted says whether Troupe encrypted the links. It is nil for a prediction, and in a file that doesn't say.
	Encrypted *bool `json:"encrypted,omitzero"`

	MPI        string  `json:"mpi,omitzero"`
	MPISeconds float64 `json:"mpi_seconds,omitzero"`
	Ratio      float64 `json:"ratio,omitzero"` // Troupe's time over MPI's

	Machine string `json:"machine,omitzero"`
	Run     string `json:"run,omitzero"` // the name of the file that it was first read from
}

// line is a Result as stored. Readers ignore fields that they don't know, so
// adding one needs no new version.
type line struct {
	Version int `json:"version"`
	Result
	AlgorithmBandwidth float64 `json:"alg_bytes_per_second"`
	BusBandwidth       float64 `json:"bus_bytes_per_second"`
}

func (r Result) line() line {
	algorithm, bus := r.bandwidths(r.Seconds)
	return line{version, r, algorithm, bus}
}

func (r Result) bandwidths(seconds float64) (algorithm, bus float64) {
	op, err := workload.ParseOp(r.Op)
	if err != nil {
		return 0, 0
	}
	return op.Bandwidths(r.Ranks, r.Bytes, seconds)
}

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

// Parse reads one line of JSON.
func Parse(text []byte) (Result, error) {
	var head struct{ Version int }
	if err := json.Unmarshal(text, &head); err != nil {
		return Result{}, fmt.Errorf("not one result as --format json writes it: %w", err)
	}
	if head.Version != version {
		return Result{}, fmt.Errorf("the result has version %d, and this Troupe reads version %d", head.Version, version)
	}
	r := Result{Seconds: -1, Bytes: -1} // so that a missing one is out of range
	if err := json.Unmarshal(text, &r); err != nil {
		return r, err
	}
	c, err := workload.NewCase(r.Op, workload.Auto, max(r.Bytes, 0))
	if err != nil {
		return r, err
	}
	if r.Ranks < 1 || r.Bytes < 0 {
		return r, errors.New("ranks or bytes is missing or too small")
	}
	for _, figure := range []float64{r.Seconds, r.P99, r.MPISeconds, r.Ratio} {
		if figure != 0 && (figure < leastSeconds || figure > mostSeconds) {
			return r, errors.New("a time is missing or out of range")
		}
	}
	r.Op = c.Op.String()
	for _, field := range []*string{&r.Algorithm, &r.Netmod, &r.MPI, &r.Machine, &r.Run} {
		*field = oneLine(*field)
	}
	return r, nil
}

// oneLine keeps text from breaking a table or driving a terminal.
func oneLine(text string) string {
	return strings.Join(strings.FieldsFunc(text, func(r rune) bool { return r == ' ' || !unicode.IsPrint(r) }), " ")
}

// Load reads a saved run of up to 100,000 results.
func Load(path string) ([]Result, error) {
	f, err := os.Open(path)
	if err != nil {
		return nil, fmt.Errorf("%w: %w", faults.ErrArgument, err)
	}
	defer f.Close()
	results, err := read(f, oneLine(path[:len(path)-len(filepath.Ext(path))]))
	switch {
	case err == nil:
		return results, nil
	case !errors.Is(err, faults.ErrArgument):
		err = fmt.Errorf("%w: %w", faults.ErrArgument, err)
	}
	return nil, fmt.Errorf("%s: %w", path, err)
}

func read(r io.Reader, run string) (results []Result, err error) {
	lines := bufio.NewScanner(transform.NewReader(r, textunicode.BOMOverride(transform.Nop)))
	lines.Buffer(nil, maxLineBytes)
	for number := 1; lines.Scan(); number++ {
		if len(bytes.TrimSpace(lines.Bytes())) == 0 {
			continue
		}
		if len(results) == maxResults {
			return nil, fmt.Errorf("it has more than the limit of %d results", maxResults)
		}
		result, err := Parse(lines.Bytes())
		if err != nil {
			return nil, fmt.Errorf("line %d: %w", number, err)
		}
		result.Run = cmp.Or(result.Run, run)
		results = append(results, result)
	}
	switch err := lines.Err(); {
	case errors.Is(err, bufio.ErrTooLong):
		return nil, errors.New("a line is longer than the limit of 64 KiB")
	case err != nil:
		return nil, err
	case results == nil:
		return nil, errors.New("it has no results")
	}
	return results, nil
}
