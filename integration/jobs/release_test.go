//go:build linux

package jobs

import (
	"fmt"
	"net/http"
	"net/http/httptest"
	"os/exec"
	"path/filepath"
	"slices"
	"sync/atomic"
	"syscall"
	"testing"

	"github.com/troupe/troupe/faults"
	"github.com/troupe/troupe/integration/internal/release"
)

// buildReleasedPlugins returns a directory with the plugins of the last release, built with its own dependencies.
func buildReleasedPlugins(t *testing.T) string {
	source, dir := release.Checkout(t), t.TempDir()
	for _, args := range [][]string{
		{"-o", dir, "./cmd/troupe-netmod-tcp", "./cmd/troupe-netmod-quic", "./cmd/troupe-ftb-file", "./cmd/troupe-ftb-webhook"},
		{"-o", filepath.Join(dir, "troupe-netmod-unix"), "./examples/netmod-unix"},
	} {
		build := exec.Command("go", append([]string{"build", "-ldflags=-s -w"}, args...)...)
		build.Dir = source
		if out, err := build.CombinedOutput(); err != nil {
			t.Fatalf("building the release: %v: %s", err, out)
		}
	}
	return dir
}

func TestTheReleasesPluginsStillWork(t *testing.T) {
	dir := buildReleasedPlugins(t)
	path := "TROUPE_PLUGIN_PATH=" + dir
	// survives works over the netmod, and then loses a rank, which the survivors must publish.
	survives := func(t *testing.T, job ranks, log eventLog, netmod string) {
		job.do("netmod").want(netmod)
		job.do("drill 1").want("[0 1 2] after 10 rounds")
		job.do(fmt.Sprint("sum ", 1<<20/8, " ring")).want("3")
		log.wantNone()
		job.only(2).signal(syscall.SIGKILL)
		survivors := job.only(0, 1)
		survivors.do("recv 2").want(failed)
		survivors.do("shrink").want("[0 1]")
		survivors.finish()
		if !slices.ContainsFunc(log.read(), func(e faults.Event) bool { return e.Name == faults.ProcsDead || e.Name == faults.ProcsUnreachable }) {
			t.Errorf("the events are %v", log.read())
		}
	}
	for _, netmod := range []string{"tcp", "quic", "unix"} {
		forced := "TROUPE_NETMOD=" + filepath.Join(dir, "troupe-netmod-"+netmod)
		t.Run(netmod+" on one host", func(t *testing.T) {
			log := newEventLog(t)
			survives(t, startJob(t, 3, byLauncher, append(log.settings(), path, forced)...), log, netmod)
		})
		if netmod != "unix" {
			t.Run(netmod+" between hosts", func(t *testing.T) {
				log := newEventLog(t)
				settings := func(int) []string { return append(log.settings(), path, forced) }
				survives(t, newCluster(t, 3).startJob(firstHost, []int{0, 1, 2}, settings), log, netmod)
			})
		}
	}
	t.Run("quic beside today's", func(t *testing.T) {
		job := newCluster(t, 2).startJob(firstHost, []int{0, 1}, func(host int) []string {
			return []string{"TROUPE_NETMOD=quic", "TROUPE_PLUGIN_PATH=" + []string{dir, programs}[host]}
		})
		job.do(fmt.Sprint("sum ", 1<<20/8, " ring")).want("2")
		job.finish()
	})
	t.Run("webhook", func(t *testing.T) {
		var posts atomic.Int64
		server := httptest.NewServer(http.HandlerFunc(func(http.ResponseWriter, *http.Request) { posts.Add(1) }))
		defer server.Close()
		job := startJob(t, 1, byLauncher, path, "TROUPE_PUBLISHERS=webhook", "TROUPE_PUBLISHER_WEBHOOK_URL="+server.URL)
		job.do("abort").want("ok")
		if posts.Load() == 0 {
			t.Error("the abort was not posted")
		}
	})
}
