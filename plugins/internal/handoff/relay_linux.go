package handoff

import (
	"net"
	"runtime"
	"sync"
	"syscall"
	"time"
	"unsafe"

	"golang.org/x/sys/unix"
)

// spinTime is how long the relay polls after its last work, yielding its core at each try.
const spinTime = 100 * time.Microsecond

// relay pumps between plain sockets, all on one goroutine with its own epoll.
// Go's netpoller and scheduler wake several threads for each message, and on
// cores where ranks are polling, those wake-ups take most of a message's time.
type relay struct {
	mu    sync.Mutex
	epoll int              // open while there are links
	links map[int32]*route // by both descriptors
}

// route is the two directions of one link.
type route struct {
	outbound, inbound flow
	done              chan struct{}
}

// take closes both connections and relays their sockets, if they are plain ones.
func (r *relay) take(host, peer net.Conn) bool {
	hostFD, ok := duplicate(host)
	if !ok {
		return false
	}
	peerFD, ok := duplicate(peer)
	if !ok || !r.add(hostFD, peerFD) {
		unix.Close(hostFD)
		if ok {
			unix.Close(peerFD)
		}
		return false
	}
	host.Close()
	peer.Close()
	return true
}

func duplicate(conn net.Conn) (fd int, ok bool) {
	switch conn.(type) {
	case *net.TCPConn, *net.UnixConn: // not a wrapper, whose Read and Write must be called
		if raw, err := conn.(syscall.Conn).SyscallConn(); err == nil {
			_ = raw.Control(func(original uintptr) {
				fd, err = unix.FcntlInt(original, unix.F_DUPFD_CLOEXEC, 0)
				ok = err == nil
			})
		}
	}
	return fd, ok
}

func (r *relay) add(host, peer int) bool {
	r.mu.Lock()
	defer r.mu.Unlock()
	first := len(r.links) == 0
	if first {
		epoll, err := unix.EpollCreate1(unix.EPOLL_CLOEXEC)
		if err != nil {
			return false
		}
		r.epoll, r.links = epoll, map[int32]*route{}
	}
	if r.watch(unix.EPOLL_CTL_ADD, host, false) != nil || r.watch(unix.EPOLL_CTL_ADD, peer, false) != nil {
		_ = r.watch(unix.EPOLL_CTL_DEL, host, false)
		if first {
			unix.Close(r.epoll)
		}
		return false
	}
	link := &route{
		outbound: flow{from: host, to: peer, buffer: make([]byte, copyBuffer)},
		inbound:  flow{from: peer, to: host, buffer: make([]byte, copyBuffer)},
		done:     make(chan struct{}),
	}
	r.links[int32(host)], r.links[int32(peer)] = link, link
	if first {
		go r.run(r.epoll)
	}
	return true
}

// watch sets what epoll reports of a socket. It also has it report the present state again.
func (r *relay) watch(operation, fd int, room bool) error {
	event := unix.EpollEvent{Fd: int32(fd), Events: unix.EPOLLIN | unix.EPOLLRDHUP | unix.EPOLLET}
	if room {
		event.Events |= unix.EPOLLOUT
	}
	return unix.EpollCtl(r.epoll, operation, fd, &event)
}

func (r *relay) drain() (done []chan struct{}) {
	r.mu.Lock()
	defer r.mu.Unlock()
	for fd, link := range r.links {
		if host := link.outbound.from; host == int(fd) {
			link.inbound.broken = true
			_ = unix.Shutdown(host, unix.SHUT_RD) // what is buffered can still be read
			_ = r.watch(unix.EPOLL_CTL_MOD, host, true)
			done = append(done, link.done)
		}
	}
	return done
}

func (r *relay) run(epoll int) {
	defer unix.Close(epoll)
	if runtime.GOMAXPROCS(0) == 1 {
		runtime.GOMAXPROCS(2) // this goroutine keeps a P under traffic, and the host's calls need another
	}
	bypass := newBypass()
	defer bypass.close()
	events := make([]unix.EpollEvent, 64)
	for active := true; active; {
		ready := events[:await(epoll, events)]
		r.mu.Lock()
		for _, event := range ready {
			if link := r.links[event.Fd]; link != nil {
				r.serve(link, event, bypass)
			}
		}
		active = len(r.links) > 0
		r.mu.Unlock()
	}
}

// await polls briefly, then sleeps. Only the sleep is made known to Go's scheduler.
func await(epoll int, events []unix.EpollEvent) int {
	for began := time.Now(); time.Since(began) < spinTime; {
		_, _, _ = unix.RawSyscall(unix.SYS_SCHED_YIELD, 0, 0, 0)
		n, _, errno := unix.RawSyscall6(unix.SYS_EPOLL_PWAIT,
			uintptr(epoll), uintptr(unsafe.Pointer(&events[0])), uintptr(len(events)), 0, 0, 0)
		if errno == 0 && n > 0 {
			return int(n)
		}
	}
	n, _ := unix.EpollWait(epoll, events, -1)
	return max(n, 0)
}

func (r *relay) serve(link *route, event unix.EpollEvent, bypass *bypass) {
	reading, writing := &link.outbound, &link.inbound
	if reading.from != int(event.Fd) {
		reading, writing = writing, reading
	}
	if event.Events&(unix.EPOLLRDHUP|unix.EPOLLHUP|unix.EPOLLERR) != 0 {
		reading.hungUp = true
	}
	r.advance(reading, writing, bypass)
	if writing.blocked {
		r.advance(writing, reading, bypass)
	}
	if (reading.ended || reading.broken) && (writing.ended || writing.broken) {
		for _, fd := range []int{reading.from, reading.to} {
			_ = r.watch(unix.EPOLL_CTL_DEL, fd, false)
			delete(r.links, int32(fd))
			unix.Close(fd)
		}
		close(link.done)
	}
}

func (r *relay) advance(f, reverse *flow, bypass *bypass) {
	if f.move(bypass) {
		_ = r.watch(unix.EPOLL_CTL_MOD, f.from, reverse.blocked)
	}
	if blocked := len(f.pending) > 0; blocked != f.blocked {
		f.blocked = blocked
		_ = r.watch(unix.EPOLL_CTL_MOD, f.to, blocked)
	}
}
