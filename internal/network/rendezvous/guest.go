package rendezvous

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net"
	"net/netip"
	"os"
	"strings"
	"sync"
	"time"

	"github.com/troupe/troupe/faults"
	"github.com/troupe/troupe/internal/network"
	"github.com/troupe/troupe/internal/network/auth"
)

// guest is a process's session at a rendezvous.
type guest struct {
	stack      network.Stack
	size       int
	host       string      // who hosts the rendezvous, for errors
	supervised bool        // the connection stays open for reports of deaths
	guessing   bool        // some of the addresses that it tries may be strangers'
	hosted     *Rendezvous // at rank 0

	conn    net.Conn
	reader  sync.WaitGroup
	notices chan notice // closed when the connection ends
	lost    error       // why; set before notices is closed

	reporter reporter
}

func (j *Job) startAtRendezvous(ctx context.Context, config Config, s seat) error {
	where, err := s.findVenue(ctx, config.IP)
	if err != nil {
		return err
	}
	secrets, err := s.secrets(config.Environ)
	if err != nil {
		return err
	}

	g := &guest{stack: config.Stack, size: s.size, host: "rank 0", supervised: s.supervised, guessing: s.ports != nil}
	j.session = g
	guard := guardRendezvous(secrets, s.scope, config.TLS)
	addrs := where.addresses(config.Stack, config.IP)
	if s.supervised {
		// The launcher is on loopback and holds no certificate.
		g.host, guard.TLS = "troupe run", nil
	} else if s.index == 0 {
		listener, addr, err := where.listen(ctx, config.Stack)
		if err != nil {
			return err
		}
		g.hosted, addrs = &Rendezvous{size: g.size, round: newRound(g.size, sealJobSecret(secrets))}, []string{addr}
		g.hosted.serve(listener, guard)
	}

	hello := arrival{Index: s.index, Host: j.Host, PID: os.Getpid(), Terms: newTerms(config, s.size)}
	config.Logger.Debug("waiting for the other processes", "rendezvous", s.addr, "index", s.index, "size", s.size)
	if err := g.arrive(ctx, addrs, guard, hello); err != nil {
		return err
	}
	g.notices = make(chan notice, 2)
	g.reader.Go(func() { g.read(j.deaths.report) })
	n, err := g.await(ctx)
	if errors.Is(err, faults.ErrMismatch) && g.hosted != nil {
		// Stay open, so that the ranks still on their way hear why too.
		select {
		case <-g.hosted.round.full:
		case <-ctx.Done():
		}
	}
	if err != nil {
		return err
	}
	if n.Started == nil {
		return g.errUnexpected()
	}

	j.ID = n.Started.ID
	if j.Secret, err = s.jobSecret(secrets, n.Started.Secret); err != nil {
		return err
	}
	if j.IP = cmp.Or(config.IP, advertised(ipOf(g.conn.LocalAddr()), n.Started)); !j.IP.IsValid() {
		return errNoAddress
	}
	return nil
}

// advertised picks the address to advertise, given the one that reached the rendezvous.
func advertised(local netip.Addr, s *started) netip.Addr {
	switch {
	case local.IsLoopback() && s.SpansHosts:
		// This is the rendezvous's own host, so the way in from outside is known.
		reached, _ := netip.ParseAddr(s.Reached)
		return reached
	case local.IsLoopback() || s.SpansHosts:
		return local
	}
	return loopback
}

// arrive dials the addresses until the rendezvous admits or refuses this process. It knocks on one connection at a time.
func (g *guest) arrive(ctx context.Context, addrs []string, guard auth.Guard, hello arrival) error {
	var diallers sync.WaitGroup
	defer diallers.Wait()
	dialling, stop := context.WithCancel(ctx)
	defer stop()
	outcomes := make(chan dialled)
	for _, addr := range addrs {
		diallers.Go(func() { keepDialling(dialling, g.stack, addr, outcomes) })
	}
	for lastErr := errUnreachable; ; {
		var outcome dialled
		select {
		case outcome = <-outcomes:
		case <-ctx.Done():
			return fmt.Errorf("%w: %s never arrived, or can't be reached at %s (%s): %w",
				faults.ErrProcFailed, g.host, strings.Join(addrs, " or "), lastErr.Error(), ctx.Err())
		}
		answer, err := g.knock(ctx, outcome, guard, hello)
		switch {
		case err == nil && answer.Failure != nil:
			return answer.Failure.err()
		case err == nil && !answer.Admitted:
			return g.errUnexpected()
		case err == nil:
			return nil
		case g.guessing:
		case errors.Is(err, faults.ErrMismatch):
			return fmt.Errorf("the rendezvous at %s: %w", outcome.addr, err)
		case errors.Is(err, auth.ErrRefused):
			return fmt.Errorf("%w: check %s and %s: %w", faults.ErrArgument, envAddr, envSecret, err)
		case g.supervised && errors.Is(err, errUnreachable) && ctx.Err() == nil:
			// A launcher listens before it starts anyone.
			return fmt.Errorf("%w: the troupe run that set %s is gone: %w", faults.ErrProcFailed, envLauncherAddr, err)
		}
		// A refusal says more than a closed port.
		if ctx.Err() == nil && (errors.Is(err, auth.ErrRefused) || !errors.Is(lastErr, auth.ErrRefused)) {
			lastErr = err
		}
		close(outcome.again)
	}
}

// knock makes one attempt. It leaves the connection in g if there was an answer.
func (g *guest) knock(ctx context.Context, outcome dialled, guard auth.Guard, hello arrival) (notice, error) {
	if outcome.err != nil {
		return notice{}, outcome.err
	}
	raw := outcome.conn
	guard.Loopback = auth.IsLoopback(outcome.addr)
	conn, err := guard.Client(ctx, raw)
	if err != nil {
		return notice{}, err
	}
	stop := context.AfterFunc(ctx, func() { raw.Close() })
	var answer notice
	if err = auth.WriteMessage(conn, hello); err == nil {
		answer, err = auth.ReadMessage[notice](conn, maxNoticeBytes(1))
	}
	if !stop() {
		err = ctx.Err()
	}
	if err != nil {
		raw.Close()
		return notice{}, err
	}
	g.conn = conn
	return answer, nil
}

func (g *guest) read(dead func(index int)) {
	defer close(g.notices)
	for {
		var n notice
		if n, g.lost = auth.ReadMessage[notice](g.conn, maxNoticeBytes(g.size)); g.lost != nil {
			return
		}
		for _, index := range n.Dead {
			dead(index)
		}
		if len(n.Dead) > 0 {
			continue
		}
		// There is room for all that is due: the start, then the cards or a failure.
		select {
		case g.notices <- n:
		default:
		}
	}
}

// await returns the next notice. If ctx ends first, it fails the start for
// everyone, which also tells this process who was missing.
func (g *guest) await(ctx context.Context) (notice, error) {
	select {
	case n, open := <-g.notices:
		switch {
		case !open && errors.Is(g.lost, net.ErrClosed):
			return n, fmt.Errorf("%w: the job was left during its start", faults.ErrClosed)
		case !open:
			return n, fmt.Errorf("%w: %s left during the start: %w", faults.ErrProcFailed, g.host, g.lost)
		case n.Failure != nil:
			if n.Failure.Class == classAbsent || n.Failure.Class == classTimeout {
				g.reportAffected()
			}
			return n, n.Failure.err()
		}
		return n, nil
	case <-ctx.Done():
	}

	_ = g.conn.SetDeadline(time.Now().Add(lastWords))
	_ = auth.WriteMessage(g.conn, request{GiveUp: true, TimedOut: errors.Is(ctx.Err(), context.DeadlineExceeded)})
	for n := range g.notices {
		if n.Cards != nil {
			// Too late to give up: the others already count on this process.
			_ = g.conn.SetDeadline(time.Time{})
			return n, nil
		}
		if n.Failure != nil {
			err := n.Failure.err()
			if !errors.Is(err, ctx.Err()) {
				err = fmt.Errorf("%w: %w", err, ctx.Err())
			}
			return n, err
		}
	}
	return notice{}, fmt.Errorf("%w: %s stopped answering during the start: %w", faults.ErrProcFailed, g.host, ctx.Err())
}

func (g *guest) errUnexpected() error {
	return errMismatch(fmt.Sprintf("%s doesn't speak version %d of the start-up protocol", g.host, protocolVersion))
}

func (g *guest) exchange(ctx context.Context, card []byte) ([][]byte, error) {
	deadline, _ := ctx.Deadline()
	_ = g.conn.SetWriteDeadline(deadline.Add(lastWords))
	// If this fails, the reader has the better explanation.
	_ = auth.WriteMessage(g.conn, request{Card: card})
	n, err := g.await(ctx)
	if !g.supervised {
		g.close()
	}
	if err == nil && len(n.Cards) != g.size {
		return nil, g.errUnexpected()
	}
	return n.Cards, err
}

func (g *guest) close() error {
	if g.conn != nil {
		g.conn.Close()
	}
	g.reader.Wait()
	if g.hosted != nil {
		g.hosted.Close()
	}
	return nil
}
