//go:build unix

package cluster_test

import (
	"context"
	"fmt"
	"log"
	"os"
	"os/signal"
	"slices"
	"strings"
	"syscall"
	"testing"
	"time"

	protoactor "github.com/asynkron/protoactor-go/actor"
	protocluster "github.com/asynkron/protoactor-go/cluster"
	"github.com/asynkron/protoactor-go/cluster/clusterproviders/etcd"
	"github.com/asynkron/protoactor-go/cluster/identitylookup/disthash"
	"github.com/asynkron/protoactor-go/remote"
	clientv3 "go.etcd.io/etcd/client/v3"

	"github.com/troupe/troupe/actor"
	"github.com/troupe/troupe/actor/cluster"
	"github.com/troupe/troupe/actor/cluster/testdata/etcdtest"
	"github.com/troupe/troupe/coll"
	"github.com/troupe/troupe/comm"
	"github.com/troupe/troupe/faults"
)

func TestMain(m *testing.M) {
	etcdtest.Main(m, func() {
		log.Print(takePart(context.Background(), os.Args[1]))
		select {} // a member that has left the cluster must fail although its process lives
	})
}

// takePart prints the process ids by rank each time the world is complete, and leaves the cluster on SIGTERM.
func takePart(ctx context.Context, endpoint string) error {
	provider, err := etcd.NewWithConfig("/test", clientv3.Config{Endpoints: []string{endpoint}})
	if err != nil {
		return err
	}
	system := protoactor.NewActorSystem()
	actor.Register(system)
	config := protocluster.Configure("test", provider, disthash.New(), remote.Configure("127.0.0.1", 0))
	config.GossipInterval = 50 * time.Millisecond
	member := protocluster.New(system, config)
	world := cluster.World{Cluster: member, Name: "solver", Size: 3}
	if _, err := world.Join(ctx); err == nil || !strings.Contains(err.Error(), "StartMember") {
		return fmt.Errorf("a Join before StartMember: %w", err)
	}
	member.StartMember()
	fmt.Println("member")
	terminated, _ := signal.NotifyContext(ctx, syscall.SIGTERM)
	context.AfterFunc(terminated, func() { member.Shutdown(true) })

	// Only the cluster can tell of a frozen member in time.
	c, err := world.Join(ctx, comm.WithVar("peer_timeout", "1h"))
	for err == nil {
		if _, hosted := system.ProcessRegistry.Get(actor.PID(c)); !hosted {
			return fmt.Errorf("%v is not in the cluster's actor system", actor.PID(c))
		}
		var pids []int
		if pids, err = coll.AllgatherValue(ctx, c, os.Getpid()); err != nil {
			return err
		}
		fmt.Println("world", pids)
		_, _, err = comm.RecvValue[int](ctx, c, comm.AnySource, 0)
		fmt.Println("lost", err)
		old := c
		c, err = world.Refill(ctx, old)
		_ = old.Close(ctx)
	}
	return err
}

func TestProcessesFormAWorldThroughEtcdAndKeepItFull(t *testing.T) {
	t.Parallel() // it mostly waits for leases to expire
	endpoint := etcdtest.Start(t)
	var members []*etcdtest.Member
	for i := range 3 {
		members = append(members, etcdtest.Launch(t, endpoint))
		members[i].Await(t, "member") // the provider never hears of one that registers between its listing and its watch
	}
	agree := func() {
		t.Helper()
		var heard []string
		for _, m := range members {
			heard = append(heard, m.Await(t, "world "))
		}
		if len(slices.Compact(slices.Clone(heard))) != 1 {
			t.Fatalf("the members differ: %v", heard)
		}
		pids := strings.Fields(strings.Trim(heard[0], "[]"))
		rank := func(m *etcdtest.Member) int { return slices.Index(pids, fmt.Sprint(m.Pid)) }
		slices.SortFunc(members, func(a, b *etcdtest.Member) int { return rank(a) - rank(b) })
		if len(pids) != 3 || rank(members[0]) != 0 {
			t.Fatalf("the world is %v", pids)
		}
	}
	agree()
	for _, end := range []struct {
		signal syscall.Signal
		cause  string
	}{{syscall.SIGSTOP, "has left the cluster"}, {syscall.SIGTERM, "its member has left the cluster"}, {syscall.SIGKILL, faults.ErrProcFailed.Error()}} {
		if err := members[0].Signal(end.signal); err != nil {
			t.Fatal(err)
		}
		members = append(members[1:], etcdtest.Launch(t, endpoint))
		for _, m := range members[:2] {
			if cause := m.Await(t, "lost "); !strings.Contains(cause, end.cause) {
				t.Errorf("after %v: %s", end.signal, cause)
			}
		}
		order := slices.Clone(members)
		if agree(); !slices.Equal(members, order) {
			t.Errorf("after %v the newcomer is not last, or the survivors are out of order", end.signal)
		}
	}
}
