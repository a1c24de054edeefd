package board

import "github.com/troupe/troupe/internal/network/wire"

// Peer is a rank's dealings with another, as a reader of its own board and as the owner of one that it reads.
type Peer struct {
	// What every read needs comes first, to share a cache line.
	slots  *[slots]slot // these three are nil until Attach
	header *header
	seat   *row // this rank's, on their board
	row    *row // theirs, on this rank's board; nil until they have one, and once they have ended
	theirs *Board
	self   *Poster
	ID     uint64
	ended  bool
	late   bool // it has been given up on, and has acknowledged nothing since
}

// Peer returns new dealings with the rank that has a nonzero id.
func (p *Poster) Peer(id uint64) *Peer { return &Peer{ID: id, self: p} }

// Attach starts reading the peer's board, if that has a row left. Only from then on does the
// peer post there for this rank, so the board must stay mapped for as long as they have calls together.
func (peer *Peer) Attach(theirs *Board) {
	peer.seat = theirs.takeRow(peer.self.id)
	if peer.seat != nil {
		peer.theirs, peer.slots, peer.header = theirs, theirs.slots, theirs.header
	}
}

// Detach stops reading the board of a peer that has ended, so that it can be unmapped.
func (peer *Peer) Detach() { peer.theirs, peer.slots, peer.header, peer.seat = nil, nil, nil, nil }

// Post is a peer's post that this rank has yet to acknowledge. It stays valid until then.
type Post struct {
	peer *Peer
	slot *slot
	word uint64
	at   uint
}

// Found reports whether p is a post, and not the zero Post.
func (p Post) Found() bool { return p.peer != nil }

// Find looks for the peer's post at an address.
func (peer *Peer) Find(at Address) (post Post, found bool) {
	if peer.slots == nil {
		return Post{}, false
	}
	s := &peer.slots[at.slot%slots]
	word := s.word.Load()
	// A name can recur, once its key has been forgotten. The second load is for restartTickets.
	found = word&^ticketMask == at.stamp && peer.seat.acks[at.slot%slots].Load() != uint32(word&ticketMask) && s.word.Load() == word
	return Post{peer, s, word, at.slot}, found
}

// Sleep asks to be woken by the peer's next post for this rank. Look for the post again after it.
func (peer *Peer) Sleep() {
	if peer.theirs != nil && !peer.seat.asleep.Load() {
		// The count comes first, so that the poster never takes it below zero.
		peer.theirs.header.sleepers.Add(1)
		peer.seat.asleep.Store(true)
	}
}

// Shows returns what the peer's board shows in an address's slot, as the address that would find it.
func (peer *Peer) Shows(at Address) Address {
	if peer.theirs == nil {
		return Address{}
	}
	return Address{peer.theirs.slots[at.slot].word.Load() &^ ticketMask, at.slot}
}

// Hash returns that of the poster's signature.
func (p Post) Hash() uint64 { return p.slot.hash }

// Signature returns a copy of the poster's.
func (p Post) Signature() wire.Signature { return p.slot.wholeSignature() }

// Lent reports whether the data is on loan, and so has to be pinned.
func (p Post) Lent() bool { return p.slot.offset == onLoan }

// Data returns the data of a post that isn't Lent.
func (p Post) Data() []byte {
	if length := p.slot.length; length <= inlineBytes {
		return p.slot.inline[:length]
	}
	return p.peer.theirs.staged(p.slot)
}

func (b *Board) staged(s *slot) []byte {
	length := uint(s.length)
	staged := b.staging[uint(s.offset)%pages*uint(b.pageBytes):]
	return staged[:min(length, uint(len(staged)))]
}

// Pin returns the loan, to be read until Unpin, or nil if the poster has taken it back.
func (p Post) Pin() *Loan {
	loan := &p.peer.theirs.loans[p.at]
	loan.pins.Add(1)
	if p.slot.word.Load() != p.word {
		loan.Unpin()
		return nil
	}
	return loan
}

// Unpin undoes Pin.
func (l *Loan) Unpin() { l.pins.Add(-1) }

// Acknowledge says that this rank is done with the post. It reports false if the
// poster has taken this rank for failed, and so may have overwritten what it has read.
func (p Post) Acknowledge() bool {
	p.peer.seat.acks[p.at%slots].Store(uint32(p.word & ticketMask))
	return p.peer.header.flags.Load() == 0 || p.peer.heedFlags()
}

func (peer *Peer) heedFlags() (seated bool) {
	if flags := &peer.header.flags; flags.Load()&awaitsAcks != 0 && flags.And(^uint32(awaitsAcks))&awaitsAcks != 0 {
		peer.self.messenger.Wake(peer)
	}
	return peer.seat.owner.Load() == peer.self.id
}

// Recalled returns the post that the peer has recalled, if this rank has yet to acknowledge it.
// It is for the caller to do that if it will never read the post.
func (peer *Peer) Recalled(recall *Recall) (post Post, unread bool) {
	if peer.theirs == nil || recall.Slot >= slots {
		return Post{}, false
	}
	at, ticket := uint(recall.Slot), recall.Word&ticketMask
	s := &peer.theirs.slots[at]
	word := s.word.Load()
	unread = (word == recall.Word || word == ticket) && peer.seat.acks[at].Load() != uint32(ticket) && s.word.Load() == word
	return Post{peer, s, word, at}, unread
}

// Withdrawn reports whether the poster had hidden a recalled post.
func (p Post) Withdrawn() bool { return p.word&^ticketMask == 0 }
