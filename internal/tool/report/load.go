package report

import (
	"bufio"
	"bytes"
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"maps"
	"os"
	"path/filepath"
	"strings"
	"unicode"

	textunicode "golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"

	"github.com/troupe/troupe/faults"
)

const (
	maxLineBytes = 64 << 10
	maxResults   = 100_000
	// These keep logarithms and quotients finite.
	leastSeconds, mostSeconds = 1e-30, 1e30
)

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
	if err := r.checkRanges(); err != nil {
		return r, err
	}
	c, err := r.Case()
	if err != nil {
		return r, err
	}
	named := Of(c)
	r.Op, r.Type, r.Operator = named.Op, named.Type, named.Operator
	r.cleanText()
	return r, nil
}

func (r *Result) checkRanges() error {
	switch {
	case r.Ranks < 1 || r.Bytes < 0:
		return errors.New("ranks or bytes is missing or too small")
	case r.Pairs < 0 || r.Pairs > r.Ranks/2:
		return errors.New("pairs is out of range")
	case r.Pair == nil && r.Map, r.Pair != nil && (min(r.Pair.From, r.Pair.To) < 0 || max(r.Pair.From, r.Pair.To) >= r.Ranks):
		return errors.New("the pair is missing or out of range")
	}
	times := []float64{r.Seconds, r.P99, r.Low, r.High, r.Min, r.Mean, r.Max, r.MPISeconds, r.Ratio, r.Baseline}
	shares := []*float64{r.Overlap, r.MPIOverlap}
	for _, mpi := range r.MPIs {
		times, shares = append(times, mpi.Seconds), append(shares, &mpi.Overlap)
	}
	for _, figure := range times {
		if figure != 0 && (figure < leastSeconds || figure > mostSeconds) {
			return errors.New("a time is missing or out of range")
		}
	}
	for _, share := range shares {
		if share != nil && (*share < 0 || *share > 1) {
			return errors.New("an overlap is not from 0 to 1")
		}
	}
	return nil
}

func (r *Result) cleanText() {
	fields := []*string{&r.Algorithm, &r.Netmod, &r.MPI, &r.Machine, &r.Run, &r.Verdict}
	if r.Pair != nil {
		fields = append(fields, &r.Pair.FromHost, &r.Pair.ToHost)
	}
	for i := range r.MPIs {
		fields = append(fields, &r.MPIs[i].Library)
	}
	for _, field := range fields {
		*field = oneLine(*field)
	}
	var settings map[string]string
	if len(r.Settings) > 0 {
		settings = make(map[string]string, len(r.Settings))
	}
	for name, value := range r.Settings {
		settings[oneLine(name)] = oneLine(value)
	}
	r.Settings = settings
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
	mapped := map[int]bool{}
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
		if last := len(results) - 1; last >= 0 && maps.Equal(result.Settings, results[last].Settings) {
			result.Settings = results[last].Settings // a copy for each would take most of the memory
		}
		if result.Map {
			mapped[result.Pair.From], mapped[result.Pair.To] = true, true
		}
		if len(mapped) > MostMapped {
			return nil, fmt.Errorf("its maps have more than the limit of %d ranks", MostMapped)
		}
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
