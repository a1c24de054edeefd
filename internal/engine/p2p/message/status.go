package message

import "github.com/troupe/troupe/internal/network/wire"

// Envelope describes a message.
type Envelope struct{ Source, Tag, Bytes int }

// Unmatched yields the user's messages that have come and that no receive has matched, oldest first.
func (c *Context) Unmatched(yield func(Envelope) bool) {
	queue := &c.messages[wire.PointToPoint]
	for entry := queue.Oldest(); entry != nil; entry = queue.After(entry) {
		if !yield(Envelope{int(entry.Key.Source), int(entry.Key.Tag), entry.Value.visibleBytes()}) {
			return
		}
	}
}
