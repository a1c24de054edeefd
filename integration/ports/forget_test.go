package ports

import (
	"context"
	"errors"
	"runtime"
	"testing"
	"weak"

	"github.com/troupe/troupe/comm"
	"github.com/troupe/troupe/faults"
	"github.com/troupe/troupe/internal/engine/core"
	"github.com/troupe/troupe/internal/network/membership"
)

func TestAJobThatKeepsReplacingMembersHoldsOnlyTheLatest(t *testing.T) {
	if testing.Short() {
		t.Skip("its hundred jobs take seconds")
	}
	const newcomers, onRecord = 100, 64
	host := newJob(t, 1, 1)[0]
	port := openPort(t, host)
	var met []weak.Pointer[membership.Member]
	for range newcomers {
		guest, err := comm.New(t.Context(), 1)
		check(t, err)
		check(t, group{host, guest[0]}.each(func(ctx context.Context, c *comm.Comm) error {
			if c != host {
				_, err := c.GrowInto(ctx, port, 0)
				c.Abort(errors.New("its time is up"))
				return err
			}
			grown, err := c.Grow(ctx, port, 0)
			if err != nil {
				return err
			}
			met = append(met, weak.Make((*core.Comm)(grown).Members()[1]))
			if _, err := comm.Recv[int](ctx, grown, nil, 1, 0); !errors.Is(err, faults.ErrProcFailed) {
				t.Errorf("a receive from the newcomer got %v", err)
			}
			return grown.Close(ctx)
		})...)
	}
	runtime.GC()
	held := 0
	for _, member := range met {
		if member.Value() != nil {
			held++
		}
	}
	if held > onRecord+8 { // the very latest have yet to be counted
		t.Errorf("it still holds %d of %d newcomers", held, newcomers)
	}
}
