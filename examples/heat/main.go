// Heat solves the heat equation on a square plate whose edges are held at zero. Each rank
// has a block of the plate, and works on the middle of it while its ghost cells are on
// their way. The program checks its answer against the exact one, and draws it.
//
//	go run ./examples/heat -n 4 -o heat.png
//	troupe run -n 4 -- ./heat
package main

import (
	"bytes"
	"context"
	"flag"
	"fmt"
	"image"
	"image/png"
	"log"
	"math"
	"os"

	"gonum.org/v1/plot/palette/moreland"

	"github.com/troupe/troupe/coll"
	"github.com/troupe/troupe/coll/grid"
	"github.com/troupe/troupe/comm"
)

const (
	diffusion = 0.2 // in each step; above 0.25 the scheme is unstable
	tolerance = 1e-9
)

// The plate starts as a sum of waves, each of which keeps its shape and fades at a known rate.
var waves = []struct{ down, across, height float64 }{{1, 1, 0.2}, {2, 3, 0.4}, {7, 6, 0.4}}

// exact returns the temperature of a cell, in a plate of side×side, after some steps.
func exact(side, steps int, cell image.Point) (temperature float64) {
	angle := math.Pi / float64(side+1)
	for _, w := range waves {
		fading := 1 - diffusion*(4-2*math.Cos(w.down*angle)-2*math.Cos(w.across*angle))
		shape := math.Sin(w.down*angle*float64(cell.Y+1)) * math.Sin(w.across*angle*float64(cell.X+1))
		temperature += w.height * math.Pow(fading, float64(steps)) * shape
	}
	return temperature
}

// block is a rank's part of the plate. Its cells have one ghost on every side.
type block struct {
	image.Rectangle
	cells []float64
}

func newBlock(g *grid.Grid, side int) *block {
	dims, at := g.Dims(), g.Coords()
	r := image.Rect(side*at[1]/dims[1], side*at[0]/dims[0], side*(at[1]+1)/dims[1], side*(at[0]+1)/dims[0])
	return &block{r, make([]float64, (r.Dy()+2)*(r.Dx()+2))}
}

func (b *block) index(x, y int) int { return (y-b.Min.Y+1)*(b.Dx()+2) + x - b.Min.X + 1 }

// each visits the interior in row-major order.
func (b *block) each(visit func(cell image.Point, temperature *float64)) {
	for y := b.Min.Y; y < b.Max.Y; y++ {
		for x := b.Min.X; x < b.Max.X; x++ {
			visit(image.Pt(x, y), &b.cells[b.index(x, y)])
		}
	}
}

// advance writes into next the cells of a part of the block, one step later.
func (b *block) advance(next []float64, part image.Rectangle) {
	u, row := b.cells, b.Dx()+2
	for y := part.Min.Y; y < part.Max.Y; y++ {
		for i, end := b.index(part.Min.X, y), b.index(part.Max.X, y); i < end; i++ {
			next[i] = u[i] + diffusion*(u[i-1]+u[i+1]+u[i-row]+u[i+row]-4*u[i])
		}
	}
}

func (b *block) solve(ctx context.Context, g *grid.Grid, steps int) error {
	shape, next := []int{b.Dy() + 2, b.Dx() + 2}, make([]float64, len(b.cells))
	for range steps {
		ghosts := grid.Ihalo(ctx, g, b.cells, shape, 1) // those past the plate's edge stay zero
		b.advance(next, b.Inset(1))
		if _, err := ghosts.Wait(); err != nil {
			return err
		}
		b.advance(next, image.Rect(b.Min.X, b.Min.Y, b.Max.X, b.Min.Y+1))
		b.advance(next, image.Rect(b.Min.X, b.Max.Y-1, b.Max.X, b.Max.Y))
		b.advance(next, image.Rect(b.Min.X, b.Min.Y, b.Min.X+1, b.Max.Y))
		b.advance(next, image.Rect(b.Max.X-1, b.Min.Y, b.Max.X, b.Max.Y))
		b.cells, next = next, b.cells
	}
	return nil
}

// tile is a block as the picture shows it.
type tile struct {
	Bounds image.Rectangle
	Shades []uint8
}

// draw has rank 0 write the whole plate, from blue for -1 to red for 1.
func (b *block) draw(ctx context.Context, c *comm.Comm, side int, path string) error {
	own := tile{Bounds: b.Rectangle}
	b.each(func(_ image.Point, temperature *float64) {
		own.Shades = append(own.Shades, uint8(math.Round(127*(*temperature+1))))
	})
	tiles, err := coll.GatherValue(ctx, c, own, 0)
	if err != nil || c.Rank() != 0 {
		return err
	}
	picture := image.NewPaletted(image.Rect(0, 0, side, side), moreland.SmoothBlueRed().Palette(255).Colors())
	for _, t := range tiles {
		for row := range t.Bounds.Dy() {
			copy(picture.Pix[picture.PixOffset(t.Bounds.Min.X, t.Bounds.Min.Y+row):], t.Shades[row*t.Bounds.Dx():][:t.Bounds.Dx()])
		}
	}
	var encoded bytes.Buffer
	if err := png.Encode(&encoded, picture); err != nil {
		return err
	}
	return os.WriteFile(path, encoded.Bytes(), 0o644)
}

func simulate(ctx context.Context, c *comm.Comm, side, steps int, path string) error {
	g, err := grid.New(ctx, c, []int{0, 0}, nil)
	if err != nil {
		return err
	}
	if dims := g.Dims(); side < dims[0] {
		return fmt.Errorf("-side must be %d or more, to give each of %d×%d ranks a cell", dims[0], dims[0], dims[1])
	}
	b := newBlock(g, side)
	b.each(func(cell image.Point, temperature *float64) { *temperature = exact(side, 0, cell) })
	if err := b.solve(ctx, g, steps); err != nil {
		return err
	}
	worst := 0.0
	b.each(func(cell image.Point, temperature *float64) {
		worst = max(worst, math.Abs(*temperature-exact(side, steps, cell)))
	})
	worst, err = coll.AllreduceValue(ctx, c, worst, coll.Max)
	if err != nil {
		return err
	}
	if worst > tolerance || math.IsNaN(worst) {
		return fmt.Errorf("a cell is %g from the exact answer", worst)
	}
	err = b.draw(ctx, c, side, path)
	if err == nil && c.Rank() == 0 {
		fmt.Printf("after %d steps on %d×%d ranks, no cell is more than %.1g from the exact answer; wrote %s\n",
			steps, g.Dims()[0], g.Dims()[1], worst, path)
	}
	return err
}

func main() {
	n := flag.Int("n", 1, "ranks in this process")
	side := flag.Int("side", 400, "cells along each side of the plate")
	steps := flag.Int("steps", 500, "steps of time")
	path := flag.String("o", "heat.png", "the picture to write")
	flag.Parse()
	if *steps < 0 {
		log.Fatal("-steps must be 0 or more")
	}
	err := comm.Run(context.Background(), *n, func(ctx context.Context, c *comm.Comm) error {
		return simulate(ctx, c, *side, *steps, *path)
	}, comm.Launched())
	if err != nil {
		log.Fatal(err)
	}
}
