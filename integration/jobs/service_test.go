//go:build linux

package jobs

import (
	"encoding/json"
	"flag"
	"fmt"
	"maps"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/troupe/troupe/integration/internal/crew"
)

var fullDrills = flag.Bool("full-drills", false, "run the drills of a service at their full size, and with a second build")

// fleet is the replicas of a service, at most one on each host. A replica's share is its host's number.
type fleet struct {
	cluster
	settings replicaSettings
	program  string
	env      []string
	running  map[int]*crew.Process
	// mayFail reports whether one share's calls to another may fail now.
	mayFail func(caller, callee int) bool
	total   replicaReport
}

func newFleet(t *testing.T, hosts, least int, deadline time.Duration, env ...string) *fleet {
	f := &fleet{
		cluster: newCluster(t, hosts), settings: replicaSettings{Min: least, Deadline: deadline}, program: program("replica"), env: env,
		running: map[int]*crew.Process{}, mayFail: func(int, int) bool { return false },
	}
	for host := range hosts {
		f.settings.Peers = append(f.settings.Peers, fmt.Sprintf("10.9.0.%d:7400", host+1))
	}
	t.Cleanup(func() {
		t.Logf("%d calls to all members; the worst overran its deadline by %v", f.total.Calls, f.total.Overrun)
	})
	return f
}

func (f *fleet) start(hosts ...int) {
	for _, host := range hosts {
		f.settings.Share = host
		settings, err := json.Marshal(f.settings)
		check(f.t, err)
		f.running[host] = start(f.t, f.hosts[host].command(f.env, f.program, string(settings)), nil)
	}
}

// tell gives replicas a command, and judges what they have been through since their last reports.
func (f *fleet) tell(command string, hosts ...int) (reports []replicaReport) {
	f.t.Helper()
	for _, host := range hosts {
		f.running[host].Tell(command)
	}
	for _, host := range hosts {
		var r replicaReport
		select {
		case line := <-f.running[host].Lines:
			if err := json.Unmarshal([]byte(line), &r); err != nil {
				f.t.Fatalf("replica %d has ended, or printed %q", host, line)
			}
		case <-time.After(patience):
			_ = f.running[host].Signal(syscall.SIGQUIT) // for its stacks
			f.t.Fatalf("replica %d hangs: %v", host, f.running[host].Wait())
		}
		maps.DeleteFunc(r.Failures, func(callee int, _ string) bool { return f.mayFail(host, callee) })
		if r.Wrong != "" || len(r.Failures) > 0 || r.Overrun > time.Second {
			f.t.Fatalf("replica %d reports %+v", host, r)
		}
		f.total.Calls, f.total.Doubled, f.total.Overrun = f.total.Calls+r.Calls, f.total.Doubled+r.Doubled, max(f.total.Overrun, r.Overrun)
		reports = append(reports, r)
	}
	return reports
}

// await returns when the replicas on these hosts have a view of just them, and all answer each.
func (f *fleet) await(hosts ...int) {
	f.t.Helper()
	eventually(f.t, fmt.Sprint("a group of ", hosts), func() bool {
		time.Sleep(20 * time.Millisecond)
		return !slices.ContainsFunc(f.tell("report", hosts...), func(r replicaReport) bool {
			return !slices.Equal(r.Members, hosts) || !slices.Equal(r.Answered, hosts)
		})
	})
	if *fullDrills {
		time.Sleep(time.Second)
		f.tell("report", hosts...)
	}
}

func (f *fleet) all() []int { return slices.Sorted(maps.Keys(f.running)) }

func (f *fleet) leave(hosts ...int) {
	f.t.Helper()
	f.tell("leave", hosts...)
	for _, host := range hosts {
		check(f.t, f.running[host].Wait())
		delete(f.running, host)
	}
}

func (f *fleet) kill(hosts ...int) {
	for _, host := range hosts {
		f.running[host].Stop()
		delete(f.running, host)
	}
}

func hostsFrom(first, end int) (hosts []int) {
	for host := first; host < end; host++ {
		hosts = append(hosts, host)
	}
	return hosts
}

// buildNextRelease builds this test again, with one more field in each of some control messages.
func buildNextRelease(t *testing.T) string {
	dir, overlay := t.TempDir(), map[string]string{}
	for file, types := range map[string][]string{
		"replica/messages.go": {"entry", "wish", "status"}, "network/membership/session.go": {"packet"}, "network/transport/dial.go": {"hello"},
	} {
		path, err := filepath.Abs("../../internal/" + file)
		check(t, err)
		source, err := os.ReadFile(path)
		check(t, err)
		text := string(source)
		for _, name := range types {
			before, after, found := strings.Cut(text, "\ntype "+name+" struct {\n")
			if !found {
				t.Fatalf("%s has no type %s", file, name)
			}
			text = before + "\ntype " + name + " struct {\nAdded [2]string\n" + after
		}
		overlay[path] = filepath.Join(dir, filepath.Base(file))
		check(t, os.WriteFile(overlay[path], []byte(text), 0o600))
	}
	encoded, err := json.Marshal(map[string]map[string]string{"Replace": overlay})
	check(t, err)
	check(t, os.WriteFile(dir+"/overlay.json", encoded, 0o600))
	if out, err := exec.Command("go", "test", "-c", "-vet=off", "-overlay", dir+"/overlay.json", "-o", dir+"/replica").CombinedOutput(); err != nil {
		t.Fatalf("%v: %s", err, out)
	}
	return dir + "/replica"
}

func TestNoCallFailsWhileTheReplicasAndTheSecretAreReplaced(t *testing.T) {
	t.Parallel()
	size, next := 2, program("replica")
	if *fullDrills {
		size, next = 5, buildNextRelease(t)
	}
	f := newFleet(t, size+1, size/2+1, patience/2, "TROUPE_SECRET=old")
	f.start(hostsFrom(0, size)...)
	f.await(f.all()...)
	spare := size
	roll := func(env ...string) {
		f.env = env
		for _, old := range f.all() {
			f.start(spare)
			f.await(f.all()...)
			f.leave(old)
			f.await(f.all()...)
			spare = old
		}
	}
	f.program, f.settings.Next = next, true
	roll("TROUPE_SECRET=new", "TROUPE_SECRET_PREVIOUS=old")
	if *fullDrills {
		roll("TROUPE_SECRET=new")
	}
	if f.total.Doubled == 0 {
		t.Error("the new feature was never used")
	}
}

func TestAGroupGrowsShrinksAndOutlivesItsReplicas(t *testing.T) {
	t.Parallel()
	most, deadline, peerTimeout := 4, time.Second, "2s"
	if testing.Short() { // handshakes under the race detector take seconds on a busy machine
		deadline, peerTimeout = 2*time.Second, "5s"
	}
	if *fullDrills {
		most, deadline, peerTimeout = 12, 2*time.Second, "5s"
	}
	f := newFleet(t, most, 2, deadline, "TROUPE_SECRET=hush", "TROUPE_PEER_TIMEOUT="+peerTimeout)
	// The short form's timeouts are so short that a busy machine can miss them, so it only requires the right outcomes.
	hurt := func(hosts ...int) {
		f.mayFail = func(caller, callee int) bool {
			return !*fullDrills || slices.Contains(hosts, caller) || slices.Contains(hosts, callee)
		}
	}
	recovered := func() {
		f.await(0, 1, 2)
		hurt()
	}
	lacks := func(victim int, others ...int) {
		if r := f.tell("report", others[0])[0]; slices.Contains(r.Answered, victim) || *fullDrills && !slices.Equal(r.Answered, others) {
			t.Errorf("without share %d, the answer has %v", victim, r.Answered)
		}
		f.await(others...)
	}
	hurt()
	f.start(0, 1, 2)
	recovered()
	began := f.tell("census", 0, 1, 2)
	wantNoGrowth := func() {
		var now []replicaReport
		defer func() { t.Logf("replicas 0 to 2 began with %s, and have %s", censuses(began), censuses(now)) }()
		eventually(t, "memory and goroutines to be where they began", func() bool {
			now = f.tell("census", 0, 1, 2)
			return !slices.ContainsFunc(now, func(r replicaReport) bool {
				return !slices.ContainsFunc(began, func(b replicaReport) bool { return r.Goroutines <= b.Goroutines+4 && r.HeapKiB <= b.HeapKiB+1024 })
			})
		})
	}

	f.start(hostsFrom(3, most)...)
	f.await(f.all()...)
	f.leave(hostsFrom(3, most)...)
	recovered()

	hurt(0)
	f.kill(0)
	lacks(0, 1, 2)
	f.start(0)
	recovered()

	if *fullDrills { // the short form leaves a freeze to integration/stack
		hurt(1)
		frozen := ranks{t: t, processes: []*crew.Process{f.running[1]}}
		frozen.freeze()
		lacks(1, 0, 2)
		frozen.signal(syscall.SIGCONT)
		recovered()
	}

	hurt(2)
	f.hub.run("ip link set port2 nomaster")
	lacks(2, 0, 1)
	eventually(t, "the replica that is cut off to stop serving", func() bool { return len(f.tell("report", 2)[0].Members) == 0 })
	f.hub.run("ip link set port2 master hub")
	recovered()
	wantNoGrowth()

	f.kill(0, 1, 2)
	f.start(0, 1, 2)
	recovered()
	wantNoGrowth()
}

func censuses(reports []replicaReport) string {
	var texts []string
	for _, r := range reports {
		texts = append(texts, fmt.Sprintf("%d KiB and %d goroutines", r.HeapKiB, r.Goroutines))
	}
	return strings.Join(texts, ", ")
}
