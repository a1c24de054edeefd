// Package match pairs receives with messages by source and tag, oldest first.
// A queue belongs to its caller, and has no lock.
//
// Nearly every search ends at the head of its queue, so a queue is a plain
// list. Only a search that gets past the first few entries puts the rest in a
// hash index, once each, which keeps the cost independent of the length.
package match

// Any is the wildcard for a source or a tag.
const Any = -1

const (
	scanned   = 4   // entries looked at before the index is used
	keptIndex = 512 // an emptied queue frees an index that held more entries than this
)

// Key is a message's source and tag, or a receive's pattern for them.
type Key struct {
	Source int64
	Tag    int64
}

// Accepts reports whether a message with the given key fits this pattern.
func (pattern Key) Accepts(message Key) bool {
	return (pattern.Source == message.Source || pattern.Source == Any) &&
		(pattern.Tag == message.Tag || pattern.Tag == Any)
}

// The lists of the index that an entry can be in. everything is only a pattern, since the queue is its list.
const (
	exact = iota
	anyTag
	anySource
	everything
	lists
)

func (k Key) in(list int) Key {
	if list == anyTag || list == everything {
		k.Tag = Any
	}
	if list == anySource || list == everything {
		k.Source = Any
	}
	return k
}

// Entry is embedded in what is queued, so that queueing allocates nothing.
type Entry[T any] struct {
	Key            Key
	Value          T
	previous, next *Entry[T]
	order          uint64                                         // 0 unless it is in the index
	links          [everything]struct{ previous, next *Entry[T] } // circular
}

// join appends e to the circular list that starts at head, and returns its head.
func (e *Entry[T]) join(head *Entry[T], list int) *Entry[T] {
	if head == nil {
		e.links[list].previous, e.links[list].next = e, e
		return e
	}
	tail := head.links[list].previous
	e.links[list].previous, e.links[list].next = tail, head
	tail.links[list].next, head.links[list].previous = e, e
	return head
}

// leave takes e out of the list that starts at head, and returns its head.
func (e *Entry[T]) leave(head *Entry[T], list int) *Entry[T] {
	previous, next := e.links[list].previous, e.links[list].next
	e.links[list].previous, e.links[list].next = nil, nil
	if next == e {
		return nil
	}
	previous.links[list].next, next.links[list].previous = next, previous
	if head == e {
		return next
	}
	return head
}

// queue is a list, of which the oldest entries may be in an index too.
type queue[T any] struct {
	oldest, newest *Entry[T]
	length         int
	index          map[Key]*Entry[T]
	indexed        uint64 // how many entries have ever been
	largest        int    // the greatest length while this index has existed
}

// Len returns the number of entries.
func (q *queue[T]) Len() int { return q.length }

// Add queues e, which is in no queue, as the newest entry.
func (q *queue[T]) Add(e *Entry[T]) {
	newest := q.newest
	e.previous, q.newest = newest, e
	if newest != nil {
		newest.next = e
	} else {
		q.oldest = e
	}
	q.length++
}

// Oldest returns the first entry, or nil.
func (q *queue[T]) Oldest() *Entry[T] { return q.oldest }

// After returns the entry that follows e, or nil.
func (q *queue[T]) After(e *Entry[T]) *Entry[T] { return e.next }

func (q *queue[T]) unlink(e *Entry[T]) {
	previous, next := e.previous, e.next
	if previous != nil {
		previous.next = next
	} else {
		q.oldest = next
	}
	if next != nil {
		next.previous = previous
	} else {
		q.newest = previous
	}
	e.previous, e.next = nil, nil
	q.length--
}

// unindex takes e out of the index, given how many of its lists hold an entry.
func (q *queue[T]) unindex(e *Entry[T], indexLists int) {
	e.order = 0
	for list := range indexLists {
		key := e.Key.in(list)
		head := e.leave(q.index[key], list)
		if head != nil {
			q.index[key] = head
		} else {
			delete(q.index, key)
		}
	}
	if len(q.index) == 0 && q.largest > keptIndex {
		q.index, q.largest = nil, 0
	}
}

func (q *queue[T]) updateIndex(indexLists int) {
	if q.index == nil {
		q.index = map[Key]*Entry[T]{}
	}
	q.largest = max(q.largest, q.length)
	var first *Entry[T]
	for e := q.newest; e != nil && e.order == 0; e = e.previous {
		first = e
	}
	for e := first; e != nil; e = e.next {
		q.indexed++
		e.order = q.indexed
		for list := range indexLists {
			key := e.Key.in(list)
			q.index[key] = e.join(q.index[key], list)
		}
	}
}

// Receives holds patterns that await a message. The zero value is empty.
type Receives[T any] struct{ queue[T] }

// Remove takes e out.
func (q *Receives[T]) Remove(e *Entry[T]) {
	q.unlink(e)
	if e.order != 0 {
		q.unindex(e, exact+1)
	}
}

// Take is Find and then Remove.
func (q *Receives[T]) Take(message Key) *Entry[T] {
	e := q.oldest
	if e != nil && !e.Key.Accepts(message) {
		e = q.Find(message)
	}
	if e == nil {
		return nil
	}
	q.unlink(e)
	if e.order != 0 {
		q.unindex(e, exact+1)
	}
	return e
}

// Find returns the oldest receive that accepts the message, or nil.
func (q *Receives[T]) Find(message Key) *Entry[T] {
	for e, seen := q.oldest, 0; seen < scanned; e, seen = q.After(e), seen+1 {
		if e == nil || e.Key.Accepts(message) {
			return e
		}
	}
	q.updateIndex(exact + 1)
	var oldest *Entry[T]
	for list := range lists {
		if e := q.index[message.in(list)]; e != nil && (oldest == nil || e.order < oldest.order) {
			oldest = e
		}
	}
	return oldest
}

// Messages holds messages that await a receive. The zero value is empty.
type Messages[T any] struct{ queue[T] }

// Remove takes e out.
func (q *Messages[T]) Remove(e *Entry[T]) {
	q.unlink(e)
	if e.order != 0 {
		q.unindex(e, everything)
	}
}

// Find returns the oldest message that the pattern accepts, or nil.
func (q *Messages[T]) Find(pattern Key) *Entry[T] {
	for e, seen := q.oldest, 0; seen < scanned; e, seen = q.After(e), seen+1 {
		if e == nil || pattern.Accepts(e.Key) {
			return e
		}
	}
	q.updateIndex(everything)
	return q.index[pattern]
}
