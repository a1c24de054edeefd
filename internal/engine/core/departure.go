package core

import (
	"maps"
	"slices"
	"sync"

	"github.com/troupe/troupe/internal/network/membership"
	"github.com/troupe/troupe/internal/network/rendezvous"
)

// departures is what this process tells `troupe run` of the job's ranks that are gone. Under other launchers it stays empty.
type departures struct {
	sending sync.Mutex // keeps the reports in order, and is taken first

	mu         sync.Mutex // nothing is taken under it
	leftBehind map[*membership.Member]bool
	known      map[int]rendezvous.Departure // by process
	untold     map[int]bool
}

// noteDeparture changes what is known of a process. tellLauncher must follow.
func (w *World) noteDeparture(process *membership.Process, change func(*rendezvous.Departure)) {
	if !w.job.Supervised() || process.Job != w.job.ID {
		return
	}
	all := &w.departures
	all.mu.Lock()
	defer all.mu.Unlock()
	if all.known == nil {
		all.leftBehind, all.known, all.untold = map[*membership.Member]bool{}, map[int]rendezvous.Departure{}, map[int]bool{}
	}
	d := all.known[process.Index]
	d.Index, d.Ranks = process.Index, process.Ranks
	before := d
	change(&d)
	if d != before {
		all.known[d.Index], all.untold[d.Index] = d, true
	}
}

// tellLauncher returns once the launcher has all that is known. The mailbox must not be held.
func (w *World) tellLauncher() {
	all := &w.departures
	all.sending.Lock()
	defer all.sending.Unlock()
	var news []rendezvous.Departure
	all.mu.Lock()
	for _, index := range slices.Sorted(maps.Keys(all.untold)) {
		news = append(news, all.known[index])
	}
	clear(all.untold)
	all.mu.Unlock()
	for _, d := range news {
		w.job.Report(d)
	}
}

// reportLeftBehind is for a communicator that has been shrunk. The mailbox must not be held.
func (c *Comm) reportLeftBehind(gone []int) {
	w := c.self.world
	for _, index := range gone {
		member := c.members[index]
		w.noteDeparture(member.Process, func(d *rendezvous.Departure) {
			if member.Fate() != membership.Finished && !w.departures.leftBehind[member] {
				w.departures.leftBehind[member] = true
				d.LeftBehind++
			}
		})
	}
	w.tellLauncher()
}

// reportExpelled doesn't wait, since the monitor calls it under its lock.
func (w *World) reportExpelled(process *membership.Process, cause string) {
	if w.job.Supervised() {
		w.noteDeparture(process, func(d *rendezvous.Departure) { d.Expulsion = cause })
		go w.tellLauncher()
	}
}

// reportEnd is for a world that is closing. If an expelled rank's body still runs, the process would never exit.
func (w *World) reportEnd() {
	if len(w.ranks) == 0 {
		return
	}
	w.noteDeparture(w.node.Monitor.Self(), func(d *rendezvous.Departure) {
		d.Ended = true
		for _, r := range w.ranks {
			if r.member.Fate().Failed() {
				d.Failed++
			}
			if r.expelled.Load() && r.cancelBody.Load() != nil {
				d.Expulsion = w.lateness().Error()
			}
		}
	})
	w.tellLauncher()
}
