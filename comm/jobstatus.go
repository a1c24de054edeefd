package comm

import (
	"context"

	"github.com/troupe/troupe/faults"
)

// JobStatus returns the report that `troupe status` prints, under any launcher or
// none: what each rank of c's world waits for and from which line, its unmatched
// messages, and which ranks hold the others up. The text is for people to read.
//
// It is not collective, and the ranks need not be in any call. It gives up on a
// process that is silent for two seconds, and says so in the report. It fails
// only if ctx ends first.
func (c *Comm) JobStatus(ctx context.Context) (string, error) {
	report, err := c.core().JobStatus(ctx)
	if err != nil {
		return "", &faults.Error{Op: "JobStatus", Rank: c.Rank(), Peer: faults.None, Tag: faults.None, Err: err}
	}
	return report.String(), nil
}
