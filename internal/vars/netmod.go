package vars

// Medium is what ranks that use a netmod can have in common.
type Medium uint8

// The media, from the least to the most.
const (
	Streams Medium = iota
	Memory
	Addresses
)

// builtinNetmods need no plugin. The automatic choice may use any medium.
var builtinNetmods = map[string]Medium{"": Addresses, "auto": Addresses, "inproc": Addresses, "shm": Memory, "tcp": Streams}

// MediumOf returns the medium of a netmod, by its name in lower case. That of any that isn't built in is Streams.
func MediumOf(netmod string) Medium { return builtinNetmods[netmod] }
