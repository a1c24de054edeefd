package sys

import (
	"errors"
	"fmt"
	"io"
	"net"
	"os"
	"syscall"
	"unsafe"

	"golang.org/x/sys/unix"
)

// Supported reports whether this package works on this system.
const Supported = true

// CreateMemory returns zeroed memory that can be shared. It has no name, so
// nothing outlives its users, and its pages are reserved, so touching them
// never raises SIGBUS.
func CreateMemory(bytes int) (*os.File, error) {
	fd, err := unix.MemfdCreate("troupe", unix.MFD_CLOEXEC|unix.MFD_ALLOW_SEALING)
	if err != nil {
		return nil, os.NewSyscallError("memfd_create", err)
	}
	file := os.NewFile(uintptr(fd), "shared memory")
	for err = unix.EINTR; errors.Is(err, unix.EINTR); {
		err = unix.Fallocate(fd, 0, 0, int64(bytes))
	}
	if err == nil {
		_, err = unix.FcntlInt(uintptr(fd), unix.F_ADD_SEALS, unix.F_SEAL_SHRINK)
	}
	if err != nil {
		file.Close()
		return nil, fmt.Errorf("reserving %d bytes: %w", bytes, err)
	}
	return file, nil
}

// Map maps the memory, which must be of this length.
func Map(memory *os.File, bytes int) ([]byte, error) {
	info, err := memory.Stat()
	if err != nil {
		return nil, err
	}
	if info.Size() != int64(bytes) {
		return nil, fmt.Errorf("shared memory has %d bytes, not %d", info.Size(), bytes)
	}
	mapped, err := unix.Mmap(int(memory.Fd()), 0, bytes, unix.PROT_READ|unix.PROT_WRITE, unix.MAP_SHARED)
	return mapped, os.NewSyscallError("mmap", err)
}

// Unmap undoes Map.
func Unmap(memory []byte) { _ = unix.Munmap(memory) } // it fails only for what Map didn't give

// ReadProcess fills to from another process's memory, and then reads the word at guard.
func ReadProcess(pid int, to []byte, address, guard uint64) (word uint64, err error) {
	// A raw call can't be preempted, so each is kept short.
	const piece = 2 << 20
	for {
		n := min(len(to), piece)
		local := [2]unix.Iovec{{Base: unsafe.SliceData(to)}, {Base: (*byte)(unsafe.Pointer(&word))}}
		local[0].SetLen(n)
		local[1].SetLen(8)
		remote := [2]unix.RemoteIovec{{Base: uintptr(address), Len: n}, {Base: uintptr(guard), Len: 8}}
		got, _, errno := unix.RawSyscall6(unix.SYS_PROCESS_VM_READV, uintptr(pid),
			uintptr(unsafe.Pointer(&local)), 2, uintptr(unsafe.Pointer(&remote)), 2, 0)
		switch {
		case errno != 0:
			return 0, errno
		case int(got) != n+8:
			return 0, io.ErrUnexpectedEOF
		case n == len(to):
			return word, nil
		}
		to, address = to[n:], address+uint64(n)
	}
}

// NewBell returns a doorbell. Reading 8 bytes from it waits, in Go's netpoller, for a [Ring].
func NewBell() (*os.File, error) {
	fd, err := unix.Eventfd(0, unix.EFD_CLOEXEC|unix.EFD_NONBLOCK)
	if err != nil {
		return nil, os.NewSyscallError("eventfd", err)
	}
	return os.NewFile(uintptr(fd), "doorbell"), nil
}

// Descriptor is one that Go's netpoller doesn't watch. It would otherwise wake
// a thread of the ringing process at each ring of a peer's doorbell.
type Descriptor int

// Ring rings a doorbell.
func (d Descriptor) Ring() {
	one := uint64(1)
	_, _, _ = unix.RawSyscall(unix.SYS_WRITE, uintptr(d), uintptr(unsafe.Pointer(&one)), 8) // a full bell is ringing anyway
}

// Close closes the descriptor.
func (d Descriptor) Close() { _ = unix.Close(int(d)) }

// File hands the descriptor over to a file.
func (d Descriptor) File() *os.File { return os.NewFile(uintptr(d), "shared memory") }

// SendFile passes a file to the other end, which calls ReceiveFile.
func SendFile(conn *net.UnixConn, file *os.File) error {
	return control(file, func(fd int) error {
		_, _, err := conn.WriteMsgUnix([]byte{0}, unix.UnixRights(fd), nil)
		return err
	})
}

// ReceiveFile takes what SendFile passed.
func ReceiveFile(conn *net.UnixConn) (Descriptor, error) {
	rights := make([]byte, unix.CmsgSpace(4))
	_, n, flags, _, err := conn.ReadMsgUnix(make([]byte, 1), rights)
	if err != nil {
		return 0, err
	}
	if flags&unix.MSG_CTRUNC != 0 {
		return 0, unix.EMFILE
	}
	messages, err := unix.ParseSocketControlMessage(rights[:n])
	if err != nil || len(messages) != 1 {
		return 0, errors.Join(err, errors.New("no descriptor came"))
	}
	fds, err := unix.ParseUnixRights(&messages[0])
	if err != nil {
		return 0, err
	}
	return Descriptor(fds[0]), nil
}

// PeerProcess returns the id of the other end's process, or 0 if it has none in this namespace.
func PeerProcess(conn *net.UnixConn) (pid int) {
	_ = control(conn, func(fd int) error {
		credentials, err := unix.GetsockoptUcred(fd, unix.SOL_SOCKET, unix.SO_PEERCRED)
		if err == nil {
			pid = int(credentials.Pid)
		}
		return err
	})
	return pid
}

func control(conn syscall.Conn, use func(fd int) error) error {
	raw, err := conn.SyscallConn()
	if err != nil {
		return err
	}
	var used error
	err = raw.Control(func(fd uintptr) { used = use(int(fd)) })
	return errors.Join(err, used)
}
