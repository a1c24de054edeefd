// Package rendezvous is how processes find each other. It turns separately
// started ones into a [Job]: it finds out which launcher started this process,
// checks that all can work together, and carries one card from each to all.
// Jobs that are running meet at a [Port].
package rendezvous

import (
	"cmp"
	"context"
	"crypto/rand"
	"fmt"
	"log/slog"
	"net/netip"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"github.com/troupe/troupe/faults"
	"github.com/troupe/troupe/internal/network"
	"github.com/troupe/troupe/internal/network/auth"
	"github.com/troupe/troupe/internal/vars"
	"github.com/troupe/troupe/plugins/netmod"
)

const (
	// DefaultTimeout applies where a Config sets none.
	DefaultTimeout = time.Minute
	// MaxSize is the most processes in a job.
	MaxSize = 1 << 16
	// MaxCard is the most bytes that a process can give to Exchange.
	MaxCard = 1 << 20

	// lastWords is how long a process that gives up waits to hear who was missing.
	lastWords = time.Second
)

var loopback = netip.AddrFrom4([4]byte{127, 0, 0, 1})

// Config is what a process brings to the start.
type Config struct {
	Environ   []string      // in the form of os.Environ; nil is an empty environment
	IP        netip.Addr    // if valid, becomes Job.IP
	Ports     netmod.Ports  // for a rendezvous whose port nobody has named
	Timeout   time.Duration // for Start, and again for Exchange
	TLS       *auth.TLS     // nil is encrypt=off
	MustAgree []vars.Assignment
	Logger    *slog.Logger  // nil is silent
	Stack     network.Stack // nil is the system's
}

// Job is one process's view of a job that has started.
type Job struct {
	ID          string     // the same in every process, and new at every start
	Index, Size int        // of processes
	Secret      []byte     // never empty; may outlive the job, so derive keys from it and ID
	IP          netip.Addr // to advertise: loopback unless the job spans hosts
	Host        string     // see network.Stack

	timeout   time.Duration
	session   session // nil in a job of one
	exchanged atomic.Bool
	closeOnce sync.Once
	deaths    deaths
	unmark    func() // see markJoined; nil in a job of one
}

// session is the way to the other processes: PMI or a rendezvous.
type session interface {
	exchange(ctx context.Context, card []byte) ([][]byte, error)
	close() error // ends a pending exchange
}

// Start joins the job that launched this process, and returns once every
// process has arrived. With no launcher, or as the child of a process
// that is in a job, the job is this process alone.
//
// If some never arrive, the error names them and wraps faults.ErrProcFailed,
// and after a time-out context.DeadlineExceeded too. Processes that can't work
// together all get faults.ErrMismatch. A process may start one job after
// another, except under PMI_FD, which serves only one.
func Start(ctx context.Context, config Config) (*Job, error) {
	config.Stack = network.OrSystem(config.Stack)
	if err := ctx.Err(); err != nil {
		return nil, err
	}
	env := parseEnvironment(config.Environ)
	seat, err := detect(env, config.Ports)
	if err != nil {
		return nil, err
	}
	if seat.size == 1 {
		return Alone(config), nil
	}
	config.Logger = cmp.Or(config.Logger, slog.New(slog.DiscardHandler))
	job := &Job{Index: seat.index, Size: seat.size, Host: config.Stack.Host(), timeout: cmp.Or(config.Timeout, DefaultTimeout)}
	ctx, cancel := context.WithTimeout(ctx, job.timeout)
	defer cancel()
	job.unmark = seat.markJoined(env)
	if seat.hasPMI() {
		err = job.startPMI(ctx, config, seat)
	} else {
		err = job.startAtRendezvous(ctx, config, seat)
	}
	if err != nil {
		job.Close()
		return nil, err
	}
	config.Logger.Debug("job started", "job", job, "launcher", seat.launcher)
	return job, nil
}

// Alone returns a job of this process only, whatever launched it.
func Alone(config Config) *Job {
	return &Job{ID: newID(), Size: 1, Secret: newSecret(), IP: cmp.Or(config.IP, loopback), Host: network.OrSystem(config.Stack).Host()}
}

func newID() string     { return strings.ToLower(rand.Text()) }
func newSecret() []byte { return []byte(rand.Text()) }

// Exchange gives this process's card to all, and returns everyone's, by index.
// Each process calls it once.
func (j *Job) Exchange(ctx context.Context, card []byte) ([][]byte, error) {
	switch {
	case len(card) > MaxCard:
		return nil, fmt.Errorf("%w: a card of %d bytes is over the limit of %d", faults.ErrArgument, len(card), MaxCard)
	case j.exchanged.Swap(true):
		return nil, fmt.Errorf("%w: the job has already exchanged its cards, or is closed", faults.ErrClosed)
	case j.session == nil:
		return [][]byte{card}, nil
	}
	ctx, cancel := context.WithTimeout(ctx, j.timeout)
	defer cancel()
	return j.session.exchange(ctx, card)
}

// Watch has dead called once for each process that `troupe run` sees end
// abnormally, including those that already have. Other launchers don't tell.
// dead must not call Watch or Close, and is not called after Close returns.
func (j *Job) Watch(dead func(index int)) { j.deaths.watch(dead) }

// Close leaves the job. Before Exchange, it makes the others' Exchange fail.
func (j *Job) Close() (err error) {
	j.closeOnce.Do(func() {
		j.exchanged.Store(true)
		if j.session != nil {
			err = j.session.close()
		}
		if j.unmark != nil {
			j.unmark()
		}
	})
	return err
}

// Format keeps the secret out of anything printed.
func (j *Job) Format(f fmt.State, _ rune) {
	fmt.Fprintf(f, "job %s, process %d of %d, at %v", j.ID, j.Index, j.Size, j.IP)
}

// LogValue keeps the secret out of logs.
func (j *Job) LogValue() slog.Value { return slog.StringValue(fmt.Sprint(j)) }

// deaths holds the launcher's reports until someone watches.
type deaths struct {
	mu      sync.Mutex
	watcher func(index int)
	untold  []int
}

func (d *deaths) watch(watcher func(index int)) {
	d.mu.Lock()
	defer d.mu.Unlock()
	d.watcher = watcher
	for _, index := range d.untold {
		watcher(index)
	}
	d.untold = nil
}

func (d *deaths) report(index int) {
	d.mu.Lock()
	defer d.mu.Unlock()
	if d.watcher == nil {
		d.untold = append(d.untold, index)
		return
	}
	d.watcher(index)
}
