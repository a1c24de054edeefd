package mailbox

import (
	"context"
	"time"
)

// Clock is a rank's source of time, and of the goroutines that time and contexts start.
type Clock interface {
	Now() time.Time
	// AfterFunc is as time.AfterFunc. f doesn't hold the mailbox.
	AfterFunc(d time.Duration, f func()) Timer
	// AfterDone is as context.AfterFunc.
	AfterDone(ctx context.Context, f func()) (stop func() bool)
}

// Timer is as time.Timer.
type Timer interface {
	Reset(d time.Duration) bool
	Stop() bool
}

// SystemClock is the Clock of package time.
type SystemClock struct{}

// Now implements Clock.
func (SystemClock) Now() time.Time { return time.Now() }

// AfterFunc implements Clock.
func (SystemClock) AfterFunc(d time.Duration, f func()) Timer { return time.AfterFunc(d, f) }

// AfterDone implements Clock.
func (SystemClock) AfterDone(ctx context.Context, f func()) (stop func() bool) {
	return context.AfterFunc(ctx, f)
}
