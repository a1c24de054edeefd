package main

import (
	"runtime"
	"strings"
	"testing"
)

func printedBy(t *testing.T, args ...string) string {
	t.Helper()
	var stdout, stderr strings.Builder
	if status := execute(t.Context(), args, nil, &stdout, &stderr); status != 0 || stderr.Len() > 0 {
		t.Errorf("%q: status %d, errors %q", args, status, &stderr)
	}
	return stdout.String()
}

func TestVersionNamesTheBuild(t *testing.T) {
	if printed := printedBy(t, "--version"); !strings.Contains(printed, version()+" "+runtime.Version()) {
		t.Errorf("got %q", printed)
	}
}

func TestEveryCommandIsExplained(t *testing.T) {
	overview := printedBy(t, "--help")
	for _, cmd := range subcommands() {
		if !strings.Contains(overview, cmd.Name()) || cmd.Short == "" || cmd.Long == "" {
			t.Errorf("%s lacks a description", cmd.Name())
		}
		_, examples, _ := strings.Cut(printedBy(t, cmd.Name(), "--help"), "Examples:")
		if !strings.Contains(examples, "troupe "+cmd.Name()) {
			t.Errorf("%s lacks an example", cmd.Name())
		}
	}
}
