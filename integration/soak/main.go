// Command soak runs a job of several processes for a long time, on Linux. Its
// ranks do random work and check every result, while transports are swapped,
// links are cut, plugins are killed, and ranks are killed and replaced. It fails
// on a wrong result, an error that no death explains, a hang, or a count that keeps growing.
//
//	go run ./integration/soak -seed 7 -duration 20m
//
// The seed fixes the work and the pauses between kills, but not what they hit.
package main

import (
	"flag"
	"fmt"
	"os"
	"time"

	"github.com/troupe/troupe/integration/internal/crew"
)

// The program starts itself under these names.
const (
	founderRole  = "founder"
	newcomerRole = "newcomer"
)

var roles = map[string]func() error{founderRole: playFounder, newcomerRole: playNewcomer}

type options struct {
	seed                          uint64
	duration, killEvery, patience time.Duration
	heapProfile                   string
}

func main() {
	crew.Play(roles)
	var o options
	flag.Uint64Var(&o.seed, "seed", 1, "chooses the work and the kills")
	flag.DurationVar(&o.duration, "duration", time.Minute, "how long to run")
	flag.DurationVar(&o.killEvery, "kill-every", time.Second, "the mean time between kills of a rank")
	flag.DurationVar(&o.patience, "patience", 30*time.Second, "how long a round may take before it counts as a hang")
	flag.StringVar(&o.heapProfile, "heap-profile", "", "a `file` for the profile of process 0's heap at the last census")
	flag.Parse()
	if flag.NArg() > 0 || min(o.duration, o.killEvery, o.patience) <= 0 {
		fmt.Fprintln(os.Stderr, "soak takes only flags, and its times must be above 0")
		flag.Usage()
		os.Exit(2)
	}
	if _, err := soak(o, os.Stdout); err != nil {
		fmt.Fprintf(os.Stderr, "soak: seed %d: %v\n", o.seed, err)
		os.Exit(1)
	}
}
