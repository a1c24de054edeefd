package main

import (
	"cmp"
	"encoding/json"
	"fmt"
	"io"
	"slices"
	"sync"

	"github.com/troupe/troupe/bench"
	"github.com/troupe/troupe/internal/tool/report"
	"github.com/troupe/troupe/internal/tool/workload"
)

// session is the command's end of some ranks that serve orders. It belongs to one goroutine.
type session struct {
	site
	orders  *json.Encoder
	replies *json.Decoder
	// close ends the ranks' work, waits for them, and returns their error. It may be called again.
	close func() error
}

// openSession calls runRanks on a goroutine, which lasts until close.
func openSession(runRanks func(orders io.Reader, replies io.Writer) error) (*session, error) {
	theirOrders, orders := io.Pipe()
	replies, theirReplies := io.Pipe()
	ended := make(chan error, 1)
	go func() {
		ended <- runRanks(theirOrders, theirReplies)
		theirOrders.Close()
		theirReplies.Close()
	}()
	s := &session{orders: json.NewEncoder(orders), replies: json.NewDecoder(replies)}
	s.close = sync.OnceValue(func() error {
		orders.Close()
		_, _ = io.Copy(io.Discard, replies) // the end of a line, or what a failure has left unread
		return <-ended
	})
	if err := s.replies.Decode(&s.site); err != nil {
		return nil, s.fail(err)
	}
	return s, nil
}

// fail prefers the ranks' own error to that of the broken pipe.
func (s *session) fail(err error) error {
	return cmp.Or(s.close(), fmt.Errorf("reading the answer of rank 0: %w", err))
}

func (s *session) ask(o order) (timings []bench.Timing, err error) {
	if err = s.orders.Encode(o); err == nil {
		err = s.replies.Decode(&timings)
	}
	if err == nil && len(timings) != len(o.Groups) {
		err = fmt.Errorf("it has %d timings, not %d", len(timings), len(o.Groups))
	}
	if err != nil {
		return nil, s.fail(err)
	}
	return timings, nil
}

// hostOf returns the hosts of the first so many ranks.
func (s *site) hostOf(ranks int) []int {
	hosts := make([]int, ranks)
	for rank := range hosts {
		hosts[rank] = s.Ranks[rank].Host
	}
	return hosts
}

// measure times a case on the first so many ranks.
func (s *session) measure(what workload.Case, ranks int, brief bool) ([]report.Result, error) {
	group := make([]int, ranks)
	for rank := range group {
		group[rank] = rank
	}
	return s.measureGroups(what, ranks, [][]int{group}, brief)
}

func (s *session) measurePairs(ranks int) pairTimer {
	return func(what workload.Case, pairs [][]int) ([]report.Result, error) {
		return s.measureGroups(what, ranks, pairs, true)
	}
}

// measureGroups returns a result for each group, as one of a job of so many ranks.
func (s *session) measureGroups(what workload.Case, ranks int, groups [][]int, brief bool) (results []report.Result, err error) {
	timings, err := s.ask(order{Groups: groups, Case: bench.Case{
		Op: what.Name(), Algorithm: what.Algorithm, Bytes: what.Bytes,
		Type: what.Type.String(), Operator: what.Operator.String(), Pairs: what.Pairs, Brief: brief,
	}})
	hosts := slices.Max(s.hostOf(ranks)) + 1
	for g, t := range timings {
		r := report.Of(what)
		r.Algorithm, r.Netmod, r.Encrypted = t.Algorithm, t.Netmod, new(t.Encrypted)
		r.Ranks, r.Hosts, r.Machine, r.Settings = ranks, hosts, s.Machine, s.Settings
		r.Seconds, r.P99, r.Steps, r.Low, r.High = t.Seconds, t.P99Seconds, t.Steps, t.LowSeconds, t.HighSeconds
		r.Min, r.Mean, r.Max = t.MinSeconds, t.MeanSeconds, t.MaxSeconds
		if what.Form.Has(workload.Overlap) {
			r.Overlap = new(t.Overlap)
		}
		if t.Pairs > 1 {
			r.Pairs = t.Pairs
		}
		if t.Pairs == 1 {
			r.Pair = &report.Pair{From: groups[g][t.From], To: groups[g][t.To]}
		}
		if t.Pairs == 1 && hosts > 1 {
			r.Pair.FromHost, r.Pair.ToHost = s.Ranks[r.Pair.From].HostName, s.Ranks[r.Pair.To].HostName
		}
		results = append(results, r)
	}
	return results, err
}
