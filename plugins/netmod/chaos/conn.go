package chaos

import (
	"errors"
	"fmt"
	"math"
	"math/rand/v2"
	"net"
	"os"
	"sync"
	"syscall"
	"time"
)

var errReset = fmt.Errorf("chaos: %w", syscall.ECONNRESET)

type conn struct {
	net.Conn
	control *Control
	dialled string

	reading sync.Mutex
	held    []byte // arrived during a partition
	heldErr error

	writing    sync.Mutex
	random     *rand.Rand
	untilReset int64 // bytes

	// Guarded by the control's mutex.
	readDeadline, writeDeadline time.Time
	ended                       error
}

func (c *Control) adopt(plain net.Conn, dialled string) *conn {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.made++
	wrapped := &conn{
		Conn: plain, control: c, dialled: dialled,
		random: rand.New(rand.NewPCG(c.options.Seed, c.made)), untilReset: math.MaxInt64,
	}
	if mean := min(int64(c.options.ResetAfter), math.MaxInt64/2); mean > 0 {
		wrapped.untilReset = 1 + wrapped.random.Int64N(2*mean)
	}
	c.conns[wrapped] = true
	return wrapped
}

// stall waits for a delay and for any partition to end.
func (c *conn) stall(deadline *time.Time, delay time.Duration) error {
	for until := time.Now().Add(delay); ; {
		changed, cut := c.control.isCut(c.dialled)
		c.control.mu.Lock()
		limit, ended := *deadline, c.ended
		c.control.mu.Unlock()
		wait := time.Until(until)
		switch {
		case ended != nil:
			return ended
		case !limit.IsZero() && time.Until(limit) <= 0:
			return os.ErrDeadlineExceeded
		case cut:
			wait = math.MaxInt64
		case wait <= 0:
			return nil
		}
		if !limit.IsZero() {
			wait = min(wait, time.Until(limit))
		}
		select {
		case <-changed:
		case <-time.After(wait):
		}
	}
}

func (c *conn) Read(buffer []byte) (int, error) {
	c.reading.Lock()
	defer c.reading.Unlock()
	if len(c.held) == 0 && c.heldErr == nil {
		n, err := c.Conn.Read(buffer)
		if n == 0 && os.IsTimeout(err) {
			return 0, err
		}
		if stalled := c.stall(&c.readDeadline, 0); stalled != nil {
			c.held, c.heldErr = append(c.held, buffer[:n]...), err
			return 0, stalled
		}
		return n, err
	}
	if err := c.stall(&c.readDeadline, 0); err != nil {
		return 0, err
	}
	n := copy(buffer, c.held)
	if c.held = c.held[n:]; len(c.held) > 0 {
		return n, nil
	}
	err := c.heldErr
	c.heldErr = nil
	return n, err
}

func (c *conn) Write(data []byte) (int, error) {
	c.writing.Lock()
	defer c.writing.Unlock()
	var delay time.Duration
	if longest := c.control.options.MaxDelay; longest > 0 {
		delay = time.Duration(c.random.Int64N(int64(longest)))
	}
	if err := c.stall(&c.writeDeadline, delay); err != nil {
		return 0, err
	}
	n, err := c.Conn.Write(data[:min(int64(len(data)), c.untilReset)])
	if c.untilReset -= int64(n); c.untilReset == 0 {
		c.reset()
		return n, errReset
	}
	return n, err
}

func (c *conn) reset() {
	if c.end(errReset) {
		if socket, ok := c.Conn.(*net.TCPConn); ok {
			_ = socket.SetLinger(0) // a true reset, which also loses what was in flight
		}
		c.Conn.Close()
	}
}

func (c *conn) end(reason error) (first bool) {
	c.control.update(func() {
		if first = c.ended == nil; first {
			c.ended = reason
			delete(c.control.conns, c)
			if errors.Is(reason, errReset) {
				c.control.resets++
			}
		}
	})
	return first
}

func (c *conn) Close() error {
	if c.end(net.ErrClosed) {
		return c.Conn.Close()
	}
	return nil
}

func (c *conn) SetDeadline(t time.Time) error {
	c.control.update(func() { c.readDeadline, c.writeDeadline = t, t })
	return c.Conn.SetDeadline(t)
}

func (c *conn) SetReadDeadline(t time.Time) error {
	c.control.update(func() { c.readDeadline = t })
	return c.Conn.SetReadDeadline(t)
}

func (c *conn) SetWriteDeadline(t time.Time) error {
	c.control.update(func() { c.writeDeadline = t })
	return c.Conn.SetWriteDeadline(t)
}
