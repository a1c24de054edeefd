package comm_test

import (
	"context"
	"testing"

	"golang.org/x/net/nettest"

	"github.com/troupe/troupe/coll"
	"github.com/troupe/troupe/comm"
	"github.com/troupe/troupe/internal/worldtest"
)

func TestAJobRunsOverIPv6(t *testing.T) {
	if !nettest.SupportsIPv6() {
		t.Skip("this host has no IPv6")
	}
	worldtest.Processes.Run(t, 3, func(ctx context.Context, c *comm.Comm) error {
		x := []int{c.Rank()}
		err := coll.Allreduce(ctx, c, x, x, coll.Sum)
		worldtest.Equal(t, "sum", x[0], 3)
		return err
	}, comm.WithNetmod("tcp"), comm.WithVar("ip", "::1"))
}
