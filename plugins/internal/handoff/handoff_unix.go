//go:build unix

package handoff

import (
	"encoding/binary"
	"fmt"
	"net"
	"os"
	"syscall"
)

// PassesDescriptors says whether a process can give a socket to another here.
const PassesDescriptors = true

// NewReceiver returns a receiver, and the files that the plugin must inherit.
func NewReceiver() (*Receiver, []*os.File, error) {
	channel, far, err := socketPair()
	if err != nil {
		return nil, nil, err
	}
	r := &Receiver{channel: channel, done: make(chan struct{}), awaited: map[uint64]chan arrival{}}
	go r.collect()
	return r, []*os.File{far}, nil
}

// InheritSender returns the sender of a plugin's process.
func InheritSender() (*Sender, error) { return newSender(os.NewFile(3, "host")) }

func newSender(file *os.File) (*Sender, error) {
	conn, err := intoConn(file)
	channel, ok := conn.(*net.UnixConn)
	if !ok {
		return nil, fmt.Errorf("descriptor 3 is not the socket that the host passed: %w", err)
	}
	return &Sender{channel: channel}, nil
}

func intoConn(file *os.File) (net.Conn, error) {
	defer file.Close()
	return net.FileConn(file)
}

func socketPair() (*net.UnixConn, *os.File, error) {
	syscall.ForkLock.RLock()
	fds, err := syscall.Socketpair(syscall.AF_UNIX, syscall.SOCK_STREAM, 0)
	if err == nil {
		syscall.CloseOnExec(fds[0])
		syscall.CloseOnExec(fds[1])
	}
	syscall.ForkLock.RUnlock()
	if err != nil {
		return nil, nil, os.NewSyscallError("socketpair", err)
	}
	for _, fd := range fds {
		_ = syscall.SetsockoptInt(fd, syscall.SOL_SOCKET, syscall.SO_SNDBUF, socketBuffer) // only speed depends on it
	}
	far := os.NewFile(uintptr(fds[1]), "pair")
	near, err := intoConn(os.NewFile(uintptr(fds[0]), "pair"))
	if err != nil {
		far.Close()
		return nil, nil, err
	}
	return near.(*net.UnixConn), far, nil
}

// collect reads messages of a ticket's id and one descriptor.
func (r *Receiver) collect() {
	defer close(r.done)
	id, control := make([]byte, 8), make([]byte, syscall.CmsgSpace(4))
	for {
		n, controlLength, _, _, err := r.channel.ReadMsgUnix(id, control)
		if err != nil || n != len(id) {
			return
		}
		got := unpack(control[:controlLength])
		r.mu.Lock()
		if slot, awaited := r.awaited[binary.LittleEndian.Uint64(id)]; awaited && len(slot) == 0 {
			slot <- got
		} else {
			got.discard()
		}
		r.mu.Unlock()
	}
}

func unpack(control []byte) arrival {
	messages, _ := syscall.ParseSocketControlMessage(control)
	if len(messages) == 1 {
		if fds, _ := syscall.ParseUnixRights(&messages[0]); len(fds) == 1 {
			conn, err := intoConn(os.NewFile(uintptr(fds[0]), "link"))
			return arrival{conn, err}
		}
	}
	// The kernel drops a descriptor for which the receiver has no room.
	return arrival{err: os.NewSyscallError("recvmsg", syscall.EMFILE)}
}

func (s *Sender) sendSocket(id uint64, conn net.Conn) error {
	socket, ok := conn.(syscall.Conn)
	if !ok {
		return fmt.Errorf("the netmod sets HandOver, but its connection, a %T, has no SyscallConn method", conn)
	}
	return s.send(id, socket)
}

func (s *Sender) sendPair(id uint64) (net.Conn, error) {
	near, far, err := socketPair()
	if err != nil {
		return nil, err
	}
	defer far.Close()
	if err := s.send(id, far); err != nil {
		near.Close()
		return nil, err
	}
	return near, nil
}

func (s *Sender) send(id uint64, socket syscall.Conn) error {
	raw, err := socket.SyscallConn()
	if err != nil {
		return err
	}
	var sendErr error
	if err := raw.Control(func(fd uintptr) {
		_, _, sendErr = s.channel.WriteMsgUnix(binary.LittleEndian.AppendUint64(nil, id), syscall.UnixRights(int(fd)), nil)
	}); err != nil {
		return err
	}
	return sendErr
}
