//go:build unix

package main

import (
	"encoding/json"
	"fmt"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/troupe/troupe/internal/vars"
)

func TestVarsPrintsThreeCountedLists(t *testing.T) {
	installPluginsForListing(t)
	t.Setenv("TROUPE_SPIN", "7 MS")
	_, full, _ := runWords(t, "vars")
	catalog := vars.NewCatalog()
	want := fmt.Sprintf(`(?s)^Control variables: %d\n.*\n  spin +7ms +local +rank +duration +user-basic +How long.*`+
		`\nPerformance variables: %d\n.*\n  sent_bytes +aggregate +bytes +netmod .*\nCategories: %d\n.*categories \(1\): shared-memory\n`,
		len(catalog.Controls), len(catalog.Perf), len(catalog.Categories))
	if !regexp.MustCompile(want).MatchString(full) {
		t.Errorf("got\n%s", full)
	}
	for _, flag := range []string{"--nodesc", "-nodesc"} {
		status, short, stderr := runWords(t, "vars", flag)
		if status != 0 || strings.Count(short, "\n") != strings.Count(full, "\n") || strings.Contains(short, ".\n") {
			t.Errorf("%s: status %d, %s\n%s", flag, status, stderr, short)
		}
	}
}

type listedVariable struct{ Kind, Name, Value, Default, Env, Description string }

func listVariables(t *testing.T, flags string) map[string]listedVariable {
	t.Helper()
	status, stdout, stderr := runWords(t, "vars --format JSON "+flags)
	if status != 0 {
		t.Fatalf("status %d: %s", status, stderr)
	}
	listed := map[string]listedVariable{}
	for line := range strings.Lines(stdout) {
		var v listedVariable
		if err := json.Unmarshal([]byte(line), &v); err != nil {
			t.Fatal(err)
		}
		listed[v.Kind+" "+v.Name] = v
	}
	return listed
}

func TestVarsFilters(t *testing.T) {
	installPluginsForListing(t)
	names := []string{"control spin", "control credit", "control shm_pull", "performance sent_bytes", "performance link_state", "category shared-memory"}
	for flags, want := range map[string][]string{
		"":                                 names,
		"--category Messages":              {names[1], names[2], names[3], names[5]},
		"--category waiting,shared_memory": {names[0], names[2], names[5]},
		"--verbosity user":                 {names[0], names[3], names[5]},
		"--verbosity TUNER":                {names[0], names[1], names[2], names[3], names[5]},
		"--verbosity tuner_basic --category messages": {names[1], names[3], names[5]},
	} {
		listed := listVariables(t, flags)
		for _, name := range names {
			if _, got := listed[name]; got != slices.Contains(want, name) {
				t.Errorf("with %q, %s is listed: %v", flags, name, got)
			}
		}
	}
}

func TestVarsListsPluginsSettingsButNotTheirValues(t *testing.T) {
	installPluginsForListing(t, "troupe-ftb-file", "troupe-netmod-odd")
	t.Setenv("TROUPE_PUBLISHER_FILE_PATH", "secret")
	got := listVariables(t, "--nodesc --category publisher.file")["control publisher.file.path"]
	if want := (listedVariable{"control", "publisher.file.path", "(set)", "troupe-events.jsonl", "TROUPE_PUBLISHER_FILE_PATH", ""}); got != want {
		t.Errorf("got %+v, want %+v", got, want)
	}
	if _, stdout, _ := runWords(t, "vars --category plugins"); !strings.Contains(stdout, `"two\nlines"`) || strings.Contains(stdout, "secret") {
		t.Errorf("got\n%s", stdout)
	}
}

func TestVarsRefusesWrongUsage(t *testing.T) {
	installPluginsForListing(t)
	for line, want := range map[string]string{
		"vars --category mesages": "choose from communication", "vars --verbosity loud": "choose from user-basic",
		"vars --format xml": "not table or json", "vars -nodsc": "did you mean --nodesc?",
	} {
		if status, stdout, stderr := runWords(t, line); status != 2 || stdout != "" || !strings.Contains(stderr, want) {
			t.Errorf("%s: status %d, %s", line, status, stderr)
		}
	}
}
