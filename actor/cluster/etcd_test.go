//go:build unix

package cluster_test

import (
	"context"
	"flag"
	"fmt"
	"log"
	"os"
	"os/signal"
	"slices"
	"strconv"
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
	"github.com/troupe/troupe/service"
)

func TestMain(m *testing.M) {
	etcdtest.Main(m, func() {
		log.Print(takePart(context.Background(), os.Args[1]))
		select {} // a member that has left the cluster must fail although its process lives
	})
}

const peerTimeout = 2 * time.Second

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

	system.EventStream.Subscribe(func(event any) {
		if topology, ok := event.(*protocluster.ClusterTopology); ok && len(topology.Left) > 0 && len(topology.Members) <= 1 {
			fmt.Println("alone in the topology") // the provider never drops its own member
		}
	})

	if len(os.Args) > 2 {
		return serve(ctx, member, os.Args[2:])
	}
	c, err := world.Join(ctx, comm.WithVar("peer_timeout", peerTimeout.String()))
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

// serve is a replica at the first of the ports. It greets each member's actor once the group has them all.
func serve(ctx context.Context, member *protocluster.Cluster, ports []string) error {
	var numbers []int
	for _, port := range ports {
		number, _ := strconv.Atoi(port)
		numbers = append(numbers, number)
	}
	system := member.ActorSystem
	_, err := system.Root.SpawnNamed(protoactor.PropsFromFunc(func(protoactor.Context) {}), "idle")
	if err != nil {
		return err
	}
	g, err := service.Join(ctx, service.Config{Listen: "127.0.0.1:" + ports[0], Peers: cluster.Peers(member, numbers...), Min: len(ports)})
	if err != nil {
		return err
	}
	actors, err := actor.Get(system).Follow(ctx, g)
	for _, m := range g.View().Members {
		if err == nil {
			err = system.Root.RequestFuture(actors.PID(m.ID, "idle"), &protoactor.Touch{}, etcdtest.Patience).Wait()
		}
	}
	fmt.Println("group", len(g.View().Members), err)
	return err
}

func TestAClusterIsAServicesPeers(t *testing.T) {
	t.Parallel()
	endpoint, ports := etcdtest.Start(t), etcdtest.FreeAddresses(t, 2)
	var replicas []*etcdtest.Member
	for i := range ports {
		replicas = append(replicas, etcdtest.Launch(t, endpoint, strings.TrimPrefix(ports[i], "127.0.0.1:"), strings.TrimPrefix(ports[1-i], "127.0.0.1:")))
		replicas[i].Await(t, "member")
	}
	for _, r := range replicas {
		if got := r.Await(t, "group "); got != "2 <nil>" {
			t.Errorf("the group has %s", got)
		}
	}
}

// foundWorld starts three members, and returns them in the order of their ranks.
func foundWorld(t *testing.T, endpoint string) (members []*etcdtest.Member) {
	t.Helper()
	for i := range 3 {
		members = append(members, etcdtest.Launch(t, endpoint))
		members[i].Await(t, "member") // the provider never hears of one that registers between its listing and its watch
	}
	return awaitWorld(t, members)
}

// awaitWorld requires that the members be one world, and returns them in the order of their ranks.
func awaitWorld(t *testing.T, members []*etcdtest.Member) []*etcdtest.Member {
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
	ranked := slices.SortedFunc(slices.Values(members), func(a, b *etcdtest.Member) int { return rank(a) - rank(b) })
	if len(pids) != 3 || rank(ranked[0]) != 0 {
		t.Fatalf("the world is %v", pids)
	}
	return ranked
}

func check(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

// replaceFirst signals rank 0, and requires that the others lose it for this cause and take in a newcomer.
func replaceFirst(t *testing.T, endpoint string, members []*etcdtest.Member, signal syscall.Signal, cause string) []*etcdtest.Member {
	t.Helper()
	check(t, members[0].Signal(signal))
	members = append(members[1:], etcdtest.Launch(t, endpoint))
	for _, m := range members[:2] {
		if got := m.Await(t, "lost "); !strings.Contains(got, cause) {
			t.Fatalf("after %v a member lost a rank with %s, want %q", signal, got, cause)
		}
	}
	if !slices.Equal(awaitWorld(t, members), members) {
		t.Fatalf("after %v the newcomer is not last, or the survivors are out of order", signal)
	}
	return members
}

const shutDown = "its member has left the cluster"

func TestProcessesFormAWorldThroughEtcdAndKeepItFull(t *testing.T) {
	t.Parallel() // it mostly waits for timeouts
	endpoint := etcdtest.Start(t)
	members := foundWorld(t, endpoint)
	members = replaceFirst(t, endpoint, members, syscall.SIGSTOP, faults.ErrProcFailed.Error())
	members = replaceFirst(t, endpoint, members, syscall.SIGTERM, shutDown)
	replaceFirst(t, endpoint, members, syscall.SIGKILL, faults.ErrProcFailed.Error())
}

var pause = flag.Duration("pause", 3500*time.Millisecond, "how long etcd is frozen; the provider's leases last 3s")

// When its lease has expired, a member is out of every topology for good, its own too.
func TestWorldOutlivesAPauseOfEtcd(t *testing.T) {
	t.Parallel()
	endpoint, server := etcdtest.StartProcess(t)
	members := foundWorld(t, endpoint)
	client, err := clientv3.New(clientv3.Config{Endpoints: []string{endpoint}})
	check(t, err)
	defer client.Close()

	check(t, server.Signal(syscall.SIGSTOP))
	time.Sleep(*pause)
	check(t, server.Signal(syscall.SIGCONT))
	// On waking, etcd may serve a member's new lease before it ends the old one. Then that member must drop out too.
	_, err = client.Delete(t.Context(), "/test", clientv3.WithPrefix())
	check(t, err)
	for _, m := range members {
		m.Await(t, "alone in the topology")
	}

	// Any verdict comes in this time. The first loss that the members report must be the one that follows it.
	time.Sleep(2 * peerTimeout)
	replaceFirst(t, endpoint, members, syscall.SIGTERM, shutDown)
}
