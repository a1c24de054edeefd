package collective

import "math/bits"

// keyStates maps keys to their states. A service takes a new key for each request, and each key is
// then visited a few more times until it is forgotten. With a Go map that cost more than the collective.
// Here the states lie in the order of their first use, and are changed in place. The zero value is empty.
type keyStates struct {
	entries []keyEntry
	index   []int32 // open addressing: an entry's place plus one, or 0; at most half full
	shift   int
	live    int
}

type keyEntry struct {
	key     int64
	state   keyState
	removed bool // it keeps its place until compact
}

// place returns where a key is, or belongs, in the index.
func (s *keyStates) place(key int64) *int32 {
	for at := int(uint64(key) * 0x9e3779b97f4a7c15 >> s.shift); ; at = (at + 1) & (len(s.index) - 1) {
		if place := &s.index[at]; *place == 0 || s.entries[*place-1].key == key {
			return place
		}
	}
}

func (s *keyStates) entry(key int64) *keyEntry {
	if s.live > 0 {
		if place := *s.place(key); place != 0 && !s.entries[place-1].removed {
			return &s.entries[place-1]
		}
	}
	return nil
}

// lookup returns a key's state, which is zero unless it is known.
func (s *keyStates) lookup(key int64) (state keyState, known bool) {
	if e := s.entry(key); e != nil {
		return e.state, true
	}
	return keyState{}, false
}

func (s *keyStates) get(key int64) keyState {
	state, _ := s.lookup(key)
	return state
}

// claim returns a key's entry, which is good until the next claim. That of a key which isn't known
// has the zero state, and stays removed until keep.
func (s *keyStates) claim(key int64) *keyEntry {
	if 2*len(s.entries) >= len(s.index) {
		s.compact(2 * s.live)
	}
	place := s.place(key)
	if *place == 0 {
		s.entries = append(s.entries, keyEntry{key: key, removed: true})
		*place = int32(len(s.entries))
	}
	return &s.entries[*place-1]
}

func (s *keyStates) keep(e *keyEntry) {
	if e.removed {
		e.removed = false
		s.live++
	}
}

func (s *keyStates) set(key int64, state keyState) {
	e := s.claim(key)
	e.state = state
	s.keep(e)
}

// remove looks first at a place where the key is likely to be.
func (s *keyStates) remove(key int64, likely int) {
	var e *keyEntry
	if uint(likely) < uint(len(s.entries)) && s.entries[likely].key == key {
		e = &s.entries[likely]
	} else {
		e = s.entry(key)
	}
	if e != nil && !e.removed {
		e.state, e.removed = keyState{}, true
		s.live--
	}
}

// all yields each key with its state, which the loop may change. It must not set any.
func (s *keyStates) all(yield func(int64, *keyState) bool) {
	for i := range s.entries {
		if e := &s.entries[i]; !e.removed && !yield(e.key, &e.state) {
			return
		}
	}
}

// compact drops the removed entries, and leaves room for so many in all. It frees memory that is far more than that.
func (s *keyStates) compact(room int) {
	size := 1 << bits.Len(uint(2*max(room, s.live, 4)))
	kept := s.entries[:0]
	if len(s.index) < size || len(s.index) > 4*size {
		s.index, kept = make([]int32, size), make([]keyEntry, 0, size/2)
	} else {
		clear(s.index)
	}
	for i := range s.entries {
		if !s.entries[i].removed {
			kept = append(kept, s.entries[i])
		}
	}
	s.entries, s.shift = kept, 65-bits.Len(uint(len(s.index)))
	for i := range kept {
		*s.place(kept[i].key) = int32(i + 1)
	}
}
