// Package drill has the ranks of a communicator do random work and check every
// result.
package drill

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"slices"

	"github.com/troupe/troupe/comm"
	"github.com/troupe/troupe/faults"
)

// ErrWrong reports an outcome that no failure of a rank can excuse.
var ErrWrong = errors.New("wrong result")

// Drill is one rank's part in a round of work.
type Drill struct {
	Comm *comm.Comm
	// Plan gives the same numbers on every rank, so all must draw from it alike.
	Plan *rand.Rand
}

// New starts a round. Every rank must give the same seed and number.
func New(c *comm.Comm, seed, round uint64) Drill {
	return Drill{c, rand.New(rand.NewPCG(seed, round))}
}

// Any does one piece of work of any kind. It is collective, and after an error
// the other ranks may wait for this one until the communicator is revoked.
func (d Drill) Any(ctx context.Context) error {
	return Pick(d, d.Exchange, d.Exchange, d.collectives, d.blocking, d.blocking, d.ragged, d.keyed, d.impatient, d.split)(ctx)
}

// Pick returns one of the choices, the same on every rank.
func Pick[T any](d Drill, choices ...T) T { return choices[d.Plan.IntN(len(choices))] }

// Retry is a comm.Retry that lets no wrong result pass as the effect of a death.
func Retry(ctx context.Context, c *comm.Comm, step func(context.Context, *comm.Comm) error) (*comm.Comm, error) {
	var inexcusable error
	c, err := comm.Retry(ctx, c, func(ctx context.Context, c *comm.Comm) error {
		err := step(ctx, c)
		interrupted := errors.Is(err, context.Canceled) && !errors.Is(err, ErrWrong) && errors.Is(context.Cause(ctx), faults.ErrRevoked)
		if err != nil && !Excusable(err) && !interrupted {
			inexcusable = errors.Join(inexcusable, err)
		}
		return err
	})
	return c, cmp.Or(inexcusable, err)
}

// Excusable reports whether the death of a rank could have caused err.
func Excusable(err error) bool {
	return !errors.Is(err, ErrWrong) && slices.ContainsFunc(
		[]error{faults.ErrProcFailed, faults.ErrRevoked, faults.ErrAborted, faults.ErrClosed},
		func(class error) bool { return errors.Is(err, class) })
}

func wrong(format string, args ...any) error {
	return fmt.Errorf("%w: %s", ErrWrong, fmt.Sprintf(format, args...))
}

// length is mostly short, and now and then past every eager limit and segment.
func (d Drill) length() int { return d.Plan.IntN(1 << Pick(d, 1, 3, 3, 6, 6, 9, 11, 13, 16)) }

// pattern stands for data that any rank can work out for itself.
type pattern uint64

func (d Drill) pattern() pattern { return pattern(d.Plan.Uint64()) }

// of returns the data of a rank, or of a message with that number.
func (p pattern) of(owner, length int) []uint64 {
	data, step := make([]uint64, length), (uint64(p)+uint64(owner))*0x9e3779b97f4a7c15
	step = (step ^ step>>29) | 1
	for i := range data {
		data[i] = uint64(i+1) * step
	}
	return data
}

// sum adds up the data of the first ranks.
func (p pattern) sum(ranks, length int) []uint64 {
	total := make([]uint64, length)
	for rank := range ranks {
		for i, element := range p.of(rank, length) {
			total[i] += element
		}
	}
	return total
}

// joined strings together one block of each rank's data.
func (p pattern) joined(ranks, block, length int) (all []uint64) {
	for rank := range ranks {
		all = append(all, p.of(rank, (block+1)*length)[block*length:]...)
	}
	return all
}

func compare(what string, got, want []uint64) error {
	if len(got) != len(want) {
		return wrong("%s has %d elements, not %d", what, len(got), len(want))
	}
	for i := range got {
		if got[i] != want[i] {
			return wrong("%s has %#x at %d of %d, not %#x", what, got[i], i, len(got), want[i])
		}
	}
	return nil
}

func (d Drill) split(ctx context.Context) error {
	return d.Within(ctx, func(ctx context.Context, d Drill) error { return d.Any(ctx) })
}

// Within does work in each communicator of a random split, after checking its members.
func (d Drill) Within(ctx context.Context, work func(context.Context, Drill) error) error {
	c := d.Comm
	colors, keys, seed := make([]int, c.Size()), make([]int, c.Size()), d.Plan.Uint64()
	for rank := range colors {
		colors[rank], keys[rank] = Pick(d, 0, 0, 0, 1, 1, comm.NoColor), d.Plan.IntN(3)
	}
	derive := func(ctx context.Context) (*comm.Comm, error) { return c.Split(ctx, colors[c.Rank()], keys[c.Rank()]) }
	if d.Plan.IntN(4) == 0 {
		derive = c.Dup
		clear(colors)
		clear(keys)
	}
	child, err := derive(ctx)
	if child == nil {
		if err == nil && colors[c.Rank()] != comm.NoColor {
			return wrong("a split left out rank %d", c.Rank())
		}
		return err
	}
	var want []comm.MemberID
	for key := range 3 {
		for rank, color := range colors {
			if color == colors[c.Rank()] && keys[rank] == key {
				want = append(want, c.ID(rank))
			}
		}
	}
	if got := child.Group().Members(); !slices.Equal(got, want) {
		err = wrong("a split has members %v, not %v", got, want)
	} else if err = work(ctx, New(child, seed, uint64(colors[c.Rank()]))); err != nil {
		child.Revoke()
	}
	return errors.Join(err, child.Close(ctx))
}
