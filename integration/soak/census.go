package main

import (
	"bytes"
	"errors"
	"fmt"
	"os"
	"runtime"
	"slices"

	"github.com/shirou/gopsutil/v4/process"
)

// census is what a process holds, in the order of resources.
type census [len(resources)]int

// resources are what must stay flat, each within what pools and late goroutines explain.
var resources = [...]struct {
	name  string
	slack int
}{{"heap KiB", 2048}, {"goroutines", 4}, {"descriptors", 4}, {"shared mappings", 2}, {"children", 0}}

func takeCensus() (census, error) {
	runtime.GC()
	runtime.GC() // the first only moves pooled memory to the pools' victim caches
	var memory runtime.MemStats
	runtime.ReadMemStats(&memory)
	descriptors, descriptorsErr := os.ReadDir("/proc/self/fd")
	mappings, mappingsErr := os.ReadFile("/proc/self/maps")
	plugins, pluginsErr := children()
	return census{
		int(memory.HeapAlloc >> 10), runtime.NumGoroutine(), len(descriptors), bytes.Count(mappings, []byte("/memfd:")), len(plugins),
	}, errors.Join(descriptorsErr, mappingsErr, pluginsErr)
}

func children() ([]*process.Process, error) {
	return (&process.Process{Pid: int32(os.Getpid())}).Children()
}

// history is one process's censuses, oldest first.
type history []census

func (h history) of(resource int) (counts []int) {
	for _, c := range h {
		counts = append(counts, c[resource])
	}
	return counts
}

// growth reports each resource whose least count in the last third is above its greatest in the first.
func (h history) growth() (err error) {
	third := (len(h) + 2) / 3
	for i, resource := range resources {
		if early, late := slices.Max(h[:third].of(i)), slices.Min(h[len(h)-third:].of(i)); late > early+resource.slack {
			err = errors.Join(err, fmt.Errorf("%s grew from at most %d to at least %d: %v", resource.name, early, late, h.of(i)))
		}
	}
	return err
}

func (c census) String() string {
	text := ""
	for i, resource := range resources {
		text += fmt.Sprintf(", %d %s", c[i], resource.name)
	}
	return text[len(", "):]
}
