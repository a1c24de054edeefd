package service_test

import (
	"context"
	"errors"
	"fmt"
	"net/netip"
	"slices"
	"strings"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/troupe/troupe/comm"
	"github.com/troupe/troupe/internal/engine/core"
	"github.com/troupe/troupe/internal/network/networktest"
	"github.com/troupe/troupe/service"
)

const peerTimeout = 10 * time.Second

var (
	echo  = service.Method[string, string]("echo")
	sleep = service.Method[time.Duration, string]("sleep")
)

func usualMethods() []service.Handler {
	return []service.Handler{
		echo.Handle(func(_ context.Context, text string) (string, error) { return text, nil }),
		sleep.Handle(func(ctx context.Context, d time.Duration) (string, error) {
			select {
			case <-time.After(d):
				return "slept", nil
			case <-ctx.Done():
				return "", ctx.Err()
			}
		}),
	}
}

func configure(change func(*core.Config)) comm.Option { return core.NewOption[comm.Option](change) }

func environment(variables ...string) comm.Option {
	return configure(func(c *core.Config) { c.Environ = append([]string{}, variables...) })
}

// fleet is replicas on hosts of their own, on the in-memory network and in virtual time.
// It checks that all who see an epoch of one group see the same members, and that epochs rise.
type fleet struct {
	*testing.T
	network *networktest.Network
	config  service.Config
	tasks   sync.WaitGroup

	mu       sync.Mutex
	replicas []*replica
	epochs   map[epochOf][]comm.MemberID
}

type epochOf struct {
	member comm.MemberID
	epoch  uint64
}

type replica struct {
	*service.Group
	stack *networktest.Process
}

func address(host int) string { return fmt.Sprintf("10.0.0.%d:7400", host+1) }

// inFleet gives the replicas a list of so many hosts.
func inFleet(t *testing.T, hosts, least int, body func(*fleet)) {
	t.Parallel()
	synctest.Test(t, func(t *testing.T) {
		var addresses []string
		for host := range hosts {
			addresses = append(addresses, address(host))
		}
		f := &fleet{
			T: t, network: networktest.New(networktest.Config{Latency: time.Millisecond}), epochs: map[epochOf][]comm.MemberID{},
			config: service.Config{Name: "test", Listen: ":7400", Peers: service.Static(addresses...), Min: least, Methods: usualMethods()},
		}
		defer f.close()
		body(f)
	})
}

func (f *fleet) close() {
	ended, cancel := context.WithCancel(context.Background())
	cancel()
	for _, r := range f.replicas {
		r.stack.Kill()
		f.tasks.Go(func() { _ = r.Leave(ended) })
	}
	f.tasks.Wait()
	time.Sleep(time.Minute) // for the kernels' timers
}

func (f *fleet) tryJoin(ctx context.Context, host int, config service.Config, opts ...comm.Option) (*replica, error) {
	r := &replica{stack: f.network.Start(netip.MustParseAddrPort(address(host)).Addr())}
	usual := []comm.Option{environment("TROUPE_SECRET=test", "TROUPE_ENCRYPT=off"), configure(func(c *core.Config) { c.Stack = r.stack })}
	var err error
	if r.Group, err = service.Join(ctx, config, append(usual, opts...)...); err != nil {
		return nil, err
	}
	f.mu.Lock()
	defer f.mu.Unlock()
	f.replicas = append(f.replicas, r)
	f.tasks.Go(func() { f.follow(r) })
	return r, nil
}

func (f *fleet) follow(r *replica) {
	var last uint64
	for v := range r.Views(context.Background()) {
		if v.Epoch <= last || (v.Comm == nil) != (len(v.Members) == 0) || v.Comm != nil && v.Comm.ID(v.Comm.Rank()) != v.Self.ID {
			f.Errorf("after epoch %d came the view %+v", last, v)
		}
		last = v.Epoch
		f.mu.Lock()
		for _, id := range ids(v) {
			if other, seen := f.epochs[epochOf{id, v.Epoch}]; seen && !slices.Equal(other, ids(v)) {
				f.Errorf("epoch %d has the members %v, and also %v", v.Epoch, other, ids(v))
			}
			f.epochs[epochOf{id, v.Epoch}] = ids(v)
		}
		f.mu.Unlock()
	}
}

func ids(v service.View) (all []comm.MemberID) {
	for _, m := range v.Members {
		all = append(all, m.ID)
	}
	return all
}

// join starts replicas on so many hosts at once.
func (f *fleet) join(first, count int, opts ...comm.Option) []*replica {
	f.Helper()
	replicas := make([]*replica, count)
	require(f.T, together(count, func(i int) (err error) {
		replicas[i], err = f.tryJoin(within(f.T, 5*peerTimeout), first+i, f.config, opts...)
		return err
	}))
	return replicas
}

// partition cuts each of some replicas off from each of the others.
func (f *fleet) partition(some, others []*replica) (heal func()) {
	var heals []func()
	for _, a := range some {
		for _, b := range others {
			heals = append(heals, f.network.Lose(a.stack, b.stack), f.network.Lose(b.stack, a.stack))
		}
	}
	return func() {
		for _, heal := range heals {
			heal()
		}
	}
}

// settle returns the view that has just these replicas in it, once all of them have it.
func settle(t *testing.T, limit time.Duration, replicas ...*replica) service.View {
	t.Helper()
	for deadline := time.Now().Add(limit); ; time.Sleep(limit / 2000) {
		first := replicas[0].View()
		differs := slices.ContainsFunc(replicas, func(r *replica) bool {
			v := r.View()
			return len(v.Members) != len(replicas) || v.Epoch != first.Epoch || !slices.Equal(ids(v), ids(first))
		})
		if !differs {
			return first
		}
		if time.Now().After(deadline) {
			for _, r := range replicas {
				t.Logf("%v has epoch %d with %v", r.View().Self.ID, r.View().Epoch, ids(r.View()))
			}
			t.Fatalf("%d replicas are not one group after %v", len(replicas), limit)
		}
	}
}

func within(t *testing.T, limit time.Duration) context.Context {
	ctx, cancel := context.WithTimeout(context.Background(), limit)
	t.Cleanup(cancel)
	return ctx
}

func together(n int, f func(i int) error) error {
	errs := make([]error, n)
	var all sync.WaitGroup
	for i := range n {
		all.Go(func() { errs[i] = f(i) })
	}
	all.Wait()
	return errors.Join(errs...)
}

func require(t testing.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

// expect checks an error's class, and that its text has the words.
func expect(t *testing.T, err, class error, words ...string) {
	t.Helper()
	if !errors.Is(err, class) || slices.ContainsFunc(words, func(w string) bool { return !strings.Contains(fmt.Sprint(err), w) }) {
		t.Errorf("got %v; want %v with %q", err, class, words)
	}
}

func (r *replica) id() comm.MemberID { return r.View().Self.ID }

// askAll returns the errors by member.
func (r *replica) askAll(ctx context.Context) (answers int, missing map[comm.MemberID]error) {
	missing = map[comm.MemberID]error{}
	for reply := range echo.All(ctx, r.Group, "hello") {
		if reply.Err != nil {
			missing[reply.From.ID] = reply.Err
		} else if reply.Value == "hello" {
			answers++
		}
	}
	return answers, missing
}
