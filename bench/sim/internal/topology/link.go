package topology

// Link is the bandwidth, in bytes a second, and the latency of one hop.
type Link struct {
	Bandwidth      float64
	LatencySeconds float64
}

// policy is how transfers share a link.
type policy uint8

const (
	shared      policy = iota // both directions compete
	splitDuplex               // each direction is a link of its own
	fatPipe                   // each transfer gets the whole bandwidth
)

// link is one direction of a link, or the first of a row of equal ones. The zero value stands for none.
type link struct {
	Link
	id      uint64
	stride  uint64 // between the IDs of a row
	fatPipe bool
}

func (l *link) exists() bool { return l.Bandwidth > 0 }

// cable is both directions of a link, or of a row of links. They are one and the same unless it is split.
type cable struct{ up, down link }

func (c *cable) direction(up bool) *link {
	if up {
		return &c.up
	}
	return &c.down
}

// mostLinksInRow keeps the IDs of the most rows that a file can declare within 64 bits.
const mostLinksInRow = 1 << 38

// newCables gives IDs to a row of links.
func (t *Topology) newCables(count int, l Link, p policy) cable {
	up := link{Link: l, id: t.linkIDs, stride: 1, fatPipe: p == fatPipe}
	down := up
	if p == splitDuplex {
		up.stride, down.stride = 2, 2
		down.id++
	}
	t.linkIDs += uint64(count) * up.stride
	return cable{up, down}
}

// newLinks is newCables for links that have no direction.
func (t *Topology) newLinks(count int, l Link, p policy) link { return t.newCables(count, l, p).up }
