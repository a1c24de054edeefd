package grid

import (
	"math"
	"slices"

	"github.com/troupe/troupe/internal/sched"
)

// arrange checks the arguments of New, and chooses the dimensions that are 0.
func arrange(size int, dims []int, periodic []bool) (sched.Grid, error) {
	if len(periodic) != 0 && len(periodic) != len(dims) {
		return sched.Grid{}, refusal("dims has %d entries, but periodic has %d", len(dims), len(periodic))
	}
	left, open := size, 0
	for _, ranks := range dims {
		switch {
		case ranks == 0:
			open++
		case ranks < 0 || left%ranks != 0:
			return sched.Grid{}, refusal("%d ranks don't make a grid of dims %v", size, dims)
		default:
			left /= ranks
		}
	}
	chosen, found := factors(left, open, left)
	if !found {
		return sched.Grid{}, refusal("a grid of dims %v has room for only %d of the %d ranks", dims, size/left, size)
	}
	layout := sched.Grid{Dims: slices.Clone(dims), Periodic: make([]bool, len(dims))}
	copy(layout.Periodic, periodic)
	for dim, ranks := range dims {
		if ranks == 0 {
			layout.Dims[dim], chosen = chosen[0], chosen[1:]
		}
	}
	return layout, nil
}

// factors returns count numbers of at most limit whose product is n, in descending
// order. The first is as small as it can be, and then so is each of the others.
func factors(n, count, limit int) (all []int, found bool) {
	if n == 1 {
		return slices.Repeat([]int{1}, count), true
	}
	if count == 0 {
		return nil, false
	}
	// The greatest is no less than the geometric mean.
	for first := max(int(math.Pow(float64(n), 1/float64(count))), 2); first <= min(n, limit); first++ {
		if n%first != 0 {
			continue
		}
		if rest, found := factors(n/first, count-1, first); found {
			return append([]int{first}, rest...), true
		}
	}
	return nil, false
}
