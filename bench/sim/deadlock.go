package sim

import (
	"fmt"
	"strconv"
	"strings"
	"time"

	"github.com/troupe/troupe/comm"
)

// A deadlock's text is cut short at these.
const (
	mostWaitsShown = 16
	mostRanksShown = 8
)

// Deadlock is the error of a run in which no rank could go on.
type Deadlock struct {
	At    time.Duration // when any rank last got anywhere
	Waits []Wait        // by rank, and each rank's oldest first
}

// Wait is a call that could never end. Its ranks are those of the world.
type Wait struct {
	Rank   int
	Op     string
	Comm   string // the communicator's name
	Tag    int    // or -1
	Awaits []int  // comm.AnySource for a wildcard, and none for an agreement
}

func (d *Deadlock) Error() string {
	return fmt.Sprintf("deadlock at %v:\n\t%s", d.At, list(d.Waits, mostWaitsShown, "\n\t", Wait.describe))
}

func (w Wait) describe() string {
	whom := "the other members"
	switch {
	case len(w.Awaits) > 1:
		whom = "ranks " + list(w.Awaits, mostRanksShown, ", ", strconv.Itoa)
	case len(w.Awaits) == 1 && w.Awaits[0] == comm.AnySource:
		whom = "any rank"
	case len(w.Awaits) == 1:
		whom = "rank " + strconv.Itoa(w.Awaits[0])
	}
	text := fmt.Sprintf("rank %d awaits %s in %s on %q", w.Rank, whom, w.Op, w.Comm)
	if w.Tag >= 0 {
		text += " with tag " + strconv.Itoa(w.Tag)
	}
	return text
}

func list[T any](items []T, most int, separator string, describe func(T) string) string {
	var texts []string
	for _, item := range items[:min(len(items), most)] {
		texts = append(texts, describe(item))
	}
	if len(items) > most {
		texts = append(texts, fmt.Sprintf("and %d more", len(items)-most))
	}
	return strings.Join(texts, separator)
}
