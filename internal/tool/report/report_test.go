package report

import (
	"bytes"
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
		"csv": `op,algo,auto,netmod,ranks,hosts,bytes,seconds,p99_seconds,alg_bytes_per_second,bus_bytes_per_second,mpi_seconds,ratio,version,run,encrypted
barrier,direct,true,shm,4,1,0,5e-07,1e-06,0,0,,,1,testdata/version1,
allreduce,ring,false,shm,4,1,1024,4e-06,9e-06,2.56e+08,3.84e+08,1e-06,4,1,testdata/version1,
allreduce,direct,true,shm,4,1,1024,1e-06,2e-06,1.024e+09,1.536e+09,1e-06,1,1,testdata/version1,`,
		"go": `machine: Sample machine
BenchmarkBarrier/netmod=shm/ranks=4/algo=auto/bytes=0 9216 500.0 ns/op 1000.00 p99-ns/op
BenchmarkAllreduce/netmod=shm/ranks=4/algo=ring/bytes=1024 4608 4000.0 ns/op 256.00 MB/s 9000.00 p99-ns/op 1000.00 mpi-ns/op
BenchmarkAllreduce/netmod=shm/ranks=4/algo=auto/bytes=1024 18432 1000.0 ns/op 1024.00 MB/s 2000.00 p99-ns/op 1000.00 mpi-ns/op`,
		"table": `op size ranks netmod algorithm median µs p99 µs alg MB/s bus MB/s vs best MPI µs Troupe/MPI
barrier 0B 4 shm direct (auto) 0.500 1.00 - - - - -
allreduce 1KiB 4 shm direct (auto) 1.00 2.00 1024 1536 1.00 1.00 1.00
allreduce 1KiB 4 shm ring 4.00 9.00 256 384 4.00 1.00 4.00
Sample machine
shm against Sample MPI 1.0: geometric mean 2.00, worst 4.00. Below 1, Troupe is faster.`,
	} {
		if got := format(t, name, results); !slices.Equal(strings.Fields(got), strings.Fields(want)) {
			t.Errorf("%s:\n%s", name, got)
		}
	}
}

func TestEveryFormatSaysWhetherLinksWereEncrypted(t *testing.T) {
	_, results := sample(t) // the first stays as a file that doesn't say
	results[1].Encrypted, results[2].Encrypted = new(true), new(false)
	for name, wanted := range map[string][]string{
		"table": {"netmod encrypted", "shm - direct", "shm yes ring", "shm no direct", "shm (encrypted) against"},
		"csv":   {"version1, allreduce", "version1,true", "version1,false"},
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
	if got, err := read(strings.NewReader(edited), want[0].Run); !slices.Equal(got, want) {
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
	results := []Result{{Op: "bcast", Algorithm: text, Netmod: text, Machine: text, MPI: text, MPISeconds: 1, Ratio: 1, Ranks: 2, Bytes: 12, Seconds: 1}}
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
	f.Fuzz(func(t *testing.T, text string) {
		results, err := read(strings.NewReader(text), "run")
		if err != nil {
			return
		}
		if again, err := read(strings.NewReader(format(t, "json", results)), "run"); !slices.Equal(again, results) {
			t.Errorf("%+v comes back as %+v, %v", results, again, err)
		}
		var svg bytes.Buffer
		if SVG(&svg, results) == nil && len(texts(t, &svg)) == 0 {
			t.Error("the chart has no text")
		}
	})
}
