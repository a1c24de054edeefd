package admission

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

// Watch surveys the peers until stop is called. A process with no door finds nothing.
func (p *Process[D]) Watch(ctx context.Context) (_ <-chan Finding, stop func()) {
	if p.config.Door == nil {
		return nil, func() {}
	}
	ctx, cancel := context.WithCancel(ctx)
	findings := make(chan Finding)
	var watching sync.WaitGroup
	watching.Go(func() {
		pace, known := Backoff{firstPause, max(p.config.Timeout/surveysPerTimeout, firstPause)}, aliases{}
		for round := 1; ; round++ {
			if round%aliasSurveys == 0 {
				clear(known)
			}
			found := p.survey(ctx, known)
			if ctx.Err() != nil {
				return
			}
			select {
			case findings <- found:
			case <-ctx.Done():
			}
			if !p.sleep(ctx, pace.Pause(), p.resurvey) {
				return
			}
		}
	})
	return findings, func() {
		cancel()
		watching.Wait()
	}
}
