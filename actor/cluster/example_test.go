package cluster_test

import (
	"context"
	"log"

	protocluster "github.com/asynkron/protoactor-go/cluster"

	"github.com/troupe/troupe/actor/cluster"
	"github.com/troupe/troupe/coll"
)

func ExampleWorld() {
	ctx := context.Background()
	var member *protocluster.Cluster // the program's own, after StartMember

	world := cluster.World{Cluster: member, Name: "solver", Size: 4}
	c, err := world.Join(ctx)
	for err == nil {
		if coll.Barrier(ctx, c) != nil {
			c.Revoke()
			old := c
			c, err = world.Refill(ctx, old)
			_ = old.Close(ctx)
		}
	}
	log.Print(err)
}
