package status

import (
	"cmp"
	"fmt"
	"io"
	"slices"
	"strings"
	"text/tabwriter"
	"time"
)

func (r *Report) writeTable(w io.Writer) {
	table := tabwriter.NewWriter(w, 0, 0, 2, ' ', 0)
	fmt.Fprintln(table, "RANKS\tWAITED\tCOLLECTIVES\tNOW")
	rows, leftOut := r.rows()
	for _, g := range rows {
		waited, collectives := "-", "-"
		if g[0].answered() {
			waited, collectives = g.waited(), cmp.Or(g.collectives(), "-")
		}
		fmt.Fprintf(table, "%s\t%s\t%s\t%s\n", listRanks(g.ranks()), waited, collectives, strings.Join(r.doings(g), "\n\t\t\t"))
	}
	if len(leftOut) > 0 {
		fmt.Fprintf(table, "%s\t\t\tin other states\n", listRanks(leftOut))
	}
	_ = table.Flush() // it writes to memory
}

func (g group) waited() string {
	return fmt.Sprintf("%s (%s%%)", span(g, func(r *Rank) time.Duration { return r.Waited }, Roughly), span(g, (*Rank).waitedShare, number))
}

func (g group) collectives() string {
	var counts []string
	comms := g[0].shownComms()
	for i, c := range shown(comms) {
		counts = append(counts, fmt.Sprint(c.CommID, " ", span(g, func(r *Rank) uint64 { return r.shownComms()[i].Collectives }, number)))
	}
	if len(comms) > mostShown {
		counts = append(counts, "...")
	}
	return strings.Join(counts, ", ")
}

// doings gives a row's lines.
func (r *Report) doings(g group) (lines []string) {
	first := g[0]
	switch {
	case first.State == Finished:
		return []string{"finished"}
	case first.State == Failed:
		return []string{"failed: " + g.why()}
	case first.State == Silent:
		return []string{"no answer: " + g.why()}
	case first.inMotion() && slices.ContainsFunc(g, func(rank *Rank) bool { return rank.shape() != first.shape() }):
		return []string{"making calls that end soon, such as " + first.latestCall()}
	case first.Goroutine.State != "":
		lines = append(lines, g.ownCode())
	case first.State == Running:
		lines = append(lines, "in no call")
	}
	for i := range shown(first.Calls) {
		lines = append(lines, r.describeCall(g, func(rank *Rank) *Call { return &rank.Calls[i] }))
	}
	if more := span(g, (*Rank).hiddenCalls, number); more != "0" {
		lines = append(lines, "more calls: "+more)
	}
	for i := range shown(first.Unmatched) {
		lines = append(lines, "unmatched: "+r.describeMessage(g, func(rank *Rank) *Message { return &rank.Unmatched[i] }))
	}
	if more := span(g, (*Rank).hiddenMessages, number); more != "0" {
		lines = append(lines, "more unmatched messages: "+more)
	}
	return lines
}

// latestCall is for a rank that is in motion.
func (r *Rank) latestCall() string {
	if r.Goroutine.In != "" {
		return r.Goroutine.In + at(r.Goroutine.At.String())
	}
	return cmp.Or(r.Calls[0].In, r.Calls[0].Op) + at(r.Calls[0].At.String())
}

func (r *Rank) hiddenCalls() int {
	hidden := r.MoreCalls
	for _, c := range r.Calls[len(shown(r.Calls)):] {
		hidden += c.Count
	}
	return hidden
}

func (r *Rank) hiddenMessages() int {
	hidden := r.MoreUnmatched
	for _, m := range r.Unmatched[len(shown(r.Unmatched)):] {
		hidden += m.Count
	}
	return hidden
}

func (g group) why() string {
	why := Printable(g[0].Why)
	if slices.ContainsFunc(g, func(r *Rank) bool { return r.Why != g[0].Why }) {
		return fmt.Sprintf("%s (for rank %d)", why, g[0].Rank)
	}
	if g[0].PID != 0 && !slices.ContainsFunc(g, func(r *Rank) bool { return r.PID != g[0].PID }) {
		return fmt.Sprintf("%s (pid %d)", why, g[0].PID)
	}
	return why
}

func (g group) ownCode() string {
	own := g[0].Goroutine
	text := cmp.Or(busyStates[own.State], "blocked in "+own.State)
	if own.In != "" {
		text = "in " + own.In
	}
	text += at(own.At.String())
	if slices.ContainsFunc(g, func(r *Rank) bool { return r.Goroutine.At != own.At }) {
		text += " or nearby"
	}
	return text
}

// describeCall writes a line like "Recv on world at main.go:12 has waited 3s for tag 7 from rank 0".
func (r *Report) describeCall(g group, of func(*Rank) *Call) string {
	c := of(g[0])
	text := c.Op
	if n := span(g, func(rank *Rank) int { return of(rank).Count }, number); n != "1" {
		text += " x" + n
	}
	if c.Comm != (CommID{}) {
		text += fmt.Sprint(" on ", c.Comm)
	}
	if c.In != "" {
		text += " in " + c.In
	}
	text += at(c.At.String())
	age := span(g, func(rank *Rank) time.Duration { return of(rank).Age }, Roughly)
	whom, tag := r.whom(g, of), "any tag"
	if c.Tag != AnyTag {
		tag = "tag " + span(g, func(rank *Rank) int { return of(rank).Tag }, number)
	}
	verb := "has waited"
	if !c.Blocks {
		verb = "has been pending"
	}
	switch {
	case c.Matched:
		return fmt.Sprintf("%s is receiving from %s, after %s", text, whom, age)
	case c.Kind == Receive:
		return fmt.Sprintf("%s %s %s for %s from %s", text, verb, age, tag, whom)
	case c.Kind == Send:
		return fmt.Sprintf("%s %s %s for %s to receive %s", text, verb, age, whom, tag)
	case whom != "":
		return fmt.Sprintf("%s %s %s for %s", text, verb, age, whom)
	case c.Comm == CommID{}: // a wait that is no call has no age
		return "waiting in " + text
	}
	return fmt.Sprintf("%s %s %s", text, verb, age)
}

func (r *Report) whom(g group, of func(*Rank) *Call) string {
	c := of(g[0])
	if c.AnySource {
		return "any rank"
	}
	a := r.heldUpBy(c)
	if a != nil && !slices.ContainsFunc(g, func(rank *Rank) bool { return r.heldUpBy(of(rank)) != a }) {
		return a.whom
	}
	return withGuests(r.namePeers(g, func(rank *Rank) []int { return of(rank).Awaits }), c.Guests)
}

func withGuests(ranks string, guests bool) string {
	switch {
	case !guests:
		return ranks
	case ranks == "":
		return "another job"
	}
	return ranks + " and another job"
}

// namePeers writes the peers that a group's ranks share, or have at the same distance, or else all of them.
func (r *Report) namePeers(g group, of func(*Rank) []int) string {
	peers, offsets := of(g[0]), r.offsets(g[0].Rank, of(g[0]))
	if !slices.ContainsFunc(g, func(rank *Rank) bool { return !slices.Equal(of(rank), peers) }) {
		if len(peers) == 0 {
			return ""
		}
		return NameRanks(peers)
	}
	if len(offsets) <= mostRuns && !slices.ContainsFunc(g, func(rank *Rank) bool { return !slices.Equal(r.offsets(rank.Rank, of(rank)), offsets) }) {
		var names []string
		for _, offset := range offsets {
			names = append(names, fmt.Sprintf("rank%+d", offset))
		}
		return strings.Join(names, ", ")
	}
	var all []int
	for _, rank := range g {
		all = append(all, of(rank)...)
	}
	return "some of " + NameRanks(sortedSet(all))
}

// describeMessage writes a line like "1 message on world with tag 8 from rank 0 (16 bytes)".
func (r *Report) describeMessage(g group, of func(*Rank) *Message) string {
	return of(g[0]).describe(
		span(g, func(rank *Rank) int { return of(rank).Count }, number),
		span(g, func(rank *Rank) int { return of(rank).Tag }, number),
		r.namePeers(g, func(rank *Rank) []int { return of(rank).From }),
		span(g, func(rank *Rank) int64 { return of(rank).Bytes }, number))
}

func (m *Message) describe(count, tag, from, bytes string) string {
	noun := "messages"
	if count == "1" {
		noun = "message"
	}
	return fmt.Sprintf("%s %s on %s with tag %s from %s (%s bytes)", count, noun, m.Comm, tag, withGuests(from, m.Guests), bytes)
}

// DescribeUnmatched writes the rank's unmatched messages in one line, which is empty if there are none.
func (r *Rank) DescribeUnmatched() string {
	var kinds []string
	for _, m := range shown(r.Unmatched) {
		from := ""
		if len(m.From) > 0 {
			from = NameRanks(m.From)
		}
		kinds = append(kinds, m.describe(number(m.Count), number(m.Tag), from, number(m.Bytes)))
	}
	if more := r.hiddenMessages(); more > 0 {
		kinds = append(kinds, fmt.Sprintf("%d more", more))
	}
	return strings.Join(kinds, "; ")
}
