package main

import (
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"strconv"
	"strings"
	"text/tabwriter"
	"unicode"

	"github.com/troupe/troupe/internal/vars"
)

// varsListing is what troupe vars prints.
type varsListing struct {
	controls   []controlLine
	perf       []perfLine
	categories []categoryLine
}

type varsEntry struct {
	Kind        string `json:"kind"`
	Name        string `json:"name"`
	Description string `json:"description,omitempty"`
}

type variableLine struct {
	varsEntry
	Enum      []string     `json:"enum,omitempty"`
	Binding   vars.Binding `json:"binding"`
	Verbosity string       `json:"verbosity"`
	Category  string       `json:"category"`
}

type controlLine struct {
	variableLine
	Type    vars.Type  `json:"type"`
	Scope   vars.Scope `json:"scope"`
	Value   string     `json:"value"`
	Default string     `json:"default"`
	Env     string     `json:"env"`
}

type perfLine struct {
	variableLine
	Class      vars.Class `json:"class"`
	Unit       string     `json:"unit,omitempty"`
	Labels     []string   `json:"labels,omitempty"`
	ReadOnly   bool       `json:"read_only"`
	Continuous bool       `json:"continuous"`
	Atomic     bool       `json:"atomic"`
}

type categoryLine struct {
	varsEntry
	Controls   []string `json:"control,omitempty"`
	Perf       []string `json:"performance,omitempty"`
	Categories []string `json:"categories,omitempty"`
}

func newVarsListing(catalog *vars.Catalog, settings *vars.Settings, described bool) (listing varsListing) {
	entry := func(kind, name, description string) varsEntry {
		if !described {
			description = ""
		}
		return varsEntry{kind, name, description}
	}
	for _, v := range catalog.Controls {
		listing.controls = append(listing.controls, controlLine{
			variableLine: variableLine{entry("control", v.Name, v.Description), v.Enum, v.Binding, v.Verbosity.String(), v.Category},
			Type:         v.Type, Scope: v.Scope, Value: v.Get(settings), Default: v.Default,
			Env: strings.NewReplacer(".", "_", "-", "_").Replace(v.Env()),
		})
	}
	for _, p := range catalog.Perf {
		continuous := p.Class.Continuous()
		listing.perf = append(listing.perf, perfLine{
			variableLine: variableLine{entry("performance", p.Name, p.Description), p.Enum, p.Binding, p.Verbosity.String(), p.Category},
			Class:        p.Class, Unit: p.Unit, Labels: p.Labels, ReadOnly: continuous, Continuous: continuous, Atomic: !continuous,
		})
	}
	for _, c := range catalog.Categories {
		line := categoryLine{varsEntry: entry("category", c.Name, c.Description)}
		line.Controls, line.Perf, line.Categories = catalog.Contents(c.Name)
		listing.categories = append(listing.categories, line)
	}
	return listing
}

func writeVarsLines(out io.Writer, listing varsListing) error {
	return errors.Join(encodeVarsLines(out, listing.controls), encodeVarsLines(out, listing.perf), encodeVarsLines(out, listing.categories))
}

func encodeVarsLines[Line controlLine | perfLine | categoryLine](out io.Writer, lines []Line) error {
	for _, line := range lines {
		if err := json.NewEncoder(out).Encode(line); err != nil {
			return err
		}
	}
	return nil
}

func writeVarsTables(out io.Writer, listing varsListing) error {
	table := tabwriter.NewWriter(out, 0, 0, 2, ' ', 0)
	// The description comes last, so that it widens no column.
	row := func(description string, cells ...string) {
		if description != "" {
			cells = append(cells, description)
		}
		for i, cell := range cells {
			if cells[i] = cmp.Or(cell, "-"); strings.ContainsFunc(cell, unicode.IsControl) {
				cells[i] = strconv.Quote(cell)
			}
		}
		fmt.Fprintln(table, "  "+strings.Join(cells, "\t"))
	}
	fmt.Fprintf(table, "Control variables: %d\n", len(listing.controls))
	row("", "NAME", "VALUE", "SCOPE", "BINDING", "TYPE", "VERBOSITY")
	for _, v := range listing.controls {
		row(v.Description, v.Name, v.Value, string(v.Scope), string(v.Binding), cmp.Or(strings.Join(v.Enum, "|"), string(v.Type)), v.Verbosity)
	}
	fmt.Fprintf(table, "\nPerformance variables: %d\n", len(listing.perf))
	row("", "NAME", "CLASS", "UNIT", "BY", "BINDING", "ACCESS", "VERBOSITY")
	for _, p := range listing.perf {
		access := "resettable,atomic"
		if p.Continuous {
			access = "read-only,continuous"
		}
		row(p.Description, p.Name, string(p.Class), p.Unit, strings.Join(p.Labels, ","), string(p.Binding), access, p.Verbosity)
	}
	fmt.Fprintf(table, "\nCategories: %d\n", len(listing.categories))
	for _, c := range listing.categories {
		row(c.Description, c.Name)
		for i, names := range [][]string{c.Controls, c.Perf, c.Categories} {
			if len(names) > 0 {
				row("", fmt.Sprintf("  %s (%d): %s", [...]string{"control", "performance", "categories"}[i], len(names), strings.Join(names, ", ")))
			}
		}
	}
	return table.Flush()
}
