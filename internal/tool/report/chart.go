package report

import (
	"cmp"
	"errors"
	"fmt"
	"image/color"
	"io"
	"math"
	"slices"
	"strings"

	"github.com/dustin/go-humanize"
	"gonum.org/v1/plot"
	"gonum.org/v1/plot/font"
	"gonum.org/v1/plot/plotter"
	"gonum.org/v1/plot/plotutil"
	"gonum.org/v1/plot/vg"
	"gonum.org/v1/plot/vg/draw"
	"gonum.org/v1/plot/vg/vgsvg"

	"github.com/troupe/troupe/internal/tool/workload"
)

const (
	panelWidth, panelHeight vg.Length = 330, 230
	margin                  vg.Length = 10
	mostTicks                         = 7
)

// palette is Okabe and Ito's, which colour-blind readers can tell apart, without its yellow.
var palette = []color.RGBA{
	{0, 114, 178, 255}, {213, 94, 0, 255}, {0, 158, 115, 255}, {204, 121, 167, 255},
	{230, 159, 0, 255}, {86, 180, 233, 255}, {0, 0, 0, 255},
}

// chart shows one operation: time and bandwidth side by side, and one legend.
type chart struct {
	panels [2]*plot.Plot
	legend plot.Legend
}

// newCharts leaves out what a log axis can't show, such as a barrier's 0 bytes.
func newCharts(results []Result) (charts []*chart, err error) {
	shown := slices.DeleteFunc(slices.Clone(results), func(r Result) bool { return r.Bytes == 0 || r.Seconds == 0 })
	ops, groups := distinct(shown, func(r Result) string { return r.Op })
	for _, op := range ops {
		c := &chart{legend: plot.NewLegend()}
		c.panels = [2]*plot.Plot{newPanel(op+": time", "s"), newPanel(op+": algorithm bandwidth", "B/s")}
		c.legend.Top, c.legend.Left, c.legend.Padding, c.legend.TextStyle.Font = true, true, 3, sans(10)
		names, lines := seriesOf(groups[op])
		for i, name := range names {
			if err := c.add(name, lines[name], i); err != nil {
				return nil, err
			}
		}
		for _, panel := range c.panels {
			panel.X.Min, panel.X.Max = panel.X.Min/1.3, panel.X.Max*1.3
			panel.Y.Min = math.Pow10(int(math.Floor(math.Log10(panel.Y.Min / 1.05))))
			panel.Y.Max = math.Pow10(int(math.Ceil(math.Log10(panel.Y.Max * 1.05))))
		}
		charts = append(charts, c)
	}
	return charts, nil
}

// seriesOf sorts results into lines, named by what sets them apart. MPI gets lines of its own.
func seriesOf(results []Result) (names []string, lines map[string][]Result) {
	type part = func(Result) string
	namer := func(first part, others ...part) part {
		others = slices.DeleteFunc(others, func(p part) bool { return !varies(results, p) })
		return func(r Result) string {
			words := []string{first(r)}
			for _, p := range others {
				words = append(words, p(r))
			}
			return strings.Join(words, ", ")
		}
	}
	ranks := func(r Result) string { return fmt.Sprint(r.Ranks, " ranks") }
	netmod := func(r Result) string { return "Troupe " + r.links() }
	if varies(results, Result.Requested) {
		names, lines = distinct(results, namer(Result.Requested, netmod, ranks, runOf))
	} else {
		names, lines = distinct(results, namer(netmod, ranks, runOf))
	}
	mpiName := namer(func(r Result) string { return r.MPI }, ranks, runOf)
	for _, r := range results {
		name := mpiName(r)
		if r.MPISeconds == 0 || slices.ContainsFunc(lines[name], func(other Result) bool { return other.Bytes == r.Bytes }) {
			continue
		}
		if lines[name] == nil {
			names = append(names, name)
		}
		r.Seconds = r.MPISeconds
		lines[name] = append(lines[name], r)
	}
	return names, lines
}

func (c *chart) add(name string, results []Result, index int) error {
	slices.SortStableFunc(results, func(a, b Result) int { return cmp.Compare(a.Bytes, b.Bytes) })
	var data [2]plotter.XYs
	for _, r := range results {
		data[0] = append(data[0], plotter.XY{X: float64(r.Bytes), Y: r.Seconds})
		data[1] = append(data[1], plotter.XY{X: float64(r.Bytes), Y: r.line().AlgorithmBandwidth})
	}
	for i, panel := range c.panels {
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

func sans(size vg.Length) font.Font {
	return font.Font{Typeface: "Liberation", Variant: "Sans", Size: size}
}

func newPanel(title, unit string) *plot.Plot {
	p := plot.New()
	p.Title.Text, p.Title.TextStyle.Font, p.Title.Padding = title, sans(12), 6
	p.X.Label.Text = "size"
	for _, axis := range []*plot.Axis{&p.X, &p.Y} {
		axis.Scale, axis.Label.TextStyle.Font, axis.Tick.Label.Font = plot.LogScale{}, sans(10), sans(9)
	}
	p.X.Tick.Marker = powersOf(2, func(x float64) string { return workload.FormatSize(int(x)) })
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

func (c *chart) size() (width, height vg.Length) {
	legend := c.legend.Rectangle(draw.Canvas{}).Size()
	const widerFont = 1.25 // the viewer may lack the one that the text was laid out in
	return 2*panelWidth + widerFont*legend.X + 4*margin, max(panelHeight, legend.Y+4*margin) + margin
}

// drawCharts stacks charts on a white canvas.
func drawCharts(out io.Writer, charts []*chart) error {
	var width, top vg.Length
	for _, c := range charts {
		w, h := c.size()
		width, top = max(width, w), top+h
	}
	svg := vgsvg.New(width, top)
	whole := draw.New(svg)
	whole.SetColor(color.White)
	whole.Fill(whole.Path())
	area := func(left, width vg.Length) draw.Canvas {
		return draw.Canvas{Canvas: svg, Rectangle: vg.Rectangle{
			Min: vg.Point{X: left, Y: top - panelHeight}, Max: vg.Point{X: left + width, Y: top - margin/2},
		}}
	}
	for _, c := range charts {
		for i, panel := range c.panels {
			panel.Draw(area(margin/2+vg.Length(i)*(panelWidth+margin), panelWidth))
		}
		c.legend.Draw(draw.Crop(area(2*panelWidth+3*margin, width), 0, 0, 0, -2*margin))
		_, height := c.size()
		top -= height
	}
	var text strings.Builder
	if _, err := svg.WriteTo(&text); err != nil {
		return err
	}
	const family = `style="font-family:Liberation Sans`
	_, err := strings.NewReplacer(family, family+",Arial,sans-serif").WriteString(out, text.String())
	return err
}

// SVG draws time and bandwidth against size, one row for each operation.
func SVG(out io.Writer, results []Result) error {
	charts, err := newCharts(results)
	if err != nil {
		return err
	}
	if charts == nil {
		return errors.New("there is nothing to chart: no result has a size and a time above 0")
	}
	return drawCharts(out, charts)
}
