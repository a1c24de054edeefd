package transport

import (
	"cmp"
	"fmt"
	"os"
	"os/exec"
	"testing"

	"github.com/troupe/troupe/internal/network/membership"
	"github.com/troupe/troupe/internal/sys"
)

func TestOnlyThoseWhoShareAQuotaCrowdIt(t *testing.T) {
	for _, test := range []struct {
		cgroups []uint64 // of each process
		cpus    float64
		want    bool
	}{{[]uint64{1, 2, 3}, 1, false}, {[]uint64{1, 1, 3}, 1, true}, {[]uint64{1, 3, 3}, 1, false}, {[]uint64{1, 1, 1}, 3, false}, {[]uint64{1, 1, 1}, 2.5, true}} {
		var processes []*membership.Process
		for _, cgroup := range test.cgroups {
			card := membership.Card{Threads: 1, CPUs: []int{0, 1, 2, 3}, Quotas: []sys.Quota{{Cgroup: cgroup, CPUs: test.cpus}}}
			processes = append(processes, &membership.Process{Card: card})
		}
		if got := isCrowded(processes[0].Quotas, processes); got != test.want {
			t.Errorf("%+v: got %v", test, got)
		}
	}
}

// Two ranks would each have a CPU, but the cgroup above theirs allows them one in all.
func TestRanksUnderOneCPUsQuotaAreCrowded(t *testing.T) {
	if os.Getenv("IN_CGROUP") != "" {
		if polling := newJob(t, "shm", 1, 1).ranks[0].Polling(); polling != PollCrowded {
			t.Errorf("they poll in way %d, under %v", polling, sys.Quotas())
		}
		return
	}
	top, limit := "/sys/fs/cgroup", "cpu.max"
	if _, err := os.Stat(top + "/cpu/cpu.cfs_quota_us"); err == nil {
		top, limit = top+"/cpu", "cpu.cfs_quota_us"
	}
	dir := fmt.Sprint(top, "/troupe-test-", os.Getpid())
	defer os.Remove(dir)
	defer os.Remove(dir + "/ranks")
	if err := cmp.Or(os.Mkdir(dir, 0o700), os.Mkdir(dir+"/ranks", 0o700), os.WriteFile(dir+"/"+limit, []byte("100000"), 0o600)); err != nil {
		if os.Getenv("CI") == "true" {
			t.Fatal(err)
		}
		t.Skipf("needs root and the CPU controller of cgroups: %v", err)
	}
	inside := exec.Command("sh", "-ec", `echo $$ >"$1/ranks/cgroup.procs"; exec "$0" -test.run=$2`, os.Args[0], dir, t.Name())
	inside.Env = append(os.Environ(), "IN_CGROUP=1", "GORACE=atexit_sleep_ms=0")
	if out, err := inside.CombinedOutput(); err != nil {
		t.Errorf("%v: %s", err, out)
	}
}
