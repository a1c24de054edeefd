package service_test

import (
	"context"
	"fmt"
	"log"
	"time"

	"github.com/troupe/troupe/comm"
	"github.com/troupe/troupe/service"
)

func ExampleJoin() {
	ctx := context.Background()
	greet := service.Method[string, string]("greet")
	g, err := service.Join(ctx, service.Config{
		Name: "greeters", Listen: "127.0.0.1:0", Min: 1, // on a network: ":7400", with Peers: service.DNS("greeters:7400")
		Methods: []service.Handler{greet.Handle(func(_ context.Context, name string) (string, error) { return "hello, " + name, nil })},
	})
	if err != nil {
		log.Fatal(err)
	}
	defer g.Leave(ctx) //nolint:errcheck // it fails only if ctx ends

	fmt.Println(greet.Call(ctx, g, g.View().Self.ID, "world"))
	// Output: hello, world <nil>
}

func ExampleMethod_All() {
	count := service.Method[string, int]("count")
	err := comm.Run(context.Background(), 3, func(ctx context.Context, c *comm.Comm) error {
		g, err := service.Over(ctx, c, count.Handle(func(context.Context, string) (int, error) { return 10 * c.Rank(), nil }))
		if err != nil {
			return err
		}
		if c.Rank() == 0 {
			ctx, cancel := context.WithTimeout(ctx, time.Minute)
			defer cancel()
			total, missing := 0, 0
			for reply := range count.All(ctx, g, "apples") {
				if total += reply.Value; reply.Err != nil {
					missing++
				}
			}
			fmt.Println(total, "apples;", missing, "shares are missing")
			return g.Leave(ctx)
		}
		for view := range g.Views(ctx) { // the others serve until rank 0 has left
			if len(view.Members) < 3 {
				break
			}
		}
		return g.Leave(ctx)
	})
	if err != nil {
		log.Fatal(err)
	}
	// Output: 30 apples; 0 shares are missing
}
