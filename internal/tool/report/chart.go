package report

import (
	"errors"
	"image/color"
	"io"
	"slices"
	"strings"

	"gonum.org/v1/plot"
	"gonum.org/v1/plot/font"
	"gonum.org/v1/plot/vg"
	"gonum.org/v1/plot/vg/draw"
	"gonum.org/v1/plot/vg/vgsvg"
)

const panelWidth, panelHeight, heatHeight, margin vg.Length = 330, 230, 300, 10

// chart is one row of a picture: panels side by side, and one legend.
type chart struct {
	panels []*plot.Plot
	legend plot.Legend
	height vg.Length
}

func newChart(height vg.Length) *chart {
	c := &chart{legend: plot.NewLegend(), height: height}
	c.legend.Top, c.legend.Left, c.legend.Padding, c.legend.TextStyle.Font = true, true, 3, sans(10)
	return c
}

func newCharts(results []Result) (charts []*chart, err error) {
	for maps := range slices.Chunk(newLinkMaps(results), 2) {
		c, err := newHeatChart(maps)
		if err != nil {
			return nil, err
		}
		charts = append(charts, c)
	}
	lines, err := newLineCharts(results)
	return append(charts, lines...), err
}

func sans(size vg.Length) font.Font {
	return font.Font{Typeface: "Liberation", Variant: "Sans", Size: size}
}

func newPanel(title string) *plot.Plot {
	p := plot.New()
	p.Title.Text, p.Title.TextStyle.Font, p.Title.Padding = title, sans(12), 6
	for _, axis := range []*plot.Axis{&p.X, &p.Y} {
		axis.Label.TextStyle.Font, axis.Tick.Label.Font = sans(10), sans(9)
	}
	return p
}

func (c *chart) panelsWidth() vg.Length { return vg.Length(len(c.panels)) * (panelWidth + margin) }

func (c *chart) size() (width, height vg.Length) {
	legend := c.legend.Rectangle(draw.Canvas{}).Size()
	const widerFont = 1.25 // the viewer may lack the one that the text was laid out in
	return c.panelsWidth() + widerFont*legend.X + 2*margin, max(c.height, legend.Y+4*margin) + margin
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
	for _, c := range charts {
		area := func(left, width vg.Length) draw.Canvas {
			return draw.Canvas{Canvas: svg, Rectangle: vg.Rectangle{
				Min: vg.Point{X: left, Y: top - c.height}, Max: vg.Point{X: left + width, Y: top - margin/2},
			}}
		}
		for i, panel := range c.panels {
			panel.Draw(area(margin/2+vg.Length(i)*(panelWidth+margin), panelWidth))
		}
		c.legend.Draw(draw.Crop(area(c.panelsWidth()+margin, width), 0, 0, 0, -2*margin))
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

// SVG draws the maps, and each operation's time and bandwidth against size and ranks.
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
