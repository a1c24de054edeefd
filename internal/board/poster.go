package board

import (
	"cmp"
	"iter"
	"math/bits"
	"runtime"
	"unsafe"

	"golang.org/x/sys/cpu"

	"github.com/troupe/troupe/internal/network/wire"
	"github.com/troupe/troupe/internal/sys"
)

// recallEvery is after how many posts that found it in their way a post is recalled again.
const recallEvery = 64

// Messenger reaches the mailbox of another rank.
type Messenger interface {
	// Wake makes a peer poll.
	Wake(peer *Peer)
	// Recall has a peer see whether it still wants a post: see [Peer.Recalled].
	Recall(peer *Peer, recall Recall)
}

// Recall is a poster's question about a post that it needs out of the way.
type Recall struct {
	Call
	Slot uint32
	Word uint64
}

// record is what the poster knows of a slot's latest post.
type record struct {
	call     Call
	word     uint64
	lasting  uint64  // the hash of what the slot's second line has
	pages    uint64  // those that it holds
	readers  []*Peer // from the first that isn't known to be done with it
	misses   uint    // how often it has been given up on
	recalled bool
}

// Poster is a rank's use of its own board. In a list of readers, nil stands for the rank itself.
type Poster struct {
	_ cpu.CacheLinePad
	// Sharer copies data into the room that Reserve gives.
	Sharer sys.Sharer

	board     *Board
	id        uint64
	messenger Messenger
	busy      uint64 // slots whose posts are not known to have been read
	staged    uint64 // those of them that hold pages
	lent      uint64 // those of them that stand for a loan
	usedPages uint64
	offset    uint32 // of the room that Reserve gave last
	length    uint32
	records   [slots]record
	_         cpu.CacheLinePad
}

// NewPoster returns the poster of a rank with a nonzero id. Until it Owns a board, it Reaches nobody.
func NewPoster(id uint64, messenger Messenger) *Poster { return &Poster{id: id, messenger: messenger} }

// Own gives the poster its board.
func (p *Poster) Own(b *Board) { p.board = b }

// Lends reports whether the readers can use a buffer in place.
func (p *Poster) Lends() bool { return p.board != nil && p.board.loans != nil }

// MostBytes is the longest data that is worth staging: it leaves room for the next post.
func (p *Poster) MostBytes() int { return len(p.board.staging) / 2 }

// Reaches reports whether all the readers can see the board.
func (p *Poster) Reaches(readers []*Peer) bool {
	if p.board == nil {
		return false
	}
	for _, peer := range readers {
		if peer != nil && peer.row == nil && !p.admit(peer) {
			return false
		}
	}
	return true
}

func (p *Poster) admit(peer *Peer) bool {
	if !peer.ended {
		peer.row = p.board.findRow(peer.ID)
	}
	return peer.row != nil
}

// Evict takes the news that a peer has ended, so that nothing waits for its acknowledgements.
// One that was only declared failed may yet read a slot that is being reused. It then finds its row gone.
func (p *Poster) Evict(peer *Peer) {
	seated := p.Reaches([]*Peer{peer})
	row := peer.row
	peer.row, peer.ended = nil, true
	if !seated || p.Lends() {
		return
	}
	p.board.header.flags.Or(hasEvicted)
	row.owner.Store(^peer.ID) // nobody takes the row until it is blank
	for i := range row.acks {
		row.acks[i].Store(0)
	}
	row.owner.Store(0)
}

// Reserve returns room for the data of a post, of up to MostBytes, or false if earlier posts are in
// the way. Publish or Lend must follow before any other call.
func (p *Poster) Reserve(at Address, bytes int) (room []byte, ok bool) {
	if p.busy>>at.slot&1 != 0 {
		p.sweep((1<<lanes - 1) << (at.slot &^ (lanes - 1)))
		if p.busy>>at.slot&1 != 0 {
			return nil, false
		}
	}
	p.offset, p.length = 0, uint32(bytes)
	if bytes <= inlineBytes {
		return p.board.slots[at.slot].inline[:bytes], true
	}
	return p.reservePages(at, bytes)
}

func (p *Poster) reservePages(at Address, bytes int) (room []byte, ok bool) {
	count := (bytes + p.board.pageBytes - 1) / p.board.pageBytes
	starts := runs(^p.usedPages, count)
	// Long data is worth a look at the acknowledgements each time, since the pages last used may still be cached.
	if starts == 0 || bytes >= pages*lineBytes {
		p.sweep(p.staged)
		starts = runs(^p.usedPages, count)
	}
	if starts == 0 {
		return nil, false
	}
	first := bits.TrailingZeros64(starts)
	held := (uint64(1)<<count - 1) << first
	p.records[at.slot].pages = held
	p.usedPages |= held
	p.staged |= 1 << at.slot
	p.offset = uint32(first)
	return p.board.staging[first*p.board.pageBytes:][:bytes], true
}

// runs returns the bits at which count set bits in a row begin.
func runs(set uint64, count int) uint64 {
	for have := 1; have < count; {
		step := min(have, count-have)
		set &= set >> step
		have += step
	}
	return set
}

// each yields the slots in a mask.
func each(mask uint64) iter.Seq[uint] {
	return func(yield func(uint) bool) {
		for ; mask != 0 && yield(uint(bits.TrailingZeros64(mask))); mask &= mask - 1 {
		}
	}
}

// sweep frees those of some slots whose posts have been read.
func (p *Poster) sweep(mask uint64) {
	for index := range each(mask & p.busy) {
		if p.firstUnread(index) != nil {
			continue
		}
		r := &p.records[index]
		p.busy &^= 1 << index
		p.staged &^= 1 << index
		p.usedPages &^= r.pages
		r.pages = 0
		if p.lent>>index&1 != 0 {
			p.endLoan(index)
		}
	}
}

// firstUnread returns a reader that isn't done with a slot's post, or nil.
func (p *Poster) firstUnread(index uint) *Peer {
	r := &p.records[index]
	for i, peer := range r.readers {
		if peer == nil || peer.row == nil {
			continue
		}
		if peer.row.acks[index].Load() != uint32(r.word&ticketMask) {
			r.readers = r.readers[i:]
			return peer
		}
		peer.late = false
	}
	r.readers = r.readers[:0]
	return nil
}

// Publish shows the reserved data to readers that the board Reaches. It keeps the list, which must not change.
func (p *Poster) Publish(at Address, call *Call, signature *wire.Signature, hashes Hashes, readers []*Peer) {
	r, s := &p.records[at.slot], &p.board.slots[at.slot]
	ticket := r.word&ticketMask + 1
	if ticket > ticketMask {
		p.restartTickets(at.slot)
		ticket = 1
	}
	// A reader may be polling the line, so the stores to it follow each other closely.
	if r.lasting != hashes.Lasting {
		r.lasting, s.signature = hashes.Lasting, *signature
	}
	s.hash, s.offset, s.length, s.use, s.calls = hashes.Whole, p.offset, p.length, signature.Use, signature.Digests.Calls
	s.word.Store(at.stamp | ticket)
	// The next call most likely takes the next lane. Its line comes from the readers' caches while this call waits anyway.
	sys.PrefetchToWrite(unsafe.Pointer(&p.board.slots[at.slot&^(lanes-1)|(at.slot+1)%lanes]))
	r.call, r.word, r.readers, r.misses, r.recalled = *call, at.stamp|ticket, readers, 0, false
	p.busy |= 1 << at.slot
	// A reader sets its flag and then looks at the word again, so one of the two sees the other.
	if p.board.header.sleepers.Load() != 0 {
		p.wake(readers)
	}
}

// restartTickets clears a free slot's acknowledgements, which could else be taken for a later post's.
// The word goes first, so that nobody takes the last post for one that it has yet to read.
func (p *Poster) restartTickets(index uint) {
	b := p.board
	b.slots[index].word.Store(0)
	for i := range b.rows {
		b.rows[i].acks[index].Store(0)
	}
	b.mu.Lock()
	defer b.mu.Unlock()
	for _, row := range b.rowOf {
		row.acks[index].Store(0)
	}
}

func (p *Poster) wake(readers []*Peer) {
	for _, peer := range readers {
		if peer != nil && peer.row.asleep.Load() && peer.row.asleep.Swap(false) {
			p.board.header.sleepers.Add(-1)
			p.messenger.Wake(peer)
		}
	}
}

// Lend has the next Publish show data or blocks in place, after a Reserve of no bytes. They are busy until EndLoans.
func (p *Poster) Lend(at Address, data []byte, blocks [][]byte) {
	loan := &p.board.loans[at.slot]
	loan.Data, loan.Blocks, p.offset = data, blocks, onLoan
	p.lent |= 1 << at.slot
}

// Slots is a set of a board's slots.
type Slots uint64

// Slot returns the set of only this address's slot.
func (a Address) Slot() Slots { return 1 << a.slot }

// Of returns those of some slots that hold a call's posts, and may have yet to be read.
func (p *Poster) Of(call *Call, among Slots) (own Slots) {
	for index := range each(uint64(among) & p.busy) {
		if p.records[index].call == *call {
			own |= 1 << index
		}
	}
	return own
}

// Unread returns those of some slots whose posts have yet to be read, and a reader that holds one up, or nil.
func (p *Poster) Unread(among Slots) (unread Slots, reader *Peer) {
	for index := range each(uint64(among) & p.busy) {
		if peer := p.firstUnread(index); peer != nil {
			unread |= 1 << index
			reader = cmp.Or(reader, peer)
		}
	}
	return unread, reader
}

// Sleep asks to be woken by the next acknowledgement. Look at the slots again after it.
func (p *Poster) Sleep() { p.board.header.flags.Or(awaitsAcks) }

// Loans returns the slots in which a call has lent something that it has yet to take back.
func (p *Poster) Loans(call *Call) Slots { return p.Of(call, Slots(p.lent)) }

// EndLoans takes back what is lent in some slots. A reader that is in the middle of
// a buffer holds that up until it unpins it, which it does after every chunk.
func (p *Poster) EndLoans(loans Slots) {
	for index := range each(uint64(loans)) {
		if p.firstUnread(index) != nil {
			p.withdraw(index)
			for p.board.loans[index].pins.Load() != 0 {
				runtime.Gosched()
			}
		}
		p.endLoan(index)
	}
}

func (p *Poster) endLoan(index uint) {
	loan := &p.board.loans[index]
	loan.Data, loan.Blocks = nil, nil
	p.lent &^= 1 << index
}

// withdraw hides a post. Its slot stays busy, since a reader may have found it already.
func (p *Poster) withdraw(index uint) {
	r := &p.records[index]
	r.word &= ticketMask
	p.board.slots[index].word.Store(r.word)
}

// Withdraw hides the unread posts of the chosen calls, whose names are about to be used again.
func (p *Poster) Withdraw(chosen func(*Call, *wire.Signature) bool) {
	for index := range each(p.busy) {
		if chosen(&p.records[index].call, new(p.board.slots[index].wholeSignature())) {
			p.withdraw(index)
		}
	}
}

// Obstacles returns the slots whose posts have made Reserve fail.
func (p *Poster) Obstacles(at Address) Slots {
	if p.busy>>at.slot&1 != 0 {
		return at.Slot()
	}
	return Slots(p.staged)
}

// Clearing reports whether some obstacle may go soon: neither it nor the reader that holds it has been given up on.
func (p *Poster) Clearing(obstacles Slots) bool {
	for index := range each(uint64(obstacles)) {
		peer := p.firstUnread(index)
		if peer == nil || !peer.late && p.records[index].misses == 0 {
			return true
		}
	}
	return false
}

// GiveUp says that a post has gone another way because of some obstacles. Those are recalled.
func (p *Poster) GiveUp(obstacles Slots) {
	for index := range each(uint64(obstacles)) {
		r := &p.records[index]
		r.misses++
		if r.misses%recallEvery == 1 {
			p.recall(index, true)
		}
	}
}

// Announce recalls the unread posts of the chosen calls, once each, so that their readers learn of them.
func (p *Poster) Announce(chosen func(*Call) bool) {
	for index := range each(p.busy) {
		if r := &p.records[index]; !r.recalled && chosen(&r.call) {
			p.recall(index, false)
		}
	}
}

func (p *Poster) recall(index uint, late bool) {
	r := &p.records[index]
	r.recalled = true
	for _, peer := range r.readers {
		if peer != nil && peer.row != nil && peer.row.acks[index].Load() != uint32(r.word&ticketMask) {
			peer.late = peer.late || late
			p.messenger.Recall(peer, Recall{r.call, uint32(index), r.word})
		}
	}
}
