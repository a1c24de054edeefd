package transport

// Consume takes the frame that is being delivered off its path, for a handler
// that is not going to return. A stream has done so before the delivery.
func (p *Peer) Consume() {
	if p.inbound != nil && p.inbound.Ready() {
		p.inbound.Pop()
	}
}
