package netmod_test

import (
	"bufio"
	"context"
	"crypto/ed25519"
	"crypto/rand"
	"crypto/tls"
	"crypto/x509"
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

	quicgo "github.com/quic-go/quic-go"
	"golang.org/x/sys/unix"

	"github.com/troupe/troupe/plugins"
	"github.com/troupe/troupe/plugins/internal/plugintest"
	"github.com/troupe/troupe/plugins/netmod"
	"github.com/troupe/troupe/plugins/netmod/tcp"
)

// The links that need no plugin.
const (
	linkedIn = "linked-tcp"
	bareQUIC = "quic-go"
)

func init() { otherRoles["troupe-echo"] = echo }

// BenchmarkRoundTrip bounces a message between two processes, each with a plugin of its own.
func BenchmarkRoundTrip(b *testing.B) {
	for _, size := range []int{8, 1 << 20} {
		for _, name := range []string{linkedIn, "tcp", "unix", "quic", bareQUIC} {
			b.Run(fmt.Sprintf("bytes=%d/netmod=%s", size, name), func(b *testing.B) {
				path := name
				if name != linkedIn && name != bareQUIC {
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
				bounce := func() {
					must(link.Write(message))
					must(io.ReadFull(link, message))
				}
				for range 10 { // while congestion windows open
					bounce()
				}
				for b.Loop() {
					bounce()
				}
				b.ReportMetric(b.Elapsed().Seconds()*1e6/float64(2*b.N), "µs/way")
				link.Close()
				must(0, peer.Wait())
			})
		}
	}
}

func open(path string) (n netmod.Netmod, unload func()) {
	switch path {
	case linkedIn:
		return tcp.New(), func() {}
	case bareQUIC:
		return netmod.Netmod{Listen: listenBare, Dial: dialBare}, func() {}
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
	for {
		if _, err := io.ReadFull(link, message); err != nil {
			return
		}
		must(link.Write(message))
	}
}

// bareStream is one stream of quic-go, with all its defaults: it has the socket to itself, finds
// the path's MTU and uses every core.
type bareStream struct {
	*quicgo.Stream
	*quicgo.Conn
}

func (s bareStream) Close() error { return s.CloseWithError(0, "") }

type bareListener struct{ *quicgo.Listener }

func (l bareListener) Accept() (net.Conn, error) {
	conn := must(l.Listener.Accept(context.Background()))
	return bareStream{must(conn.AcceptStream(context.Background())), conn}, nil
}

func listenBare(context.Context, netmod.Config) (net.Listener, error) {
	public, private, _ := ed25519.GenerateKey(nil)
	certificate := must(x509.CreateCertificate(rand.Reader, &x509.Certificate{}, &x509.Certificate{}, public, private))
	security := &tls.Config{
		Certificates: []tls.Certificate{{Certificate: [][]byte{certificate}, PrivateKey: private}}, NextProtos: []string{bareQUIC},
	}
	return bareListener{must(quicgo.ListenAddr("127.0.0.1:0", security, nil))}, nil
}

func dialBare(ctx context.Context, _ netmod.Config, address string) (net.Conn, error) {
	conn := must(quicgo.DialAddr(ctx, address, &tls.Config{InsecureSkipVerify: true, NextProtos: []string{bareQUIC}}, nil))
	return bareStream{must(conn.OpenStream()), conn}, nil
}

// polled uses a socket as a rank does: it polls for a while, yielding if a plugin needs the core, then sleeps.
type polled struct {
	fd     int
	yields bool
}

// poll takes a connection's socket over, if it has one.
func poll(conn net.Conn) io.ReadWriteCloser {
	socket, ok := conn.(syscall.Conn)
	if !ok {
		return conn
	}
	defer conn.Close() // which takes the socket out of Go's netpoller
	var p polled
	_, p.yields = conn.(*net.UnixConn)
	must(0, must(socket.SyscallConn()).Control(func(fd uintptr) {
		p.fd = must(unix.FcntlInt(fd, unix.F_DUPFD_CLOEXEC, 0))
	}))
	return p
}

func (p polled) Read(data []byte) (int, error)  { return p.move(unix.SYS_RECVFROM, data) }
func (p polled) Write(data []byte) (int, error) { return p.move(unix.SYS_SENDTO, data) }
func (p polled) Close() error                   { return unix.Close(p.fd) }

func (p polled) move(call uintptr, data []byte) (moved int, err error) {
	const spin = 100 * time.Microsecond
	awaited := int16(unix.POLLIN)
	if call == unix.SYS_SENDTO {
		awaited = unix.POLLOUT
	}
	for progress := time.Now(); moved < len(data); {
		n, _, errno := unix.RawSyscall6(call,
			uintptr(p.fd), uintptr(unsafe.Pointer(&data[moved])), uintptr(len(data)-moved), unix.MSG_DONTWAIT, 0, 0)
		switch {
		case errno == 0 && n == 0:
			return moved, io.EOF
		case errno == 0:
			moved, progress = moved+int(n), time.Now()
		case errno != unix.EAGAIN:
			return moved, errno
		case time.Since(progress) > spin:
			_, _ = unix.Poll([]unix.PollFd{{Fd: int32(p.fd), Events: awaited}}, -1)
		case p.yields:
			_, _, _ = unix.RawSyscall(unix.SYS_SCHED_YIELD, 0, 0, 0)
		}
	}
	return moved, nil
}
