package vars_test

import (
	"flag"
	"fmt"
	"os"
	"slices"
	"strings"
	"testing"

	"github.com/troupe/troupe/internal/network/transport/lifecycle"
	"github.com/troupe/troupe/internal/vars"
)

var update = flag.Bool("update", false, "rewrite docs/variables.md")

func TestEveryVariableIsInOneCategory(t *testing.T) {
	catalog, variables, seen := vars.NewCatalog(), 0, []string{""}
	for _, c := range catalog.Categories {
		controls, perf, children := catalog.Contents(c.Name)
		if len(controls)+len(perf)+len(children) == 0 || !slices.Contains(seen, c.Parent) {
			t.Errorf("category %s is empty, or comes before its parent", c.Name)
		}
		variables, seen = variables+len(controls)+len(perf), append(seen, c.Name)
	}
	if want := len(catalog.Controls) + len(catalog.Perf); variables != want {
		t.Errorf("the categories hold %d variables of %d", variables, want)
	}
}

func TestLinkStatesHaveTheirNames(t *testing.T) {
	var want []string
	for state := range lifecycle.States {
		want = append(want, state.String())
	}
	if p, err := vars.LookupPerf("link_state"); err != nil || !slices.Equal(p.Enum, want) {
		t.Errorf("got %+v, %v; want %v", p, err, want)
	}
}

const introduction = `# Variables

<!-- Generated from the registry: go test ./internal/vars -run Reference -update -->

A **control variable** steers Troupe. Set one with 'comm.WithVar("spin", "0")', 'troupe run --set spin=0' or
'TROUPE_SPIN=0'. 'WithVar' beats the environment, which beats the default. An unknown name or a bad value is refused at the start.

| Scope | Once the ranks have started |
|---|---|
| read-only | It never changes. |
| local | A rank changes its own with 'Vars().Set'. |
| all-equal | All ranks change it together with 'Vars().SetAll'. |

A variable marked "equal" must have one value in all the processes of a job, or the job is refused.
Sizes are written as '4096', '64k' or '64KiB', and times as '100us' or '1m'. The setting of a plugin is named
'netmod.PLUGIN.KEY' or 'publisher.PLUGIN.KEY', as in 'TROUPE_PUBLISHER_FILE_PATH'; 'troupe vars' lists those of the installed plugins.
A setting for a plugin that is not in use is only logged, since it may be for a later swap.

A **performance variable** tells what a rank, a communicator or a process has done. [Observing](observing.md) shows how to read one.
`

func quoted(words ...string) string {
	if strings.Join(words, "") == "" {
		return ""
	}
	return "`" + strings.Join(words, "`, `") + "`"
}

func reference() string {
	var page strings.Builder
	row := func(cells ...string) {
		for _, cell := range cells {
			page.WriteString("| " + strings.ReplaceAll(cell, "|", `\|`) + " ")
		}
		page.WriteString("|\n")
	}
	head := func(cells ...string) {
		page.WriteString("\n")
		row(cells...)
		page.WriteString(strings.Repeat("|---", len(cells)) + "|\n")
	}
	page.WriteString(strings.ReplaceAll(introduction, "'", "`"))
	catalog, depth := vars.NewCatalog(), map[string]int{"": 1}
	for _, c := range catalog.Categories {
		depth[c.Name] = depth[c.Parent] + 1
		fmt.Fprintf(&page, "\n%s %s\n\n%s\n", strings.Repeat("#", depth[c.Name]), c.Name, c.Description)
		controls, perf, _ := catalog.Contents(c.Name)
		for i, name := range controls {
			if i == 0 {
				head("Control variable", "Default", "Type", "Scope", "Verbosity", "Meaning")
			}
			v, _ := vars.Lookup(name)
			kind, scope := string(v.Type), string(v.Scope)
			if v.Type == vars.Enum {
				kind = quoted(v.Enum...)
			}
			if v.Shared && v.Scope != vars.AllEqual {
				scope += ", equal"
			}
			row(quoted(v.Name), quoted(v.Default), kind, scope, v.Verbosity.String(), v.Description)
		}
		for i, name := range perf {
			if i == 0 {
				head("Performance variable", "Class", "Labels", "Of the", "Verbosity", "Meaning")
			}
			p, _ := vars.LookupPerf(name)
			meaning := p.Description
			if p.Enum != nil {
				meaning += " From 0: " + quoted(p.Enum...) + "."
			}
			owner := string(p.Binding)
			row(quoted(p.Name), string(p.Class), quoted(p.Labels...), owner, p.Verbosity.String(), meaning)
		}
	}
	return page.String()
}

func TestTheReferenceIsCurrent(t *testing.T) {
	const path = "../../docs/variables.md"
	if *update {
		if err := os.WriteFile(path, []byte(reference()), 0o644); err != nil {
			t.Fatal(err)
		}
	}
	if page, err := os.ReadFile(path); strings.ReplaceAll(string(page), "\r\n", "\n") != reference() {
		t.Errorf("docs/variables.md is out of date (%v); run: go test ./internal/vars -run Reference -update", err)
	}
}
