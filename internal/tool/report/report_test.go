package report

import (
	"bytes"
	"encoding/json"
	"encoding/xml"
	"errors"
	"io"
	"os"
	"path/filepath"
	"reflect"
	"slices"
	"strings"
	"testing"

	"github.com/troupe/troupe/faults"
)

func sample(t testing.TB) (string, []Result) {
	const path = "testdata/version1.json"
	text, readErr := os.ReadFile(path)
	results, err := Load(path)
	if err := errors.Join(readErr, err); err != nil {
		t.Fatal(err)
	}
	return strings.ReplaceAll(string(text), "\r\n", "\n"), results
}

func format(t *testing.T, name string, results []Result) string {
	var out strings.Builder
	w, err := NewWriter(&out, name)
	if err != nil {
		t.Fatal(err)
	}
	for _, r := range results {
		err = errors.Join(err, w.Add(r))
	}
	if err := errors.Join(err, w.Close()); err != nil {
		t.Fatal(err)
	}
	return out.String()
}

func TestFormats(t *testing.T) {
	stored, results := sample(t)
	for name, want := range map[string]string{
		" JSON": strings.ReplaceAll(stored, `"Sample machine"`, `"Sample machine","run":"testdata/version1"`),
		"csv": `op,algo,auto,netmod,ranks,hosts,bytes,seconds,p99_seconds,alg_bytes_per_second,bus_bytes_per_second,mpi_seconds,ratio,version,run,encrypted,` +
			`type,operator,map,pairs,from,to,from_host,to_host,low_seconds,high_seconds,min_seconds,mean_seconds,max_seconds,` +
			`messages_per_second,overlap,mpi,mpi_overlap,baseline_seconds,verdict,settings
barrier,direct,true,shm,4,1,0,5e-07,1e-06,0,0,,,1,testdata/version1,,float32,,false,,,,,,,,,,,,,,,,,
allreduce,ring,false,shm,4,1,1024,4e-06,9e-06,2.56e+08,3.84e+08,1e-06,4,1,testdata/version1,,float32,sum,false,,,,,,,,,,,,,Sample MPI 1.0,,,,
allreduce,direct,true,shm,4,1,1024,1e-06,2e-06,1.024e+09,1.536e+09,1e-06,1,1,testdata/version1,,float32,sum,false,,,,,,,,,,,,,Sample MPI 1.0,,,,`,
		"go": `machine: Sample machine
BenchmarkBarrier/netmod=shm/ranks=4/algo=auto/bytes=0 9216 500.0 ns/op 1000.00 p99-ns/op
BenchmarkAllreduce/netmod=shm/ranks=4/algo=ring/bytes=1024 4608 4000.0 ns/op 256.00 MB/s 9000.00 p99-ns/op 1000.00 mpi-ns/op
BenchmarkAllreduce/netmod=shm/ranks=4/algo=auto/bytes=1024 18432 1000.0 ns/op 1024.00 MB/s 2000.00 p99-ns/op 1000.00 mpi-ns/op`,
		"table": `op size ranks netmod algorithm median µs p99 µs alg MB/s bus MB/s vs best MPI µs Troupe/MPI
barrier 0B 4 shm direct (auto) 0.500 1.00 - - - - -
allreduce 1KiB 4 shm direct (auto) 1.00 2.00 1024 1536 1.00 1.00 1.00
allreduce 1KiB 4 shm ring 4.00 9.00 256 384 4.00 1.00 4.00
Sample machine
shm against Sample MPI 1.0: geometric mean 2.00, worst 4.00 (allreduce of 1KiB).
Below 1, Troupe is faster. In a mean, no ratio counts as less than 0.2.`,
	} {
		if got := format(t, name, results); !slices.Equal(strings.Fields(got), strings.Fields(want)) {
			t.Errorf("%s:\n%s", name, got)
		}
	}
}

// The file is what the binary of that commit printed.
func TestTheFirstReleasesResultsOpenWhole(t *testing.T) {
	const path = "testdata/release-5e2ce0a.json"
	text, readErr := os.ReadFile(path)
	results, err := Load(path)
	if err := errors.Join(readErr, err); err != nil {
		t.Fatal(err)
	}
	saved, again := strings.Split(strings.TrimSpace(string(text)), "\n"), strings.Split(format(t, "json", results), "\n")
	for i, line := range saved {
		var before, after map[string]any
		if err := errors.Join(json.Unmarshal([]byte(line), &before), json.Unmarshal([]byte(again[i]), &after)); err != nil {
			t.Fatal(err)
		}
		for name, value := range before {
			if after[name] != value {
				t.Errorf("line %d: %s was %v, and is %v", i+1, name, value, after[name])
			}
		}
	}
	if err := HTML(io.Discard, results); err != nil {
		t.Error(err)
	}
	today := results[3]
	today.Encrypted, today.Seconds = new(false), 2*today.Seconds
	if got := NewBaseline(results, 0.2).Judge(today); got.Verdict != Slower || got.Baseline != results[3].Seconds {
		t.Errorf("as a baseline it gives %+v", got)
	}
}

func TestANewResultComesBackWhole(t *testing.T) {
	results := []Result{{
		Op: "ialltoallv+keyed+overlap", Type: "uint8", Algorithm: "linear", Netmod: "tcp", Ranks: 4, Hosts: 2, Bytes: 3, Run: "a",
		Seconds: 3, Low: 2, High: 4, Min: 1, Mean: 2, Max: 3, Overlap: new(0.0), MPIOverlap: new(0.5), Baseline: 1, Verdict: Slower,
		MPI: "A", MPISeconds: 1, Ratio: 3, MPIs: []MPITiming{{"A", 1, 0.5}, {"B", 2, 0}},
		Settings: map[string]string{"spin": "1s", "credit": defaults["credit"], "GOMAXPROCS": "2"},
	}, {Op: "bistream", Algorithm: "isend", Netmod: "tcp", Ranks: 4, Hosts: 2, Bytes: 1e6, Pairs: 2, Seconds: 0.5, Run: "a"}}
	if again, err := read(strings.NewReader(format(t, "json", results)), ""); !reflect.DeepEqual(again, results) {
		t.Errorf("saved and read again: %+v, %v", again, err)
	}
	table := strings.Join(strings.Fields(format(t, "table", results)), " ")
	for _, want := range []string{
		"min µs mean µs max µs", "A µs B µs MPI overlap", " 0% 1000000 2000000 50% 3.00 1000000 +200% slower", "8.00 8.00 8.00",
		"GOMAXPROCS=2 spin=1s", "the faster of A and B",
	} {
		if !strings.Contains(table, want) || strings.Contains(table, "credit") {
			t.Errorf("no %q in %s", want, table)
		}
	}
}

func TestScalingChartHasALineForEachSize(t *testing.T) {
	var results []Result
	for ranks, netmod := range map[int]string{1: "self", 2: "shm", 4: "shm+tcp"} {
		for _, bytes := range []int{8, 1 << 20} {
			results = append(results, Result{Op: "allreduce", Auto: true, Netmod: netmod, Ranks: ranks, Bytes: bytes, Seconds: 1e-3})
		}
		results = append(results, Result{Op: "barrier", Auto: true, Netmod: netmod, Ranks: ranks, Seconds: 1e-3})
	}
	var svg bytes.Buffer
	if err := SVG(&svg, results); err != nil {
		t.Fatal(err)
	}
	said := texts(t, &svg)
	for _, want := range []string{"ranks", "Troupe, 8B", "Troupe, 1MiB", "Troupe shm, 2 ranks", "allreduce: bus bandwidth", "barrier: time"} {
		if !slices.Contains(said, want) || slices.Contains(said, "barrier: bus bandwidth") {
			t.Errorf("no %q in %q", want, said)
		}
	}
}

func TestEveryFormatSaysWhetherLinksWereEncrypted(t *testing.T) {
	_, results := sample(t) // the first stays as a file that doesn't say
	results[1].Encrypted, results[2].Encrypted = new(true), new(false)
	for name, wanted := range map[string][]string{
		"table": {"netmod encrypted", "shm - direct", "shm yes ring", "shm no direct", "shm (encrypted) against"},
		"csv":   {"version1,,float32", "version1,true", "version1,false"},
		"json":  {`"encrypted":true`, `"encrypted":false`},
		"go":    {"encrypted: true BenchmarkAllreduce/netmod=shm/ranks=4/algo=ring", "encrypted: false Benchmark"},
	} {
		got := strings.Join(strings.Fields(format(t, name, results)), " ")
		for _, want := range wanted {
			if !strings.Contains(got, want) {
				t.Errorf("%s lacks %q: %s", name, want, got)
			}
		}
	}
	if again, err := read(strings.NewReader(format(t, "json", results)), ""); !reflect.DeepEqual(again, results) {
		t.Errorf("saved and read again: %+v, %v", again, err)
	}
}

func TestSavedRunsSurviveEditors(t *testing.T) {
	text, want := sample(t)
	edited := "\ufeff" + strings.NewReplacer("\n", " \r\n\r\n", "allreduce", "AllReduce", `"op"`, `"later":[1],"op"`).Replace(text)
	if got, err := read(strings.NewReader(edited), want[0].Run); !reflect.DeepEqual(got, want) {
		t.Errorf("%+v, %v", got, err)
	}
}

func TestLoadGivesTheReason(t *testing.T) {
	text, _ := sample(t)
	path := filepath.Join(t.TempDir(), "run.json")
	for want, content := range map[string]string{
		"no results":                  "\n",
		"line 1: not one result":      "op,algo\n",
		"line 3: not one result":      text[:len(text)-9],
		"has version 2":               `{"version":2,"op":7}`,
		"line 2: a time is missing":   strings.Replace(text, `"seconds":0.000004,`, "", 1),
		"line 1: a time is missing o": strings.Replace(text, "5e-7", "1e300", 1),
		"ranks or bytes":              strings.Replace(text, `"ranks":4`, `"ranks":0`, 1),
		`named "sum"`:                 strings.Replace(text, "barrier", "sum", 1),
		"pair is missing":             strings.Replace(text, `"ranks"`, `"map":true,"ranks"`, 1),
		"an overlap":                  strings.Replace(text, `"ranks"`, `"overlap":80,"ranks"`, 1),
		`named "text"`:                strings.Replace(text, `"ranks"`, `"type":"text","ranks"`, 1),
		"limit of 64 KiB":             strings.Repeat("x", maxLineBytes+1),
	} {
		if err := os.WriteFile(path, []byte(content), 0o600); err != nil {
			t.Fatal(err)
		}
		if _, err := Load(path); !errors.Is(err, faults.ErrArgument) || !strings.Contains(err.Error(), want) {
			t.Errorf("want %q, got %v", want, err)
		}
	}
}

// texts returns what a well-formed SVG file says.
func texts(t *testing.T, svg io.Reader) []string {
	var image struct {
		Texts []string `xml:"g>text"`
	}
	if err := xml.NewDecoder(svg).Decode(&image); err != nil {
		t.Fatal(err)
	}
	return image.Texts
}

func TestChartHasALineForEachSeries(t *testing.T) {
	_, results := sample(t)
	results = append(results, Result{Op: "allreduce", Auto: true, Netmod: "tcp", Ranks: 4, Bytes: 1 << 20, Seconds: 1e-3, Run: results[0].Run})
	var svg bytes.Buffer
	if err := SVG(&svg, results); err != nil {
		t.Fatal(err)
	}
	said := texts(t, &svg)
	for _, want := range []string{"ring, Troupe shm", "auto, Troupe shm", "auto, Troupe tcp", "Sample MPI 1.0", "1KiB", "1 µs", "1 ms", "1 GB/s"} {
		if !slices.Contains(said, want) {
			t.Errorf("no %q in %q", want, said)
		}
	}
	if err := SVG(&svg, results[:1]); err == nil {
		t.Error("a barrier alone gives a chart")
	}
}

func TestTextStaysText(t *testing.T) {
	const text = `=1+1</text><script src="x">&`
	results := []Result{{Op: "bcast", Algorithm: text, Netmod: text, Machine: text, MPI: text, MPISeconds: 1, Ratio: 1, Ranks: 2, Bytes: 12, Seconds: 1}, {
		Op: "stream", Netmod: text, Ranks: 2, Hosts: 2, Bytes: 12, Seconds: 1, Map: true, Pair: &Pair{0, 1, "<script>", text},
		Settings: map[string]string{text: text}, MPIs: []MPITiming{{Library: text}},
	}}
	var page strings.Builder
	if err := HTML(&page, results); err != nil {
		t.Fatal(err)
	}
	if got := page.String(); strings.Contains(got, "<script") || !strings.Contains(got, "<svg") || !strings.Contains(got, "&lt;script") {
		t.Errorf("the page is %s", got)
	}
	if got := format(t, "csv", results); !strings.Contains(got, `bcast,"'=1+1`) {
		t.Errorf("the CSV is %s", got)
	}
}

func FuzzWhatIsReadCanBeShown(f *testing.F) {
	text, _ := sample(f)
	f.Add(text)
	f.Add(`{"version":1,"op":"scan","netmod":"\u001b\uffff","ranks":9999999999,"bytes":1099511627776,"seconds":1e-30}`)
	f.Add(`{"version":1,"op":"scan","ranks":1,"bytes":1,"seconds":1e30,"mpi_seconds":1e-30}`)
	f.Add(`{"version":1,"op":"stream","ranks":3,"bytes":8,"seconds":1,"map":true,"pair":{"from":2,"to":2},"settings":{"a\n":""}}`)
	f.Add(`{"version":1,"op":"ibarrier+overlap","ranks":1,"bytes":0,"seconds":1,"overlap":0,"mpis":[{"seconds":1}],"baseline_seconds":2}
{"version":1,"op":"barrier","type":"half","ranks":2,"bytes":0,"seconds":1}`)
	f.Fuzz(func(t *testing.T, text string) {
		results, err := read(strings.NewReader(text), "run")
		if err != nil {
			return
		}
		if again, err := read(strings.NewReader(format(t, "json", results)), "run"); !reflect.DeepEqual(again, results) {
			t.Errorf("%+v comes back as %+v, %v", results, again, err)
		}
		for _, name := range []string{"table", "csv", "go"} {
			format(t, name, results)
		}
		var svg bytes.Buffer
		if SVG(&svg, results) == nil && len(texts(t, &svg)) == 0 {
			t.Error("the chart has no text")
		}
	})
}
