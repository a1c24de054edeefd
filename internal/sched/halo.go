package sched

import (
	"encoding/binary"
	"fmt"
	"slices"

	"github.com/troupe/troupe/faults"
)

// A halo exchange takes one round. Each rank packs all that a neighbour needs into one
// message, so a periodic dimension of two ranks costs one, and of one rank none.
// Its plan counts in bytes, and its Dst is the rank's cells.
var (
	haloFacesRow   = Algorithm{ID: 110, Kind: Halo, Name: "faces", build: halo}
	haloCornersRow = Algorithm{ID: 111, Kind: Halo, Name: "corners", build: halo}
)

const (
	// MaxHaloDims is the most dimensions in a halo exchange.
	MaxHaloDims = 4
	// headerBytes begin each message, and hold the lengths of its sender's interior. Those may differ among ranks, so no signature has them.
	headerBytes = 8 * MaxHaloDims
)

// Grid is ranks in row-major order. It never changes.
type Grid struct {
	Dims     []int
	Periodic []bool
}

// Coords returns a rank's place in each dimension.
func (g *Grid) Coords(rank int) []int {
	coords := make([]int, len(g.Dims))
	for dim, ranks := range slices.Backward(g.Dims) {
		coords[dim], rank = rank%ranks, rank/ranks
	}
	return coords
}

// Neighbour returns the rank that lies some steps along a dimension from another, and false if that is past an edge.
func (g *Grid) Neighbour(rank, dim, steps int) (neighbour int, exists bool) {
	stride, ranks := 1, g.Dims[dim]
	for _, inner := range g.Dims[dim+1:] {
		stride *= inner
	}
	at := rank / stride % ranks
	if !g.Periodic[dim] && (steps < -at || steps >= ranks-at) {
		return 0, false
	}
	return rank + ((at+steps%ranks+ranks)%ranks-at)*stride, true
}

// Subdomain is a rank's cells in a halo exchange. It never changes once a call has it, so its address stands for it.
type Subdomain struct {
	Grid
	Shape     []int // with the ghosts
	Width     int
	CellBytes int
	Corners   bool
}

// Interior returns the length of a dimension without the ghosts.
func (s *Subdomain) Interior(dim int) int { return s.Shape[dim] - 2*s.Width }

// Algorithm returns the one that exchanges the subdomain's ghosts.
func (s *Subdomain) Algorithm() *Algorithm {
	if s.Corners {
		return &haloCornersRow
	}
	return &haloFacesRow
}

// LongestMessage returns the most bytes of cells that a rank gives one neighbour.
func (s *Subdomain) LongestMessage(rank int) (bytes int) {
	for _, n := range s.neighbours(rank) {
		bytes = max(bytes, n.bytes)
	}
	return bytes
}

// WriteHeader takes a WriteHeader step.
func (s *Subdomain) WriteHeader(header []byte) {
	for dim := range s.Shape {
		binary.NativeEndian.PutUint64(header[8*dim:], uint64(s.Interior(dim)))
	}
}

// tooThin reports whether an interior has fewer cells in a dimension than the neighbours there need of it.
func (s *Subdomain) tooThin(dim, interior int) bool {
	return interior < s.Width && (s.Dims[dim] > 1 || s.Periodic[dim])
}

// CheckThickness says why the header in a CheckHeader step is that of a rank which has too few cells to give, if it is.
func (s *Subdomain) CheckThickness(header []byte, step *Step) error {
	for dim := range s.Shape {
		if interior := int(binary.NativeEndian.Uint64(header[8*dim:])); s.tooThin(dim, interior) {
			return fmt.Errorf("width %d is more than the %d interior cells that rank %d has in dimension %d", s.Width, interior, step.Peer, dim)
		}
	}
	return nil
}

// CheckFit is the rest of a CheckHeader step.
func (s *Subdomain) CheckFit(header []byte, step *Step, rank int) error {
	for dim := range s.Shape {
		if step.Round>>dim&1 == 1 && binary.NativeEndian.Uint64(header[8*dim:]) != uint64(s.Interior(dim)) {
			return s.Misfit(rank, step.Peer)
		}
	}
	return nil
}

// Misfit is the error for a neighbour whose cells don't line up with this rank's.
func (s *Subdomain) Misfit(rank, neighbour int) error {
	return fmt.Errorf("%w: rank %d has a block of shape %v, and the side of rank %d's that meets it has another size; "+
		"ranks with the same coordinate in a dimension need the same length in it", faults.ErrMismatch, rank, s.Shape, neighbour)
}

// direction is a step of -1, 0 or 1 in each dimension.
type direction [MaxHaloDims]int

func (d direction) reversed() direction { return direction{-d[0], -d[1], -d[2], -d[3]} }

// neighbour is a rank that lies in one or more directions.
type neighbour struct {
	rank       int
	directions []direction // in lexical order, which reversing them all turns round
	bytes      int         // of cells, each way
}

// directions lists those in which there are ghosts to fill, in lexical order.
func (s *Subdomain) directions() []direction {
	all := []direction{{}}
	for dim := range s.Shape {
		var longer []direction
		for _, d := range all {
			for step := -1; step <= 1; step++ {
				if next := d; step == 0 || s.Corners || d == (direction{}) {
					next[dim] = step
					longer = append(longer, next)
				}
			}
		}
		all = longer
	}
	return slices.DeleteFunc(all, func(d direction) bool { return d == direction{} })
}

// neighbours may include the rank itself.
func (s *Subdomain) neighbours(rank int) (all []neighbour) {
	for _, d := range s.directions() {
		peer, exists := rank, true
		for dim := 0; dim < len(s.Shape) && exists; dim++ {
			peer, exists = s.Neighbour(peer, dim, d[dim])
		}
		if !exists {
			continue
		}
		at := slices.IndexFunc(all, func(n neighbour) bool { return n.rank == peer })
		if at < 0 {
			at, all = len(all), append(all, neighbour{rank: peer})
		}
		all[at].directions = append(all[at].directions, d)
		all[at].bytes += s.edge(d).bytes()
	}
	return all
}

// alignedDims returns a bit for each dimension in which two ranks have the same coordinate.
func (g *Grid) alignedDims(a, b int) (dims int) {
	other := g.Coords(b)
	for dim, coord := range g.Coords(a) {
		if coord == other[dim] {
			dims |= 1 << dim
		}
	}
	return dims
}

// haloTooThin is the part of a rank that can't give what its neighbours need. It sends them only
// its header, and takes their cells, so that each finds the mistake itself, as this rank then does.
func haloTooThin(b *builder) {
	header := b.scratch(headerBytes)
	b.add(WriteHeader).To = header
	for _, n := range b.subdomain.neighbours(b.rank) {
		if n.rank != b.rank {
			b.send(header, n.rank)
			b.recv(b.scratch(headerBytes+n.bytes), n.rank)
		}
	}
	b.wait()
	check := b.add(CheckHeader)
	check.From, check.Peer = header, b.rank
}

func halo(b *builder) {
	s := b.subdomain
	for dim := range s.Shape {
		if s.tooThin(dim, s.Interior(dim)) {
			haloTooThin(b)
			return
		}
	}
	var own, packs, unpacks []Box
	var outboxes, inboxes []Span
	var peers []int
	for _, n := range s.neighbours(b.rank) {
		if n.rank == b.rank {
			for _, d := range n.directions {
				own = append(own, boxOf(s.ghosts(d.reversed()), s.edge(d)))
			}
			continue
		}
		outbox, inbox := b.scratch(headerBytes+n.bytes), b.scratch(headerBytes+n.bytes)
		peers, outboxes, inboxes = append(peers, n.rank), append(outboxes, outbox), append(inboxes, inbox)
		filled, taken := headerBytes, headerBytes
		for i, d := range n.directions {
			// The neighbour's i-th direction is the reverse of this rank's i-th from the end.
			edge, ghosts := s.edge(d), s.ghosts(n.directions[len(n.directions)-1-i])
			packs = append(packs, boxOf(edge.packedAt(outbox.sub(filled, 0)), edge))
			unpacks = append(unpacks, boxOf(ghosts, ghosts.packedAt(inbox.sub(taken, 0))))
			filled, taken = filled+edge.bytes(), taken+ghosts.bytes()
		}
	}
	// Each row of a long column is on a page of its own, and the processor remembers only the latest
	// pages. So packing begins at the end, where a sweep of the cells has stopped, and unpacking where packing has.
	b.move(MoveBackward, packs)
	for i, peer := range peers {
		b.add(WriteHeader).To = outboxes[i].sub(0, headerBytes)
		b.send(outboxes[i], peer)
	}
	for i, peer := range peers {
		b.recv(inboxes[i], peer)
	}
	b.move(MoveBackward, own)
	b.wait()
	for i, peer := range peers {
		check := b.add(CheckHeader)
		check.From, check.Peer, check.Round = inboxes[i].sub(0, headerBytes), peer, s.alignedDims(b.rank, peer)
	}
	b.move(Move, unpacks)
}
