package sys

import (
	"bytes"
	"encoding/binary"
	"errors"
	"io"
	"math/rand/v2"
	"net"
	"os"
	"path/filepath"
	"runtime"
	"slices"
	"sync/atomic"
	"testing"
	"unsafe"

	"go.uber.org/goleak"
	"golang.org/x/sys/unix"
)

func TestMain(m *testing.M) { goleak.VerifyTestMain(m) }

func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}

func connected(t *testing.T) (near, far *net.UnixConn) {
	address := &net.UnixAddr{Net: "unix", Name: filepath.Join(t.TempDir(), "s")}
	listener := must(net.ListenUnix("unix", address))
	defer listener.Close()
	near, far = must(net.DialUnix("unix", nil, address)), must(listener.AcceptUnix())
	t.Cleanup(func() { near.Close(); far.Close() })
	return near, far
}

func passed(t *testing.T, file *os.File) Descriptor {
	near, far := connected(t)
	if err := SendFile(near, file); err != nil {
		t.Fatal(err)
	}
	descriptor := must(ReceiveFile(far))
	if must(unix.FcntlInt(uintptr(descriptor), unix.F_GETFD, 0))&unix.FD_CLOEXEC == 0 {
		t.Error("child processes would inherit the descriptor")
	}
	return descriptor
}

func randomBytes(n int) []byte {
	data := make([]byte, n)
	must(rand.NewChaCha8([32]byte{}).Read(data))
	return data
}

func TestMemoryIsSharedAndCannotShrink(t *testing.T) {
	const size = 5000
	ours := must(CreateMemory(size))
	defer ours.Close()
	theirs := passed(t, ours).File()
	defer theirs.Close()
	written, read := must(Map(ours, size)), must(Map(theirs, size))
	defer Unmap(written)
	defer Unmap(read)
	written[size-1] = 7
	if !bytes.Equal(read, append(make([]byte, size-1), 7)) {
		t.Error("the other mapping differs")
	}
	if _, err := Map(theirs, size+1); err == nil {
		t.Error("it mapped more than there is")
	}
	if theirs.Truncate(1) == nil {
		t.Error("it shrank under its mappings")
	}
}

func TestABellCountsRings(t *testing.T) {
	bell := must(NewBell())
	rope := passed(t, bell)
	defer rope.Close()
	rope.Ring()
	rope.Ring()
	count := make([]byte, 8)
	if must(bell.Read(count)); binary.NativeEndian.Uint64(count) != 2 {
		t.Errorf("read %x", count)
	}
	go bell.Close()
	if _, err := bell.Read(count); !errors.Is(err, os.ErrClosed) {
		t.Errorf("a read of a closed bell ended with %v", err)
	}
}

func TestReceiveFileSaysWhenNoneCame(t *testing.T) {
	near, far := connected(t)
	must(near.Write([]byte{0}))
	near.Close()
	for range 2 { // the byte, and then the end
		if descriptor, err := ReceiveFile(far); err == nil {
			t.Errorf("got descriptor %d", descriptor)
		}
	}
}

var guard atomic.Uint64 // not on a stack, which may move

func TestReadProcess(t *testing.T) {
	near, _ := connected(t)
	pid := PeerProcess(near)
	if pid != os.Getpid() {
		t.Fatalf("the peer is process %d", pid)
	}
	guard.Store(42)
	from := randomBytes(5 << 20)
	address := uint64(uintptr(unsafe.Pointer(&from[0])))
	for _, length := range []int{0, 1, 2 << 20, 2<<20 + 1, len(from)} {
		to := make([]byte, length)
		word, err := ReadProcess(pid, to, address, AddressOf(&guard))
		if (errors.Is(err, unix.EPERM) || errors.Is(err, unix.ENOSYS)) && os.Getenv("CI") != "true" {
			t.Skip("this sandbox forbids process_vm_readv")
		}
		if err != nil || word != 42 || !bytes.Equal(to, from[:length]) {
			t.Errorf("%d bytes: guard %d, %v", length, word, err)
		}
	}
	for _, unmapped := range [][2]uint64{{0, AddressOf(&guard)}, {address, 0}} {
		if _, err := ReadProcess(pid, make([]byte, 8), unmapped[0], unmapped[1]); err == nil {
			t.Errorf("it read %x", unmapped)
		}
	}
	runtime.KeepAlive(from)
}

// sleeper is a socket whose user sleeps whenever it can, so that a lost wake-up hangs the test.
type sleeper struct {
	*Socket
	woken chan struct{}
}

func sleepers(t *testing.T) (pair [2]sleeper) {
	poller := must(NewPoller())
	t.Cleanup(poller.Close)
	near, far := connected(t)
	for i, conn := range []net.Conn{near, far} {
		woken := make(chan struct{}, 1)
		pair[i] = sleeper{must(poller.Take(conn, func() {
			select {
			case woken <- struct{}{}:
			default:
			}
		})), woken}
	}
	return pair
}

func TestSocketsCarryAStreamAndLoseNoWakeUp(t *testing.T) {
	pair, sent := sleepers(t), randomBytes(4<<20)
	writer, reader := pair[0], pair[1]
	defer reader.Close()
	go func() {
		defer writer.Close()
		random := rand.New(rand.NewPCG(1, 1))
		for rest := sent; len(rest) > 0; {
			some := rest[:min(len(rest), 1+random.IntN(100_000))]
			n := must(writer.Write(slices.Collect(slices.Chunk(some, 1+len(some)>>random.IntN(8)))))
			if rest = rest[n:]; n == 0 {
				writer.Sleep(true)
				<-writer.woken
			}
		}
	}()
	var got []byte
	for buffer := make([]byte, 3000); ; {
		n, err := reader.Read(buffer)
		if errors.Is(err, io.EOF) {
			break
		}
		if got = append(got, buffer[:must(n, err)]...); n == 0 {
			reader.Sleep(false)
			<-reader.woken
		}
	}
	if !bytes.Equal(got, sent) {
		t.Errorf("got %d bytes that differ from the %d sent", len(got), len(sent))
	}
	if _, err := reader.Write([][]byte{{1}}); !errors.Is(err, unix.EPIPE) {
		t.Errorf("a write to a closed peer ended with %v", err)
	}
}

func TestTakeNeedsADescriptor(t *testing.T) {
	poller := must(NewPoller())
	defer poller.Close()
	near, far := net.Pipe()
	if _, err := poller.Take(near, nil); err == nil {
		t.Fatal("it took a pipe")
	}
	if _, err := far.Read(nil); !errors.Is(err, io.EOF) {
		t.Errorf("the pipe was left open: %v", err)
	}
}

func TestARefusalIsRecognized(t *testing.T) {
	listener := must(net.ListenUnix("unix", &net.UnixAddr{Net: "unix", Name: filepath.Join(t.TempDir(), "s")}))
	listener.SetUnlinkOnClose(false)
	listener.Close()
	if _, err := net.Dial("unix", listener.Addr().String()); !errors.Is(err, ErrConnectionRefused) {
		t.Errorf("got %v", err)
	}
}

func TestCPUsAreThoseOfTheRuntime(t *testing.T) {
	if cpus := CPUs(); len(cpus) != runtime.NumCPU() || !slices.IsSorted(cpus) {
		t.Errorf("got %v of %d", cpus, runtime.NumCPU())
	}
}
