package bench

import (
	"context"

	"github.com/troupe/troupe/internal/tool/workload"
	"github.com/troupe/troupe/service"
)

// serviceCall makes the ranks a group, whose one method answers with its request.
// The first of each pair calls the second, or rank 0 calls all. The others only serve.
func (d *data[T]) serviceCall() (operation, error) {
	echo := service.Method[[]T, []T]("echo")
	g, err := service.Over(d.ctx, d.c, echo.Handle(func(_ context.Context, request []T) ([]T, error) { return request, nil }))
	if err != nil {
		return operation{}, err
	}
	o := operation{name: "call", call: func(int) error { return nil }, close: func() error { return g.Leave(d.ctx) }}
	own := d.seeded(d.rank)
	switch {
	case d.what.Op == workload.Call && d.rank%2 == 0:
		peer := d.c.ID(d.rank + 1)
		o.call = func(step int) error {
			d.produce(d.src, own, step)
			reply, err := echo.Call(d.ctx, g, peer, d.src)
			if err == nil {
				d.consumeAll(reply, d.n, own, step)
			}
			return err
		}
	case d.what.Op == workload.CallAll && d.rank == 0:
		o.call = func(step int) error {
			d.produce(d.src, own, step)
			replies := 0
			for reply := range echo.All(d.ctx, g, d.src) {
				if reply.Err != nil {
					return reply.Err
				}
				d.consumeAll(reply.Value, d.n, own, step)
				replies++
			}
			if replies != d.size {
				d.noteWrong("%d of %d members have answered", replies, d.size)
			}
			return nil
		}
	}
	return o, nil
}
