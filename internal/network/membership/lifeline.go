package membership

import (
	"context"
	"errors"
	"io"
	"net"
	"time"

	"github.com/troupe/troupe/internal/network"
	"github.com/troupe/troupe/internal/network/auth"
	"github.com/troupe/troupe/internal/sys"
)

// A lifeline is a connection on which nothing is said, so that the way it ends
// can be trusted. The watcher dials it, and the process that it watches answers
// with one byte. From then on that process drops it only by a reset. A firewall
// can't end it in an orderly way either, so io.EOF comes from a dead process's
// kernel, or from a proxy. The watcher never writes, since a kernel resets a
// connection that has unread data.

// lifelines is a pair's lifelines, one for each watcher. It is under Monitor.mu.
type lifelines struct {
	stopOwn     context.CancelFunc // set while this process wants one to the other
	ownMade     bool               // that one has been made, at least once
	release     context.CancelFunc // drops the one that this process holds for the other
	answered    bool               // that one has been made, at least once
	watchesSelf bool               // the other dials one at the start
}

func (l *lifelines) dropLifelines(both bool) {
	if l.stopOwn != nil {
		l.stopOwn()
		l.stopOwn = nil
	}
	if both && l.release != nil {
		l.release()
	}
}

// AwaitLifelines returns once the death of this process or of a neighbour would be confirmed at once.
func (m *Monitor) AwaitLifelines(ctx context.Context) {
	m.mu.Lock()
	defer m.mu.Unlock()
	// A pair that never gets one is out of touch, which is for the verdict and no reason to fail the start.
	_ = m.await(ctx, func() bool {
		for process := range m.neighbours {
			awaited := process.stopOwn != nil && !process.ownMade ||
				process.watchesSelf && !process.answered && (process.Host != m.self.Host || !m.transport.SharesKernel(m.self))
			if awaited && process.living > 0 {
				return false
			}
		}
		return true
	})
}

func (m *Monitor) wantLifeline(process *Process) {
	if process.stopWatch == nil || process.stopOwn != nil || m.self.living == 0 || m.transport.SharesKernel(process) {
		return
	}
	ctx, cancel := context.WithCancel(m.ctx)
	process.stopOwn = cancel
	m.spawn(func() { m.keepLifeline(ctx, process) })
}

func (m *Monitor) keepLifeline(ctx context.Context, process *Process) {
	pace := network.NewPace(m.config.Stack, m.config.PeerTimeout)
	for endedInOrder := false; ctx.Err() == nil; {
		conn, err := m.dialLifeline(ctx, process, pace)
		switch {
		case err == nil:
			began := time.Now()
			endedInOrder = m.watchLifeline(ctx, conn, process)
			if !endedInOrder {
				pace.Lasted(ctx, time.Since(began))
			} else if !m.config.TrustLifelines {
				m.Suspect(process)
			}
		case endedInOrder && m.config.TrustLifelines && errors.Is(err, sys.ErrConnectionRefused):
			m.confirmDeath(ctx, process)
			return
		default:
			if !endedInOrder {
				pace.Slow()
			}
			pace.Pause(ctx)
		}
	}
}

func (m *Monitor) dialLifeline(ctx context.Context, process *Process, pace *network.Pace) (net.Conn, error) {
	ctx, cancel := pace.Attempt(ctx)
	defer cancel()
	conn, err := m.transport.Call(ctx, process, ForLifeline)
	if err != nil {
		return nil, err
	}
	raw := withoutTLS(conn)
	stop := context.AfterFunc(ctx, func() { raw.Close() })
	_, err = io.ReadFull(conn, make([]byte, 1))
	if !stop() || err != nil {
		raw.Close()
		return nil, errors.Join(err, ctx.Err())
	}
	return raw, nil
}

// watchLifeline waits for a lifeline to end, and reports whether it did so in an orderly way.
func (m *Monitor) watchLifeline(ctx context.Context, conn net.Conn, process *Process) bool {
	m.mu.Lock()
	process.ownMade = true
	m.notify()
	m.mu.Unlock()
	defer conn.Close()
	defer context.AfterFunc(ctx, func() { conn.Close() })()
	_, err := conn.Read(make([]byte, 1))
	return errors.Is(err, io.EOF)
}

// holdLifeline keeps a watcher's lifeline, and reports whether it has taken the connection.
func (m *Monitor) holdLifeline(conn net.Conn, watcher *Process) bool {
	if watcher.living == 0 {
		return false
	}
	if watcher.release != nil {
		watcher.release()
	}
	ctx, cancel := context.WithCancel(m.ctx)
	watcher.release = cancel
	return m.spawn(func() {
		defer cancel()
		raw := withoutTLS(conn)
		defer reset(raw)
		defer context.AfterFunc(ctx, func() { _ = raw.SetDeadline(time.Now()) })()
		_, err := conn.Write([]byte{0})
		m.mu.Lock()
		watcher.answered = true
		m.notify()
		m.mu.Unlock()
		if err == nil {
			_, _ = raw.Read(make([]byte, 1)) // it returns when either end is done
		}
	})
}

// withoutTLS returns the connection beneath, since TLS reads both its own closing alert and a death as io.EOF.
func withoutTLS(conn net.Conn) net.Conn {
	if secure, ok := conn.(*auth.Conn); ok {
		return secure.NetConn()
	}
	return conn
}

func reset(conn net.Conn) {
	_ = conn.(interface{ SetLinger(int) error }).SetLinger(0) // it fails only if the connection is gone already
	conn.Close()
}
