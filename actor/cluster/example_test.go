package cluster_test

import (
	"context"
	"errors"
	"fmt"
	"log"

	protocluster "github.com/asynkron/protoactor-go/cluster"
	"google.golang.org/protobuf/types/known/wrapperspb"

	"github.com/troupe/troupe/actor"
	"github.com/troupe/troupe/actor/cluster"
	"github.com/troupe/troupe/coll"
	"github.com/troupe/troupe/service"
)

// Four members add up their ranks, and take in a spare for each one that they lose meanwhile.
func ExampleWorld() {
	sumRanks := func(ctx context.Context, member *protocluster.Cluster) (int, error) {
		world := cluster.World{Cluster: member, Name: "solver", Size: 4}
		c, err := world.Join(ctx)
		for err == nil {
			sum, failure := coll.AllreduceValue(ctx, c, c.Rank(), coll.Sum)
			if failure != nil {
				c.Revoke()
			}
			if done, err := c.Agree(ctx, failure == nil); done || err != nil {
				return sum, errors.Join(err, c.Close(ctx))
			}
			old := c
			c, err = world.Refill(ctx, old)
			_ = old.Close(ctx)
		}
		return 0, err
	}

	var member *protocluster.Cluster // the program's own, after StartMember
	sum, err := sumRanks(context.Background(), member)
	if err != nil {
		log.Fatal(err)
	}
	fmt.Println(sum)
}

// The replicas of a service find each other through the cluster, and their actors then talk over Troupe.
func ExamplePeers() {
	var member *protocluster.Cluster // the program's own, after actor.Register and StartMember
	ctx := context.Background()
	group, err := service.Join(ctx, service.Config{Name: "search", Listen: ":7400", Peers: cluster.Peers(member, 7400), Min: 2})
	if err != nil {
		log.Fatal(err)
	}
	remote, err := actor.Get(member.ActorSystem).Follow(ctx, group)
	if err != nil {
		log.Fatal(err)
	}
	for _, replica := range group.View().Members {
		member.ActorSystem.Root.Send(remote.PID(replica.ID, "index"), wrapperspb.String("reload"))
	}
	if err := group.Leave(ctx); err != nil {
		log.Fatal(err)
	}
}
