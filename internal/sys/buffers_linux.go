package sys

import (
	"math"
	"net"
	"sync"
	"syscall"

	"golang.org/x/sys/unix"
)

// wideBytes is what a widened socket is to hold each way, if the system allows:
// the traffic of 20 ms at a little over 3 Gbit/s. It is a limit, and takes memory only while it is used.
const wideBytes = 8 << 20

// Widen lets the kernel hold more of the socket's bytes in both directions, so that it
// has work for as long as the owner is kept from running. The kernel's own tuning
// allows for the network's round trip only. It stays in force, and no buffer shrinks.
func (s *Socket) Widen() { widen(s.fd) }

// Widen is Socket.Widen for a connection of the net package. It leaves any other as it is.
func Widen(conn net.Conn) {
	if raw, ok := conn.(syscall.Conn); ok {
		_ = control(raw, func(fd int) error { // a closed connection needs no buffers
			widen(fd)
			return nil
		})
	}
}

// widen ignores errors, since a socket that refuses an option works as it did.
func widen(fd int) {
	// TCP grows the receive buffer to fit a low-water mark, and keeps it so. Unlike
	// SO_RCVBUF, that is not limited by net.core.rmem_max, and doesn't end the tuning.
	_ = unix.SetsockoptInt(fd, unix.SOL_SOCKET, unix.SO_RCVLOWAT, wideBytes)
	_ = unix.SetsockoptInt(fd, unix.SOL_SOCKET, unix.SO_RCVLOWAT, 1)

	// SO_SNDBUF ends the tuning, so it is set only where SO_BUF_LOCK can start that again: from Linux 5.14.
	locks, lockErr := unix.GetsockoptInt(fd, unix.SOL_SOCKET, unix.SO_BUF_LOCK)
	present, err := unix.GetsockoptInt(fd, unix.SOL_SOCKET, unix.SO_SNDBUF)
	if wanted := min(wideBytes, largestSendBuffer()); lockErr == nil && err == nil && wanted > present {
		_ = unix.SetsockoptInt(fd, unix.SOL_SOCKET, unix.SO_SNDBUF, wanted/2) // the kernel doubles it
		_ = unix.SetsockoptInt(fd, unix.SOL_SOCKET, unix.SO_BUF_LOCK, locks)
	}
}

// largestSendBuffer is the most that SO_SNDBUF can give, or 0 if that is unknown. It asks
// with a socket of its own, since the kernel's tuning may have given a connection more.
var largestSendBuffer = sync.OnceValue(func() int {
	fd, err := unix.Socket(unix.AF_UNIX, unix.SOCK_STREAM|unix.SOCK_CLOEXEC, 0)
	if err != nil {
		return 0
	}
	defer unix.Close(fd)
	_ = unix.SetsockoptInt(fd, unix.SOL_SOCKET, unix.SO_SNDBUF, math.MaxInt32/2)
	largest, _ := unix.GetsockoptInt(fd, unix.SOL_SOCKET, unix.SO_SNDBUF)
	return largest
})
