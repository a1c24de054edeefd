package core

import (
	"cmp"
	"maps"
	"slices"

	"github.com/troupe/troupe/internal/match"
)

// MessageCount is one row of a communicator's counts. Package comm has its documented twin.
type MessageCount struct {
	Peer, Tag                int
	Sent, Received           uint64
	SentBytes, ReceivedBytes uint64
}

type messageCounts map[match.Key]*MessageCount

func (c *Comm) count(peer, tag, bytes int, sent bool) {
	if c.counts == nil {
		c.counts = messageCounts{}
	}
	key := match.Key{Source: int64(peer), Tag: int64(tag)}
	if c.counts[key] == nil && len(c.counts) >= c.self.Settings.CountMessages {
		key = match.Key{Source: match.Any, Tag: match.Any}
	}
	row := c.counts[key]
	if row == nil {
		row = &MessageCount{Peer: int(key.Source), Tag: int(key.Tag)}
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

// Counts returns how many collectives the user has called on c, and the message counts by peer and tag.
func (c *Comm) Counts() (collectives uint64, messages []MessageCount) {
	c.self.Inspect(func() {
		collectives = c.userCalls
		for row := range maps.Values(c.counts) {
			messages = append(messages, *row)
		}
	})
	slices.SortFunc(messages, func(a, b MessageCount) int { return cmp.Or(a.Peer-b.Peer, cmp.Compare(a.Tag, b.Tag)) })
	return collectives, messages
}
