package loader

import (
	"errors"
	"fmt"
	"time"
)

// How many failures in a row end supervision. SIGKILL comes from outside and
// says little of the plugin; each freeze has cost its users seconds.
const (
	maxCrashes = 5
	maxFreezes = 2
	maxKills   = 30
)

// A run was healthy if it lasted this long, or this long after its first useful work.
const (
	healthyUptime  = 5 * time.Second
	healthyService = 50 * time.Millisecond
)

// streak counts a plugin's failures since its last healthy run.
type streak struct{ crashes, freezes, kills int }

// ending tells how one run ended.
type ending struct {
	cause           error
	uptime, service time.Duration
}

// add returns how long to wait before the next start, or why there is to be none.
func (s *streak) add(end ending) (time.Duration, error) {
	if end.uptime >= healthyUptime || end.service >= healthyService {
		*s = streak{}
	}
	count, limit, habit := &s.crashes, maxCrashes, "crashing"
	switch {
	case errors.Is(end.cause, errFroze):
		count, limit, habit = &s.freezes, maxFreezes, "freezing"
	case errors.Is(end.cause, errKilled):
		count, limit = &s.kills, maxKills
	}
	if *count++; *count >= limit {
		return 0, &gaveUp{fmt.Errorf("it keeps %s (%d times in a row); last: %w", habit, limit, end.cause)}
	}
	return 2 * time.Millisecond << (2 * s.crashes), nil
}

// gaveUp is ErrFailed even when the last cause was, say, a missing file.
type gaveUp struct{ error }

func (e *gaveUp) Unwrap() []error { return []error{ErrFailed, e.error} }
