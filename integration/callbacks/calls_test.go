package callbacks

import (
	"context"
	"errors"
	"runtime"
	"strings"
	"testing"

	"github.com/troupe/troupe/coll"
	"github.com/troupe/troupe/comm"
	"github.com/troupe/troupe/faults"
	"github.com/troupe/troupe/internal/worldtest"
)

// neverSent is the tag of a receive that stays pending.
const neverSent = 99

// exits are the ways in which a callback can fail to return, by a word of the error that each causes.
var exits = map[string]func(){
	"on purpose": func() { panic("on purpose") },
	"Goexit":     runtime.Goexit,
}

func eachExit(t *testing.T, test func(t *testing.T, path worldtest.Path, word string, exit func())) {
	worldtest.Each(t, func(t *testing.T, path worldtest.Path) {
		for word, exit := range exits {
			t.Run(word, func(t *testing.T) { test(t, path, word, exit) })
		}
	})
}

// callGetters calls all that a callback may.
func callGetters(t *testing.T, c *comm.Comm) {
	c.SetName(c.Name())
	c.SetInfo("seen", "yes")
	worldtest.Equal(t, "the info", c.Info()["seen"], "yes")
	c.SetErrorHandler(nil)
	_, _, _, _, _ = c.Netmod(), c.Pending(), c.Counts(), c.Failed(), c.Group()
	if value, err := c.Vars().Get("credit"); value == "" || err != nil {
		t.Errorf("credit is %q, with the error %v", value, err)
	}
	session := c.Vars().NewSession()
	defer session.Close()
	for _, variable := range c.Vars().PerfVars() {
		worldtest.Is(t, worldtest.Second(c.Vars().Read(variable.Name)), nil)
		handle, err := session.NewHandle(variable.Name)
		worldtest.Is(t, err, nil)
		session.Start()
		worldtest.Is(t, worldtest.Second(handle.Read()), nil)
		handle.Close()
	}
}

// callWaiters calls all that a callback may not. pending is a request of c's that has not ended.
func callWaiters(t *testing.T, c *comm.Comm, pending *comm.Request) {
	ctx, one := context.Background(), []int{1}
	_, _, iprobe := comm.Iprobe(c, 0, 0)
	_, _, recvValue := comm.RecvValue[string](ctx, c, 0, 0)
	_, _, waitAny := comm.WaitAny(pending)
	for name, err := range map[string]error{
		"Send":           comm.Send(ctx, c, one, 0, 0),
		"SendValue":      comm.SendValue(ctx, c, "text", 0, 0),
		"Recv":           worldtest.Second(comm.Recv(ctx, c, one, 0, 0)),
		"RecvValue":      recvValue,
		"Sendrecv":       worldtest.Second(comm.Sendrecv(ctx, c, []int{0}, 0, 0, one, 0, 0)),
		"Isend":          comm.WaitAll(comm.Isend(ctx, c, one, 0, 0)),
		"Irecv":          comm.WaitAll(comm.Irecv(ctx, c, one, 0, 0)),
		"Iprobe":         iprobe,
		"Wait":           worldtest.Second(pending.Wait()),
		"WaitAny":        waitAny,
		"Barrier":        coll.Barrier(ctx, c),
		"Ibarrier":       comm.WaitAll(coll.Ibarrier(ctx, c)),
		"Allgatherv":     worldtest.Second(coll.Allgatherv(ctx, c, one)),
		"AllreduceValue": worldtest.Second(coll.AllreduceValue(ctx, c, 1, coll.Sum)),
		"Dup":            worldtest.Second(c.Dup(ctx)),
		"Split":          worldtest.Second(c.Split(ctx, 0, 0)),
		"Agree":          worldtest.Second(c.Agree(ctx, true)),
		"Shrink":         worldtest.Second(c.Shrink(ctx)),
		"Retry":          worldtest.Second(comm.Retry(ctx, c, func(context.Context, *comm.Comm) error { return nil })),
		"SwapNetmod":     c.SwapNetmod(ctx, "tcp"),
		"Set":            c.Vars().Set("spin", "0"),
		"Close":          c.Close(ctx),
	} {
		if !errors.Is(err, faults.ErrArgument) || !strings.Contains(err.Error(), "only getters") {
			t.Errorf("%s in a callback: got the error %v", name, err)
		}
	}
	select {
	case <-pending.Done():
		t.Error("a pending request is done")
	default:
	}
}

func pendingReceive(ctx context.Context, c *comm.Comm) *comm.Request {
	return comm.Irecv(ctx, c, []int{0}, c.Rank(), neverSent)
}

// reductions are the ways in which an operator comes to run. Each returns the result for a 1 from every rank.
var reductions = map[string]func(context.Context, *comm.Comm, coll.Op[int]) (int, error){
	"blocking": func(ctx context.Context, c *comm.Comm, op coll.Op[int]) (int, error) {
		data := []int{1}
		err := coll.Allreduce(ctx, c, data, data, op)
		return data[0], err
	},
	"keyed": func(ctx context.Context, c *comm.Comm, op coll.Op[int]) (int, error) {
		data := []int{1}
		err := coll.Allreduce(ctx, c, data, data, op, coll.Key("sum"))
		return data[0], err
	},
	"unattended": func(ctx context.Context, c *comm.Comm, op coll.Op[int]) (int, error) {
		data := []int{1}
		request := coll.Iallreduce(ctx, c, data, data, op)
		<-request.Done()
		err := comm.WaitAll(request)
		return data[0], err
	},
	"value": func(ctx context.Context, c *comm.Comm, op coll.Op[int]) (int, error) {
		return coll.AllreduceValue(ctx, c, 1, op)
	},
}
