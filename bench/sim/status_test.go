package sim

import (
	"context"
	"strings"
	"testing"

	"github.com/troupe/troupe/comm"
)

func TestASimulatedRankCanAskForTheStatus(t *testing.T) {
	cluster := Platform{Hosts: 2, Link: Link{Bandwidth: 1e9, LatencySeconds: 1e-6}}
	_, err := Run(t.Context(), cluster, Job{Ranks: 2}, func(ctx context.Context, c *comm.Comm) error {
		if c.Rank() == 0 {
			return comm.Ssend(ctx, c, []int64{1}, 1, 8)
		}
		if _, err := comm.Probe(ctx, c, 0, 8); err != nil {
			return err
		}
		report, err := c.JobStatus(ctx)
		if err != nil || !strings.Contains(report, "for rank 1 to receive tag 8") || !strings.Contains(report, "unmatched: 1 message") {
			t.Errorf("the report is %q, %v", report, err)
		}
		_, err = comm.Recv(ctx, c, []int64{0}, 0, 8)
		return err
	})
	if err != nil {
		t.Error(err)
	}
}
