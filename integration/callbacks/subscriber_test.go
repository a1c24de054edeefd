package callbacks

import (
	"context"
	"errors"
	"testing"
	"testing/synctest"
	"time"

	"github.com/troupe/troupe/coll"
	"github.com/troupe/troupe/comm"
	"github.com/troupe/troupe/faults"
	"github.com/troupe/troupe/internal/worldtest"
)

// onEvent has a subscriber call f once.
func onEvent(c *comm.Comm, f func()) error {
	_, err := c.Events().Subscribe("event_name=NOW", func(faults.Event) { f() })
	return errors.Join(err, c.Events().Publish(faults.Event{Name: "NOW"}))
}

func TestASubscriberThatEndsTheWorldDoesNotWaitForItself(t *testing.T) {
	for name, end := range map[string]func(*comm.Comm) error{
		"Close": func(c *comm.Comm) error { return c.Close(context.Background()) },
		"Abort": func(c *comm.Comm) error { c.Abort(nil); return nil },
		"Flush": func(c *comm.Comm) error { return c.Events().Flush(context.Background()) },
	} {
		synctest.Test(t, func(t *testing.T) {
			c, began, ended := worldtest.Inproc.New(t, 1)[0], time.Now(), make(chan error)
			worldtest.Is(t, onEvent(c, func() { ended <- end(c) }), nil)
			if err := <-ended; err != nil || time.Since(began) > 0 {
				t.Errorf("%s gave %v after %v", name, err, time.Since(began))
			}
		})
	}
}

func TestASubscriberThatFailsOrBlocksCannotHoldRun(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		began, release := time.Now(), make(chan struct{})
		defer close(release)
		worldtest.Inproc.Run(t, 2, func(ctx context.Context, c *comm.Comm) error {
			err := onEvent(c, func() { <-release })
			for _, exit := range exits {
				err = errors.Join(err, onEvent(c, exit))
			}
			return errors.Join(err, coll.Barrier(ctx, c))
		})
		if took := time.Since(began); took > 6*time.Second {
			t.Errorf("Run took %v", took)
		}
	})
}
