//go:build !unix

package rendezvous

import (
	"fmt"
	"net"

	"github.com/troupe/troupe/faults"
)

func claimPMI(string) (net.Conn, error) {
	return nil, fmt.Errorf("%w: PMI_FD works only on Unix: set %s, %s, %s and %s", faults.ErrArgument, envRank, envSize, envAddr, envSecret)
}

func inheritedSocket(string) string { return "" }
