package handoff

import (
	"syscall"
	"unsafe"

	"golang.org/x/sys/unix"
)

const (
	// turnLimit bounds one direction's buffers in a row, so that a busy link starves no other.
	turnLimit = 8
	// firstRead is the most that is copied before a flow counts as bulk, and is spliced.
	firstRead = 16 << 10
)

// flow is one direction of a relayed link.
type flow struct {
	from, to int
	buffer   []byte
	pending  []byte // read, and not yet written
	blocked  bool   // epoll is watching for room in to
	hungUp   bool   // epoll has reported the end of from, and won't again
	ended    bool   // from has no more
	broken   bool   // to takes no more; reading goes on, so that two closing ends can't block each other
}

// move forwards until a socket would block, and reports whether it stopped early to let others have a turn.
func (f *flow) move(bypass *bypass) (more bool) {
	for turn := 0; !f.ended && f.flush(); turn++ {
		buffer := f.buffer
		switch {
		case turn == turnLimit:
			return true
		case turn == 0:
			buffer = buffer[:firstRead]
		case bypass.carry(f):
			continue
		}
		switch n, errno := transfer(unix.SYS_RECVFROM, f.from, buffer, 0); {
		case errno == unix.EAGAIN:
			return false
		case errno != 0 || n == 0:
			f.ended = true
			_ = unix.Shutdown(f.to, unix.SHUT_WR)
		default:
			if f.pending = buffer[:n]; n < len(buffer) && !f.hungUp {
				f.flush() // from is empty, and epoll will report whatever comes next
				return false
			}
		}
	}
	return false
}

// flush reports whether nothing is pending any more.
func (f *flow) flush() bool {
	for len(f.pending) > 0 && !f.broken {
		switch n, errno := transfer(unix.SYS_SENDTO, f.to, f.pending, unix.MSG_NOSIGNAL); errno {
		case 0:
			f.pending = f.pending[n:]
		case unix.EAGAIN:
			return false
		default:
			f.broken = true
			_ = unix.Shutdown(f.from, unix.SHUT_RD) // whoever writes on must get an error, not block
		}
	}
	f.pending = nil
	return true
}

func transfer(call uintptr, fd int, data []byte, flags uintptr) (int, syscall.Errno) {
	n, _, errno := unix.RawSyscall6(call,
		uintptr(fd), uintptr(unsafe.Pointer(&data[0])), uintptr(len(data)), flags|unix.MSG_DONTWAIT, 0, 0)
	return int(n), errno
}

// bypass is a pipe through which the kernel passes pages from socket to socket
// without copying them. It is empty between calls, so all flows share it. A nil
// bypass carries nothing.
type bypass struct{ out, in int }

func newBypass() *bypass {
	var ends [2]int
	if unix.Pipe2(ends[:], unix.O_CLOEXEC|unix.O_NONBLOCK) != nil {
		return nil
	}
	_, _ = unix.FcntlInt(uintptr(ends[0]), unix.F_SETPIPE_SZ, copyBuffer) // only speed depends on it
	return &bypass{out: ends[0], in: ends[1]}
}

func (b *bypass) close() {
	if b != nil {
		unix.Close(b.out)
		unix.Close(b.in)
	}
}

// carry reports whether it took anything from the flow's source. What the
// destination doesn't take becomes pending, and errors are left for a plain call to meet.
func (b *bypass) carry(f *flow) bool {
	if b == nil || f.broken {
		return false
	}
	taken := splice(f.from, b.in, len(f.buffer))
	if taken == 0 {
		return false
	}
	if left := taken - splice(b.out, f.to, taken); left > 0 {
		f.pending = f.buffer[:left]
		_, _ = unix.Read(b.out, f.pending) // a pipe gives all that it holds at once
	}
	return true
}

func splice(from, to, most int) int {
	n, _, errno := unix.RawSyscall6(unix.SYS_SPLICE, uintptr(from), 0, uintptr(to), 0, uintptr(most), unix.SPLICE_F_NONBLOCK)
	if errno != 0 {
		return 0
	}
	return int(n)
}
