package transport

import "github.com/troupe/troupe/internal/network/wire"

// Queue is Send for one of several frames, which a stream writes together at the next [Endpoint.Flush].
// The payload is head and then body. The body stays with the link until it calls the owner, which may be at once.
func (p *Peer) Queue(h *wire.Header, head, body []byte, owner Owner) {
	if p.out == nil {
		p.open()
	}
	s, isStream := p.out.(*stream)
	if !isStream || p.local != nil || !mayOvertake(h.Kind) {
		p.Send(h, head, body)
		owner.Release()
		return
	}
	h.Epoch = p.outEpoch
	s.appendHeader(h, len(head)+len(body))
	s.log.append(head)
	// A frozen peer must not pin much more memory than it has been sent.
	if len(body) >= borrowBytes && cap(body) <= 4*len(body) {
		index := s.log.borrow(body)
		s.log.parts[index].owner = owner
		return
	}
	s.log.append(body)
	owner.Release()
}
