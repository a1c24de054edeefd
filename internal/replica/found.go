package replica

import (
	"fmt"
	"time"

	"github.com/troupe/troupe/internal/network/membership"
)

// foundingTimeouts is for how many peer_timeouts a founder keeps too few candidates waiting.
// It then starts again as the youngest, in case another can reach more of them.
const foundingTimeouts = 2

// awaitFounding reports whether this founder has founded a group, and not given way.
//
// It first surveys its peers again. Of two founders in reach of each other, at least
// one then knows of the other, although they have started at the same moment.
func (m *member) awaitFounding() (founded bool, err error) {
	g := m.group
	var latest *finding
	var gathered, tooLong <-chan time.Time
	for due := false; ; {
		applications := g.readyFor(&m.view)
		enough := latest != nil && len(applications)+1 >= g.config.Min && (latest.listed || len(applications) > 0)
		switch {
		case enough && due:
			return true, m.install(m.firstView(applications), nil)
		case enough && gathered == nil:
			gathered = g.stack.After(gatheringTime)
		case !enough && latest != nil:
			gathered, due = nil, false
			g.waitFor("%s", latest.describeLack(len(applications)+1, g.config.Min))
		}
		if len(applications) > 0 && tooLong == nil {
			tooLong = g.stack.After(foundingTimeouts * g.timeout)
		}
		select {
		case <-gathered:
			due = true
		case <-g.wished:
		case found := <-m.findings:
			if found.whole != nil || found.partial != nil && !found.partial.Hidden {
				return false, nil
			}
			latest = &found
		case <-tooLong:
			return false, nil
		case <-m.revoked: // its rank has failed
			return false, errNoGroup
		case <-g.stay.Done():
			return false, nil
		}
	}
}

// firstView is at an epoch above any that its members have seen.
func (m *member) firstView(applications []*application) record {
	g, hidden := m.group, m.view
	g.mu.Lock()
	hidden.Epoch = g.seen
	g.mu.Unlock()
	return hidden.next(map[membership.MemberID]wish{m.incarnation.Self(): {Ready: m.wish(applications).Ready}}, applications)
}

func (f *finding) describeLack(present, least int) string {
	text := fmt.Sprintf("%d replicas to found the group, of which %d are here", least, present)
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
