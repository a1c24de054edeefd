// Resilient is a computation that loses a rank, takes in a replacement, and
// reaches the same answer as if nothing had happened. With troupe and its
// plugins installed, compare:
//
//	go build ./examples/resilient
//	troupe run -n 4 -- ./resilient
//	troupe run -n 4 --keep-going --set publishers=file -- ./resilient -lose 0
//	troupe events troupe-events.jsonl
package main

import (
	"context"
	"errors"
	"flag"
	"fmt"
	"log"
	"os"
	"os/exec"

	"github.com/troupe/troupe/coll"
	"github.com/troupe/troupe/comm"
	"github.com/troupe/troupe/faults"
)

const (
	cells = 1000
	steps = 100
	// The environment keeps the port's secret out of the list of processes.
	portVariable = "RESILIENT_PORT"
)

var lose = flag.Int("lose", -1, "have this `rank`'s process crash halfway")

// state is known to every rank, so that any survivor can pass it on.
type state struct {
	Ranks int // how many there should be
	Step  int
	Cells []uint64
}

type worker struct {
	comm *comm.Comm
	state
	started []*exec.Cmd
}

func main() {
	flag.Parse()
	ctx := context.Background()
	var w worker
	err := w.join(ctx)
	if err == nil {
		err = w.work(ctx)
	}
	err = errors.Join(err, w.comm.Close(ctx))
	for _, replacement := range w.started {
		err = errors.Join(err, replacement.Wait())
	}
	if err != nil {
		log.Fatal(err)
	}
}

func (w *worker) join(ctx context.Context) (err error) {
	port := os.Getenv(portVariable)
	if port == "" {
		if w.comm, err = comm.Join(ctx); err == nil {
			w.state = state{Ranks: w.comm.Size(), Cells: make([]uint64, cells)}
		}
		return err
	}
	// Unlike Join, New ignores the launcher's variables that a replacement has inherited.
	alone, err := comm.New(ctx, 1)
	if err != nil {
		return err
	}
	defer alone[0].Close(ctx)
	if w.comm, err = alone[0].GrowInto(ctx, port, 0); err != nil {
		return err
	}
	if err := w.catchUp(ctx); err != nil {
		return err
	}
	news := fmt.Sprintf("a replacement is rank %d of %d from step %d", w.comm.Rank(), w.comm.Size(), w.Step)
	fmt.Println(news)
	return w.comm.Events().Publish(faults.Event{Space: "ftb.app.resilient", Name: "REPLACED", Payload: news})
}

func (w *worker) work(ctx context.Context) (err error) {
	doomed := w.comm.Rank() == *lose
	for w.Step < steps {
		if doomed && w.Step == steps/2 {
			os.Exit(3)
		}
		if w.comm.Size() < w.Ranks {
			err = w.replace(ctx)
		} else {
			err = w.advance(ctx)
		}
		if err != nil {
			return err
		}
	}
	if w.comm.Rank() == 0 {
		fmt.Printf("%d ranks reached the answer %016x\n", w.comm.Size(), w.Cells[0])
	}
	return nil
}

// advance takes one step. The work is dealt out among however many ranks there are.
func (w *worker) advance(ctx context.Context) (err error) {
	next := make([]uint64, cells)
	w.comm, err = comm.Retry(ctx, w.comm, func(ctx context.Context, c *comm.Comm) error {
		clear(next)
		for i := c.Rank(); i < cells; i += c.Size() {
			next[i] = 3*w.Cells[i] + 5*w.Cells[(i+11)%cells] + uint64(i*w.Step)
		}
		return coll.Allreduce(ctx, c, next, next, coll.Sum)
	})
	if err == nil {
		w.Step, w.Cells = w.Step+1, next
	}
	return err
}

// replace has rank 0 start a process, where a service would ask its scheduler for one.
func (w *worker) replace(ctx context.Context) (err error) {
	var port string
	if w.comm.Rank() == 0 {
		if port, err = w.comm.OpenPort(ctx, ""); err != nil {
			return err
		}
		replacement := exec.Command(os.Args[0])
		replacement.Env, replacement.Stdout, replacement.Stderr = append(os.Environ(), portVariable+"="+port), os.Stdout, os.Stderr
		if err := replacement.Start(); err != nil {
			return err
		}
		w.started = append(w.started, replacement)
	}
	grown, err := w.comm.Grow(ctx, port, 0)
	if port != "" {
		err = errors.Join(err, w.comm.ClosePort(port))
	}
	if err = errors.Join(err, w.comm.Close(ctx)); grown == nil {
		return err
	}
	w.comm = grown
	return errors.Join(err, w.catchUp(ctx))
}

// catchUp gives the newcomer the state of rank 0, which has been there longest.
func (w *worker) catchUp(ctx context.Context) (err error) {
	var latest state
	w.comm, err = comm.Retry(ctx, w.comm, func(ctx context.Context, c *comm.Comm) (err error) {
		latest, err = coll.BcastValue(ctx, c, w.state, 0)
		return err
	})
	w.state = latest
	return err
}
