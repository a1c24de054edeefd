package main

import (
	"context"
	"image"
	"image/png"
	"math"
	"os"
	"path/filepath"
	"testing"

	"github.com/troupe/troupe/comm"
)

func TestDrawsTheExactAnswer(t *testing.T) {
	for ranks, side := range map[int]int{1: 9, 4: 2, 6: 41, 7: 10} {
		const steps = 3
		path := filepath.Join(t.TempDir(), "heat.png")
		err := comm.Run(t.Context(), ranks, func(ctx context.Context, c *comm.Comm) error { return simulate(ctx, c, side, steps, path) })
		if err != nil {
			t.Fatalf("%d ranks: %v", ranks, err)
		}
		file, err := os.Open(path)
		if err != nil {
			t.Fatal(err)
		}
		picture, err := png.Decode(file)
		file.Close()
		if err != nil || picture.Bounds() != image.Rect(0, 0, side, side) {
			t.Fatalf("%d ranks wrote no picture of the plate: %v", ranks, err)
		}
		for i, shade := range picture.(*image.Paletted).Pix {
			if want := 127 * (exact(side, steps, image.Pt(i%side, i/side)) + 1); math.Abs(float64(shade)-want) > 0.51 {
				t.Fatalf("with %d ranks, pixel %d has shade %d, want %.1f", ranks, i, shade, want)
			}
		}
	}
}
