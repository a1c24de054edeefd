package cluster

import (
	"context"
	"errors"
	"fmt"
	"net"
	"net/netip"
	"strings"
	"time"

	protocluster "github.com/asynkron/protoactor-go/cluster"
	"google.golang.org/protobuf/types/known/wrapperspb"

	"github.com/troupe/troupe/faults"
)

var errShutDown = fmt.Errorf("%w: this member has left the cluster", faults.ErrClosed)

// gossip is what a world needs of a cluster.
type gossip interface {
	// set replaces this member's value for a key.
	set(key string, value []byte)
	// get returns the members' values for a key, this one's too.
	get(key string) ([][]byte, error)
	// topology returns the ids of the members, and this one's.
	topology() (members []string, self string, err error)
	interval() time.Duration
	ip(ctx context.Context) (netip.Addr, error)
	// claim reports false if this member has claimed the key and not released it.
	claim(key string) (release func(), ok bool)
}

type protoGossip struct{ *protocluster.Cluster }

func gossipOf(cluster *protocluster.Cluster) (protoGossip, error) {
	if cluster == nil {
		return protoGossip{}, fmt.Errorf("%w: the cluster is nil", faults.ErrArgument)
	}
	if cluster.ActorSystem.IsStopped() {
		return protoGossip{}, errShutDown
	}
	if _, gossiping := cluster.ActorSystem.ProcessRegistry.GetLocal(cluster.Gossip.GossipActorName); !gossiping {
		return protoGossip{}, fmt.Errorf("%w: this process is not a member of the cluster: call StartMember first", faults.ErrArgument)
	}
	return protoGossip{cluster}, nil
}

func (g protoGossip) interval() time.Duration { return g.Config.GossipInterval }

func (g protoGossip) set(key string, value []byte) {
	if !g.ActorSystem.IsStopped() {
		g.Gossip.SetState(key, wrapperspb.Bytes(value))
	}
}

func (g protoGossip) state(key string) (map[string]*protocluster.GossipKeyValue, error) {
	if g.ActorSystem.IsStopped() {
		return nil, errShutDown
	}
	return g.Gossip.GetState(key)
}

func (g protoGossip) get(key string) (values [][]byte, err error) {
	entries, err := g.state(key)
	for id, entry := range entries {
		// Gossip never forgets, and some providers give a restarted member its old id.
		age := time.Since(time.UnixMilli(entry.LocalTimestampUnixMilliseconds))
		var value wrapperspb.BytesValue
		if (id == g.ActorSystem.ID || age < g.Config.HeartbeatExpiration) && entry.Value.UnmarshalTo(&value) == nil {
			values = append(values, value.Value)
		}
	}
	return values, err
}

// members asks the gossiper, since the member list can't be read safely from outside.
func (g protoGossip) members() ([]*protocluster.Member, error) {
	entries, err := g.state(protocluster.TopologyKey)
	var topology protocluster.ClusterTopology
	if own := entries[g.ActorSystem.ID]; own != nil {
		err = own.Value.UnmarshalTo(&topology)
	}
	return topology.Members, err
}

func (g protoGossip) topology() (members []string, self string, err error) {
	all, err := g.members()
	for _, member := range all {
		members = append(members, member.Id)
		// A provider makes up its own ids, and may still list an earlier process at this address.
		if strings.HasSuffix(member.Id, g.ActorSystem.ID) || self == "" && member.Address() == g.ActorSystem.Address() {
			self = member.Id
		}
	}
	return members, self, err
}

func (g protoGossip) ip(ctx context.Context) (netip.Addr, error) {
	host, _, err := net.SplitHostPort(g.ActorSystem.Address())
	var ips []netip.Addr
	if err == nil {
		ips, err = net.DefaultResolver.LookupNetIP(ctx, "ip", host)
	}
	if err == nil && ips[0].Unmap().IsUnspecified() {
		err = errors.New("it names no one interface")
	}
	if err != nil {
		return netip.Addr{}, fmt.Errorf("%w: ranks can't listen at this member's address %s, so set the variable ip: %w",
			faults.ErrArgument, g.ActorSystem.Address(), err)
	}
	return ips[0].Unmap(), nil
}

// claim takes a name in the actor system, which is the one table that all of a member's callers share.
func (g protoGossip) claim(key string) (release func(), ok bool) {
	registry := g.ActorSystem.ProcessRegistry
	pid, ok := registry.Add(g.ActorSystem.DeadLetter, key)
	return func() { registry.Remove(pid) }, ok
}
