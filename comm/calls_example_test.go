package comm_test

import (
	"context"
	"errors"
	"fmt"
	"log"
	"time"

	"github.com/troupe/troupe/comm"
)

func ExampleRecv() {
	err := comm.Run(context.Background(), 2, func(ctx context.Context, c *comm.Comm) error {
		if c.Rank() == 1 {
			return comm.Send(ctx, c, []int32{4, 5}, 0, 7)
		}
		buf := make([]int32, 10)
		status, err := comm.Recv(ctx, c, buf, comm.AnySource, comm.AnyTag)
		fmt.Printf("%+v %v\n", status, buf[:status.Count])
		return err
	})
	if err != nil {
		log.Fatal(err)
	}
	// Output: {Source:1 Tag:7 Count:2} [4 5]
}

// Each rank passes its number on around a ring.
func ExampleSendrecv() {
	err := comm.Run(context.Background(), 3, func(ctx context.Context, c *comm.Comm) error {
		left, right := (c.Rank()+c.Size()-1)%c.Size(), (c.Rank()+1)%c.Size()
		got := make([]int, 1)
		_, err := comm.Sendrecv(ctx, c, got, left, 0, []int{c.Rank()}, right, 0)
		fmt.Println(c.Rank(), "got", got[0])
		return err
	})
	if err != nil {
		log.Fatal(err)
	}
	// Unordered output:
	// 0 got 2
	// 1 got 0
	// 2 got 1
}

func ExampleProbe() {
	err := comm.Run(context.Background(), 2, func(ctx context.Context, c *comm.Comm) error {
		if c.Rank() == 1 {
			return comm.Send(ctx, c, []byte("hello"), 0, 3)
		}
		envelope, err := comm.Probe(ctx, c, comm.AnySource, comm.AnyTag)
		if err != nil {
			return err
		}
		text, _, err := comm.RecvAlloc[byte](ctx, c, envelope.Source, envelope.Tag)
		fmt.Printf("%+v %s\n", envelope, text)
		return err
	})
	if err != nil {
		log.Fatal(err)
	}
	// Output: {Source:1 Tag:3 Bytes:5} hello
}

// Rank 0 takes the answers as they come.
func ExampleWaitAny() {
	err := comm.Run(context.Background(), 3, func(ctx context.Context, c *comm.Comm) error {
		if c.Rank() > 0 {
			return comm.Send(ctx, c, []int{10 * c.Rank()}, 0, 0)
		}
		answers, requests := make([]int, c.Size()), make([]*comm.Request, c.Size())
		for from := 1; from < c.Size(); from++ {
			requests[from] = comm.Irecv(ctx, c, answers[from:from+1], from, 0)
		}
		for {
			from, _, err := comm.WaitAny(requests...)
			if from < 0 || err != nil {
				return err
			}
			requests[from] = nil
			fmt.Println(from, "says", answers[from])
		}
	})
	if err != nil {
		log.Fatal(err)
	}
	// Unordered output:
	// 1 says 10
	// 2 says 20
}

// A reply that misses its deadline is thrown away, so that it can't pass for the next one.
func ExampleDiscard() {
	err := comm.Run(context.Background(), 2, func(ctx context.Context, c *comm.Comm) error {
		const reply, ask = 0, 1
		if c.Rank() == 1 {
			_, err := comm.Recv[int](ctx, c, nil, 0, ask)
			return errors.Join(err, comm.SendValue(ctx, c, "stale", 0, reply), comm.SendValue(ctx, c, "fresh", 0, reply))
		}
		brief, cancel := context.WithTimeout(ctx, time.Millisecond)
		defer cancel()
		if _, _, err := comm.RecvValue[string](brief, c, 1, reply); errors.Is(err, context.DeadlineExceeded) {
			comm.Discard(ctx, c, 1, reply)
		}
		if err := comm.Send[int](ctx, c, nil, 1, ask); err != nil {
			return err
		}
		text, _, err := comm.RecvValue[string](ctx, c, 1, reply)
		fmt.Println(text)
		return err
	})
	if err != nil {
		log.Fatal(err)
	}
	// Output: fresh
}

// A library that has its own communicator never takes its caller's messages.
func ExampleComm_Dup() {
	err := comm.Run(context.Background(), 1, func(ctx context.Context, c *comm.Comm) error {
		library, err := c.Dup(ctx)
		if err != nil {
			return err
		}
		if err := errors.Join(comm.SendValue(ctx, c, "theirs", 0, 0), comm.SendValue(ctx, library, "ours", 0, 0)); err != nil {
			return err
		}
		text, _, err := comm.RecvValue[string](ctx, library, comm.AnySource, comm.AnyTag)
		fmt.Println(text)
		return errors.Join(err, library.Close(ctx))
	})
	if err != nil {
		log.Fatal(err)
	}
	// Output: ours
}

func ExampleComm_Create() {
	err := comm.Run(context.Background(), 3, func(ctx context.Context, c *comm.Comm) error {
		group, err := c.Group().Include(2, 0)
		if err != nil {
			return err
		}
		pair, err := c.Create(ctx, group)
		if pair == nil {
			return err
		}
		fmt.Println(c.Rank(), "is now", pair.Rank())
		return pair.Close(ctx)
	})
	if err != nil {
		log.Fatal(err)
	}
	// Unordered output:
	// 0 is now 1
	// 2 is now 0
}

func ExampleComm_Agree() {
	err := comm.Run(context.Background(), 2, func(ctx context.Context, c *comm.Comm) error {
		commit, err := c.Agree(ctx, c.Rank() != 1)
		fmt.Println(c.Rank(), commit)
		return err
	})
	if err != nil {
		log.Fatal(err)
	}
	// Unordered output:
	// 0 false
	// 1 false
}

func ExampleComm_Shrink() {
	err := comm.Run(context.Background(), 3, func(ctx context.Context, c *comm.Comm) error {
		if c.Rank() == 1 {
			return nil
		}
		rest, err := c.Shrink(ctx)
		if err != nil {
			return err
		}
		fmt.Println(c.Rank(), "is now", rest.Rank(), "of", rest.Size())
		return rest.Close(ctx)
	})
	if err != nil {
		log.Fatal(err)
	}
	// Unordered output:
	// 0 is now 0 of 2
	// 2 is now 1 of 2
}
