package comm_test

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"strings"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/troupe/troupe/coll"
	"github.com/troupe/troupe/comm"
	"github.com/troupe/troupe/faults"
	"github.com/troupe/troupe/internal/worldtest"
)

func TestAnObserverSeesEachCallOnce(t *testing.T) {
	var mu sync.Mutex
	var seen [2][]string
	observer := comm.WithObserver(func(call comm.Call) {
		mu.Lock()
		defer mu.Unlock()
		if call.Start.IsZero() || call.End.Before(call.Start) {
			t.Errorf("%s lasted from %v to %v", call.Op, call.Start, call.End)
		}
		line := fmt.Sprint(call.Op, " ", call.Peer, call.Tag, call.Bytes, call.Nonblocking, call.Err != nil, " ", call.Algorithm)
		seen[call.WorldRank] = append(seen[call.WorldRank], strings.TrimSpace(line))
	})
	worldtest.Inproc.Run(t, 2, func(ctx context.Context, c *comm.Comm) error {
		other, short, long := 1-c.Rank(), make([]int64, 2), make([]int64, worldtest.Long)
		worldtest.Is(t, comm.Send(ctx, c, short, other, 1), nil)
		worldtest.Is(t, worldtest.Second(comm.Recv(ctx, c, long, comm.AnySource, comm.AnyTag)), nil)
		sent := comm.Isend(ctx, c, short, other, 2)
		worldtest.Is(t, comm.WaitAll(sent, sent, comm.Irecv(ctx, c, long, other, 2)), nil)
		worldtest.Is(t, worldtest.Second(comm.Sendrecv(ctx, c, long, other, 3, make([]int64, worldtest.Long), other, 3)), nil)
		worldtest.Is(t, comm.WaitAll(comm.Isend(ctx, c, short, 5, 4)), faults.ErrArgument)
		worldtest.Is(t, coll.Bcast(ctx, c, short, 1), nil)
		worldtest.Is(t, comm.WaitAll(coll.Iallreduce(ctx, c, short, short, coll.Sum, coll.Algorithm("ring"))), nil)
		child, err := c.SplitByHost(ctx)
		return errors.Join(err, worldtest.Second(c.Agree(ctx, true)), child.Close(ctx))
	}, observer)
	worldtest.Equal(t, "rank 0's calls", strings.Join(seen[0], "\n"), `Send 1 1 16 false false
Recv 1 1 16 false false
Isend 1 2 16 true false
Irecv 1 2 16 true false
Sendrecv 1 3 327680 false false
Isend 5 4 0 true true
Bcast 1 -1 16 false false direct
Iallreduce -1 -1 16 true false ring
SplitByHost -1 -1 0 false false
Agree -1 -1 0 false false
Close -1 -1 0 false false`)
	worldtest.Equal(t, "the number of rank 1's calls", len(seen[1]), len(seen[0]))
}

// logLines passes on each line of a log.
func TestAnObserverSeesTheContextAndTheKey(t *testing.T) {
	type label struct{}
	var seen []string
	c := worldtest.Inproc.New(t, 1, comm.WithObserver(func(call comm.Call) {
		seen = append(seen, fmt.Sprintf("%s %v %s", call.Op, call.Context.Value(label{}), call.Key))
	}))[0]
	ctx := context.WithValue(t.Context(), label{}, "mine")
	worldtest.Is(t, errors.Join(
		comm.WaitAll(comm.Isend(ctx, c, []int{1}, 0, 0)), worldtest.Second(comm.Recv(ctx, c, []int{0}, 0, 0)),
		comm.SendValue(ctx, c, 1, 0, 0), coll.Barrier(ctx, c, coll.Key("rows")), comm.WaitAll(coll.Ibarrier(ctx, c, coll.Key(-7))),
		worldtest.Second(coll.BcastValue(ctx, c, 1, 0, coll.Key(uint64(1<<63)))), worldtest.Second(c.Agree(ctx, true)),
	), nil)
	c.Revoke()
	worldtest.Equal(t, "the calls", seen, []string{
		"Isend mine ", "Recv mine ", "SendValue mine ", "Barrier mine rows", "Ibarrier mine -7",
		"BcastValue mine 9223372036854775808", "Agree mine ", "Revoke <nil> ",
	})
}

func TestAReceiveThatWaitsForWorkIsNoSlowCall(t *testing.T) {
	for _, test := range []struct {
		from          int
		set, stray    bool
		wantedReports int
	}{{comm.AnySource, false, false, 0}, {comm.AnySource, true, false, 0}, {1, false, false, 0}, {1, true, false, 1}, {comm.AnySource, false, true, 1}} {
		synctest.Test(t, func(t *testing.T) {
			lines := make(logLines, 100)
			opts := []comm.Option{comm.WithLogger(slog.New(slog.NewTextHandler(lines, nil)))}
			if test.set {
				opts = append(opts, comm.WithVar("slow_call", "5s"))
			}
			ranks := worldtest.Inproc.New(t, 2, opts...)
			ctx, cancel := context.WithTimeout(t.Context(), time.Hour)
			defer cancel()
			if test.stray {
				worldtest.Is(t, comm.Send[int](ctx, ranks[1], nil, 0, 8), nil)
			}
			worldtest.Is(t, worldtest.Second(comm.Recv[int](ctx, ranks[0], nil, test.from, 7)), context.DeadlineExceeded)
			worldtest.Equal(t, fmt.Sprintf("the reports with %+v", test), len(lines), test.wantedReports)
		})
	}
}

type logLines chan string

func (l logLines) Write(line []byte) (int, error) {
	l <- string(line)
	return len(line), nil
}

func TestASlowCallIsLoggedOnceAndListedAsPending(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		lines := make(logLines, 100)
		ctx := worldtest.Context(t)
		ranks := worldtest.Inproc.New(t, 3, comm.WithVar("slow_call", "5s"), comm.WithLogger(slog.New(slog.NewTextHandler(lines, nil))))
		var calls sync.WaitGroup
		calls.Go(func() { worldtest.Is(t, worldtest.Second(comm.Recv[int](ctx, ranks[0], nil, 2, 7)), nil) })
		time.Sleep(time.Second)
		calls.Go(func() { worldtest.Is(t, coll.Bcast(ctx, ranks[0], []int{0}, 1), nil) })
		time.Sleep(3 * time.Second)
		worldtest.Equal(t, "lines logged early", len(lines), 0)
		worldtest.Equal(t, "Pending", ranks[0].Pending(), []comm.Pending{
			{Op: "Recv", Comm: "world", Tag: 7, Awaits: []int{2}, Waited: 4 * time.Second},
			{Op: "Bcast", Comm: "world", Tag: -1, Awaits: []int{1}, Waited: 3 * time.Second},
		})
		time.Sleep(30 * time.Second)
		worldtest.Is(t, errors.Join(comm.Send[int](ctx, ranks[2], nil, 0, 7), coll.Bcast(ctx, ranks[1], []int{0}, 1)), nil)
		calls.Wait()
		worldtest.Equal(t, "Pending afterwards", ranks[0].Pending(), nil)
		if len(lines) != 2 {
			t.Fatalf("%d lines were logged, want one for each call", len(lines))
		}
		for _, want := range []string{"op=Recv communicator=world rank=0 tag=7 awaits=[2]", "op=Bcast communicator=world rank=0 tag=-1 awaits=[1]"} {
			if line := <-lines; !strings.Contains(line, want) {
				t.Errorf("the log has %q, want %q", line, want)
			}
		}
	})
}

func TestCountsHaveBoundedRows(t *testing.T) {
	for rows, want := range map[string][]comm.MessageCount{
		"0": nil,
		"2": {
			{Peer: comm.AnySource, Tag: comm.AnyTag, Sent: 2, Received: 2, SentBytes: 16, ReceivedBytes: 16},
			{Tag: 1, Sent: 2, Received: 2, SentBytes: 16, ReceivedBytes: 16},
			{Tag: 2, Sent: 1, Received: 1, SentBytes: 8, ReceivedBytes: 8},
		},
	} {
		worldtest.Inproc.Run(t, 1, func(ctx context.Context, c *comm.Comm) error {
			for _, tag := range []int{1, 2, 3, 1, 4} {
				worldtest.Is(t, worldtest.Second(comm.Sendrecv(ctx, c, make([]int64, 5), comm.AnySource, comm.AnyTag, []int64{1}, 0, tag)), nil)
			}
			err := errors.Join(coll.Barrier(ctx, c), comm.WaitAll(coll.Ibarrier(ctx, c, coll.Key(1))), worldtest.Second(c.Dup(ctx)))
			worldtest.Equal(t, "Counts", c.Counts(), comm.Counts{Collectives: 2, Messages: want})
			return err
		}, comm.WithVar("count_messages", rows))
	}
}
