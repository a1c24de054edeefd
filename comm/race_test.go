package comm_test

import (
	"context"
	"testing"

	"github.com/troupe/troupe/comm"
	"github.com/troupe/troupe/internal/sys"
	"github.com/troupe/troupe/internal/worldtest"
)

// The receiver reads the sender's buffer itself, and says that it is done over
// the new netmod. The race detector must see that the sender waits for that.
func TestBufferLentBeforeASwapComesBackAfterIt(t *testing.T) {
	for _, netmod := range []string{"tcp", "shm"} {
		if netmod == "shm" && !sys.Supported {
			continue
		}
		worldtest.Is(t, comm.Run(t.Context(), 2, func(ctx context.Context, c *comm.Comm) error {
			buffers, sends := make([][]int, 16), make([]*comm.Request, 16)
			for i := range buffers {
				if buffers[i] = make([]int, 4096); c.Rank() == 0 {
					buffers[i][0] = i
					sends[i] = comm.Isend(ctx, c, buffers[i], 1, 0)
				}
			}
			worldtest.Is(t, c.SwapNetmod(ctx, netmod), nil)
			for i, buffer := range buffers {
				if c.Rank() == 0 {
					worldtest.Is(t, worldtest.Second(sends[i].Wait()), nil)
					clear(buffer)
				} else {
					worldtest.Is(t, worldtest.Second(comm.Recv(ctx, c, buffer, 0, 0)), nil)
					worldtest.Equal(t, "message", buffer[0], i)
				}
			}
			return nil
		}), nil)
	}
}
