package board

import "unsafe"

// tileBytes of partial results stay in the first-level cache while each rank's operand is folded in.
const tileBytes = 8 << 10

// stripe is the part of every block that one round deals with.
type stripe struct{ offset, bytes int }

func (t stripe) of(block []byte) []byte { return block[t.offset:][:t.bytes] }

// begin starts a round in which each offer is a stripe of so many blocks.
func (s *Seat) begin(blocks int, t stripe) { s.stride, s.length = t.bytes, blocks*t.bytes }

// offer shows the others a stripe of each block of a buffer. Block number kept is only for this rank.
func (s *Seat) offer(buffer []byte, blocks int, t stripe, kept int) error {
	if err := s.claim(); err != nil {
		return err
	}
	switch {
	case s.lending:
		s.lend(buffer)
	case blocks == 1:
		s.Sharer.Copy(s.place(s.rank), t.of(buffer))
	default:
		place, blockBytes := s.place(s.rank), len(buffer)/blocks
		for block := range blocks {
			if block != kept {
				s.Sharer.Copy(place[block*t.bytes:], t.of(buffer[block*blockBytes:]))
			}
		}
	}
	s.stamp()
	return nil
}

// view returns a rank's offer. A loan stays pinned until unpin.
func (s *Seat) view(peer int) ([]byte, error) {
	if s.lending {
		return s.pin(peer)
	}
	return s.place(peer), nil
}

// step is how much is read at a time.
func (s *Seat) step(bytes int) int {
	if !s.lending {
		return bytes
	}
	return max(s.chunkBytes/s.call.unit(), 1) * s.call.unit()
}

// fetch fills to from an offset in a rank's offer.
func (s *Seat) fetch(to []byte, peer, offset int) error {
	if err := s.awaitOffer(peer); err != nil {
		return err
	}
	for done, step := 0, s.step(len(to)); done < len(to); done += step {
		offered, err := s.view(peer)
		if err != nil {
			return err
		}
		copy(to[done:min(len(to), done+step)], offered[offset+done:])
		s.unpin()
	}
	return nil
}

// fold fills to with the left fold over the first ranks' offers, at an offset. own stands for this rank's.
func (s *Seat) fold(to, own []byte, ranks, offset int) error {
	for peer := range ranks {
		if peer != s.rank {
			if err := s.awaitOffer(peer); err != nil {
				return err
			}
		}
	}
	if ranks == len(s.desks) {
		s.floor = s.now
	}
	for done, step := 0, s.step(len(to)); done < len(to); done += step {
		for peer := range ranks {
			if peer == s.rank {
				s.views[peer] = own[done:]
				continue
			}
			offered, err := s.view(peer)
			if err != nil {
				return err
			}
			s.views[peer] = offered[offset+done:]
		}
		s.foldViews(to[done:min(len(to), done+step)], s.views[:ranks])
		s.unpin()
	}
	return nil
}

func (s *Seat) foldViews(to []byte, operands [][]byte) {
	apply, size, last := s.call.Apply, s.call.ElementBytes, len(operands)-1
	switch last {
	case 0:
		copy(to, operands[0])
		return
	case 1:
		apply(unsafe.Pointer(&to[0]), unsafe.Pointer(&operands[0][0]), unsafe.Pointer(&operands[1][0]), len(to)/size)
		return
	}
	step := max(tileBytes/size, 1) * size
	tile := unsafe.Pointer(&grown(&s.tile, min(step, len(to)))[0])
	for done := 0; done < len(to); done += step {
		count, sum := min(step, len(to)-done)/size, unsafe.Pointer(&operands[0][done])
		for _, operand := range operands[1:last] {
			apply(tile, sum, unsafe.Pointer(&operand[done]), count)
			sum = tile
		}
		apply(unsafe.Pointer(&to[done]), sum, unsafe.Pointer(&operands[last][done]), count)
	}
}

func grown(buffer *[]byte, bytes int) []byte {
	if len(*buffer) < bytes {
		*buffer = make([]byte, max(bytes, lineBytes))
	}
	return (*buffer)[:bytes]
}
