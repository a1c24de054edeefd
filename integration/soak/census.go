package main

import (
	"bytes"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"runtime"
	"slices"
	"strconv"
	"strings"
)

// census is what a process holds, in the order of resources.
type census [len(resources)]int

// resources are what must stay flat, each within what pools and late goroutines explain.
var resources = [...]struct {
	name  string
	slack int
}{
	// Each link keeps up to 2 MiB of buffers once it has needed them. Smaller leaks show among the objects.
	{"heap KiB", 32 << 10}, {"heap objects", 6000},
	// The service goes on meanwhile, and may be taking a replica in.
	{"goroutines", 16}, {"descriptors", 8}, {"shared mappings", 4}, {"children", 0},
}

func takeCensus() (census, error) {
	runtime.GC()
	runtime.GC() // the first only moves pooled memory to the pools' victim caches
	var memory runtime.MemStats
	runtime.ReadMemStats(&memory)
	descriptors, descriptorsErr := os.ReadDir("/proc/self/fd")
	mappings, mappingsErr := os.ReadFile("/proc/self/maps")
	plugins, pluginsErr := children()
	return census{
		int(memory.HeapAlloc >> 10), int(memory.HeapObjects),
		runtime.NumGoroutine(), len(descriptors), bytes.Count(mappings, []byte("/memfd:")), len(plugins),
	}, errors.Join(descriptorsErr, mappingsErr, pluginsErr)
}

// children asks each thread for its own, which is much quicker than a search of all processes.
func children() (pids []int, err error) {
	lists, err := filepath.Glob("/proc/self/task/*/children")
	for _, path := range lists {
		list, _ := os.ReadFile(path) // the thread may have ended
		for word := range strings.FieldsSeq(string(list)) {
			if pid, err := strconv.Atoi(word); err == nil {
				pids = append(pids, pid)
			}
		}
	}
	return pids, err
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
