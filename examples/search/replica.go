package main

import (
	"context"
	"log/slog"
	"sync/atomic"

	"github.com/troupe/troupe/actor/cluster"
	"github.com/troupe/troupe/comm"
	"github.com/troupe/troupe/comm/metrics"
)

// Queries have tag 0. Each reply has a tag of its own, so many can be awaited at once.
const queryTag = 0

type query struct {
	Words    []string
	Limit    int
	ReplyTag int
}

type reply struct {
	Share int
	Hits  []hit
}

type answer struct {
	Hits    []hit `json:"hits"`
	Partial bool  `json:"partial"`
	Missing []int `json:"missing,omitempty"` // the shares that didn't reply in time
}

type replica struct {
	share, shares int
	index         index
	metrics       *metrics.Collector
	current       atomic.Pointer[comm.Comm] // nil until the replicas have met
	lastTag       atomic.Int64
}

// takePart keeps the replica in the world until ctx ends.
func (r *replica) takePart(ctx context.Context, world *cluster.World) error {
	c, err := world.Join(ctx)
	for err == nil {
		c, err = r.serveAndRefill(ctx, world, c)
	}
	return err
}

// serveAndRefill serves on c until it has lost a member and been replaced, and closes it.
func (r *replica) serveAndRefill(ctx context.Context, world *cluster.World, c *comm.Comm) (*comm.Comm, error) {
	defer c.Close(ctx)
	slog.Info("the world is complete", "rank", c.Rank())
	r.current.Store(c)
	r.metrics.Add(c)
	defer r.metrics.Remove(c)
	lost := make(chan error, c.Size())
	for peer := range c.Size() {
		go func() { lost <- r.serve(ctx, c, peer) }()
	}
	slog.Warn("the world is incomplete", "cause", <-lost)
	// The survivors go on answering each other on c while they await a replacement.
	return world.Refill(ctx, c)
}

// serve answers one peer's queries until that peer, or c, has ended.
func (r *replica) serve(ctx context.Context, c *comm.Comm, peer int) error {
	for {
		q, _, err := comm.RecvValue[query](ctx, c, peer, queryTag)
		if err != nil {
			return err
		}
		comm.IsendValue(ctx, c, r.reply(q), peer, q.ReplyTag)
	}
}

func (r *replica) reply(q query) reply { return reply{r.share, r.index.search(q.Words, q.Limit)} }

// ask returns nil if the peer has failed or is too slow.
func ask(ctx context.Context, c *comm.Comm, peer int, q query) *reply {
	if comm.SendValue(ctx, c, q, peer, queryTag) != nil {
		return nil
	}
	got, _, err := comm.RecvValue[reply](ctx, c, peer, q.ReplyTag)
	if err == nil {
		return &got
	}
	if ctx.Err() != nil {
		comm.Discard(context.Background(), c, peer, q.ReplyTag) // or late replies would use up the peer's credit
	}
	return nil
}

// search asks every replica, and merges what has come when ctx ends.
func (r *replica) search(ctx context.Context, words []string, limit int) answer {
	q := query{words, limit, int(r.lastTag.Add(1))}
	replies, awaited := make(chan *reply, r.shares), 0
	if c := r.current.Load(); c != nil {
		for peer := range c.Size() {
			if peer != c.Rank() {
				awaited++
				go func() { replies <- ask(ctx, c, peer, q) }()
			}
		}
	}
	byShare := map[int][]hit{r.share: r.reply(q).Hits}
	for ; awaited > 0; awaited-- {
		select {
		case got := <-replies:
			if got != nil {
				byShare[got.Share] = got.Hits
			}
		case <-ctx.Done(): // a call may outlast its context while a peer is frozen
		}
	}

	merged := answer{Hits: []hit{}}
	for share := range r.shares {
		hits, replied := byShare[share]
		if merged.Hits = append(merged.Hits, hits...); !replied {
			merged.Partial, merged.Missing = true, append(merged.Missing, share)
		}
	}
	merged.Hits = best(merged.Hits, limit)
	return merged
}
