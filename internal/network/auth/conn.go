package auth

import (
	"crypto/tls"
	"io"
	"net"
)

// Conn is an encrypted connection that has passed the handshake.
type Conn struct {
	*tls.Conn
	beneath *carrier
}

// NetConn returns the connection that the handshake was given.
func (c *Conn) NetConn() net.Conn { return c.beneath.Conn }

// Close closes the connection without TLS's closing alert, whose write could
// block for seconds. Every protocol above has frames, and so sees a cut.
func (c *Conn) Close() error { return c.beneath.Close() }

// Divert makes the session read and write its records through another object,
// which has taken NetConn over. No Read or Write may be under way.
//
// The session passes one whole record to each call of Write. Any error from that
// is permanent. So is an error from Read, unless it is a temporary [net.Error].
func (c *Conn) Divert(records io.ReadWriter) { c.beneath.records = records }

// carrier is what a TLS session takes for its connection. It sends and reads the hellos
// along with the session's first messages, so that encrypting adds no round trip.
type carrier struct {
	net.Conn
	records io.ReadWriter // Conn, until Divert

	// Both are used up during the handshake, which one goroutine runs.
	unsent    []byte       // goes ahead of the first write
	readFirst func() error // runs ahead of the first read, if set
}

func newCarrier(conn net.Conn, own *hello, readFirst func() error) *carrier {
	return &carrier{Conn: conn, records: conn, unsent: own[:], readFirst: readFirst}
}

func (c *carrier) Read(to []byte) (int, error) {
	if first := c.readFirst; first != nil {
		c.readFirst = nil
		if err := first(); err != nil {
			return 0, err
		}
	}
	return c.records.Read(to)
}

func (c *carrier) Write(record []byte) (int, error) {
	if c.unsent == nil {
		return c.records.Write(record)
	}
	ahead := len(c.unsent)
	n, err := c.records.Write(append(c.unsent[:ahead:ahead], record...))
	c.unsent = nil
	return max(n-ahead, 0), err
}
