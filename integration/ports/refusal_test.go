package ports

import (
	"context"
	"errors"
	"fmt"
	"io"
	"log/slog"
	"net"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/troupe/troupe/comm"
	"github.com/troupe/troupe/faults"
)

// attempt makes a step of a call that is expected to fail.
func attempt(call side, port string) step {
	return func(ctx context.Context, c *comm.Comm) error {
		made, err := call(c, ctx, port, 0)
		return errors.Join(err, made.Close(ctx))
	}
}

func later(g group, take step) <-chan []error {
	errs := make(chan []error, 1)
	go func() { errs <- g.each(take) }()
	return errs
}

func TestBadPortsAreExplainedToEveryRankWithoutTheSecret(t *testing.T) {
	log, err := os.Create(filepath.Join(t.TempDir(), "log"))
	check(t, err)
	defer log.Close()
	logged := comm.WithLogger(slog.New(slog.NewTextHandler(log, &slog.HandlerOptions{Level: slog.LevelDebug})))
	hosts, guests := newJob(t, 1, 2, logged), newJob(t, 2, 1, logged)
	open, closed := openPort(t, hosts[0]), openPort(t, hosts[0])
	check(t, hosts[0].ClosePort(closed))
	others := openPort(t, hosts[1])
	var texts []string
	for _, test := range []struct {
		callers group
		call    side
		port    string
		class   error
		why     string
	}{
		{guests, (*comm.Comm).Connect, "", faults.ErrArgument, "is empty"},
		{guests, (*comm.Comm).Connect, open + "x", faults.ErrArgument, "IP address and a port"},
		{guests, (*comm.Comm).GrowInto, closed, faults.ErrClosed, addressIn(closed)},
		{guests, (*comm.Comm).Connect, strings.Replace(open, secretIn(open), secretIn(closed), 1), faults.ErrClosed, "name is damaged"},
		{hosts, (*comm.Comm).Accept, open[1:], faults.ErrArgument, "wrong start"},
		{hosts, (*comm.Comm).Grow, closed, faults.ErrClosed, "has been closed"},
		{hosts, (*comm.Comm).Accept, others, faults.ErrClosed, "another rank opened it"},
	} {
		errs := test.callers.each(attempt(test.call, test.port))
		wantError(t, errs[:1], test.class, test.why)
		if test.class != faults.ErrClosed { //nolint:errorlint // it is the class itself
			test.class = faults.ErrAborted
		}
		wantError(t, errs[1:], test.class, test.why)
		texts = append(texts, fmt.Sprint(errs))
	}
	wantError(t, []error{hosts[0].ClosePort(closed)}, faults.ErrClosed, addressIn(closed))
	grow(t, open, hosts, guests).works(t, hosts, guests)

	written, err := os.ReadFile(log.Name())
	check(t, err)
	for _, text := range append(texts, string(written)) {
		if strings.Contains(text, secretIn(open)) || strings.Contains(text, secretIn(closed)) || strings.Contains(text, secretIn(others)) {
			t.Errorf("a secret is in %s", text)
		}
	}
}

func TestAPortAtAChosenAddress(t *testing.T) {
	hosts, guests := newJob(t, 1, 1), newJob(t, 1, 1)
	first := openPort(t, hosts[0])
	_, err := hosts[0].OpenPort(t.Context(), addressIn(first))
	wantError(t, []error{err}, faults.ErrArgument, addressIn(first))
	check(t, hosts[0].ClosePort(first))
	second, err := hosts[0].OpenPort(t.Context(), addressIn(first))
	if check(t, err); addressIn(second) != addressIn(first) {
		t.Errorf("asked for %s and got %s", addressIn(first), addressIn(second))
	}
	wantError(t, guests.each(attempt((*comm.Comm).Connect, first)), faults.ErrClosed, "has been closed")
	check(t, connect(t, second, hosts, guests).each(greetRemotes)...)
}

func TestThoseWhoGaveUpSpoilNoLaterAccept(t *testing.T) {
	hosts, guests := newJob(t, 1, 1), newJob(t, 1, 1, comm.WithVar("start_timeout", "200ms"))
	port := openPort(t, hosts[0])
	_, err := guests[0].Connect(t.Context(), port, 0)
	wantError(t, []error{err}, context.DeadlineExceeded, addressIn(port), "start_timeout")
	ctx, cancel := context.WithTimeout(t.Context(), 200*time.Millisecond)
	defer cancel()
	_, err = hosts[0].Accept(ctx, port, 0)
	wantError(t, []error{err}, context.DeadlineExceeded)
	check(t, connect(t, port, hosts, guests).each(greetRemotes)...)
}

func TestAPortClosesWithItsRank(t *testing.T) {
	hosts, guests := newJob(t, 1, 2), newJob(t, 1, 1)
	port := openPort(t, hosts[0])
	waiting := later(guests, attempt((*comm.Comm).Connect, port))
	awaitCall(t, guests[0], "Connect")
	hosts[:1].close()
	wantError(t, <-waiting, faults.ErrClosed, addressIn(port))
	wantError(t, guests.each(attempt((*comm.Comm).Connect, port)), faults.ErrClosed, "its rank has ended")
}

func TestAWaitingAcceptEnds(t *testing.T) {
	for name, test := range map[string]struct {
		disturb func(hosts group, port string, cancelLast func())
		class   error
	}{
		"port closed": {func(hosts group, port string, _ func()) { _ = hosts[0].ClosePort(port) }, faults.ErrClosed},
		"revoked":     {func(hosts group, _ string, _ func()) { hosts[2].Revoke() }, faults.ErrRevoked},
		"member left": {func(_ group, _ string, cancelLast func()) { cancelLast() }, faults.ErrAborted},
		"member done": {func(hosts group, _ string, _ func()) { hosts[2:].close() }, faults.ErrClosed},
	} {
		t.Run(name, func(t *testing.T) {
			hosts := newJob(t, 3, 1)
			port := openPort(t, hosts[0])
			lasts, cancel := context.WithCancel(t.Context())
			defer cancel()
			waiting := later(hosts, func(ctx context.Context, c *comm.Comm) error {
				if c.Rank() == 2 {
					ctx = lasts
				}
				return attempt((*comm.Comm).Accept, port)(ctx, c)
			})
			awaitCall(t, hosts[0], "Accept")
			test.disturb(hosts, port, cancel)
			wantError(t, (<-waiting)[:2], test.class)
		})
	}
}

func TestMembersMustAgreeOnTheCall(t *testing.T) {
	hosts := newJob(t, 1, 2)
	port := openPort(t, hosts[0])
	_, errs := hosts.derive(t, func(ctx context.Context, c *comm.Comm) (*comm.Comm, error) { return c.Accept(ctx, port, c.Rank()) })
	wantError(t, errs, faults.ErrMismatch, "root 0", "root 1")
	_, errs = hosts.derive(t, func(ctx context.Context, c *comm.Comm) (*comm.Comm, error) { return c.Accept(ctx, port, 2) })
	wantError(t, errs, faults.ErrArgument, "no root 2")
	_, errs = meet(t, port, hosts[:1], (*comm.Comm).Accept, hosts[1:], (*comm.Comm).Connect)
	wantError(t, errs, faults.ErrMismatch, "called Accept", "called Connect")
	hosts.works(t, hosts)
}

func TestJobsWithOtherVariablesAreRefused(t *testing.T) {
	hosts, odd, guests := newJob(t, 2, 1), newJob(t, 2, 1, comm.WithVar("segment", "32k")), newJob(t, 1, 1, comm.WithVar("spin", "0"))
	port := openPort(t, hosts[0])
	_, errs := meet(t, port, hosts, (*comm.Comm).Accept, odd, (*comm.Comm).Connect)
	wantError(t, errs, faults.ErrMismatch, `segment is "128KiB" in the job that accepts and "32KiB" in the job that connects`)
	odd.works(t, odd)
	grow(t, port, hosts, guests).works(t, hosts, guests)
}

func TestStrangersDelayNobody(t *testing.T) {
	hosts, guests := newJob(t, 1, 1), newJob(t, 1, 1)
	port := openPort(t, hosts[0])
	visit := func(words string) net.Conn {
		conn, err := net.Dial("tcp", addressIn(port))
		check(t, err)
		t.Cleanup(func() { conn.Close() })
		_, err = io.WriteString(conn, words)
		check(t, err)
		return conn
	}
	silent := visit("")
	visit("").Close()
	visit("GET /healthz HTTP/1.1\r\n\r\n")
	check(t, connect(t, port, hosts, guests).each(greetRemotes)...)
	check(t, silent.SetReadDeadline(time.Now().Add(10*time.Millisecond)))
	if _, err := silent.Read(make([]byte, 1)); !errors.Is(err, os.ErrDeadlineExceeded) {
		t.Errorf("the guests got in only after the silent stranger was dropped: %v", err)
	}
}
