//go:build linux

package jobs

import (
	"strings"
	"testing"
)

func TestAProgramGetsTheStatusOfOtherHostsThoughOneRankIsFrozen(t *testing.T) {
	t.Parallel()
	job := newCluster(t, 2).startJob(firstHost, []int{0, 1, 1}, func(int) []string { return []string{"TROUPE_PEER_TIMEOUT=1h"} })
	job.only(1).do("recv 2")
	asker := job.only(0)
	eventually(t, "rank 1 to wait", func() bool { return strings.Contains(asker.do("status").answer(), "Rank 1 waits for rank 2") })
	job.only(2).freeze()
	eventually(t, "rank 2 to be named", func() bool {
		return strings.Contains(asker.do("status").answer(), "Rank 1 waits for rank 2, which doesn't answer")
	})
}
