//go:build linux

package jobs

import (
	"flag"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/troupe/troupe/integration/internal/crew"
	"github.com/troupe/troupe/internal/tool/report"
)

var shapedMap = flag.String("map", "", "map four hosts of which one link is shaped, and draw it in this `SVG` file")

func resultsOf(t *testing.T, p *crew.Process) (results []report.Result) {
	t.Helper()
	lines, err := output(t, p)
	check(t, err)
	for _, line := range lines {
		result, err := report.Parse([]byte(line))
		check(t, err)
		results = append(results, result)
	}
	return results
}

// Each host has a temporary folder of its own, and ranks 0 and 1 share a host.
func TestBenchAgainstMPIOnTheLaunchersHosts(t *testing.T) {
	t.Parallel()
	mpiexec, c, temporary := installed(t, "MPICH_PREFIX", "mpiexec"), newCluster(t, 2), t.TempDir()
	script := "#!/bin/sh\ncase $1 in\n"
	for i, h := range c.hosts {
		h.setName(fmt.Sprint("node", i))
		h.resolve("10.9.0.1 node0\n10.9.0.2 node1")
		h.run(`mount -t tmpfs tmpfs "$1"`, temporary)
		script += fmt.Sprintf("node%d) pid=%d ;;\n", i, h.pid)
	}
	rsh := filepath.Join(t.TempDir(), "rsh")
	c.hub.run(`echo "$2" >"$1"; chmod +x "$1"`, rsh, script+`esac; shift; exec nsenter --net --uts --mount --target "$pid" sh -c "$*"`)
	reach := []string{"-launcher", "rsh", "-launcher-exec", rsh}
	env := []string{"TMPDIR=" + temporary, "MPICH_CC=gcc", "MPIR_CVAR_CH4_NETMOD=ofi", "FI_PROVIDER=tcp"}
	results := resultsOf(t, start(t, c.hosts[0].command(env, slices.Concat([]string{mpiexec}, reach, []string{
		"-hosts", "node0:2,node1:1", "-n", "3", built(t, troupeCommand), "bench", "pingpong:8", "--format", "json",
		"--rounds", "1", "--against", mpiexec, "--mpi-args", strings.Join(reach, " "),
	})...), nil))
	want := report.Pair{From: 0, To: 2, FromHost: "node0", ToHost: "node1"}
	if r := results[0]; *r.Pair != want || r.Netmod != "tcp" || !*r.Encrypted || r.Ratio <= 0 || !strings.HasPrefix(r.MPI, "MPICH") {
		t.Errorf("got %+v between %+v", r, r.Pair)
	}
	for _, h := range c.hosts {
		h.run(`! ls "$1" | grep twin`, temporary)
	}
}

func TestMapSinglesOutAShapedLink(t *testing.T) {
	if *shapedMap == "" {
		t.Skip("needs -map FILE, tc and two idle cores")
	}
	c := newCluster(t, 4)
	c.hosts[1].run(`tc qdisc add dev eth0 root handle 1: htb
		tc class add dev eth0 parent 1: classid 1:1 htb rate 1gbit
		tc filter add dev eth0 parent 1: u32 match ip dst 10.9.0.4 flowid 1:1`)
	var job []*crew.Process
	for rank, h := range c.hosts {
		h.setName(fmt.Sprint("node", rank))
		job = append(job, start(t, h.command(byHand(rank, 4, firstHost), built(t, troupeCommand), "bench", "map", "--format", "json", "--svg", *shapedMap), nil))
	}
	results := resultsOf(t, job[0])
	ranks{t: t, processes: job[1:]}.finish()
	table, err := report.NewWriter(os.Stdout, "table")
	check(t, err)
	for _, r := range results {
		check(t, table.Add(r))
	}
	check(t, table.Close())
	if slow := report.SlowLinks(results); len(slow) != 1 || results[slow[0]].Describe() != "stream of 256KiB from node1 (rank 1) to node3 (rank 3)" {
		t.Errorf("the results that stand out are %v", slow)
	}
}
