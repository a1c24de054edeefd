package replica

import (
	"context"
	"sync"
)

const (
	// surveysPerTimeout is how often a member looks for other groups of its name.
	surveysPerTimeout = 4
	// aliasSurveys is for how many surveys an address counts as a member's. One of a load balancer leads to another each time.
	aliasSurveys = 16
)

// watch surveys the peers until stop is called, and gives the findings to the member's goroutine.
func (m *member) watch() (stop func()) {
	g := m.group
	if g.replica == nil {
		return func() {}
	}
	ctx, cancel := context.WithCancel(g.stay)
	m.findings = make(chan finding)
	var watching sync.WaitGroup
	watching.Go(func() {
		pace, known := backoff{firstPause, max(g.timeout/surveysPerTimeout, firstPause)}, aliases{}
		for round := 1; ; round++ {
			if round%aliasSurveys == 0 {
				clear(known)
			}
			found := g.survey(ctx, known)
			if ctx.Err() != nil {
				return
			}
			select {
			case m.findings <- found:
			case <-ctx.Done():
			}
			if !g.sleep(ctx, pace.pause(), g.resurvey) {
				return
			}
		}
	})
	return func() {
		cancel()
		watching.Wait()
	}
}
