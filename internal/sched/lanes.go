package sched

// A multi-lane algorithm has several ranks of each host work between hosts, where a two-level one has only the leader.
// Lane i is the i-th rank of every host, and takes the i-th slice of a vector. There are at most as many lanes as the smallest
// host has ranks. So the work within a host is spread over its cores, and no more bytes cross its link.

// leastSliceBytes keeps a short vector from making many tiny messages.
const leastSliceBytes = 1 << 10

func (s shape) lanesOn(p *Placement) int {
	return min(p.smallest, max(s.blockBytes()/leastSliceBytes, 1))
}

func (b *builder) lanes() int { return b.lanesOn(b.placement) }

// overLanes makes a multi-lane algorithm the two-level one where there would be a single lane.
func overLanes(kind Kind, algorithm func(*builder)) func(*builder) {
	return overHosts(kind, func(b *builder) {
		if b.lanes() == 1 {
			twoLevelRows[kind].build(b)
		} else {
			algorithm(b)
		}
	})
}

// laneCall returns the call within one lane, and the flat algorithm that suits it when the lanes share their hosts' links.
func laneCall(kind Kind, s shape, p *Placement) (shape, *Algorithm) {
	lanes, lane := s.lanesOn(p), s.among(p.Hosts(), p.host[s.root])
	lane.count = ceilDiv(s.count, lanes)
	if kind != Allreduce { // the lanes of a pipeline together send one segment at a time
		lane.segment = ceilDiv(s.segment, lanes)
	}
	return lane, cheapest(kind, lane, ceilDiv(DefaultLatencyBytes, lanes))
}

// runInLane runs the phase between hosts, in the lane of this rank.
func (b *builder) runInLane(kind Kind, dst, src Span) {
	p, t := b.placement, b.task
	lane, row := laneCall(kind, b.shape, p)
	t.shape = lane
	t.members, t.starts = p.lanes[p.indexOnHost(b.rank)*p.Hosts():][:p.Hosts()], p.starts
	t.rank, t.rootRank = p.host[b.rank], t.members[t.root]
	t.dst, t.src, t.count = dst, src, dst.Len
	b.run(row.build, t)
}

// exchangePeers is how many members a rank exchanges with at once. It leaves room in the window for two transfers in a lane.
const exchangePeers = window/2 - 1

// withEveryMember has the members of a team exchange with each other, the nearest first.
func (b *builder) withEveryMember(team task, exchange func(to, from int)) {
	b.run(func(b *builder) {
		for distance := 1; distance < b.size; distance++ {
			exchange(b.wrap(b.rank+distance), b.wrap(b.rank-distance))
			if distance%exchangePeers == 0 {
				b.wait()
			}
		}
	}, team)
}

// operands is where a rank in a lane keeps its slice of each vector on its host. Away from the lanes it is empty.
type operands struct {
	memory Span
	length int
}

func (o operands) of(member int) Span { return o.memory.sub(member*o.length, o.length) }

// collectOperands sends each slice of src to its lane. It leaves this rank's own slice where it is.
func (b *builder) collectOperands(host task) (o operands) {
	if host.rank < b.lanes() {
		o.length = b.src.part(host.rank, b.lanes()).Len
		o.memory = b.scratch(host.size * o.length)
	}
	b.withEveryMember(host, func(to, from int) {
		if host.rank < b.lanes() {
			b.recv(o.of(from), from)
		}
		if to < b.lanes() {
			b.send(b.src.part(to, b.lanes()), to)
		}
	})
	return o
}

// reduceInLanes reduces within each host, and has the lanes finish with a collective of the given
// kind. It returns where that leaves this rank's slice, which is in dst if there is one.
func reduceInLanes(b *builder, host task, kind Kind) Span {
	o := b.collectOperands(host)
	if host.rank >= b.lanes() {
		return Span{}
	}
	own, slice := b.src.part(host.rank, b.lanes()), o.of(host.rank)
	if b.dst.Len == b.count {
		slice = b.dst.part(host.rank, b.lanes())
	}
	sum := partial{o.of(0), 1}
	if host.rank == 0 {
		sum.Span = own
	}
	for member := 1; member < host.size; member++ {
		to, operand := slice, o.of(member)
		switch {
		case member < host.rank: // in place, slice still holds this rank's operand
			to = o.of(0)
		case member == host.rank:
			operand = own
		}
		sum = b.reduce(to, sum, partial{operand, 1})
	}
	b.copy(slice, sum.Span)
	b.runInLane(kind, slice, slice)
	return slice
}

// spreadFromLanes gives the lanes' slices of dst to every rank of a host but one, which may be nobody.
func (b *builder) spreadFromLanes(host task, except int) {
	b.withEveryMember(host, func(to, from int) {
		if from < b.lanes() && host.rank != except {
			b.recv(b.dst.part(from, b.lanes()), from)
		}
		if host.rank < b.lanes() && to != except {
			b.send(b.dst.part(host.rank, b.lanes()), to)
		}
	})
}

// exchangeTime is that of withEveryMember on a host, where each transfer has so many bytes.
func (m machine) exchangeTime(bytes int) int {
	batches := ceilDiv(m.largest-1, exchangePeers)
	return m.local(Cost{batches, batches * bytes}) + (m.largest-2)*m.latency/furtherMessages
}

// lanesTime is that of a phase between hosts, with an exchange within them before and after.
func lanesTime(kind Kind, s shape, m machine) int {
	if s.lanesOn(m.Placement) == 1 && twoLevelRows[kind] != nil {
		return m.twoLevelTime(kind, s)
	}
	lane, row := laneCall(kind, s, m.Placement)
	return m.rounds(row.cost(lane), s.lanesOn(m.Placement)) + 2*m.exchangeTime(lane.blockBytes())
}
