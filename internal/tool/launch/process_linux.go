package launch

import (
	"bytes"
	"cmp"
	"fmt"
	"io"
	"os"
	"os/exec"
	"os/signal"
	"slices"
	"strconv"
	"strings"
	"syscall"

	"golang.org/x/sys/unix"
)

// Ranks stay in the launcher's session, since Linux schedules each session as
// a group of its own, and a rank's yield should reach its neighbours.
func processAttributes(stdin io.Reader) *syscall.SysProcAttr {
	return &syscall.SysProcAttr{Setpgid: true, Pdeathsig: syscall.SIGKILL, Noctty: isOurTerminal(stdin)}
}

// The numbers that proc_pid_stat(5) gives to fields.
const (
	statFlags   = 9
	statIgnored = 33
)

// statField returns a number from a process's stat file, or 0 if that can't be read.
func statField(pid, field int) uint64 {
	text, _ := os.ReadFile(fmt.Sprintf("/proc/%d/stat", pid))
	// The second field is the program's name, which may hold anything.
	fromThird := strings.Fields(string(text[bytes.LastIndexByte(text, ')')+1:]))
	if len(fromThird) <= field-3 {
		return 0
	}
	number, _ := strconv.ParseUint(fromThird[field-3], 10, 64)
	return number
}

// isExiting reports whether a process's status is fixed, and the kernel is only clearing up.
func isExiting(pid int) bool {
	const pfExiting = 4
	return statField(pid, statFlags)&pfExiting != 0
}

// isIgnored asks the kernel too, since Go knows of no inherited ignoring but SIGHUP's and SIGINT's.
func isIgnored(sig os.Signal) bool {
	return signal.Ignored(sig) || statField(os.Getpid(), statIgnored)&(1<<(sig.(syscall.Signal)-1)) != 0
}

// startBound starts cmd on its share of the CPUs. The caller's thread must be
// locked: the child inherits its mask, so Go's runtime there sees it from the start.
func startBound(cmd *exec.Cmd, rank, ranks int) error {
	var allowed, mine unix.CPUSet
	if err := unix.SchedGetaffinity(0, &allowed); err != nil {
		return fmt.Errorf("binding: %w", err)
	}
	for _, cpu := range share(byCore(&allowed), rank, ranks) {
		mine.Set(cpu)
	}
	if err := unix.SchedSetaffinity(0, &mine); err != nil {
		return fmt.Errorf("binding: %w", err)
	}
	// The mask was ours a moment ago, and a rank that has started must be reported as such.
	defer func() { _ = unix.SchedSetaffinity(0, &allowed) }()
	return cmd.Start()
}

// byCore lists the CPUs with the threads of each core side by side.
func byCore(set *unix.CPUSet) (cpus []int) {
	core := map[int]int{}
	for cpu := 0; len(cpus) < set.Count(); cpu++ {
		if set.IsSet(cpu) {
			first := cpu // stands where the kernel shows no topology
			siblings, _ := os.ReadFile(fmt.Sprintf("/sys/devices/system/cpu/cpu%d/topology/thread_siblings_list", cpu))
			_, _ = fmt.Sscanf(string(siblings), "%d", &first)
			cpus, core[cpu] = append(cpus, cpu), first
		}
	}
	slices.SortStableFunc(cpus, func(a, b int) int { return cmp.Compare(core[a], core[b]) })
	return cpus
}

// share splits the CPUs evenly. With too few, neighbouring ranks get the same one.
func share(cpus []int, rank, ranks int) []int {
	first := rank * len(cpus) / ranks
	return cpus[first:max(first+1, (rank+1)*len(cpus)/ranks)]
}
