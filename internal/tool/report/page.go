package report

import (
	_ "embed"
	"html/template"
	"io"
	"strings"
)

//go:embed page.html
var pageTemplate string

// HTML writes one page that needs no other file: the charts, the tables, the machines and the method.
func HTML(out io.Writer, results []Result) error {
	page := struct {
		Notes                         []string
		Tables                        []table
		Charts                        []template.HTML
		Measured, Simulated, Compared bool
		Mapped, Overlapped            bool
	}{Notes: notes(results), Tables: newTables(results)}
	for _, r := range results {
		page.Measured = page.Measured || r.Netmod != Simulated
		page.Simulated = page.Simulated || r.Netmod == Simulated
		page.Compared = page.Compared || r.Ratio > 0
		page.Mapped = page.Mapped || r.Map
		page.Overlapped = page.Overlapped || r.Overlap != nil
	}
	charts, err := newCharts(results)
	if err != nil {
		return err
	}
	for _, c := range charts {
		var svg strings.Builder
		if err := drawCharts(&svg, []*chart{c}); err != nil {
			return err
		}
		_, element, _ := strings.Cut(svg.String(), "?>")
		page.Charts = append(page.Charts, template.HTML(element)) // vgsvg escapes all text
	}
	layout, err := template.New("page").Parse(pageTemplate)
	if err != nil {
		return err
	}
	return layout.Execute(out, page)
}
