package network

import (
	"context"
	"errors"
	"time"
)

const (
	firstPause   = 250 * time.Microsecond
	longestPause = 200 * time.Millisecond
)

// Pace spaces the attempts to dial one peer, so that several fit in a peer_timeout. One goroutine uses it.
type Pace struct {
	stack       Stack
	peerTimeout time.Duration
	pause       time.Duration
	patience    time.Duration // for one attempt
}

// NewPace returns a pace at its quickest.
func NewPace(stack Stack, peerTimeout time.Duration) *Pace {
	return &Pace{stack: stack, peerTimeout: peerTimeout, pause: firstPause, patience: peerTimeout / 4}
}

// Attempt bounds one attempt. Each that runs out of time gives the next a little more, in case the way is only slow.
func (p *Pace) Attempt(ctx context.Context) (context.Context, context.CancelFunc) {
	ctx, cancel := context.WithTimeout(ctx, p.patience)
	return ctx, func() {
		if errors.Is(ctx.Err(), context.DeadlineExceeded) {
			p.patience = min(p.patience+p.peerTimeout/16, p.peerTimeout/2)
		}
		cancel()
	}
}

// Pause waits before the next attempt, each time twice as long, or until ctx ends.
func (p *Pace) Pause(ctx context.Context) {
	select {
	case <-p.stack.After(min(p.pause, p.longest())):
	case <-ctx.Done():
	}
	p.pause = min(2*p.pause, p.longest())
}

// Slow makes the next pause the longest.
func (p *Pace) Slow() { p.pause = p.longest() }

// Lasted takes the life of a connection. After a short one it pauses, so that
// a peer which accepts and hangs up isn't dialled without end.
func (p *Pace) Lasted(ctx context.Context, life time.Duration) {
	if life >= p.longest() {
		*p = *NewPace(p.stack, p.peerTimeout)
	} else {
		p.Pause(ctx)
	}
}

func (p *Pace) longest() time.Duration { return min(longestPause, p.peerTimeout/20) }
