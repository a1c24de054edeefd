package main

import (
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"os"
	"path/filepath"
	"slices"
	"time"

	"github.com/troupe/troupe/comm"
	"github.com/troupe/troupe/faults"
	"github.com/troupe/troupe/integration/internal/drill"
	"github.com/troupe/troupe/service"
)

// Beside its ranks, each process is a replica of one service. The founders leave their addresses in files.

var echo = service.Method[[]int, []int]("echo")

func addressFiles() string { return filepath.Join(filepath.Dir(os.Args[0]), "address-") }

func listFounders(context.Context) (addresses []string, err error) {
	files, err := filepath.Glob(addressFiles() + "*")
	for _, file := range files {
		if address, _ := os.ReadFile(file); len(address) > 0 { // it may be about to be written
			addresses = append(addresses, string(address))
		}
	}
	return addresses, err
}

// replicate calls all the members again and again, until the process ends or something is wrong.
func (w *worker) replicate(isFounder bool, opts ...comm.Option) error {
	g, err := service.Join(context.Background(), service.Config{
		Name: "soak", Listen: "127.0.0.1:0", Peers: listFounders, Min: 1, Meta: map[string]string{"founder": fmt.Sprint(isFounder)},
		Methods: []service.Handler{echo.Handle(func(_ context.Context, numbers []int) ([]int, error) { return numbers, nil })},
	}, opts...)
	if err == nil && isFounder {
		err = os.WriteFile(fmt.Sprint(addressFiles(), os.Getpid()), []byte(g.Addr().String()), 0o600)
	}
	for ; err == nil; time.Sleep(20 * time.Millisecond) {
		err = w.askAll(g, isFounder)
	}
	return err
}

func (w *worker) askAll(g *service.Group, reports bool) error {
	ctx, cancel := context.WithTimeout(context.Background(), rand.N(100*time.Millisecond))
	defer cancel()
	numbers, answers := slices.Repeat([]int{rand.Int()}, 1+rand.IntN(1<<rand.IntN(16))), 0
	for reply := range echo.All(ctx, g, numbers) {
		switch err := reply.Err; {
		case err == nil && !slices.Equal(reply.Value, numbers):
			return fmt.Errorf("%w: the echo of %d numbers from %v differs", drill.ErrWrong, len(numbers), reply.From.ID)
		case err == nil:
			answers++
		case errors.Is(err, faults.ErrProcFailed) && reply.From.Meta["founder"] == "true" && !w.stopping.Load():
			return fmt.Errorf("a replica that is never killed has failed: %w", err)
		case !drill.Excusable(err) && !errors.Is(err, context.DeadlineExceeded) && !errors.Is(err, faults.ErrNoQuorum):
			return err
		}
	}
	if answers == len(founderRanks)+newcomers {
		w.fullAnswers.Add(1)
		if reports {
			report{AllAnswered: true}.send()
		}
	}
	return nil
}

// awaitFullAnswer returns once the service is complete, and this process has a link with each replica.
func (w *worker) awaitFullAnswer(ctx context.Context) error {
	for before := w.fullAnswers.Load(); w.fullAnswers.Load() == before && ctx.Err() == nil; {
		time.Sleep(time.Millisecond)
	}
	return ctx.Err()
}
