package cluster_test

import (
	"context"
	"errors"
	"fmt"
	"log"

	protocluster "github.com/asynkron/protoactor-go/cluster"

	"github.com/troupe/troupe/actor/cluster"
	"github.com/troupe/troupe/coll"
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
