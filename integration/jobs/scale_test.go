//go:build linux

package jobs

import (
	"flag"
	"fmt"
	"os"
	"os/exec"
	"slices"
	"strconv"
	"strings"
	"testing"
	"time"
)

var processes = flag.Int("processes", 128, "the size of the jobs of TestLargeJobMakesFewConnections")

// activeOpens counts the TCP connections that the host has dialled, refused ones too.
func (h host) activeOpens() int {
	h.t.Helper()
	table, err := os.ReadFile(fmt.Sprintf("/proc/%d/net/snmp", h.pid))
	check(h.t, err)
	var rows [][]string // the names, and then the values
	for line := range strings.Lines(string(table)) {
		if strings.HasPrefix(line, "Tcp:") {
			rows = append(rows, strings.Fields(line))
		}
	}
	count, err := strconv.Atoi(rows[1][slices.Index(rows[0], "ActiveOpens")])
	check(h.t, err)
	return count
}

// It is not parallel, since its load would starve the jobs that have a short timeout.
func TestLargeJobMakesFewConnections(t *testing.T) {
	if testing.Short() {
		t.Skip("it starts hundreds of processes")
	}
	const mostPerProcess = 30
	size := *processes
	for _, netmod := range []string{"tcp", "auto"} {
		t.Run(netmod, func(t *testing.T) {
			h, started := newHost(t), time.Now()
			job := h.startJob(size, func(_ int, env []string) *exec.Cmd {
				// On a busy machine the default timeout could raise suspicions, and probes are connections too.
				return h.command(append(env, "TROUPE_NETMOD="+netmod, "TROUPE_PEER_TIMEOUT=1m"), program("rank"))
			})
			joined := h.activeOpens()
			t.Logf("they started in %v", time.Since(started).Round(time.Millisecond))
			job.do("sum").want(fmt.Sprint(size))
			summed := h.activeOpens()
			job.do("agree").want("true")
			agreed := h.activeOpens()

			// A token goes round, so that each wildcard has to wait.
			first, rest := job.only(0), job.only(without(size, 0)...)
			rest.do("recv -1")
			for rank := range size {
				job.only(rank).do(fmt.Sprint("send ", (rank+1)%size, " token"))
			}
			first.want("ok")
			first.do("recv -1").want("token")
			rest.want("token")
			rest.want("ok")
			received := h.activeOpens()

			began := time.Now()
			job.finish()
			total := h.activeOpens()
			t.Logf("%d processes made %.1f connections each, and closed in %v; Join made %d, Allreduce %d, Agree %d, the wildcards %d and Close %d",
				size, float64(total)/float64(size), time.Since(began).Round(time.Millisecond),
				joined, summed-joined, agreed-summed, received-agreed, total-received)
			if total > mostPerProcess*size {
				t.Errorf("want at most %d connections each", mostPerProcess)
			}
		})
	}
}
