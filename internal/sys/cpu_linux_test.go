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
	if threads := runnable(); threads < 1 || threads == unknownThreads {
		t.Errorf("%d threads are said to be runnable", threads)
	}
}
