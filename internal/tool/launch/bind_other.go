//go:build !linux

package launch

import (
	"fmt"
	"os/exec"

	"github.com/troupe/troupe/faults"
)

func startBound(*exec.Cmd, int, int) error {
	return fmt.Errorf("%w: ranks can be bound to cores only on Linux", faults.ErrArgument)
}
