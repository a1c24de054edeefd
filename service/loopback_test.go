package service_test

import (
	"bytes"
	"context"
	"errors"
	"log/slog"
	"net"
	"runtime"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/troupe/troupe/coll"
	"github.com/troupe/troupe/comm"
	"github.com/troupe/troupe/faults"
	"github.com/troupe/troupe/internal/engine/core"
	internal "github.com/troupe/troupe/internal/replica"
	"github.com/troupe/troupe/plugins/netmod"
	"github.com/troupe/troupe/service"
)

// These tests have real sockets and shared memory, which the in-memory network lacks.

const realLimit = 30 * time.Second

func tryLoopback(t *testing.T, others []*replica, opts ...comm.Option) (*replica, error) {
	var addresses []string
	for _, r := range others {
		addresses = append(addresses, r.Addr().String())
	}
	config := service.Config{Listen: "127.0.0.1:0", Peers: service.Static(addresses...), Min: 1, Methods: append(usualMethods(), mirrorHandler())}
	g, err := service.Join(within(t, realLimit), config, append([]comm.Option{environment("TROUPE_SECRET=test")}, opts...)...)
	if err != nil {
		return nil, err
	}
	t.Cleanup(func() {
		ended, cancel := context.WithCancel(context.Background())
		cancel()
		_ = g.Leave(ended)
	})
	return &replica{Group: g}, nil
}

// addOnLoopback returns the replicas with one more, once all have a view of that.
func addOnLoopback(t *testing.T, others []*replica, opts ...comm.Option) []*replica {
	t.Helper()
	r, err := tryLoopback(t, others, opts...)
	require(t, err)
	all := append(slices.Clip(others), r)
	settle(t, realLimit, all...)
	return all
}

// checkPaths sums over the view, and makes calls of every size.
func checkPaths(t *testing.T, all []*replica, want string) {
	t.Helper()
	ctx := within(t, realLimit)
	require(t, together(len(all), func(i int) error {
		c, sum := all[i].View().Comm, slices.Repeat([]int{1}, 1000)
		if err := coll.Allreduce(ctx, c, sum, sum, coll.Sum); err != nil || sum[999] != len(all) || c.Netmod() != want {
			t.Errorf("over %s, not %s, the sum is %d: %v", c.Netmod(), want, sum[999], err)
		}
		return nil
	}))
	require(t, mirrorAllSizes(ctx, all[len(all)-1].Group))
}

func TestReleasesMixWithoutSharedMemory(t *testing.T) {
	t.Parallel()
	memory := map[bool]string{true: "shm", false: "tcp"}[runtime.GOOS == "linux"]
	next := configure(func(c *core.Config) { c.Release, c.Features = "the next", []string{"new"} })
	all := addOnLoopback(t, addOnLoopback(t, nil))
	checkPaths(t, all, memory)
	all = addOnLoopback(t, addOnLoopback(t, all, next), next)
	checkPaths(t, all, "tcp")
	for i, r := range all {
		if shares := (*internal.Group)(all[3].Group).Shares((*core.Comm)(r.View().Comm).Members()[i].ID, "new"); shares != (i >= 2) {
			t.Errorf("with member %d, the new feature's use is %t", i, shares)
		}
	}
	require(t, together(2, func(i int) error { return all[i].Leave(within(t, realLimit)) }))
	settle(t, realLimit, all[2:]...)
	checkPaths(t, all[2:], memory)
}

func TestAForcedNetmodHoldsForNewcomers(t *testing.T) {
	t.Parallel()
	linked := comm.WithLinkedNetmod(netmod.Netmod{
		Name:   "own",
		Listen: func(context.Context, netmod.Config) (net.Listener, error) { return net.Listen("tcp", "127.0.0.1:0") },
		Dial: func(ctx context.Context, _ netmod.Config, address string) (net.Conn, error) {
			return new(net.Dialer).DialContext(ctx, "tcp", address)
		},
	})
	all := addOnLoopback(t, addOnLoopback(t, nil, linked, comm.WithNetmod("own")), linked)
	checkPaths(t, all, "own")
	_, err := tryLoopback(t, all)
	if err == nil || !strings.Contains(err.Error(), `the group uses netmod "own"`) {
		t.Errorf("without the netmod, Join gave %v", err)
	}
}

// Polling for a reply, and for the next request, happens only between real sockets or rings.
func TestALoneCaller(t *testing.T) {
	for _, name := range []string{"tcp", "auto"} {
		pair := addOnLoopback(t, addOnLoopback(t, nil, comm.WithNetmod(name)))
		ctx, to := within(t, realLimit), pair[1].id()
		for i := range 500 {
			if got, err := echo.Call(ctx, pair[0].Group, to, "hello"); err != nil || got != "hello" {
				t.Fatalf("call %d over %s gave %q, %v", i, name, got, err)
			}
		}
	}
}

func TestBadSettingsAreNamed(t *testing.T) {
	t.Parallel()
	taken, err := net.Listen("tcp", "127.0.0.1:0")
	require(t, err)
	defer taken.Close()
	for want, change := range map[string]func(*service.Config){
		"Min is 0":                      func(c *service.Config) { c.Min = 0 },
		"Listen is empty":               func(c *service.Config) { c.Listen = " " },
		"missing port":                  func(c *service.Config) { c.Listen = "7400" },
		taken.Addr().String():           func(c *service.Config) { c.Listen = taken.Addr().String() },
		`two handlers are named "echo"`: func(c *service.Config) { c.Methods = append(usualMethods(), usualMethods()...) },
		"its function is nil":           func(c *service.Config) { c.Methods = []service.Handler{echo.Handle(nil)} },
		"Meta takes":                    func(c *service.Config) { c.Meta = map[string]string{"": strings.Repeat("x", 1<<20)} },
		`"search" is not a host and`:    func(c *service.Config) { c.Peers = service.Static("search") },
		`"search:0" is not a host and`:  func(c *service.Config) { c.Peers = service.DNS("search:0") },
	} {
		config := service.Config{Listen: "127.0.0.1:0", Min: 1}
		change(&config)
		_, err := service.Join(within(t, realLimit), config, environment("TROUPE_SECRET=test"))
		expect(t, err, faults.ErrArgument, want)
	}
	_, err = service.Join(within(t, realLimit), service.Config{Listen: ":7400", Min: 1}, environment())
	expect(t, err, faults.ErrArgument, "TROUPE_SECRET must be set")
}

func TestPeersAsPeopleTypeThem(t *testing.T) {
	static, err := service.Static(" a:1\r\n", "", "[::1]:2")(context.Background())
	resolved, dnsErr := service.DNS(" 127.0.0.1:3 ")(context.Background())
	if got := slices.Concat(static, resolved); errors.Join(err, dnsErr) != nil || !slices.Equal(got, []string{"a:1", "[::1]:2", "127.0.0.1:3"}) {
		t.Errorf("got %q, %v, %v", got, err, dnsErr)
	}
}

type lockedBuffer struct {
	sync.Mutex
	bytes.Buffer
}

func (b *lockedBuffer) Write(p []byte) (int, error) {
	b.Lock()
	defer b.Unlock()
	return b.Buffer.Write(p)
}

func TestTheLogSaysWhatJoinWaitsFor(t *testing.T) {
	inFleet(t, 3, 2, func(f *fleet) {
		all := f.join(0, 2)
		var log lockedBuffer
		defer all[0].stack.Freeze()()
		_, err := f.tryJoin(within(f.T, peerTimeout+time.Second), 2, f.config, comm.WithLogger(slog.New(slog.NewTextHandler(&log, nil))))
		expect(f.T, err, context.DeadlineExceeded, address(0), "can't be reached")
		if text := log.String(); !strings.Contains(text, "WARN") || !strings.Contains(text, address(0)) {
			f.Errorf("the log has %q", text)
		}
	})
}
