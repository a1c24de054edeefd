package netmod_test

import (
	"bufio"
	"context"
	"fmt"
	"io"
	"net"
	"os"
	"os/exec"
	"strconv"
	"strings"
	"syscall"
	"testing"
	"time"
	"unsafe"

	"golang.org/x/sys/unix"

	"github.com/troupe/troupe/plugins"
	"github.com/troupe/troupe/plugins/internal/plugintest"
	"github.com/troupe/troupe/plugins/netmod"
	"github.com/troupe/troupe/plugins/netmod/tcp"
)

const linkedIn = "linked-tcp"

func init() { otherRoles["troupe-echo"] = echo }

// BenchmarkRoundTrip bounces a message between two processes, each with a plugin of its own.
func BenchmarkRoundTrip(b *testing.B) {
	for _, size := range []int{8, 1 << 20} {
		for _, name := range []string{linkedIn, "tcp", "unix", "quic"} {
			b.Run(fmt.Sprintf("bytes=%d/netmod=%s", size, name), func(b *testing.B) {
				path := name
				if name != linkedIn {
					path = plugintest.Install(b, "troupe-netmod-"+name)
				}
				n, unload := open(path)
				defer unload()
				peer := exec.Command(plugintest.Install(b, "troupe-echo"), path, strconv.Itoa(size))
				peer.Stderr = os.Stderr
				output := bufio.NewReader(must(peer.StdoutPipe()))
				must(0, peer.Start())
				link := poll(must(n.Dial(b.Context(), config(), strings.TrimSpace(must(output.ReadString('\n'))))))
				message := make([]byte, size)
				for b.Loop() {
					must(0, link.move(unix.SYS_SENDTO, message))
					must(0, link.move(unix.SYS_RECVFROM, message))
				}
				b.ReportMetric(b.Elapsed().Seconds()*1e6/float64(2*b.N), "µs/way")
				unix.Close(link.fd)
				must(0, peer.Wait())
			})
		}
	}
}

func open(path string) (n netmod.Netmod, unload func()) {
	if path == linkedIn {
		return tcp.New(), func() {}
	}
	plugin := must(netmod.Load(context.Background(), path, plugins.Options{}))
	return plugin.Netmod(), plugin.Close
}

func echo() {
	n, unload := open(os.Args[1])
	defer unload()
	listener := must(n.Listen(context.Background(), config()))
	fmt.Println(listener.Addr())
	link := poll(must(listener.Accept()))
	message := make([]byte, must(strconv.Atoi(os.Args[2])))
	for link.move(unix.SYS_RECVFROM, message) == nil {
		must(0, link.move(unix.SYS_SENDTO, message))
	}
}

// polled uses a socket as a rank does: it polls for a while, yielding if a plugin needs the core, then sleeps.
type polled struct {
	fd     int
	yields bool
}

func poll(conn net.Conn) (p polled) {
	defer conn.Close() // which takes the socket out of Go's netpoller
	_, p.yields = conn.(*net.UnixConn)
	must(0, must(conn.(syscall.Conn).SyscallConn()).Control(func(fd uintptr) {
		p.fd = must(unix.FcntlInt(fd, unix.F_DUPFD_CLOEXEC, 0))
	}))
	return p
}

func (p polled) move(call uintptr, data []byte) error {
	const spin = 100 * time.Microsecond
	awaited := int16(unix.POLLIN)
	if call == unix.SYS_SENDTO {
		awaited = unix.POLLOUT
	}
	for progress := time.Now(); len(data) > 0; {
		n, _, errno := unix.RawSyscall6(call,
			uintptr(p.fd), uintptr(unsafe.Pointer(&data[0])), uintptr(len(data)), unix.MSG_DONTWAIT, 0, 0)
		switch {
		case errno == 0 && n == 0:
			return io.EOF
		case errno == 0:
			data, progress = data[n:], time.Now()
		case errno != unix.EAGAIN:
			return errno
		case time.Since(progress) > spin:
			_, _ = unix.Poll([]unix.PollFd{{Fd: int32(p.fd), Events: awaited}}, -1)
		case p.yields:
			_, _, _ = unix.RawSyscall(unix.SYS_SCHED_YIELD, 0, 0, 0)
		}
	}
	return nil
}
