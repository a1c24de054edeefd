package membership

import (
	"fmt"
	"slices"
	"testing"
)

func TestEachProcessHasFewWatchersAndOneOnAnotherHost(t *testing.T) {
	for _, counts := range [][]int{{48, 16}, {16, 48}, {32, 32}, {40, 5, 5}, {10, 20, 15, 1}, slices.Repeat([]int{1}, 40)} {
		g := &group{index: map[*Process]int{}}
		for host, count := range counts {
			for range count {
				p := &Process{Card: Card{Host: fmt.Sprint(host)}, living: 1}
				g.index[p], g.processes = len(g.processes), append(g.processes, p)
			}
		}
		watchers := map[*Process][]*Process{}
		for _, watcher := range g.processes {
			for _, p := range g.watchedBy(watcher, func(*Process) bool { return false }) {
				watchers[p] = append(watchers[p], watcher)
			}
		}
		for i, p := range g.processes {
			if len(watchers[p]) > 4 || !slices.ContainsFunc(watchers[p], func(w *Process) bool { return w.Host != p.Host }) {
				t.Fatalf("on hosts of %v, process %d has %d watchers, or none on another host", counts, i, len(watchers[p]))
			}
		}
	}
}
