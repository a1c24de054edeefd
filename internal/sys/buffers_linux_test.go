package sys

import (
	"io"
	"net"
	"testing"
	"time"

	"golang.org/x/sys/unix"
)

func TestWidenGrowsBothBuffersAndDelaysNoByte(t *testing.T) {
	must := func(err error) {
		t.Helper()
		if err != nil {
			t.Fatal(err)
		}
	}
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	must(err)
	defer listener.Close()
	conn, err := net.Dial("tcp", listener.Addr().String())
	must(err)
	defer conn.Close()
	other, err := listener.Accept()
	must(err)
	defer other.Close()
	option := func(name int) (value int, err error) {
		err = control(conn.(*net.TCPConn), func(fd int) (err error) {
			value, err = unix.GetsockoptInt(fd, unix.SOL_SOCKET, name)
			return err
		})
		return value, err
	}
	if _, err := option(unix.SO_BUF_LOCK); err != nil {
		t.Skip("needs Linux 5.14:", err)
	}
	get := func(name int) int {
		value, err := option(name)
		must(err)
		return value
	}
	sending, receiving := get(unix.SO_SNDBUF), get(unix.SO_RCVBUF)

	Widen(conn)
	if got, want := get(unix.SO_SNDBUF), max(sending, min(wideBytes, largestSendBuffer())); got != want {
		t.Errorf("the send buffer went from %d bytes to %d, want %d", sending, got, want)
	}
	if got := get(unix.SO_RCVBUF); got <= receiving {
		t.Errorf("the receive buffer went from %d bytes to %d", receiving, got)
	}
	if get(unix.SO_BUF_LOCK) != 0 {
		t.Error("the kernel no longer tunes the buffers")
	}
	must(conn.SetReadDeadline(time.Now().Add(time.Minute)))
	_, err = other.Write([]byte{1})
	must(err)
	_, err = io.ReadFull(conn, make([]byte, 1))
	must(err)
	if mark := get(unix.SO_RCVLOWAT); mark != 1 {
		t.Errorf("a reader is woken only for %d bytes", mark)
	}
}
