package comm_test

import (
	"context"
	"errors"
	"fmt"

	"github.com/troupe/troupe/comm"
)

func ExampleVars_SetAll() {
	err := comm.Run(context.Background(), 4, func(ctx context.Context, c *comm.Comm) error {
		if err := c.Vars().SetAll(ctx, "segment", "64k"); err != nil || c.Rank() != 0 {
			return err
		}
		fmt.Println(c.Vars().Get("segment"))
		fmt.Println(errors.Is(c.Vars().Set("segment", "1MiB"), comm.ErrNotNow))
		return nil
	})
	fmt.Println(err)
	// Output:
	// 64KiB <nil>
	// true
	// <nil>
}

func ExamplePerfSession() {
	err := comm.Run(context.Background(), 2, func(ctx context.Context, c *comm.Comm) error {
		if c.Rank() == 1 {
			_, _, err := comm.RecvAlloc[int64](ctx, c, 0, 0)
			return err
		}
		session := c.Vars().NewSession()
		defer session.Close()
		sent, err := session.NewHandle("sent_bytes")
		if err != nil {
			return err
		}
		session.Start()
		if err := comm.Send(ctx, c, []int64{1, 2, 3}, 1, 0); err != nil {
			return err
		}
		samples, err := sent.Read()
		for _, sample := range samples {
			fmt.Println(sample.Labels, sample.Uint)
		}
		return err
	})
	fmt.Println(err)
	// Output:
	// [inproc] 24
	// <nil>
}
