package report

import (
	"fmt"
	"image/color"
	"math"
	"slices"
	"strconv"

	"gonum.org/v1/plot"
	"gonum.org/v1/plot/plotter"
	"gonum.org/v1/plot/vg/draw"
)

// shadeLimits are the times, over the typical one, at which a cell takes the next shade.
// They are fixed, so that a healthy cluster looks even and its noise isn't blown up.
var shadeLimits = []float64{1.2, slowFactor, 2, 4}

// shades go from grey to dark red, and keep their order without colour too.
type shades []color.Color

func (s shades) Colors() []color.Color { return s }

var heat = shades{
	color.RGBA{230, 234, 238, 255}, color.RGBA{250, 222, 170, 255}, color.RGBA{245, 160, 80, 255},
	color.RGBA{205, 70, 30, 255}, color.RGBA{120, 10, 20, 255},
}

const (
	firstDarkShade = 3
	mostLabelled   = 8 // ranks whose cells have room for their figures
	mostAcross     = 8 // ticks on the horizontal axis
	mostDown       = 16
)

// heatGrid puts the sender on the vertical axis, with the first rank at the top as in the table.
type heatGrid struct{ *linkMap }

func (g heatGrid) Dims() (c, r int) { return len(g.endpoints), len(g.endpoints) }
func (g heatGrid) X(c int) float64  { return float64(c) }
func (g heatGrid) Y(r int) float64  { return float64(r) }

func (g heatGrid) sender(r int) endpoint { return g.endpoints[len(g.endpoints)-1-r] }

func (g heatGrid) Z(c, r int) float64 {
	result, ok := g.cell(g.sender(r), g.endpoints[c])
	if !ok {
		return math.NaN()
	}
	shade, _ := slices.BinarySearch(shadeLimits, g.factor(result))
	return float64(shade)
}

// newHeatChart puts maps side by side.
func newHeatChart(maps []*linkMap) (*chart, error) {
	c := newChart(heatHeight)
	for _, m := range maps {
		panel, err := newHeatPanel(heatGrid{m})
		if err != nil {
			return nil, err
		}
		c.panels = append(c.panels, panel)
	}
	c.legend.Add("time over the typical link's")
	for i, swatch := range plotter.PaletteThumbnailers(heat) {
		if i < len(shadeLimits) {
			c.legend.Add(fmt.Sprintf("up to %g", shadeLimits[i]), swatch)
		} else {
			c.legend.Add(fmt.Sprintf("over %g", shadeLimits[i-1]), swatch)
		}
	}
	return c, nil
}

func (e endpoint) short() string {
	if e.host == "" {
		return strconv.Itoa(e.rank)
	}
	return fmt.Sprintf("%d (%.14s)", e.rank, e.host)
}

func newHeatPanel(g heatGrid) (*plot.Plot, error) {
	p := newPanel(fmt.Sprintf("%.90s", g.title))
	p.Title.TextStyle.Font = sans(9)
	p.X.Label.Text, p.Y.Label.Text = "to rank", "from rank"
	p.X.Padding, p.Y.Padding, p.X.Width, p.Y.Width = 0, 0, 0, 0
	cells := plotter.NewHeatMap(g, heat)
	cells.Min, cells.Max = 0, float64(len(heat)-1)
	p.Add(cells)

	n := len(g.endpoints)
	var across, down plot.ConstantTicks
	for i := 0; i < n; i += (n + mostAcross - 1) / mostAcross {
		across = append(across, plot.Tick{Value: float64(i), Label: strconv.Itoa(g.endpoints[i].rank)})
	}
	for i := 0; i < n; i += (n + mostDown - 1) / mostDown {
		down = append(down, plot.Tick{Value: float64(n - 1 - i), Label: g.endpoints[i].short()})
	}
	p.X.Tick.Marker, p.Y.Tick.Marker = across, down
	if n > mostLabelled {
		return p, nil
	}
	var figures plotter.XYLabels
	for at := range n * n {
		if result, ok := g.cell(g.sender(at/n), g.endpoints[at%n]); ok {
			figures.XYs, figures.Labels = append(figures.XYs, plotter.XY{X: g.X(at % n), Y: g.Y(at / n)}), append(figures.Labels, g.figure(result))
		}
	}
	labels, err := plotter.NewLabels(figures)
	if err != nil {
		return nil, err
	}
	for i, at := range figures.XYs {
		style := &labels.TextStyle[i]
		style.Font, style.XAlign, style.YAlign = sans(8), draw.XCenter, draw.YCenter
		if g.Z(int(at.X), int(at.Y)) >= firstDarkShade {
			style.Color = color.White
		}
	}
	p.Add(labels)
	return p, nil
}
