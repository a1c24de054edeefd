package collective

import (
	"context"
	"runtime"
	"sync"

	"github.com/troupe/troupe/internal/board"
	"github.com/troupe/troupe/internal/network/membership"
	"github.com/troupe/troupe/internal/network/transport"
	"github.com/troupe/troupe/internal/sched"
	"github.com/troupe/troupe/internal/sys"
	"github.com/troupe/troupe/internal/vars"
)

// Every board has rows for so many readers, or for direct_max_ranks up to the most.
const fewestReaders, mostReaders = 64, 1024

// boards is a process's directory of its ranks' boards, and of those that it has mapped.
// All communicators share them. Any goroutine may use it; mu is a leaf.
type boards struct {
	node    *transport.Node
	shape   board.Shape
	threads int             // GOMAXPROCS at the start, since the ranks must all plan with one value
	ctx     context.Context // of the mapping goroutines
	cancel  context.CancelFunc
	mapping sync.WaitGroup

	mu     sync.Mutex
	onHeap map[*membership.Member]*board.Board
	mapped map[*membership.Member]*mapping
}

// mapping is one rank's board in shared memory, as this process has it. It is guarded by boards.mu.
type mapping struct {
	users   int
	settled bool // the attempt has ended; board is nil if it has failed
	memory  []byte
	board   *board.Board
	waiting []func(*board.Board)
}

func newBoards(node *transport.Node, settings *vars.Settings) *boards {
	d := &boards{node: node, threads: runtime.GOMAXPROCS(0), onHeap: map[*membership.Member]*board.Board{}, mapped: map[*membership.Member]*mapping{}}
	d.shape = board.Shape{Readers: min(max(settings.DirectMaxRanks, fewestReaders), mostReaders), PostBytes: settings.DirectChunk}
	d.ctx, d.cancel = context.WithCancel(context.Background())
	return d
}

// local returns the board on which a rank of this process posts for others in it.
func (d *boards) local(member *membership.Member) *board.Board {
	d.mu.Lock()
	defer d.mu.Unlock()
	if d.onHeap[member] == nil {
		d.onHeap[member] = board.OnHeap(sched.CopiedBytes)
	}
	return d.onHeap[member]
}

// open keeps a member's shared board mapped until release. If that has been settled it returns the board,
// which is nil if it can't be had. Otherwise another goroutine gives it to later, which must not block.
func (d *boards) open(member *membership.Member, later func(*board.Board)) (b *board.Board, settled bool) {
	d.mu.Lock()
	defer d.mu.Unlock()
	m := d.mapped[member]
	if m == nil {
		m = new(mapping)
		d.mapped[member] = m
		d.mapping.Go(func() { d.fetch(member, m) })
	}
	m.users++
	if !m.settled {
		m.waiting = append(m.waiting, later)
	}
	return m.board, m.settled
}

func (d *boards) fetch(member *membership.Member, m *mapping) {
	// Without the board, its owner's posts come as messages. The node has warned of any shortage.
	memory, err := d.node.MapSegment(d.ctx, member, d.shape.Bytes())
	d.mu.Lock()
	m.settled = true
	if err == nil {
		m.memory, m.board = memory, board.Mapped(memory, d.shape)
	}
	b, waiting := m.board, m.waiting
	m.waiting = nil
	d.dropIfUnused(member, m)
	d.mu.Unlock()
	for _, give := range waiting {
		give(b)
	}
}

func (d *boards) release(member *membership.Member) {
	d.mu.Lock()
	defer d.mu.Unlock()
	m := d.mapped[member]
	m.users--
	d.dropIfUnused(member, m)
}

func (d *boards) dropIfUnused(member *membership.Member, m *mapping) {
	if m.users > 0 || !m.settled {
		return
	}
	delete(d.mapped, member)
	if m.memory != nil {
		sys.Unmap(m.memory)
	}
}

// mapAll maps the members' boards for good, and waits for that until ctx ends.
func (d *boards) mapAll(ctx context.Context, members []*membership.Member) {
	for _, member := range members {
		done := make(chan struct{})
		_, settled := d.open(member, func(*board.Board) { close(done) })
		if settled {
			continue
		}
		select {
		case <-done:
		case <-ctx.Done():
		}
	}
}

// close unmaps everything. The process's ranks must have ended.
func (d *boards) close() {
	d.cancel()
	d.mapping.Wait()
	d.mu.Lock()
	defer d.mu.Unlock()
	for member, m := range d.mapped {
		m.users = 0
		d.dropIfUnused(member, m)
	}
	clear(d.onHeap)
}
