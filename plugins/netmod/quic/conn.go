package quic

import (
	"context"
	"errors"
	"io"
	"net"
	"os"
	"sync"
	"sync/atomic"
	"time"

	quicgo "github.com/quic-go/quic-go"
)

const (
	codeDone quicgo.ApplicationErrorCode = iota
	codeRefused
	codeUndelivered
)

const (
	closeWait = 100 * time.Millisecond // for the peer's receipt, in Close
	linger    = 10 * time.Second       // for it in all
)

// conn is a QUIC connection with one two-way stream.
//
// Closing a QUIC connection discards what the peer has not yet read. So each
// side sends a receipt, which is an empty one-way stream, when it will read no
// more, and a side that closes waits for the other's receipt.
type conn struct {
	endpoint *endpoint
	session  *quicgo.Conn
	stream   *quicgo.Stream

	sendReceipt func()
	ended       atomic.Bool // Read has reached the end
	writing     sync.Mutex  // quic-go forbids closing a stream during a write

	mu     sync.Mutex // orders Close with the setting of deadlines
	closed atomic.Bool
}

func newConn(endpoint *endpoint, session *quicgo.Conn, stream *quicgo.Stream) *conn {
	return &conn{endpoint: endpoint, session: session, stream: stream, sendReceipt: sync.OnceFunc(func() {
		if receipt, err := session.OpenUniStream(); err == nil {
			receipt.Close()
		}
	})}
}

func (c *conn) Read(buffer []byte) (int, error) {
	if c.ended.Load() && !c.closed.Load() {
		return 0, io.EOF
	}
	n, err := c.stream.Read(buffer)
	if errors.Is(err, io.EOF) {
		c.ended.Store(true)
		c.sendReceipt()
	}
	return n, c.translate(err)
}

func (c *conn) Write(data []byte) (int, error) {
	c.writing.Lock()
	defer c.writing.Unlock()
	n, err := c.stream.Write(data)
	return n, c.translate(err)
}

// translate keeps a lost link from passing for a deadline or for a local Close, as quic-go's errors do.
func (c *conn) translate(err error) error {
	switch {
	case err == nil:
		return nil
	case c.closed.Load():
		return net.ErrClosed
	case errors.Is(err, io.EOF), errors.Is(err, os.ErrDeadlineExceeded):
		return err
	}
	return errors.New("quic link lost: " + err.Error())
}

// CloseWrite ends the stream in this direction only.
func (c *conn) CloseWrite() error {
	c.writing.Lock()
	defer c.writing.Unlock()
	return c.stream.Close()
}

// Close goes on delivering in the background if the peer is slow to read.
func (c *conn) Close() error {
	c.mu.Lock()
	repeated := c.closed.Swap(true)
	_ = c.stream.SetDeadline(time.Now())
	c.mu.Unlock()
	if repeated {
		return net.ErrClosed
	}
	_ = c.CloseWrite()
	c.stream.CancelRead(0)
	c.sendReceipt()
	done := make(chan struct{})
	go func() {
		defer close(done)
		ctx, cancel := context.WithTimeout(context.Background(), linger)
		defer cancel()
		code := codeDone
		if _, err := c.session.AcceptUniStream(ctx); err != nil {
			code = codeUndelivered
		}
		_ = c.session.CloseWithError(code, "")
		c.endpoint.release()
	}()
	select {
	case <-done:
	case <-time.After(closeWait):
	}
	return nil
}

func (c *conn) LocalAddr() net.Addr  { return c.session.LocalAddr() }
func (c *conn) RemoteAddr() net.Addr { return c.session.RemoteAddr() }

func (c *conn) SetDeadline(t time.Time) error      { return c.set(c.stream.SetDeadline, t) }
func (c *conn) SetReadDeadline(t time.Time) error  { return c.set(c.stream.SetReadDeadline, t) }
func (c *conn) SetWriteDeadline(t time.Time) error { return c.set(c.stream.SetWriteDeadline, t) }

func (c *conn) set(setDeadline func(time.Time) error, t time.Time) error {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.closed.Load() {
		return net.ErrClosed
	}
	return setDeadline(t)
}
