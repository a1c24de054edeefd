package sched

// window is the most transfers that an algorithm starts between two Waits.
const window = 64

// nobody stands for a peer that doesn't exist.
const nobody = -1

// task is a collective among a team: all the ranks, or those of one phase.
// Algorithms see only the team's own numbering.
type task struct {
	shape
	rank     int
	members  []int // each member's rank in the call; nil if the team is everyone
	rootRank int   // the root's rank in the call, which overrides members
	// If starts is set, member i contributes for starts[i+1]-starts[i] ranks, and otherwise for itself.
	starts []int
	// In place, src equals dst. Away from the root of a reduction, dst is
	// either empty or free to use as work space.
	src, dst Span
}

// builder collects one rank's steps.
type builder struct {
	task
	placement   *Placement
	subdomain   *Subdomain
	steps       []Step
	boxes       []Box
	started     int // transfers since the last Wait
	scratchUsed int
	scratchPeak int

	sharing    Sharing
	uneven     bool
	weighted   bool
	takeTurns  bool
	smallHost  bool
	chunkBytes int
	round      int // of posts; every member of the team counts it alike
	team       []int
	teamRank   int
}

// run appends a whole algorithm, and then takes back the scratch that it used.
func (b *builder) run(algorithm func(*builder), t task) {
	outer, used := b.task, b.scratchUsed
	b.task = t
	algorithm(b)
	b.wait()
	b.task, b.scratchUsed = outer, used
}

// with is the current task with other buffers, and blocks of count elements.
func (b *builder) with(dst, src Span, count int) task {
	t := b.task
	t.dst, t.src, t.count = dst, src, count
	return t
}

func (b *builder) scratch(elements int) Span {
	span := Span{Scratch, b.scratchUsed, elements}
	b.scratchUsed += elements
	b.scratchPeak = max(b.scratchPeak, b.scratchUsed)
	return span
}

// add appends a step for the caller to fill in, which saves copying one.
func (b *builder) add(action Action) *Step {
	b.steps = append(b.steps, Step{})
	step := &b.steps[len(b.steps)-1]
	step.Action = action
	return step
}

func (b *builder) transfer(action Action, member int) *Step {
	b.started++
	step := b.add(action)
	switch {
	case b.members == nil:
		step.Peer = member
	case member == b.root:
		step.Peer = b.rootRank
	default:
		step.Peer = b.members[member]
	}
	return step
}

func (b *builder) send(from Span, peer int) { b.transfer(Send, peer).From = from }
func (b *builder) recv(to Span, peer int)   { b.transfer(Recv, peer).To = to }

func (b *builder) wait() {
	if b.started > 0 {
		b.add(Wait)
		b.started = 0
	}
}

// waitIfFull keeps a long run of independent transfers within the window.
func (b *builder) waitIfFull() {
	if b.started >= window {
		b.wait()
	}
}

func (b *builder) copy(to, from Span) {
	if to != from && to.Len > 0 {
		step := b.add(Copy)
		step.To, step.From = to, from
	}
}

// rearrange appends a Pack or an Unpack.
func (b *builder) rearrange(action Action, to, from Span, layout Layout) {
	if to.Len > 0 {
		step := b.add(action)
		step.To, step.From, step.Layout = to, from, layout
	}
}

// combine sets to = lower op higher, in a scan, which takes no weighted operator.
func (b *builder) combine(to, lower, higher Span) {
	b.reduce(to, partial{Span: lower}, partial{Span: higher})
}

// partial is a partial result, and how many ranks have contributed to it.
type partial struct {
	Span
	weight int
}

// reduce sets to = lower op higher, and returns that.
func (b *builder) reduce(to Span, lower, higher partial) partial {
	if to.Len > 0 {
		step := b.add(Combine)
		step.To, step.From, step.With = to, lower.Span, higher.Span
		step.Weights = [2]int32{int32(lower.weight), int32(higher.weight)}
	}
	return partial{to, lower.weight + higher.weight}
}

// weigh returns for how many ranks the members from first to end contribute.
func (b *builder) weigh(first, end int) int {
	if b.starts != nil {
		return b.starts[end] - b.starts[first]
	}
	return end - first
}

// contribution is a span that holds one member's operand.
func (b *builder) contribution(s Span, member int) partial {
	return partial{s, b.weigh(member, member+1)}
}

// wrap brings a member's number, at most one lap out, back onto the ring.
func (b *builder) wrap(member int) int {
	switch {
	case member < 0:
		return member + b.size
	case member >= b.size:
		return member - b.size
	}
	return member
}

// fromRoot is this rank's number in a tree whose root is 0.
func (b *builder) fromRoot() int { return b.wrap(b.rank - b.root) }

// member undoes fromRoot.
func (b *builder) member(fromRoot int) int { return b.wrap(fromRoot + b.root) }

// block is the i-th block of a span.
func (b *builder) block(s Span, i int) Span { return s.sub(i*b.count, b.count) }

func (s Span) sub(offset, length int) Span { return Span{s.Buffer, s.Offset + offset, length} }

// part is the i-th of a span's nearly equal parts. The longer ones are spread
// out, so that runs of parts are nearly equal too.
func (s Span) part(i, parts int) Span {
	if parts == 1 {
		return s
	}
	start := i * s.Len / parts
	return s.sub(start, (i+1)*s.Len/parts-start)
}
