package collective

import (
	"context"
	"sync"

	"github.com/troupe/troupe/internal/network/membership"
	"github.com/troupe/troupe/internal/network/transport"
	"github.com/troupe/troupe/internal/network/wire"
	"github.com/troupe/troupe/internal/sched"
	"github.com/troupe/troupe/internal/tuning"
	"github.com/troupe/troupe/internal/vars"
)

// Hosts tells where members run.
type Hosts interface {
	// HostOf names the host of a member.
	HostOf(member *membership.Member) string
	// SharesMemory reports whether the ranks of one process or host can read each other's buffers, and compete for its CPUs.
	SharesMemory() bool
}

// Process is what the ranks of one world share within a process.
type Process struct {
	node           *transport.Node
	hosts          Hosts
	tuning         *tuning.Table // nil without a tuning file
	directMaxRanks int
	boards         *boards
}

// NewProcess maps nothing yet. table may be nil.
func NewProcess(node *transport.Node, hosts Hosts, settings *vars.Settings, table *tuning.Table) *Process {
	return &Process{node: node, hosts: hosts, tuning: table, directMaxRanks: settings.DirectMaxRanks, boards: newBoards(node, settings)}
}

// Close unmaps the boards. The process's ranks must have ended.
func (p *Process) Close() { p.boards.close() }

// OpenBoards maps the boards of a new world that lies on one host, given its contexts in this process. It takes their mailboxes.
// A post goes by message to any member that has yet to map its board, which would open a link
// between every two. So the ranks also wait for each other.
func (p *Process) OpenBoards(ctx context.Context, world []*Context) {
	first := world[0]
	if !first.direct || first.sharing != sched.SharesMemory || first.unmappable || len(first.scope.Members) == 1 {
		return
	}
	p.boards.mapAll(ctx, first.scope.Members)
	var waiting sync.WaitGroup
	for _, c := range world {
		waiting.Go(func() {
			c.self.Enter()
			defer c.self.Leave()
			c.makeTeam()
			barrier := Internal(sched.Barrier, wire.ForDup)
			barrier.Algorithm = "tree"
			_ = c.Run(ctx, barrier) // the world works without it
		})
	}
	waiting.Wait()
}
