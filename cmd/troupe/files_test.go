package main

import (
	"errors"
	"io"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/troupe/troupe/internal/tuning"
)

const quickJob = " -n 24 --latency 5ms "

func mustRun(t *testing.T, line string) (stdout string) {
	t.Helper()
	status, stdout, stderr := runWords(t, line)
	if status != 0 {
		t.Fatalf("%s: status %d: %s", line, status, stderr)
	}
	return stdout
}

// contents reads the files of the current directory.
func contents() map[string]string {
	files := map[string]string{}
	names, _ := filepath.Glob("*")
	for _, name := range names {
		text, _ := os.ReadFile(name) // a directory or a dangling link is empty
		files[name] = string(text)
	}
	return files
}

func TestNoCommandDestroysItsInputOrEarlierResults(t *testing.T) {
	platform, err := os.ReadFile(flatPlatform)
	if err != nil {
		t.Fatal(err)
	}
	dir := t.TempDir()
	t.Chdir(dir)
	const sim = "sim scan -n 4 --sizes 8 "
	mustRun(t, "tune scan -n 4 --simulate --sizes 8 -o tuning.json")
	for _, format := range []string{"json", "csv", "go", "table"} {
		err = errors.Join(err, os.WriteFile("run."+format, []byte(mustRun(t, sim+"--format "+format)), 0o600))
	}
	err = errors.Join(err, os.WriteFile("c.xml", platform, 0o600), os.WriteFile("notes", []byte("mine"), 0o600))
	if err != nil {
		t.Fatal(err)
	}
	if err := errors.Join(os.Symlink("c.xml", "soft"), os.Link("c.xml", "hard"), os.Symlink(".", "here"), os.Symlink("new", "dangling")); err != nil {
		t.Skip("this system makes no links:", err)
	}
	lines := []string{
		"tune scan -n 4 --simulate -o notes", "tune scan -n 4 --simulate -o run.json", "tune scan -n 2 --sizes 8 -o run.csv",
		"tune scan -n 5 --simulate -o tuning.json", "tune scan -n 2 --sizes 8 -o tuning.json",
		sim + "--set tuning_file=tuning.json --html tuning.json", "bench scan -n 4 --sizes 8 --set tuning_file=tuning.json --svg tuning.json",
		sim + "--html c.xml", sim + "--html run.json", sim + "--html run.csv", sim + "--svg run.go", sim + "--svg run.table",
		sim + "--html new --svg here/new", sim + "--html dangling --svg new",
	}
	for _, spelling := range []string{"c.xml", "soft", "hard", "here/c.xml", "../" + filepath.Base(dir) + "/c.xml"} {
		lines = append(lines, "tune scan -n 4 --sizes 8 --platform c.xml -o "+spelling, sim+"--platform c.xml --html "+spelling)
	}
	before := contents()
	for _, line := range lines {
		if status, _, stderr := runWords(t, line); status != 2 || !maps.Equal(contents(), before) {
			t.Fatalf("%s: status %d, or a file has changed: %s", line, status, stderr)
		}
	}
	for _, line := range []string{sim + "--html notes", sim + "--overlay run.json", "tune scan -n 4 --simulate -o tuning.json", "events --no-follow notes"} {
		words := strings.Fields(line)
		stdout, err := os.OpenFile(words[len(words)-1], os.O_WRONLY|os.O_APPEND, 0)
		if err != nil {
			t.Fatal(err)
		}
		status := execute(t.Context(), words, nil, stdout, io.Discard)
		stdout.Close()
		if status != 2 || !maps.Equal(contents(), before) {
			t.Fatalf("%s, printing to that file: status %d, or a file has changed", line, status)
		}
	}
	for range 2 { // a picture may replace a picture
		mustRun(t, sim+"--html page.html --svg chart.svg")
	}
}

func TestTuneMergesRules(t *testing.T) {
	t.Chdir(t.TempDir())
	rules := func(path string) []tuning.Rule {
		table, err := tuning.Load(path)
		if err != nil {
			t.Fatal(err)
		}
		return table.Rules()
	}
	mustRun(t, "tune allreduce bcast"+quickJob+"--sizes 1M,64M -o together.json")
	for _, op := range []string{"allreduce", "bcast", "allreduce"} {
		mustRun(t, "tune "+op+quickJob+"--sizes 1M,64M")
	}
	if got, want := rules("troupe-tuning.json"), rules("together.json"); !slices.Equal(got, want) {
		t.Errorf("tuning one by one gives %v, and together %v", got, want)
	}
}
