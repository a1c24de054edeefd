package jobdir

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net"
	"os"
	"path/filepath"
	"runtime"
	"slices"
	"strconv"
	"strings"
	"sync"
	"time"

	"github.com/troupe/troupe/internal/status"
	"github.com/troupe/troupe/internal/sys"
)

const (
	joiningPrefix = "joining."
	// A socket's name says whose it is, since a frozen process can't.
	socketName = "s.%s.%d.%d.%d"
	// worldLetters of a job's random id tell apart the worlds of one launch, and keep the name short.
	worldLetters = 8
	// longestAddress fits a Unix socket's address on every system.
	longestAddress = 103
	acceptPause    = 100 * time.Millisecond
)

var errGone = errors.New("the process has ended")

// MarkJoining shows that this process waits for the others, until unmark is called.
func (p *Place) MarkJoining() (unmark func()) {
	path := filepath.Join(p.dir, joiningPrefix+p.index)
	_ = os.WriteFile(path, nil, 0o600) // Serve reports a directory that is out of reach
	return func() { _ = os.Remove(path) }
}

// Serve answers troupe status for some ranks of a world, until stop is called.
func (p *Place) Serve(world string, first, ranks int, snapshot func() status.Snapshot) (stop func(), err error) {
	path := filepath.Join(p.dir, fmt.Sprintf(socketName, world[:min(len(world), worldLetters)], first, ranks, os.Getpid()))
	listener, err := withAddress(path, func(address string) (*net.UnixListener, error) {
		return net.ListenUnix("unix", &net.UnixAddr{Name: address})
	})
	if err != nil {
		return nil, err
	}
	listener.SetUnlinkOnClose(false) // the address may mean another file by then
	var accepting sync.WaitGroup
	accepting.Go(func() {
		for {
			conn, err := listener.Accept()
			if errors.Is(err, net.ErrClosed) {
				return
			}
			if err != nil { // most likely the process is out of descriptors for now
				time.Sleep(acceptPause)
				continue
			}
			go func() {
				defer conn.Close()
				snapshot().Write(conn)
			}()
		}
	})
	return func() {
		_ = os.Remove(path) // the launcher removes whatever is left
		listener.Close()
		accepting.Wait()
	}, nil
}

// withAddress gives use a socket's address. Linux can reach a path that is too long for one through its open directory.
func withAddress[T any](path string, use func(address string) (T, error)) (none T, err error) {
	if len(path) <= longestAddress {
		return use(path)
	}
	if runtime.GOOS != "linux" {
		return none, fmt.Errorf("%s is too long for a socket: shorten TMPDIR", path)
	}
	dir, err := os.Open(filepath.Dir(path))
	if err != nil {
		return none, err
	}
	defer dir.Close()
	return use(fmt.Sprintf("/proc/self/fd/%d/%s", dir.Fd(), filepath.Base(path)))
}

// Status is the state of a job.
type Status struct {
	// Worlds has one report, unless the processes have worlds of their own, or none is open.
	Worlds []*status.Report `json:"worlds"`
	// Joining lists the processes that wait for the others in Join.
	Joining []int `json:"joining,omitempty"`
}

type socket struct {
	path, world string
	process     status.Process
}

// Ask asks all the job's processes. See status.Gather for the patience.
func (j *Job) Ask(ctx context.Context, patience time.Duration) (Status, error) {
	sockets, joining, err := j.readDir()
	if err != nil {
		return Status{}, err
	}
	answers := status.Gather(ctx, len(sockets), patience, func(ctx context.Context, i int) (status.Snapshot, error) {
		return ask(ctx, sockets[i].path)
	})
	all := Status{Worlds: []*status.Report{}, Joining: joining}
	var processes []status.Process
	for i, s := range sockets {
		s.process.Answer = answers[i]
		processes = append(processes, s.process)
		if i+1 == len(sockets) || sockets[i+1].world != s.world {
			all.Worlds, processes = append(all.Worlds, status.NewReport(processes)), nil
		}
	}
	slices.SortStableFunc(all.Worlds, func(a, b *status.Report) int { return cmp.Compare(len(b.Ranks), len(a.Ranks)) })
	return all, ctx.Err()
}

// readDir returns the sockets in the order of their names, which keeps those of a world together.
func (j *Job) readDir() (sockets []socket, joining []int, err error) {
	entries, err := os.ReadDir(j.Dir)
	for _, entry := range entries {
		s := socket{path: filepath.Join(j.Dir, entry.Name())}
		spaced := strings.NewReplacer(".", " ")
		_, notSocket := fmt.Sscanf(spaced.Replace(entry.Name()), spaced.Replace(socketName), &s.world, &s.process.First, &s.process.Ranks, &s.process.PID)
		index, notMark := strconv.Atoi(strings.TrimPrefix(entry.Name(), joiningPrefix))
		if notSocket == nil && s.process.First >= 0 {
			sockets = append(sockets, s)
		} else if notMark == nil {
			joining = append(joining, index)
		}
	}
	slices.Sort(joining)
	return sockets, joining, err
}

func ask(ctx context.Context, path string) (status.Snapshot, error) {
	conn, err := withAddress(path, func(address string) (net.Conn, error) {
		return new(net.Dialer).DialContext(ctx, "unix", address)
	})
	if errors.Is(err, sys.ErrConnectionRefused) || errors.Is(err, os.ErrNotExist) {
		return status.Snapshot{}, errGone
	}
	if err != nil {
		return status.Snapshot{}, err
	}
	return status.Read(ctx, conn)
}
