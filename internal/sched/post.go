package sched

const (
	// CopiedBytes is the most that ranks of one process copy rather than lend.
	CopiedBytes = 2 << 10
	lineBytes   = 64
)

// stripe is the part of every block that one round of posts deals with.
type stripe struct{ offset, length int }

func (t stripe) of(block Span) Span { return block.sub(t.offset, t.length) }

// across returns the span and layout whose i-th part is the stripe of a buffer's i-th block.
func (b *builder) across(buffer Span, t stripe) (Span, Layout) {
	return buffer.sub(t.offset, buffer.Len-t.offset), Layout{Stride: b.count, Len: t.length}
}

// lends reports whether a rank that shows so many blocks does so in place, all at once.
func (b *builder) lends(blocks int) bool {
	return b.uneven || b.sharing == SharesAddresses && blocks*b.blockBytes() > CopiedBytes
}

// stripeLength is how much of each of so many blocks a round takes. It is whole cache lines where it can be.
func (b *builder) stripeLength(blocks int) int {
	bytes := b.chunkBytes / blocks
	switch {
	case b.lends(blocks), b.sharing == SharesAddresses:
		return b.count
	case b.sharing == SharesNothing: // no message is cut shorter than is worth sending
		bytes = max(b.segment*b.elementBytes, b.size*worthSendingBytes) / blocks
	}
	length := max(bytes/b.elementBytes, 1)
	if length < b.count && length >= lineBytes {
		length &^= lineBytes - 1
	}
	return length
}

// inStripes runs a round for each stripe of a block, which a rank takes from so many blocks at once.
// An empty block is one stripe. The round is given the action with which to post.
func (b *builder) inStripes(blocks int, round func(b *builder, show Action, t stripe)) {
	if b.size == 1 {
		blocks = 0 // there is nobody to post to
	}
	show, length := Post, b.count
	if blocks > 0 {
		length = b.stripeLength(blocks)
		b.team, b.teamRank = b.members, b.rank
	}
	if b.lends(blocks) {
		show = Lend
	}
	used := b.scratchUsed
	for offset := 0; offset == 0 || offset < b.count; offset += max(length, 1) {
		round(b, show, stripe{offset, min(length, b.count-offset)})
		b.nextRound()
		b.scratchUsed = used // a stripe's scratch stays busy only in a loan, and then there is one stripe
	}
}

func (b *builder) nextRound() {
	if b.size > 1 {
		b.round++
	}
}

// exchange appends a step that is about the members from first to end, unless that is only this rank.
func (b *builder) exchange(action Action, readers, first, end int) *Step {
	if end == first || end == first+1 && first == b.rank {
		return nil
	}
	step := b.add(action)
	step.Peer, step.Round, step.First, step.End = readers, b.round, first, end
	return step
}

// post gives each of its readers that one's part of a span.
func (b *builder) post(show Action, from Span, layout Layout, readers int) {
	first, end := readers, readers+1
	switch readers {
	case Everyone:
		first, end = 0, b.size
	case Higher:
		first, end = b.rank+1, b.size
	}
	if step := b.exchange(show, readers, first, end); step != nil {
		step.From, step.Layout = from, layout
		if show == Lend {
			b.started++
		}
	}
}

// readFrom fills a span from an offset in what one member has posted to everyone.
func (b *builder) readFrom(member int, to Span, offset int) {
	if step := b.exchange(Read, Everyone, member, member+1); step != nil {
		step.To, step.Offset = to, offset
	}
}

// readAll fills each other member's part of a span from an offset in its post.
func (b *builder) readAll(to Span, layout Layout, offset, readers int) {
	if step := b.exchange(Read, readers, 0, b.size); step != nil {
		step.To, step.Layout, step.Offset = to, layout, offset
	}
}

// fold fills a span with the left fold of the first members' posts, from an offset. own stands for this rank's.
func (b *builder) fold(to, own Span, members, offset, readers int) {
	if b.uneven {
		b.foldBlocks(to, own, members, offset, readers)
	} else {
		b.foldPosts(to, own, members, offset, readers)
	}
}

// foldPosts is fold for elements that can be combined where they lie.
func (b *builder) foldPosts(to, own Span, members, offset, readers int) {
	step := b.exchange(Fold, readers, 0, members)
	switch {
	case step != nil:
		step.To, step.From, step.Offset = to, own, offset
	case members > 0:
		b.copy(to, own)
	}
}

// foldBlocks is fold for elements that have to be decoded, and so can't be combined where they lie.
func (b *builder) foldBlocks(to, own Span, members, offset, readers int) {
	inboxes, each := b.scratch(members*to.Len), Layout{Stride: to.Len, Len: to.Len}
	if step := b.exchange(Read, readers, 0, members); step != nil {
		step.To, step.Layout, step.Offset = inboxes, each, offset
	}
	if b.rank < members {
		b.copy(each.Part(inboxes, b.rank), own)
	}
	sum := each.Part(inboxes, 0)
	for member := 1; member < members; member++ {
		b.reduce(sum, partial{sum, member}, partial{each.Part(inboxes, member), 1})
	}
	if members > 0 {
		b.copy(to, sum)
	}
}
