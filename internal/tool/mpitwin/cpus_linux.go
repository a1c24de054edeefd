package mpitwin

import (
	"fmt"
	"os/exec"
	"runtime"

	"golang.org/x/sys/unix"
)

// OwnCPUs lists those that this process may run on, or nothing if that is unknown.
func OwnCPUs() (cpus []int) {
	var set unix.CPUSet
	if unix.SchedGetaffinity(0, &set) != nil {
		return nil
	}
	for cpu := 0; len(cpus) < set.Count(); cpu++ {
		if set.IsSet(cpu) {
			cpus = append(cpus, cpu)
		}
	}
	return cpus
}

// runOn runs a command on these CPUs. Left to inherit them from a rank that is
// bound to one core, all of MPI's ranks on this host would share that core.
func runOn(cmd *exec.Cmd, cpus []int) error {
	var set unix.CPUSet
	for _, cpu := range cpus {
		set.Set(cpu)
	}
	if set.Count() <= len(OwnCPUs()) {
		return cmd.Run()
	}
	ended := make(chan error)
	go func() {
		runtime.LockOSThread() // for good, so that the thread and its CPUs end with this goroutine
		if err := unix.SchedSetaffinity(0, &set); err != nil {
			ended <- fmt.Errorf("giving MPI the CPUs of this host's ranks: %w", err)
			return
		}
		ended <- cmd.Run()
	}()
	return <-ended
}
