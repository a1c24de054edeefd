package cluster

import (
	"context"
	"fmt"
	"net"
	"slices"
	"strconv"

	protocluster "github.com/asynkron/protoactor-go/cluster"

	"github.com/troupe/troupe/faults"
	"github.com/troupe/troupe/service"
)

// Peers has a service look for its replicas on the hosts of a cluster's members, at the port of
// its Config.Listen. If replicas share a host, give all their ports. Call StartMember before service.Join.
//
// The topology only says where to look. The group itself decides who is in it, so an outage of the cluster's store ends nothing.
func Peers(cluster *protocluster.Cluster, ports ...int) service.Peers {
	ports = slices.Clone(ports)
	return func(context.Context) (addresses []string, err error) {
		if len(ports) == 0 || slices.Min(ports) < 1 || slices.Max(ports) > 65535 {
			return nil, fmt.Errorf("%w: cluster.Peers needs one or more ports from 1 to 65535, not %v", faults.ErrArgument, ports)
		}
		g, err := gossipOf(cluster)
		if err != nil {
			return nil, err
		}
		members, err := g.members()
		for _, member := range members {
			for _, port := range ports {
				addresses = append(addresses, net.JoinHostPort(member.Host, strconv.Itoa(port)))
			}
		}
		slices.Sort(addresses)
		return slices.Compact(addresses), err
	}
}
