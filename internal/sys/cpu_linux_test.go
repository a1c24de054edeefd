package sys

import (
	"runtime"
	"testing"

	"golang.org/x/sys/unix"
)

func TestSpreadLeavesTheAffinityAsItWas(t *testing.T) {
	runtime.LockOSThread()
	defer runtime.UnlockOSThread()
	var before, after unix.CPUSet
	if err := unix.SchedGetaffinity(0, &before); err != nil {
		t.Fatal(err)
	}
	if allocations := testing.AllocsPerRun(100, Spread); allocations > 0 {
		t.Errorf("it allocates %v times", allocations)
	}
	if err := unix.SchedGetaffinity(0, &after); err != nil || after != before {
		t.Errorf("the thread may run on %d CPUs, not %d (%v)", after.Count(), before.Count(), err)
	}
	mode, err := unix.PrctlRetInt(unix.PR_GET_SECCOMP, 0, 0, 0, 0)
	if allocations := testing.AllocsPerRun(10, func() { Unfiltered() }); err != nil || Unfiltered() != (mode == 0) || allocations > 0 {
		t.Errorf("in seccomp mode %d (%v), Unfiltered is %v and allocates %v times", mode, err, Unfiltered(), allocations)
	}
	if threads := runnable(); threads < 1 || threads == unknownThreads {
		t.Errorf("%d threads are said to be runnable", threads)
	}
}
