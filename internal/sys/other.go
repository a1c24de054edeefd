//go:build !linux

package sys

import (
	"errors"
	"net"
	"os"
	"runtime"
)

// Supported reports whether this package works on this system.
const Supported = false

// These let the links compile. They are not reached, since Supported is false.
type (
	Descriptor int
	Poller     struct{}
	Socket     struct{}
)

func CreateMemory(int) (*os.File, error)                      { return nil, errors.ErrUnsupported }
func Map(*os.File, int) ([]byte, error)                       { return nil, errors.ErrUnsupported }
func Unmap([]byte)                                            {}
func ReadProcess(int, []byte, uint64, uint64) (uint64, error) { return 0, errors.ErrUnsupported }
func NewBell() (*os.File, error)                              { return nil, errors.ErrUnsupported }
func (Descriptor) Ring()                                      {}
func (Descriptor) Close()                                     {}
func (Descriptor) File() *os.File                             { return nil }
func SendFile(*net.UnixConn, *os.File) error                  { return errors.ErrUnsupported }
func ReceiveFile(*net.UnixConn) (Descriptor, error)           { return 0, errors.ErrUnsupported }
func PeerProcess(*net.UnixConn) int                           { return 0 }
func NewPoller() (*Poller, error)                             { return nil, errors.ErrUnsupported }
func (*Poller) Close()                                        {}
func (*Poller) Take(net.Conn, func()) (*Socket, error)        { return nil, errors.ErrUnsupported }
func (*Socket) Read([]byte) (int, error)                      { return 0, errors.ErrUnsupported }
func (*Socket) Write([][]byte) (int, error)                   { return 0, errors.ErrUnsupported }
func (*Socket) Sleep(bool)                                    {}
func (*Socket) Wake()                                         {}
func (*Socket) Widen()                                        {}
func (*Socket) Close()                                        {}

// Yield lets another goroutine have this CPU.
func Yield() { runtime.Gosched() }

// CPUs lists the CPUs that this process may run on.
func CPUs() []int {
	cpus := make([]int, runtime.NumCPU())
	for i := range cpus {
		cpus[i] = i
	}
	return cpus
}

// Widen does nothing.
func Widen(net.Conn) {}

// Spread does nothing.
func Spread() {}

// Unfiltered reports that there is no seccomp filter.
func Unfiltered() bool { return true }

// Quotas knows of none.
func Quotas() []Quota { return nil }
