package admission

import (
	"context"
	"crypto/rand"
	"fmt"
	mathrand "math/rand/v2"
	"time"

	"github.com/troupe/troupe/internal/network/membership"
)

const (
	// GatheringTime is how long a join or a departure waits for others, to make one change with them.
	GatheringTime = 50 * time.Millisecond
	// foundingTimeouts is for how many peer_timeouts a founder keeps too few candidates waiting.
	// It then starts again as the youngest, in case another can reach more of them.
	foundingTimeouts = 2
)

// Alone returns the view of a new group that has only its founder.
func Alone[D any](founder Entry[D], hidden bool) Record[D] {
	return Record[D]{Identity{Group: rand.Text(), Founded: time.Now().UnixNano(), Context: mathrand.Uint64() | 1, Hidden: hidden}, []Entry[D]{founder}}
}

// Gather is for a founder that stands for a hidden view. It returns all the applications that are ready, once they and the
// founder number least or more. It reports false if it gives way or has waited too long, if ctx ends, or once failed is closed.
//
// It first surveys its peers again. Of two founders in reach of each other, at least
// one then knows of the other, although they have started at the same moment.
func (p *Process[D]) Gather(ctx context.Context, hidden *Record[D], least int, failed <-chan struct{}) ([]*Application[D], bool) {
	findings, stop := p.Watch(ctx)
	defer stop()
	var latest *Finding
	var gathered, tooLong <-chan time.Time
	for due := false; ; {
		applications := p.ReadyFor(hidden)
		enough := latest != nil && len(applications)+1 >= least && (latest.listed || len(applications) > 0)
		switch {
		case enough && due:
			return applications, true
		case enough && gathered == nil:
			gathered = p.config.Stack.After(GatheringTime)
		case !enough && latest != nil:
			gathered, due = nil, false
			p.waitFor("%s", latest.describeLack(len(applications)+1, least))
		}
		if len(applications) > 0 && tooLong == nil {
			tooLong = p.config.Stack.After(foundingTimeouts * p.config.Timeout)
		}
		select {
		case <-gathered:
			due = true
		case <-p.wished:
		case found := <-findings:
			if found.Whole != nil || found.partial != nil && !found.partial.Hidden {
				return nil, false
			}
			latest = &found
		case <-tooLong:
			return nil, false
		case <-failed:
			return nil, false
		case <-ctx.Done():
			return nil, false
		}
	}
}

func (f *Finding) describeLack(present, least int) string {
	text := fmt.Sprintf("%d members to found the group, of which %d are here", least, present)
	if present >= least {
		text = "Peers to answer"
	}
	if f.unlisted != nil {
		text += "; Peers has failed: " + membership.Summary(f.unlisted)
	}
	if f.refusal != nil {
		text += fmt.Sprintf("; a peer refuses it: %v", explainRefusal(f.refusal))
	}
	if f.partial != nil {
		text += "; an earlier founder is " + f.missing
	}
	return text
}
