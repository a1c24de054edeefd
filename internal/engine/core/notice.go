package core

import (
	"time"

	"github.com/troupe/troupe/internal/network/membership"
	"github.com/troupe/troupe/internal/network/wire"
)

// recentAborts are remembered by each process, so that ranks which fail together tell the members once.
const recentAborts = 16

type abortRecord struct {
	notice membership.Notice
	at     time.Time
}

// Publish implements collective.Host.
func (h *contextHost) Publish(notice membership.Notice) (first membership.Notice, isFirst bool) {
	w := h.self.world
	notice.Context, notice.Group = h.family.id.context, h.family.id.group
	first, isFirst = w.spread(notice)
	if isFirst {
		w.node.Monitor.Tell(h.processes, notice)
	}
	return first, isFirst
}

// repeatNotices tells again what this rank knows, before it goes, since the first teller may not have lasted.
func (c *Comm) repeatNotices() (told bool) {
	node, last := c.self.world.node, c.collectives.LastNotice()
	if c.scope.Revoked {
		node.Monitor.Tell(c.processes, c.revokeNotice())
	} else if last != nil {
		node.Monitor.Tell(c.processes, *last)
	}
	return len(c.processes) > 1 && (c.scope.Revoked || last != nil)
}

// spread gives a notice to this process's members, unless they have had one on
// the same matter. It returns the first of them.
func (w *World) spread(notice membership.Notice) (first membership.Notice, isFirst bool) {
	w.mu.Lock()
	defer w.mu.Unlock()
	f := w.families[familyID{notice.Context, notice.Group}]
	if f == nil || f.revoked {
		return notice, false
	}
	f.revoked = notice.Revoke
	for _, record := range f.recent {
		if earlier := record.notice; !notice.Revoke && earlier.Channel == notice.Channel && earlier.Tag == notice.Tag &&
			(notice.Channel != wire.Keyed || w.now().Sub(record.at) < w.settings.KeyExpiry/2) {
			return earlier, false
		}
	}
	f.recent = append(f.recent[max(0, len(f.recent)-recentAborts+1):], abortRecord{notice, w.now()})
	for _, c := range f.sortedHandles() {
		c.self.Endpoint.Post(func() { c.noticed(notice) })
	}
	return notice, true
}

func (c *Comm) noticed(notice membership.Notice) {
	if notice.Revoke {
		c.applyRevoke()
	} else {
		c.collectives.Noticed(notice)
	}
}

// noticed takes another process's notice.
func (w *World) noticed(notice membership.Notice) {
	if notice.Report != nil {
		w.reported(&notice)
		return
	}
	if notice.Overdue != nil {
		w.noteOverdue(notice)
		return
	}
	id := familyID{notice.Context, notice.Group}
	if notice.FailedAttempt {
		w.spreadFailedAttempt(id)
	}
	w.mu.Lock()
	if notice.Revoke && w.families[id] == nil {
		w.rememberRevoke(revocation{id, notice.FailedAttempt})
	}
	w.mu.Unlock()
	w.spread(notice)
}
