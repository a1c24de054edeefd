package sys

import (
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"sync"
	"syscall"
)

// Quotas lists the limits on this process's CPU time: its cgroup's, and those of the cgroups above that it can see.
// GOMAXPROCS won't do instead: it is at least 2, and doesn't tell who shares a limit.
func Quotas() []Quota {
	return quotasIn(ownCgroup())
}

// ownCgroup looks once, since a host may have thousands of mounts. Without these files no limit is known.
var ownCgroup = sync.OnceValues(func() (top, group string) {
	groups, _ := os.ReadFile("/proc/self/cgroup")
	mounts, _ := os.ReadFile("/proc/self/mountinfo")
	return findCgroup(string(groups), string(mounts))
})

func quotasIn(top, group string) (quotas []Quota) {
	for top != "" {
		dir := filepath.Join(top, group)
		var file syscall.Stat_t
		if cpus := readQuota(dir); cpus > 0 && syscall.Stat(dir, &file) == nil {
			quotas = append(quotas, Quota{Cgroup: file.Ino, CPUs: cpus})
		}
		if group == "." {
			break
		}
		group = filepath.Dir(group)
	}
	return quotas
}

// findCgroup returns where the CPU controller is mounted, or "", and the way from there to this process's cgroup.
// cgroups(7) and proc_pid_mountinfo(5) give the formats.
func findCgroup(groups, mounts string) (top, group string) {
	hasCPU := func(list string) bool { return slices.Contains(strings.Split(list, ","), "cpu") }
	var system, path string
	for line := range strings.SplitSeq(groups, "\n") {
		switch fields := strings.SplitN(line, ":", 3); {
		case len(fields) < 3:
		case hasCPU(fields[1]):
			system, path = "cgroup", fields[2]
		case fields[0] == "0" && system == "": // version 2 has the controllers that version 1 lacks
			system, path = "cgroup2", fields[2]
		}
	}
	for line := range strings.Lines(mounts) {
		before, after, _ := strings.Cut(line, " - ")
		mount, source := strings.Fields(before), strings.Fields(after)
		if len(mount) < 5 || len(source) < 3 || source[0] != system || system == "cgroup" && !hasCPU(source[2]) {
			continue
		}
		// A container may have only a part of the tree.
		if below, err := filepath.Rel(unescapeMount(mount[3]), path); err == nil && filepath.IsLocal(below) {
			top, group = unescapeMount(mount[4]), below // a later mount hides an earlier one
		}
	}
	return top, group
}

var unescapeMount = strings.NewReplacer(`\040`, " ", `\011`, "\t", `\012`, "\n", `\134`, `\`).Replace

// readQuota returns how many CPUs' time a cgroup may use, or no more than 0 if it has no limit.
func readQuota(dir string) float64 {
	read := func(name string) string {
		text, _ := os.ReadFile(filepath.Join(dir, name)) // each version lacks the other's files
		return string(text)
	}
	fields := strings.Fields(fmt.Sprintln(read("cpu.max"), read("cpu.cfs_quota_us"), read("cpu.cfs_period_us")))
	if len(fields) != 2 {
		return 0
	}
	quota, _ := strconv.Atoi(fields[0]) // "max" and -1 stand for none
	period, _ := strconv.Atoi(fields[1])
	return float64(quota) / float64(max(period, 1))
}
