package vars

import (
	"fmt"
	"slices"
	"strings"

	"github.com/troupe/troupe/faults"
)

// Class says how a performance variable behaves.
type Class string

// The classes of MPI's tool interface that some variable has.
const (
	State         Class = "state"          // one of an enumeration
	Level         Class = "level"          // how much of something is in use
	Size          Class = "size"           // how much of something there is
	Percentage    Class = "percentage"     // a share, from 0 to 100
	HighWatermark Class = "high-watermark" // the greatest level so far
	Counter       Class = "counter"        // how often something has happened
	Aggregate     Class = "aggregate"      // the sum of some quantity
	Timer         Class = "timer"          // the time spent on something
)

// Sums reports whether the values only grow, so that a handle reads differences.
func (c Class) Sums() bool { return c == Counter || c == Aggregate || c == Timer }

// Continuous reports whether the values describe the present, and so can't be stopped or reset.
func (c Class) Continuous() bool { return !c.Sums() && c != HighWatermark }

// Perf describes one performance variable. Callers must not change it.
type Perf struct {
	Name        string
	Description string
	Class       Class
	Unit        string
	Labels      []string // what tells its values apart
	Enum        []string // the names of a state's values
	Binding     Binding
	Verbosity   Verbosity
	Category    string
}

var perfTable = []*Perf{
	{
		Name: "wait_time", Class: Timer, Unit: "seconds", Category: "waiting", Binding: BindRank, Verbosity: UserBasic,
		Description: "Time spent in waits that outlasted their first polls, summed over the rank's goroutines.",
	},
	{
		Name: "sleeps", Class: Counter, Unit: "times", Category: "waiting", Binding: BindRank, Verbosity: TunerBasic,
		Description: "Times that a waiter gave up polling and slept. A longer spin makes them fewer.",
	},
	{
		Name: "sent_messages", Class: Counter, Unit: "messages", Labels: []string{"netmod"},
		Category: "messages", Binding: BindRank, Verbosity: UserBasic,
		Description: "Messages sent or offered, those of collectives included. A direct collective sends none.",
	},
	{
		Name: "sent_bytes", Class: Aggregate, Unit: "bytes", Labels: []string{"netmod"},
		Category: "messages", Binding: BindRank, Verbosity: UserBasic,
		Description: "Payload of the messages sent or offered, without headers.",
	},
	{
		Name: "unexpected_messages", Class: Level, Unit: "messages", Category: "messages", Binding: BindRank, Verbosity: UserDetail,
		Description: "Messages that have arrived and that no receive has matched yet.",
	},
	{
		Name: "unexpected_messages_peak", Class: HighWatermark, Unit: "messages",
		Category: "messages", Binding: BindRank, Verbosity: UserDetail,
		Description: "Most messages that were unmatched at once.",
	},
	{
		Name: "unexpected_bytes", Class: Level, Unit: "bytes", Category: "messages", Binding: BindRank, Verbosity: TunerBasic,
		Description: "Payload held for the unmatched messages. That of a large one stays with its sender.",
	},
	{
		Name: "pending_transfers", Class: Level, Unit: "transfers", Category: "messages", Binding: BindRank, Verbosity: UserDetail,
		Description: "Sends and receives that wait for the other side.",
	},
	{
		Name: "pending_transfers_peak", Class: HighWatermark, Unit: "transfers",
		Category: "messages", Binding: BindRank, Verbosity: UserDetail,
		Description: "Most sends and receives that waited at once.",
	},
	{
		Name: "credit_stalls", Class: Counter, Unit: "messages", Category: "messages", Binding: BindRank, Verbosity: TunerBasic,
		Description: "Small messages that had to wait for their receiver because the credit was used up.",
	},
	{
		Name: "uncached_bytes", Class: Aggregate, Unit: "bytes", Category: "shared-memory", Binding: BindRank, Verbosity: TunerDetail,
		Description: "Bytes written to shared memory past the caches. See shm_uncached.",
	},
	{
		Name: "algorithm_calls", Class: Counter, Unit: "calls", Labels: []string{"collective", "algorithm"},
		Category: "collectives", Binding: BindRank, Verbosity: TunerBasic,
		Description: "Collectives that the program has started on any communicator, by the algorithm chosen.",
	},
	{
		Name: "collective_calls", Class: Counter, Unit: "calls", Category: "collectives", Binding: BindCommunicator, Verbosity: UserBasic,
		Description: "Collectives that the program has started on the communicator.",
	},
	{
		Name: "plugin_restarts", Class: Counter, Unit: "times", Category: "plugins", Binding: BindProcess, Verbosity: UserBasic,
		Description: "Times that a plugin was started again after it crashed or froze.",
	},
	{
		Name: "undelivered_events", Class: Counter, Unit: "events", Labels: []string{"publisher"},
		Category: "plugins", Binding: BindProcess, Verbosity: UserBasic,
		Description: "Fault events that a publisher missed or failed to deliver.",
	},
	{
		Name: "members", Class: Size, Unit: "ranks", Category: "network", Binding: BindCommunicator, Verbosity: UserBasic,
		Description: "Ranks in the communicator, ended ones and both groups of an intercommunicator included.",
	},
	{
		Name: "members_alive", Class: Percentage, Unit: "percent", Category: "network", Binding: BindCommunicator, Verbosity: UserBasic,
		Description: "Share of the members that are not known to have finished or failed.",
	},
	{
		Name: "links", Class: Level, Unit: "links", Labels: []string{"state"},
		Category: "network", Binding: BindRank, Verbosity: UserDetail,
		Description: "The rank's links with other ranks, by their state.",
	},
	{
		Name: "link_state", Class: State, Labels: []string{"peer"},
		Enum:     []string{"inactive", "active", "local-close", "remote-close", "close-acked", "closed", "moribund"},
		Category: "network", Binding: BindCommunicator, Verbosity: DeveloperBasic,
		Description: "State of the link with each member that this rank has dealt with.",
	},
	{
		Name: "reconnects", Class: Counter, Unit: "times", Category: "network", Binding: BindProcess, Verbosity: UserBasic,
		Description: "Times that a broken connection was restored. Each end counts it.",
	},
	{
		Name: "dropped_events", Class: Counter, Unit: "events", Category: "diagnostics", Binding: BindProcess, Verbosity: UserBasic,
		Description: "Fault events that a subscriber or a publisher missed because its queue was full.",
	},
	{
		Name: "peer_messages", Class: Counter, Unit: "messages", Labels: []string{"direction", "peer", "tag"},
		Category: "diagnostics", Binding: BindCommunicator, Verbosity: TunerDetail,
		Description: "The program's point-to-point messages, in as many pairs of peer and tag as count_messages allows.",
	},
	{
		Name: "peer_bytes", Class: Aggregate, Unit: "bytes", Labels: []string{"direction", "peer", "tag"},
		Category: "diagnostics", Binding: BindCommunicator, Verbosity: TunerDetail,
		Description: "Payload of the messages that peer_messages counts.",
	},
}

// AllPerf returns every performance variable, those of one category together.
func AllPerf() []*Perf { return slices.Clone(perfTable) }

// LookupPerf finds a performance variable by its name, spelt as for [Lookup].
func LookupPerf(name string) (*Perf, error) {
	clean := cleanName(name)
	if i := slices.IndexFunc(perfTable, func(p *Perf) bool { return p.Name == clean }); i >= 0 {
		return perfTable[i], nil
	}
	var known []string
	for _, p := range perfTable {
		known = append(known, p.Name)
	}
	return nil, fmt.Errorf("%w: unknown performance variable %.80q; did you mean %s?",
		faults.ErrArgument, strings.TrimSpace(name), nearest(clean, known))
}
