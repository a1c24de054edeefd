package rendezvous

import (
	"context"
	"errors"
	"net"
	"strings"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/troupe/troupe/internal/network"
	"github.com/troupe/troupe/internal/network/auth"
	"github.com/troupe/troupe/internal/sys"
)

// namedStack has addresses that do as they are called.
type namedStack struct {
	network.System
	refusals atomic.Int64
}

func (s *namedStack) Dial(ctx context.Context, addr string) (net.Conn, error) {
	switch addr {
	case "refuses":
		s.refusals.Add(1)
		return nil, sys.ErrConnectionRefused
	case "accepts":
		conn, _ := net.Pipe()
		return conn, nil
	}
	<-ctx.Done()
	return nil, ctx.Err()
}

func TestASilentAddressDelaysNoOther(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		stack, began := new(namedStack), time.Now()
		_, err := dialAny(t.Context(), stack, []string{"silent", "refuses", "accepts", "accepts"})
		if err != nil || time.Since(began) > 0 {
			t.Errorf("got %v after %v", err, time.Since(began))
		}

		ctx, cancel := context.WithTimeout(t.Context(), time.Second)
		defer cancel()
		err = (&guest{stack: stack, host: "rank 0"}).arrive(ctx, []string{"silent", "refuses"}, auth.Guard{}, arrival{})
		if stack.refusals.Load() < 20 || !errors.Is(err, context.DeadlineExceeded) || !strings.Contains(err.Error(), sys.ErrConnectionRefused.Error()) {
			t.Errorf("got %v after %d refusals", err, stack.refusals.Load())
		}
		_, err = dialAny(ctx, stack, []string{"silent", "refuses", "silent"})
		if !errors.Is(err, sys.ErrConnectionRefused) {
			t.Errorf("got %v", err)
		}
	})
}
