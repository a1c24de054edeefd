package repo

import (
	"encoding/json"
	"errors"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/troupe/troupe/integration/internal/release"
)

// releasedFiles returns the release's files that match some patterns, as paths from today's root.
func releasedFiles(t *testing.T, dir string, patterns ...string) (files []string) {
	t.Helper()
	today, err := filepath.Abs(root)
	if err != nil {
		t.Fatal(err)
	}
	for _, pattern := range patterns {
		matches, err := filepath.Glob(filepath.Join(dir, pattern))
		if len(matches) == 0 {
			t.Fatalf("the release has no %s: %v", pattern, err)
		}
		for _, match := range matches {
			file, err := filepath.Rel(today, match)
			if err != nil {
				t.Fatal(err)
			}
			files = append(files, file)
		}
	}
	return files
}

func TestTheReleasesManualStillWorks(t *testing.T) {
	dir := release.Checkout(t)
	var blocks []block
	for _, page := range releasedFiles(t, dir, "README.md", "docs/*.md") {
		blocks = append(blocks, blocksOf(page, read(t, page))...)
	}
	if err := errors.Join(compile(t, slices.DeleteFunc(blocks, func(b block) bool { return b.language != "go" }))...); err != nil {
		t.Error(err)
	}
	wantProgramsPrintWhatIsShown(t, releasedFiles(t, dir, "README.md", "docs/tutorial.md")...)
}

// unfitTests import what no user's program does: Kubernetes' modules, and an internal package that has moved.
var unfitTests = []string{"examples/search/manifest_test.go", "examples/resilient/main_test.go"}

// Each example has tests of its own, which say what it must do.
func TestTheReleasesExamplesStillWork(t *testing.T) {
	dir := release.Checkout(t)
	examples, err := os.ReadDir(filepath.Join(dir, "examples"))
	if err != nil {
		t.Fatal(err)
	}
	for _, example := range examples {
		t.Run(example.Name(), func(t *testing.T) {
			// The overlay puts the release's files in the place of today's.
			replace := map[string]string{}
			here := filepath.Join("examples", example.Name())
			for _, file := range filesEndingIn(t, ".go") {
				if within(file, filepath.ToSlash(here)) {
					replace[file] = ""
				}
			}
			for _, file := range releasedFiles(t, dir, filepath.Join(here, "*.go")) {
				if name := filepath.Join(here, filepath.Base(file)); !slices.Contains(unfitTests, filepath.ToSlash(name)) {
					replace[name] = file
				}
			}
			overlay := filepath.Join(t.TempDir(), "overlay.json")
			text, err := json.Marshal(map[string]map[string]string{"Replace": replace})
			if err := errors.Join(err, os.WriteFile(overlay, text, 0o644)); err != nil {
				t.Fatal(err)
			}
			t.Setenv("GOFLAGS", os.Getenv("GOFLAGS")+" -overlay="+overlay) // for the tests that build programs too
			run(t, "go", "test", "-vet=off", "-count=1", "./"+filepath.ToSlash(here))
			if example.Name() == "resilient" {
				wantSameAnswerAfterALoss(t)
			}
		})
	}
}

func wantSameAnswerAfterALoss(t *testing.T) {
	dir := t.TempDir()
	run(t, "go", "build", "-o", dir, "./cmd/troupe", "./examples/resilient")
	job := []string{filepath.Join(dir, "troupe"), "run", "-n", "3", "--keep-going", "--", filepath.Join(dir, "resilient")}
	calm, troubled := run(t, job...), run(t, append(job, "-lose", "0")...)
	if !strings.Contains(calm, "answer") || !strings.Contains(troubled, calm) || !strings.Contains(troubled, "replacement") {
		t.Errorf("it printed %q, and after a loss %q", calm, troubled)
	}
}
