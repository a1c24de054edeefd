package comm_test

import (
	"context"
	"errors"
	"fmt"
	"log"

	"github.com/troupe/troupe/coll"
	"github.com/troupe/troupe/comm"
)

// The two worlds could be two programs, on different hosts.
func ExampleComm_Accept() {
	ctx := context.Background()
	client := func(port string) error {
		return comm.Run(ctx, 1, func(ctx context.Context, c *comm.Comm) error {
			server, err := c.Connect(ctx, port, 0)
			if err != nil {
				return err
			}
			if err := comm.SendValue(ctx, server, "hello", 0, 0); err != nil {
				return err
			}
			return server.Disconnect(ctx)
		})
	}
	done := make(chan error)
	err := comm.Run(ctx, 1, func(ctx context.Context, c *comm.Comm) error {
		port, err := c.OpenPort(ctx, "")
		if err != nil {
			return err
		}
		go func() { done <- client(port) }()
		clients, err := c.Accept(ctx, port, 0)
		if err != nil {
			return err
		}
		text, status, err := comm.RecvValue[string](ctx, clients, comm.AnySource, 0)
		if err != nil {
			return err
		}
		fmt.Printf("%s from remote rank %d of %d\n", text, status.Source, clients.RemoteSize())
		return clients.Disconnect(ctx)
	})
	fmt.Println(err, <-done)
	// Output:
	// hello from remote rank 0 of 1
	// <nil> <nil>
}

func ExampleComm_Grow() {
	ctx := context.Background()
	port, done := make(chan string, 1), make(chan error)
	count := func(ctx context.Context, all *comm.Comm) (int, error) {
		return coll.AllreduceValue(ctx, all, 1, coll.Sum)
	}
	go func() {
		done <- comm.Run(ctx, 1, func(ctx context.Context, c *comm.Comm) error {
			all, err := c.GrowInto(ctx, <-port, 0)
			if err != nil {
				return err
			}
			ranks, err := count(ctx, all)
			fmt.Printf("the newcomer is rank %d of %d\n", all.Rank(), ranks)
			return err
		})
	}()
	err := comm.Run(ctx, 3, func(ctx context.Context, c *comm.Comm) (err error) {
		var name string
		if c.Rank() == 0 {
			if name, err = c.OpenPort(ctx, ""); err != nil {
				return err
			}
			port <- name
		}
		all, err := c.Grow(ctx, name, 0)
		if err != nil {
			return err
		}
		_, err = count(ctx, all)
		return err
	})
	if err := errors.Join(err, <-done); err != nil {
		log.Fatal(err)
	}
	// Output: the newcomer is rank 3 of 4
}
