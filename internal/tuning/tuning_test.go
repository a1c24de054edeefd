package tuning

import (
	"bytes"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/troupe/troupe/faults"
	"github.com/troupe/troupe/internal/sched"
)

func sample(t testing.TB) (string, *Table) {
	const path = "testdata/version1.json"
	text, readErr := os.ReadFile(path)
	table, err := Load(path)
	if err := errors.Join(readErr, err); err != nil {
		t.Fatal(err)
	}
	return string(text), table
}

// The binary of that commit wrote the file: troupe tune -n 8 --cores 2 --sizes 8,1MiB.
func TestTheFirstReleasesFileOpensWhole(t *testing.T) {
	const path = "testdata/release-5e2ce0a.json"
	text, readErr := os.ReadFile(path)
	table, err := Load(path)
	if err := errors.Join(readErr, err); err != nil {
		t.Fatal(err)
	}
	var again bytes.Buffer
	if err := errors.Join(table.Check(8, 4), table.Write(&again)); err != nil || again.String() != string(text) {
		t.Errorf("it is read as %s, %v", &again, err)
	}
}

func TestChoose(t *testing.T) {
	_, table := sample(t)
	for _, c := range []struct {
		kind                sched.Kind
		ranks, hosts, bytes int
		want                string
	}{
		{sched.Allreduce, 8, 1, 0, "recursive-doubling"},
		{sched.Allreduce, 5, 1, 4095, "recursive-doubling"},
		{sched.Allreduce, 15, 1, 4096, "direct"},
		{sched.Allreduce, 8, 1, 1 << 20, ""},
		{sched.Allreduce, 4, 1, 8, ""},
		{sched.Allreduce, 16, 1, 8, ""},
		{sched.Allreduce, 8, 2, 8, ""},
		{sched.Bcast, 8, 1, 63, ""},
		{sched.Bcast, 8, 1, 1 << 30, "ring"},
		{sched.Scan, 8, 1, 8, ""},
	} {
		got := ""
		if row := table.Choose(c.kind, c.ranks, c.hosts, c.bytes); row != nil {
			got = row.Name
		}
		if got != c.want {
			t.Errorf("%+v gets %q", c, got)
		}
	}
	if n := testing.AllocsPerRun(10, func() { table.Choose(sched.Allreduce, 8, 1, 5000) }); n != 0 {
		t.Errorf("Choose allocates %v times", n)
	}
	var none *Table
	if none.Choose(sched.Bcast, 8, 1, 64) != nil || none.Check(3, 3) != nil || none.Digest() != "" {
		t.Error("a nil table has an opinion")
	}
}

func TestCheckNamesBothShapes(t *testing.T) {
	_, table := sample(t)
	if err := table.Check(7, 1); err != nil {
		t.Error(err)
	}
	err := table.Check(8, 4)
	if !errors.Is(err, faults.ErrArgument) || !strings.Contains(err.Error(), "ranks=8 hosts=1, but this job has ranks=8 hosts=4") {
		t.Errorf("got %v", err)
	}
}

func TestDigestFollowsMeaning(t *testing.T) {
	text, table := sample(t)
	for changed, same := range map[string]bool{
		"\ufeff" + strings.ReplaceAll(text, "\n", "\r\n"):                                 true,
		strings.NewReplacer("sample", "copy", "ve-doubling", "VE_Doubling").Replace(text): true,
		strings.Replace(text, "4096", "4097", 1):                                          false,
		strings.Replace(text, `"ring"`, `"binomial"`, 1):                                  false,
		strings.Replace(text, `"ranks": 8`, `"ranks": 9`, 1):                              false,
	} {
		other, err := read(strings.NewReader(changed))
		if err != nil || (other.Digest() == table.Digest()) != same {
			t.Errorf("error %v, want same digest = %v, for %s", err, same, changed)
		}
	}
}

func TestLoadGivesTheReason(t *testing.T) {
	text, _ := sample(t)
	edit := func(old, with string) string { return strings.Replace(text, old, with, 1) }
	path := filepath.Join(t.TempDir(), "tuning.json")
	if _, err := Load(path); !errors.Is(err, faults.ErrArgument) || !errors.Is(err, os.ErrNotExist) {
		t.Errorf("a missing file gives %v", err)
	}
	for want, content := range map[string]string{
		"damaged at line 1":       "",
		"damaged at line 9":       text[:strings.Index(text, "direct")],
		"after top-level":         text + text,
		"limit of 1 MiB":          text + strings.Repeat(" ", maxFileBytes),
		`format is ""`:            `{"version": 1}`,
		"has version 2":           edit(`"version": 1`, `"version": 2, "new": true`),
		`unknown field "form"`:    edit("from_bytes", "form"),
		`named "rong"`:            edit(`"ring"`, `"rong"`),
		`"cast"`:                  edit("bcast", "cast"),
		"negative":                edit("64", "-64"),
		"already has a rule":      edit("4096", "0"),
		"8 ranks on 9 hosts":      edit(`"hosts": 1`, `"hosts": 9`),
		"no rules":                text[:strings.Index(text, "[")] + "[]}",
		"cannot unmarshal string": edit("4096", `"4k"`),
	} {
		if err := os.WriteFile(path, []byte(content), 0o600); err != nil {
			t.Fatal(err)
		}
		if _, err := Load(path); !errors.Is(err, faults.ErrArgument) || !strings.Contains(err.Error(), want) {
			t.Errorf("want %q, got %v", want, err)
		}
	}
}

func FuzzWhatIsReadCanBeWritten(f *testing.F) {
	text, _ := sample(f)
	f.Add(text)
	f.Fuzz(func(t *testing.T, text string) {
		table, err := read(strings.NewReader(text))
		if err != nil {
			return
		}
		var written bytes.Buffer
		if err := table.Write(&written); err != nil {
			t.Fatal(err)
		}
		if again, err := read(&written); err != nil || again.Digest() != table.Digest() {
			t.Errorf("%v from %s", err, text)
		}
	})
}

func TestRulesFrom(t *testing.T) {
	for want, winners := range map[string]map[int]string{
		"[{x 0 tree}]":                            {0: "tree"},
		"[{x 256 ring} {x 4096 auto}]":            {1024: "ring"},
		"[{x 0 tree} {x 1 ring} {x 256 auto}]":    {0: "tree", 8: "ring"},
		"[{x 0 auto} {x 256 ring} {x 2048 auto}]": {8: auto, 64: auto, 1024: "ring", 4096: auto},
	} {
		if got := fmt.Sprint(RulesFrom("x", winners)); got != want {
			t.Errorf("%v gives %s, want %s", winners, got, want)
		}
	}
}
