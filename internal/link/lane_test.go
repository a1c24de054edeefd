package link

import (
	"bytes"
	"testing"
)

func TestALaneGrowsBothWaysAtOnce(t *testing.T) {
	for unread := range 4 * firstStretch.Cells {
		j := newJob(t, "inproc", 2)
		for range unread {
			j.send(nil)
		}
		j.send(bytes.Repeat([]byte{1}, 4*firstStretch.ArenaBytes))
		j.awaitSent()
	}
}
