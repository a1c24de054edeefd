package core_test

import (
	"context"
	"net"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/troupe/troupe/comm"
	"github.com/troupe/troupe/internal/codec"
	"github.com/troupe/troupe/internal/engine/core"
	"github.com/troupe/troupe/internal/network/membership"
	"github.com/troupe/troupe/internal/network/rendezvous"
	"github.com/troupe/troupe/internal/vars"
	"github.com/troupe/troupe/plugins/netmod"
	"github.com/troupe/troupe/plugins/netmod/tcp"
)

func isStarted(opts ...comm.Option) func(trial) bool {
	return func(r trial) bool {
		_, err := tryRanks(r.Context(), r.T, 1, append(opts, r.option())...)
		return err == nil
	}
}

func newRendezvous(t *testing.T) *rendezvous.Rendezvous {
	launcher, err := rendezvous.Supervise(2)
	require(t, err)
	t.Cleanup(launcher.Close)
	return launcher
}

func (r trial) givesUpStarting() bool {
	ctx := lasting(r.T, r.patience())
	_, err := tryRanks(ctx, r.T, 1, comm.Launched(), withEnviron(newRendezvous(r.T).Environ(0)...), r.option())
	return err != nil && ctx.Err() == nil
}

// joinAndFreeze is a process that enters a job and then answers nobody.
func joinAndFreeze(t *testing.T, environ []string, settings vars.Settings) error {
	job, err := rendezvous.Start(t.Context(), rendezvous.Config{Environ: environ, Timeout: time.Minute, MustAgree: core.Terms(&settings)})
	if err != nil {
		return err
	}
	t.Cleanup(func() { job.Close() })
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		return err
	}
	t.Cleanup(func() { listener.Close() })
	card, _ := codec.Marshal(membership.Card{Job: job.ID, Index: job.Index, Ranks: 1, Host: "elsewhere", Address: listener.Addr().String()})
	_, err = job.Exchange(t.Context(), card)
	return err
}

func (r trial) findsFrozenProcess() bool {
	// The start waits for lifelines, which the frozen process never answers.
	given := []vars.Assignment{{Name: r.variable.Name, Value: r.value}, {Name: "start_timeout", Value: "2s"}}
	settings, err := vars.Load(nil, given)
	require(r.T, err)
	launcher, frozen := newRendezvous(r.T), make(chan error, 1)
	go func() { frozen <- joinAndFreeze(r.T, launcher.Environ(1), settings) }()
	c := newRanks(r.T, 1, comm.Launched(), withEnviron(launcher.Environ(0)...), core.NewOption[comm.Option](func(config *core.Config) { config.Vars = given }))[0]
	require(r.T, <-frozen)
	return comesTrue(r.patience(), func() bool { return totalOf(r.T, c, "members_alive") == 50 })
}

// wiretap is what a netmod has seen of a world.
type wiretap struct {
	address string
	sawTLS  atomic.Bool
}

type tappedConn struct {
	net.Conn
	tap *wiretap
}

func (c tappedConn) Write(b []byte) (int, error) {
	const handshakeRecord, helloBytes = "\x16\x03\x01", 44
	c.tap.sawTLS.CompareAndSwap(false, strings.HasPrefix(string(b), "TROUPE") && strings.HasPrefix(string(b[helloBytes:]), handshakeRecord))
	return c.Conn.Write(b)
}

func (r trial) overhear() *wiretap {
	tap, plain := new(wiretap), tcp.New()
	tapped := netmod.Netmod{
		Name: "tapped",
		Listen: func(ctx context.Context, config netmod.Config) (net.Listener, error) {
			listener, err := plain.Listen(ctx, config)
			if err == nil {
				tap.address = listener.Addr().String()
			}
			return listener, err
		},
		Dial: func(ctx context.Context, config netmod.Config, address string) (net.Conn, error) {
			conn, err := plain.Dial(ctx, config, address)
			return tappedConn{conn, tap}, err
		},
	}
	exchange(r.T, r.ranks(2, comm.WithLinkedNetmod(tapped), comm.WithNetmod("tapped")), 1, 0)
	return tap
}
