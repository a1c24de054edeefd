package sys

import (
	"errors"
	"io"
	"net"
	"os"
	"sync"
	"sync/atomic"
	"syscall"
	"unsafe"

	"golang.org/x/sys/unix"
)

// Poller wakes the owners of sleeping sockets. The sockets are kept out of Go's
// netpoller, which would wake an idle thread for every packet while a rank is
// already polling for it. Only the poller's own descriptor is in there.
type Poller struct {
	fd      int
	file    *os.File
	stopped chan struct{}

	mu      sync.Mutex
	sockets map[int32]*Socket
}

// NewPoller starts a poller.
func NewPoller() (*Poller, error) {
	fd, err := unix.EpollCreate1(unix.EPOLL_CLOEXEC)
	if err != nil {
		return nil, os.NewSyscallError("epoll_create1", err)
	}
	_ = unix.SetNonblock(fd, true) // makes os.NewFile use the netpoller
	p := &Poller{fd: fd, file: os.NewFile(uintptr(fd), "poller"), stopped: make(chan struct{}), sockets: map[int32]*Socket{}}
	raw, err := p.file.SyscallConn()
	if err != nil {
		return nil, errors.Join(err, p.file.Close())
	}
	go func() {
		defer close(p.stopped)
		events := make([]unix.EpollEvent, 64)
		_ = raw.Read(func(uintptr) bool { // ends when the file is closed
			for p.wakeSome(events) {
			}
			return false
		})
	}()
	return p, nil
}

func (p *Poller) wakeSome(events []unix.EpollEvent) (more bool) {
	n, err := unix.EpollWait(p.fd, events, 0)
	for _, event := range events[:max(n, 0)] {
		p.mu.Lock()
		socket := p.sockets[event.Fd]
		p.mu.Unlock()
		if socket != nil {
			socket.awaited.Store(0)
			socket.ready()
		}
	}
	return n == len(events) || errors.Is(err, unix.EINTR)
}

// Close stops the poller, whose sockets must be closed.
func (p *Poller) Close() {
	p.file.Close()
	<-p.stopped
}

// Socket is a stream socket whose calls never block. One goroutine uses it at a time.
type Socket struct {
	fd      int
	poller  *Poller
	ready   func()
	awaited atomic.Uint32 // the events that the poller is set to report
	vectors [64]unix.Iovec
}

// Take makes a Socket of conn, and closes conn. The poller calls ready after a Sleep.
func (p *Poller) Take(conn net.Conn, ready func()) (*Socket, error) {
	defer conn.Close()
	raw, ok := conn.(syscall.Conn)
	if !ok {
		return nil, errors.New("the netmod sets HandOver, but its connection has no SyscallConn method")
	}
	s := &Socket{poller: p, ready: ready}
	err := control(raw, func(fd int) (err error) {
		s.fd, err = unix.FcntlInt(uintptr(fd), unix.F_DUPFD_CLOEXEC, 0)
		return os.NewSyscallError("dup", err)
	})
	if err != nil {
		return nil, err
	}
	if peer, isTCP := conn.RemoteAddr().(*net.TCPAddr); isTCP && peer.IP.IsLoopback() {
		// Loopback is never congested, and a default that paces, such as BBR, only delays long messages.
		_ = unix.SetsockoptString(s.fd, unix.IPPROTO_TCP, unix.TCP_CONGESTION, "reno")
	}
	if err := unix.EpollCtl(p.fd, unix.EPOLL_CTL_ADD, s.fd, &unix.EpollEvent{Events: unix.EPOLLONESHOT, Fd: int32(s.fd)}); err != nil {
		_ = unix.Close(s.fd)
		return nil, os.NewSyscallError("epoll_ctl", err)
	}
	p.mu.Lock()
	defer p.mu.Unlock()
	p.sockets[int32(s.fd)] = s
	return s, nil
}

func result(n uintptr, errno syscall.Errno) (int, error) {
	switch errno {
	case 0:
		return int(n), nil
	case unix.EAGAIN, unix.EINTR:
		return 0, nil
	}
	return 0, errno
}

// Read returns 0 and no error if nothing has come.
func (s *Socket) Read(to []byte) (int, error) {
	n, _, errno := unix.RawSyscall6(unix.SYS_RECVFROM, uintptr(s.fd),
		uintptr(unsafe.Pointer(&to[0])), uintptr(len(to)), unix.MSG_DONTWAIT, 0, 0)
	if n == 0 && errno == 0 {
		return 0, io.EOF
	}
	return result(n, errno)
}

// Write sends as much of the buffers, none of them empty, as there is room for.
func (s *Socket) Write(buffers [][]byte) (int, error) {
	const flags = unix.MSG_DONTWAIT | unix.MSG_NOSIGNAL
	if len(buffers) == 1 {
		n, _, errno := unix.RawSyscall6(unix.SYS_SENDTO, uintptr(s.fd),
			uintptr(unsafe.Pointer(&buffers[0][0])), uintptr(len(buffers[0])), flags, 0, 0)
		return result(n, errno)
	}
	vectors := s.vectors[:min(len(buffers), len(s.vectors))]
	for i := range vectors {
		vectors[i].Base = &buffers[i][0]
		vectors[i].SetLen(len(buffers[i]))
	}
	message := unix.Msghdr{Iov: &vectors[0]}
	message.SetIovlen(len(vectors))
	n, _, errno := unix.RawSyscall(unix.SYS_SENDMSG, uintptr(s.fd), uintptr(unsafe.Pointer(&message)), flags)
	clear(vectors)
	return result(n, errno)
}

// Sleep asks for one call of ready, when there is something to read or, if wanted, room to write.
func (s *Socket) Sleep(forRoom bool) {
	events := uint32(unix.EPOLLIN | unix.EPOLLONESHOT)
	if forRoom {
		events |= unix.EPOLLOUT
	}
	if s.awaited.Swap(events) != events {
		s.await(events)
	}
}

// Wake takes back a Sleep, so that what comes while the owner polls wakes no thread.
func (s *Socket) Wake() {
	if s.awaited.Swap(0) != 0 {
		s.await(unix.EPOLLONESHOT)
	}
}

func (s *Socket) await(events uint32) {
	event := unix.EpollEvent{Events: events, Fd: int32(s.fd)}
	// Changing a registered descriptor neither fails nor blocks.
	_, _, _ = unix.RawSyscall6(unix.SYS_EPOLL_CTL, uintptr(s.poller.fd), unix.EPOLL_CTL_MOD, uintptr(s.fd), uintptr(unsafe.Pointer(&event)), 0, 0)
}

// Close closes the socket.
func (s *Socket) Close() {
	s.poller.mu.Lock()
	delete(s.poller.sockets, int32(s.fd))
	s.poller.mu.Unlock()
	_ = unix.EpollCtl(s.poller.fd, unix.EPOLL_CTL_DEL, s.fd, nil)
	_ = unix.Close(s.fd)
}
