package rendezvous

import (
	"context"
	"errors"
	"fmt"
	"net"
	"time"

	"github.com/troupe/troupe/internal/network"
	"github.com/troupe/troupe/internal/sys"
)

// A rendezvous or a port may be at any of several addresses: a link-local one on each of this
// host's links, or either side of a NAT. A wrong one stays silent for seconds, so none waits for another.

const (
	// A pause between dials is an eighth of the time waited so far, within
	// these bounds, so that it never adds much to the start.
	minDialPause = time.Millisecond
	maxDialPause = 250 * time.Millisecond
	// dialTime bounds one attempt, so that a stale name is resolved again.
	dialTime = 5 * time.Second
)

var errUnreachable = errors.New("no connection")

// dialled is the outcome of one dial. Whoever receives it owns the connection.
type dialled struct {
	addr string
	conn net.Conn
	err  error
	// again, if set, is for the receiver to close when the address is to be dialled once more.
	again chan struct{}
}

// keepDialling offers the outcomes of dialling one address, until ctx ends.
func keepDialling(ctx context.Context, stack network.Stack, addr string, outcomes chan<- dialled) {
	for began := time.Now(); ; {
		attempt, cancel := context.WithTimeout(ctx, dialTime)
		conn, err := stack.Dial(attempt, addr)
		cancel()
		if err != nil {
			err = fmt.Errorf("%w: %w", errUnreachable, err)
		}
		again := make(chan struct{})
		select {
		case outcomes <- dialled{addr, conn, err, again}:
		case <-ctx.Done():
			if err == nil {
				conn.Close()
			}
			return
		}
		select {
		case <-again:
		case <-ctx.Done():
			return
		}
		select {
		case <-time.After(min(max(time.Since(began)/8, minDialPause), maxDialPause)):
		case <-ctx.Done():
			return
		}
	}
}

// dialAny dials each address once, and returns the first connection. Of the errors it prefers a refusal, which says the most.
func dialAny(ctx context.Context, stack network.Stack, addrs []string) (conn net.Conn, err error) {
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	outcomes := make(chan dialled)
	for _, addr := range addrs {
		go func() {
			conn, err := stack.Dial(ctx, addr)
			outcomes <- dialled{conn: conn, err: err}
		}()
	}
	for range addrs {
		switch outcome := <-outcomes; {
		case outcome.err == nil && conn == nil:
			conn, err = outcome.conn, nil
			cancel()
		case outcome.err == nil:
			outcome.conn.Close()
		case conn == nil && !errors.Is(err, sys.ErrConnectionRefused):
			err = outcome.err
		}
	}
	return conn, err
}
