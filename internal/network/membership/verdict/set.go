package verdict

import "slices"

// set holds processes by index, a bit each. Its methods never change it, so gossip can share it.
type set []byte

func (s set) has(i int) bool { return i/8 < len(s) && s[i/8]&(1<<(i%8)) != 0 }

func (s set) with(i int) set {
	if s.has(i) {
		return s
	}
	grown := make(set, max(len(s), i/8+1))
	copy(grown, s)
	grown[i/8] |= 1 << (i % 8)
	return grown
}

func (s set) contains(other set) bool {
	for i, bits := range other {
		if i < len(s) {
			bits &^= s[i]
		}
		if bits != 0 {
			return false
		}
	}
	return true
}

func (s set) union(other set) set {
	if len(s) < len(other) {
		s, other = other, s
	}
	both := slices.Clone(s)
	for i, bits := range other {
		both[i] |= bits
	}
	return both
}
