//go:build linux

package jobs

import (
	"errors"
	"flag"
	"fmt"
	"io"
	"net"
	"os"
	"os/exec"
	"strings"
	"testing"
	"time"
)

var shortJobs = flag.Int("short-jobs", 3, "how many jobs TestShortJobsEndCleanly runs")

func TestRankWithAnotherThresholdIsRefused(t *testing.T) {
	startRanks(t, 3, byKernel, func(rank int, env []string) *exec.Cmd {
		if rank == 2 {
			env = append(env, "TROUPE_LATENCY_BYTES=1MiB")
		}
		return command(env, program("rank"))
	}).refused("latency_bytes", "25000", "1MiB", "rank 2")
}

func TestSlurmWithoutARendezvousIsNeverFourWorldsOfOne(t *testing.T) {
	startRanks(t, 4, byKernel, func(rank int, _ []string) *exec.Cmd {
		return command([]string{fmt.Sprint("SLURM_PROCID=", rank), "SLURM_STEP_NUM_TASKS=4", "SLURM_NTASKS=4"}, program("rank"))
	}).refused("of 4", "TROUPE_ADDR", "--mpi=pmi2")
}

func TestStrangersAtTheListenersDisturbNobody(t *testing.T) {
	eachNetmod(t, func(t *testing.T, netmod string) {
		log := newEventLog(t)
		job := startJob(t, 3, byLauncher, append(log.settings(), netmod)...)
		for _, network := range []string{"tcp", "unix"} {
			for _, address := range job.do("listeners " + network).answers() {
				visit(t, network, address)
			}
		}
		// The links open only now, behind the strangers that stay silent.
		job.do("drill 1").want("[0 1 2] after 10 rounds")
		job.finish()
		log.wantNone()
	})
}

// visit leaves at once, sends a health check, and then keeps some connections open in silence.
func visit(t *testing.T, network, address string) {
	t.Helper()
	if network == "tcp" && !strings.HasPrefix(address, "127.0.0.1:") {
		t.Fatalf("a job on one host listens at %q", address)
	}
	dial := func() net.Conn {
		conn, err := net.DialTimeout(network, address, patience)
		check(t, err)
		t.Cleanup(func() { conn.Close() })
		return conn
	}
	dial().Close()

	checker := dial()
	check(t, checker.SetDeadline(time.Now().Add(patience)))
	_, err := io.WriteString(checker, "GET /healthz HTTP/1.1\r\nHost: localhost\r\n\r\n")
	check(t, err)
	if _, err := io.ReadAll(checker); errors.Is(err, os.ErrDeadlineExceeded) {
		t.Errorf("%s keeps a health check waiting", address)
	}
	for range 20 {
		dial()
	}
}

// Ranks that finish at once are still opening links to those that have already gone.
func TestShortJobsEndCleanly(t *testing.T) {
	for range *shortJobs {
		startRanks(t, 8, byLauncher, func(_ int, env []string) *exec.Cmd { return command(env, program("rank"), "sum") }).finish()
	}
}
