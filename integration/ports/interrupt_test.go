package ports

import (
	"context"
	"errors"
	"slices"
	"testing"
	"time"

	"github.com/troupe/troupe/comm"
	"github.com/troupe/troupe/internal/engine/core"
)

// interruptGrowing disturbs one rank of four after a delay, and requires that the others all grow or all don't.
// It returns the next delay, which seeks the time that growing takes, since its last steps are the hard ones.
func interruptGrowing(t *testing.T, hosts, guests group, victim int, delay time.Duration, disturb func(c *comm.Comm, cancel func())) time.Duration {
	t.Helper()
	everyone, port := slices.Concat(hosts, guests), openPort(t, hosts[0])
	// A root may be waiting for a group that has given up before it reached the port.
	shared, giveUp := context.WithTimeout(t.Context(), patience)
	defer giveUp()
	victims, cancel := context.WithCancel(shared)
	defer cancel()
	defer time.AfterFunc(delay, func() { disturb(everyone[victim], cancel) }).Stop()
	errs := concurrently(len(everyone), func(i int) error {
		ctx, call := shared, (*comm.Comm).GrowInto
		if i < len(hosts) {
			call = (*comm.Comm).Grow
		}
		if i == victim {
			ctx = victims
		}
		err := attempt(call, port)(ctx, everyone[i])
		if err != nil && i != victim {
			giveUp()
		}
		return err
	})
	all := errors.Join(slices.Delete(slices.Clone(errs), victim, victim+1)...)
	if all == nil {
		return delay - delay/4
	}
	if errs[victim] = all; slices.Contains(errs, nil) || errors.Is(all, context.DeadlineExceeded) {
		t.Fatalf("with rank %d disturbed after %v, the outcomes are %v", victim, delay, errs)
	}
	return delay + delay/4
}

func TestGrowingIsAllOrNothingWhenARankGivesUp(t *testing.T) {
	hosts, guests := newJob(t, 2, 1), newJob(t, 2, 1)
	delay := time.Millisecond
	for round := range 40 {
		delay = interruptGrowing(t, hosts, guests, round%4, delay, func(_ *comm.Comm, cancel func()) { cancel() })
	}
	hosts.works(t, hosts)
	guests.works(t, guests)
}

func TestGrowingIsAllOrNothingWhenARankFails(t *testing.T) {
	delay := 5 * time.Millisecond
	for round := range 16 {
		hosts, guests := newJob(t, 2, 1), newJob(t, 2, 1)
		delay = interruptGrowing(t, hosts, guests, round%4, delay, func(c *comm.Comm, _ func()) {
			(*core.Comm)(c).Kill(t.Context(), errors.New("crash"))
		})
		slices.Concat(hosts, guests).close()
	}
}
