//go:build linux

package jobs

import (
	"fmt"
	"os/exec"
	"slices"
	"strings"
	"syscall"
	"testing"

	psnet "github.com/shirou/gopsutil/v4/net"

	"github.com/troupe/troupe/integration/internal/crew"
)

// host is a network, a name and mounts of its own, held by a process that only waits.
type host struct {
	t   testing.TB
	pid int
}

func newHost(t testing.TB) host {
	t.Helper()
	if out, err := command(nil, "unshare", "--net", "sh", "-c", "nsenter -V && ip link add type veth && ip link add type bridge").CombinedOutput(); err != nil {
		lacking(t, "needs root, util-linux and iproute2, for network namespaces: %v: %s", err, out)
	}
	holder := command(nil, "cat")
	holder.SysProcAttr.Unshareflags = syscall.CLONE_NEWNET | syscall.CLONE_NEWUTS | syscall.CLONE_NEWNS
	h := host{t, start(t, holder, nil).Pid}
	h.run("ip link set lo up")
	return h
}

func (h host) command(env []string, argv ...string) *exec.Cmd {
	return command(env, append([]string{"nsenter", "--net", "--uts", "--mount", "--target", fmt.Sprint(h.pid)}, argv...)...)
}

// run runs a script, which finds its arguments in $1 and on.
func (h host) run(script string, args ...string) {
	h.t.Helper()
	if out, err := h.command(nil, append([]string{"sh", "-ec", script, "sh"}, args...)...).CombinedOutput(); err != nil {
		h.t.Fatalf("%s: %v: %s", script, err, out)
	}
}

func (h host) setName(name string) { h.run(`echo "$1" >/proc/sys/kernel/hostname`, name) }

// resolve replaces the host's table of names.
func (h host) resolve(table string) {
	h.run(`echo "$2" >"$1"; mount --bind "$1" /etc/hosts`, h.t.TempDir()+"/hosts", table)
}

// addDockerBridge gives the host an address that others have too, and that leads to none of them.
func (h host) addDockerBridge() {
	h.run("ip link add name docker0 type bridge; ip address add 172.17.0.1/16 dev docker0; ip link set docker0 up")
}

// cluster is hosts on one switch, with the addresses 10.9.0.1 and up, and no way out.
type cluster struct {
	t     *testing.T
	hub   host
	hosts []host
}

func newCluster(t *testing.T, hosts int) cluster {
	t.Helper()
	c := cluster{t: t, hub: newHost(t)}
	c.hub.run("ip link add name hub type bridge; ip link set hub up")
	for i := range hosts {
		h := newHost(t)
		c.hub.run(`ip link add name "$1" type veth peer name eth0 netns "$2"; ip link set "$1" master hub up`, fmt.Sprint("port", i), fmt.Sprint(h.pid))
		h.run(`ip address add "10.9.0.$1/24" dev eth0; ip link set eth0 up`, fmt.Sprint(i+1))
		c.hosts = append(c.hosts, h)
	}
	return c
}

// byHand is the environment of a rank that no launcher starts.
func byHand(rank, size int, address string) []string {
	return []string{fmt.Sprint("TROUPE_RANK=", rank), fmt.Sprint("TROUPE_SIZE=", size), "TROUPE_ADDR=" + address, "TROUPE_SECRET=hush"}
}

// startJob starts a rank on each of the hosts listed. settings may be nil.
func (c cluster) startJob(address string, hostOf []int, settings func(host int) []string) ranks {
	c.t.Helper()
	var job []*crew.Process
	for rank, host := range hostOf {
		env := byHand(rank, len(hostOf), address)
		if settings != nil {
			env = slices.Concat(env, settings(host))
		}
		job = append(job, start(c.t, c.hosts[host].command(env, program("rank")), nil))
	}
	return ranks{c.t, job, job}.joined()
}

// bytesSent adds up what the hosts' interfaces have sent to each other.
func (c cluster) bytesSent() (total uint64) {
	for _, h := range c.hosts {
		interfaces, err := psnet.IOCountersByFile(true, fmt.Sprintf("/proc/%d/net/dev", h.pid))
		check(c.t, err)
		total += interfaces[slices.IndexFunc(interfaces, func(i psnet.IOCountersStat) bool { return i.Name == "eth0" })].BytesSent
	}
	return total
}

const firstHost = "10.9.0.1:7400"

func TestTwoLevelAllreduceHalvesTheBytesBetweenHosts(t *testing.T) {
	if testing.Short() {
		t.Skip("it measures only traffic, and takes seconds")
	}
	const elements = 1 << 17
	c := newCluster(t, 3)
	// Consecutive ranks suit the flat algorithm best, since its first rounds stay within a host.
	placement := []int{0, 0, 0, 0, 1, 1, 1, 1, 2, 2, 2, 2}
	job := c.startJob(firstHost, placement, nil)
	job.do("hosts").want(fmt.Sprint(placement))
	cost := func(algorithm string) uint64 {
		before := c.bytesSent()
		job.do(fmt.Sprint("sum ", elements, " ", algorithm)).want("12")
		return c.bytesSent() - before
	}
	flat, twoLevel := cost("recursive-doubling"), cost("two-level")
	t.Logf("for a vector of %d bytes, recursive doubling sends %d and two-level %d", 8*elements, flat, twoLevel)
	if twoLevel > flat/2 || twoLevel < 8*elements {
		t.Error("two-level must send the vector, and at most half as much")
	}
	job.do("drill 1").want("[0 1 2 3 4 5 6 7 8 9 10 11] after 10 rounds")
	job.finish()
}

func TestTroupeBenchAcrossHosts(t *testing.T) {
	t.Parallel()
	c := newCluster(t, 3)
	var job []*crew.Process
	for rank, h := range c.hosts {
		job = append(job, start(t, h.command(byHand(rank, 3, firstHost), append([]string{built(t, troupeCommand)}, benchArgs...)...), nil))
	}
	wantTiming(t, job[0], 3, 3)
	ranks{t: t, processes: job[1:]}.finish()
}

// The pods get the variables of the manifest in the manual, and pod 0 starts last.
func TestPodsOfAnIndexedJob(t *testing.T) {
	c := newCluster(t, 3)
	job := make([]*crew.Process, len(c.hosts))
	for index, pod := range slices.Backward(c.hosts) {
		pod.setName(fmt.Sprint("solver-", index))
		pod.resolve("10.9.0.1 solver-0.solver")
		env := []string{fmt.Sprint("JOB_COMPLETION_INDEX=", index), "TROUPE_SIZE=3", "TROUPE_ADDR=solver-0.solver:7400", "TROUPE_SECRET=hush"}
		job[index] = start(t, pod.command(env, program("rank")), nil)
	}
	pods := ranks{t, job, job}.joined()
	pods.do("drill 1").want("[0 1 2] after 10 rounds")
	pods.finish()
}

func TestOnlyTheMajorityOutlivesAPartition(t *testing.T) {
	t.Parallel()
	c := newCluster(t, 3)
	job := c.startJob(firstHost, []int{0, 1, 0, 2, 1}, func(int) []string { return []string{"TROUPE_PEER_TIMEOUT=2s"} })
	three, two := job.only(1, 3, 4), job.only(0, 2)
	job.do("drill 1").want("[0 1 2 3 4] after 10 rounds")

	c.hub.run("ip link set port0 nomaster")
	job.do("sum").want(failed, aborted)
	three.do("shrink")
	two.do("shrink").want(noQuorum)
	three.want("[1 3 4]")
	three.do("sum").want("3")

	c.hub.run("ip link set port0 master hub")
	two.do("agree").want(noQuorum)
	three.do("drill 2").want("[1 3 4] after 10 rounds")
	job.finish()
}

func TestRanksAdvertiseTheAddressThatReachesTheRendezvous(t *testing.T) {
	c := newCluster(t, 3)
	for i, h := range c.hosts {
		h.setName(fmt.Sprint("node", i))
		h.resolve(fmt.Sprintf("127.0.1.1 node%d\n%s", i, []string{"", "10.9.0.1 node0"}[min(i, 1)]))
		h.addDockerBridge()
	}
	c.hosts[2].run("ip address add 10.9.0.103/24 dev eth0")
	job := c.startJob("node0:7400", []int{0, 0, 1, 2}, func(host int) []string {
		return map[int][]string{2: {"TROUPE_IP=10.9.0.103"}}[host]
	})
	job.do("drill 1").want("[0 1 2 3] after 10 rounds")
	for rank, want := range []string{"10.9.0.1", "10.9.0.1", "10.9.0.2", "10.9.0.103"} {
		if got := job.only(rank).do("listeners tcp").answer(); !strings.HasPrefix(got, want+":") || strings.Contains(got, " ") {
			t.Errorf("rank %d listens at %s, want only at %s", rank, got, want)
		}
	}
	job.finish()
}

func TestHostsAreToldApartWhateverTheirNames(t *testing.T) {
	c := newCluster(t, 3)
	for i, name := range []string{"w.1.example", "w.2.example", "w.2.example"} {
		c.hosts[i].setName(name)
	}
	job := c.startJob(firstHost, []int{0, 1, 2, 0}, nil)
	job.do("hosts").want("[0 1 2 0]")
	job.do("drill 1").want("[0 1 2 3] after 10 rounds")
	job.only(0, 3).do("netmod").want("shm+tcp")
	job.only(1, 2).do("netmod").want("tcp")
	job.finish()
}

func TestNewProcessOnADeadRanksPortIsNotMistakenForIt(t *testing.T) {
	c := newCluster(t, 1) // where nothing else can take the port
	old := c.startJob("127.0.0.1:7400", []int{0, 0, 0}, func(int) []string { return []string{"TROUPE_NETMOD=tcp", "TROUPE_PEER_TIMEOUT=1h"} })
	survivors, victim := old.only(0, 1), old.only(2)
	old.do("drill 1").want("[0 1 2] after 10 rounds")
	address := victim.do("listeners tcp").answer()

	// The survivors sleep through the moment at which the port is closed.
	survivors.freeze()
	victim.processes[0].Stop()
	successor := start(t, c.hosts[0].command(byHand(0, 2, address), program("rank")), nil)
	eventually(t, "the port to be open again", func() bool {
		listening, err := c.hosts[0].command(nil, "ss", "-Hltn", "src", address).Output()
		check(t, err)
		return len(listening) > 0
	})
	survivors.signal(syscall.SIGCONT)
	survivors.do("recv 2").want(failed)
	survivors.do("shrink").want("[0 1]")
	survivors.do("sum").want("2")

	both := []*crew.Process{successor, start(t, c.hosts[0].command(byHand(1, 2, address), program("rank")), nil)}
	next := ranks{t, both, both}.joined()
	next.do("sum").want("2")
	next.finish()
	survivors.finish()
}
