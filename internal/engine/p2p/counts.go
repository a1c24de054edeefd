package p2p

import (
	"cmp"
	"slices"

	"github.com/troupe/troupe/internal/engine/p2p/match"
)

// Count is one row of a context's counts. Package comm has its documented twin.
type Count struct {
	Peer, Tag                int
	Sent, Received           uint64
	SentBytes, ReceivedBytes uint64
}

type counts map[match.Key]*Count

func (c *Context) count(peer, tag, bytes int, sent bool) {
	if c.counts == nil {
		c.counts = counts{}
	}
	key := match.Key{Source: int64(peer), Tag: int64(tag)}
	if c.counts[key] == nil && len(c.counts) >= c.box.Settings.CountMessages {
		key = match.Key{Source: match.Any, Tag: match.Any}
	}
	row := c.counts[key]
	if row == nil {
		row = &Count{Peer: int(key.Source), Tag: int(key.Tag)}
		c.counts[key] = row
	}
	if sent {
		row.Sent++
		row.SentBytes += uint64(bytes)
	} else {
		row.Received++
		row.ReceivedBytes += uint64(bytes)
	}
}

// Counts returns the counts of messages, by peer and tag.
func (c *Context) Counts() (rows []Count) {
	for _, row := range c.counts {
		rows = append(rows, *row)
	}
	slices.SortFunc(rows, func(a, b Count) int { return cmp.Or(a.Peer-b.Peer, cmp.Compare(a.Tag, b.Tag)) })
	return rows
}
