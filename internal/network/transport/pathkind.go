package transport

// pathKind is one of the ways in which frames travel. Any byte stream is a netmod, and needs no new kind.
//
// A new kind implements [path] for sending and [source] for receiving. Node.Prepare
// names it, choice.go picks it, and peer.go opens it. Its name goes in vars.MediumOf,
// from which the collectives learn whether ranks share memory.
type pathKind uint8

const (
	best       pathKind = iota // whichever of the next three a pair can have
	inProcess                  // lane.go
	sharedRing                 // ring.go and shm.go
	streamed                   // stream.go, over a netmod
	byCarrier                  // carried.go, for the simulator
)

// Route is the choice of netmod for some links.
type Route struct {
	Name      string // empty for the best that each pair has
	kind      pathKind
	transport *loadedNetmod // nil for the built-in ones
}
