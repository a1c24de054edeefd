package report

import (
	"cmp"
	"fmt"
	"image/color"
	"maps"
	"math"
	"slices"
	"strconv"
	"strings"

	"github.com/dustin/go-humanize"
	"github.com/dustin/go-humanize/english"
	"gonum.org/v1/plot"
	"gonum.org/v1/plot/plotter"
	"gonum.org/v1/plot/plotutil"

	"github.com/troupe/troupe/internal/tool/workload"
)

const (
	mostTicks = 7
	// mostScaledSizes keeps a range of sizes from burying a scaling chart in lines.
	mostScaledSizes = 5
)

// palette is Okabe and Ito's, which colour-blind readers can tell apart, without its yellow.
var palette = []color.RGBA{
	{0, 114, 178, 255}, {213, 94, 0, 255}, {0, 158, 115, 255}, {204, 121, 167, 255},
	{230, 159, 0, 255}, {86, 180, 233, 255}, {0, 0, 0, 255},
}

// part is one thing that may set two results apart, in words.
type part = func(Result) string

func ranksOf(r Result) string { return english.Plural(r.Ranks, "rank", "") }
func sizeOf(r Result) string  { return workload.FormatSize(r.Bytes) }

// pairsOf is the same for all numbers of ranks if they all run in pairs, so that those results make one line.
func pairsOf(r Result) string {
	if r.Pairs > 1 && r.Pairs == r.Ranks/2 {
		return "all pairs"
	}
	return english.Plural(max(r.Pairs, 1), "pair", "")
}

// abscissa is what a line chart has along its horizontal axis.
type abscissa struct {
	name  string
	of    func(Result) int
	label func(float64) string
	other part // what is along the axis of the other kind of chart

	bandwidthName string
	bandwidth     func(line) float64
}

var (
	bySize = abscissa{
		"size", func(r Result) int { return r.Bytes }, func(x float64) string { return workload.FormatSize(int(x)) }, ranksOf,
		"algorithm bandwidth", func(l line) float64 { return l.AlgorithmBandwidth },
	}
	// The bus bandwidth is level where a collective scales well.
	byRanks = abscissa{
		"ranks", func(r Result) int { return r.Ranks }, func(x float64) string { return strconv.Itoa(int(x)) }, sizeOf,
		"bus bandwidth", func(l line) float64 { return l.BusBandwidth },
	}
)

// newLineCharts gives each operation a chart by size, and one by ranks if it has run on several numbers of them.
func newLineCharts(results []Result) (charts []*chart, err error) {
	timed := slices.DeleteFunc(slices.Clone(results), func(r Result) bool { return r.Map || r.Seconds == 0 })
	ops, groups := distinct(timed, Result.baseOp)
	for _, op := range ops {
		// A log axis can't show 0 bytes.
		sized := slices.DeleteFunc(slices.Clone(groups[op]), func(r Result) bool { return r.Bytes == 0 })
		scales := varies(groups[op], byRanks.of)
		if len(sized) > 0 && (!scales || varies(sized, bySize.of)) {
			c, err := bySize.chart(op, sized)
			if err != nil {
				return nil, err
			}
			charts = append(charts, c)
		}
		if scales {
			c, err := byRanks.chart(op, atFewSizes(groups[op]))
			if err != nil {
				return nil, err
			}
			charts = append(charts, c)
		}
	}
	return charts, nil
}

// atFewSizes keeps the results of the least size, the greatest, and some evenly between.
func atFewSizes(results []Result) (kept []Result) {
	_, groups := distinct(results, bySize.of)
	sizes := slices.Sorted(maps.Keys(groups))
	count := min(len(sizes), mostScaledSizes)
	for i := range count {
		kept = append(kept, groups[sizes[i*(len(sizes)-1)/max(count-1, 1)]]...)
	}
	return kept
}

// chart shows time and bandwidth side by side, with one legend.
func (a abscissa) chart(op string, results []Result) (*chart, error) {
	if !varies(results, func(r Result) string { return r.Op }) {
		op = results[0].Op
	}
	if !varies(results, a.other) && a.other(results[0]) != "0B" {
		op += ", " + a.other(results[0])
	}
	c := newChart(panelHeight)
	c.panels = []*plot.Plot{a.newPanel(op+": time", "s"), a.newPanel(op+": "+a.bandwidthName, "B/s")}
	names, lines := a.seriesOf(results)
	for i, name := range names {
		if err := a.add(c, name, lines[name], i); err != nil {
			return nil, err
		}
	}
	c.panels = slices.DeleteFunc(c.panels, func(p *plot.Plot) bool { return p.Y.Min > p.Y.Max }) // it has no line
	for _, panel := range c.panels {
		panel.X.Min, panel.X.Max = panel.X.Min/1.3, panel.X.Max*1.3
		panel.Y.Min = math.Pow10(int(math.Floor(math.Log10(panel.Y.Min / 1.05))))
		panel.Y.Max = math.Pow10(int(math.Ceil(math.Log10(panel.Y.Max * 1.05))))
	}
	return c, nil
}

// seriesOf sorts results into lines, named by what sets them apart. Each MPI gets lines of its own.
func (a abscissa) seriesOf(results []Result) (names []string, lines map[string][]Result) {
	// As a job grows, its links and its pairs may change, which must not break its line.
	followsRanks := func(p part) bool {
		return a.name == byRanks.name && varies(results, p) && !variesAtEqualRanks(results, p)
	}
	shared := []part{func(r Result) string { return r.Op }, Result.elements, Result.operator, a.other, runOf}
	if !followsRanks(pairsOf) {
		shared = append(shared, pairsOf)
	}
	namer := func(first part, others ...part) part {
		others = slices.DeleteFunc(append(others, shared...), func(p part) bool { return !varies(results, p) })
		return func(r Result) string {
			words := []string{first(r)}
			for _, p := range others {
				words = append(words, p(r))
			}
			return strings.Join(words, ", ")
		}
	}
	netmod := func(r Result) string { return "Troupe " + r.links() }
	if followsRanks(Result.links) {
		netmod = func(Result) string { return "Troupe" }
	}
	if varies(results, Result.Requested) {
		names, lines = distinct(results, namer(Result.Requested, netmod))
	} else {
		names, lines = distinct(results, namer(netmod))
	}
	mpiName := namer(func(r Result) string { return r.MPI })
	for _, r := range results {
		for _, mpi := range r.libraries() {
			r.MPI, r.Seconds = mpi.Library, mpi.Seconds
			name := mpiName(r)
			if r.Seconds == 0 || slices.ContainsFunc(lines[name], func(other Result) bool { return a.of(other) == a.of(r) }) {
				continue
			}
			if lines[name] == nil {
				names = append(names, name)
			}
			lines[name] = append(lines[name], r)
		}
	}
	return names, lines
}

func variesAtEqualRanks(results []Result, p part) bool {
	counts, groups := distinct(results, byRanks.of)
	return slices.ContainsFunc(counts, func(ranks int) bool { return varies(groups[ranks], p) })
}

// libraries returns the figures of each MPI.
func (r Result) libraries() []MPITiming {
	if len(r.MPIs) == 0 && r.MPISeconds > 0 {
		return []MPITiming{{Library: r.MPI, Seconds: r.MPISeconds}}
	}
	return r.MPIs
}

func (a abscissa) add(c *chart, name string, results []Result, index int) error {
	slices.SortStableFunc(results, func(x, y Result) int { return cmp.Compare(a.of(x), a.of(y)) })
	var data [2]plotter.XYs
	for _, r := range results {
		data[0] = append(data[0], plotter.XY{X: float64(a.of(r)), Y: r.Seconds})
		if bandwidth := a.bandwidth(r.line()); bandwidth > 0 {
			data[1] = append(data[1], plotter.XY{X: float64(a.of(r)), Y: bandwidth})
		}
	}
	for i, panel := range c.panels {
		if data[i] == nil {
			continue
		}
		line, points, err := plotter.NewLinePoints(data[i])
		if err != nil {
			return err
		}
		line.Color, line.Width, line.Dashes = palette[index%len(palette)], 1.3, plotutil.Dashes(index/len(palette))
		points.Color, points.Shape = line.Color, plotutil.Shape(index)
		panel.Add(line, points)
		if i == 0 {
			c.legend.Add(fmt.Sprintf("%.80s", name), line, points)
		}
	}
	return nil
}

func (a abscissa) newPanel(title, unit string) *plot.Plot {
	p := newPanel(title)
	p.X.Label.Text, p.X.Scale, p.Y.Scale = a.name, plot.LogScale{}, plot.LogScale{}
	p.X.Tick.Marker = powersOf(2, a.label)
	p.Y.Tick.Marker = powersOf(10, func(y float64) string {
		// Just above the power, so that rounding can't pick the prefix below.
		return humanize.SIWithDigits(y*1.000001, 0, unit)
	})
	grid := plotter.NewGrid()
	grid.Horizontal.Color, grid.Vertical.Color = color.Gray{Y: 225}, color.Gray{Y: 225}
	p.Add(grid)
	return p
}

func powersOf(base float64, label func(float64) string) plot.TickerFunc {
	return func(low, high float64) (ticks []plot.Tick) {
		const slack = 1e-9
		first, last := math.Ceil(math.Log(low)/math.Log(base)-slack), math.Floor(math.Log(high)/math.Log(base)+slack)
		stride := max(math.Ceil((last-first+1)/mostTicks), 1)
		for exponent := first; exponent <= last; exponent += stride {
			value := min(max(math.Pow(base, exponent), low), high)
			ticks = append(ticks, plot.Tick{Value: value, Label: label(value)})
		}
		if ticks == nil {
			middle := math.Round(math.Sqrt(low * high))
			ticks = []plot.Tick{{Value: middle, Label: label(middle)}}
		}
		return ticks
	}
}
