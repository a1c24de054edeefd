package transport

import (
	"context"
	"net"

	"github.com/troupe/troupe/internal/network/membership"
)

// AskStatus connects to another process, whose Config.Describe answers. A failure is no evidence against it.
func (n *Node) AskStatus(ctx context.Context, to *membership.Process) (net.Conn, error) {
	return n.call(ctx, n.builtin, to.Address, to, hello{Status: true})
}
