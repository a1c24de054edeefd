package main

import (
	"context"
	"crypto/sha256"
	"fmt"
	"io/fs"
	"sync/atomic"

	"github.com/troupe/troupe/service"
)

// Each share has two holders, so that one replica can come or go while the other answers.
const shares, holders = 16, 2

type query struct {
	Words []string
	Limit int
}

// find gives the best hits in each share that a replica holds.
var find = service.Method[query, map[int][]hit]("find")

type answer struct {
	Hits    []hit `json:"hits"`
	Missing []int `json:"missing,omitempty"` // the shares for which nobody replied in time
}

type replica struct {
	files fs.FS
	group *service.Group
	held  atomic.Pointer[map[int]index] // by share; nil until the first have been read
}

// holds ranks the members in another order for each share, so a change of one moves no other's shares.
func holds(view service.View, share int) bool {
	score := func(m service.Member) string { return fmt.Sprintf("%x", sha256.Sum256(fmt.Append(nil, m.ID, share))) }
	ahead := 0
	for _, other := range view.Members {
		if score(other) < score(view.Self) {
			ahead++
		}
	}
	return ahead < holders
}

// follow indexes this replica's shares of each view, until ctx ends.
func (r *replica) follow(ctx context.Context) (err error) {
	var before map[int]index
	for view := range r.group.Views(ctx) {
		if !view.Serving {
			continue
		}
		now := map[int]index{}
		for share := range shares {
			if !holds(view, share) {
				continue
			}
			now[share] = before[share]
			if now[share] == nil {
				now[share], err = indexShare(r.files, share)
			}
			if err != nil {
				return fmt.Errorf("indexing the directory: %w", err)
			}
		}
		before = now
		r.held.Store(&now)
	}
	return nil
}

func (r *replica) find(_ context.Context, q query) (map[int][]hit, error) {
	found := map[int][]hit{}
	if held := r.held.Load(); held != nil {
		for share, x := range *held {
			found[share] = x.search(q.Words, q.Limit)
		}
	}
	return found, nil
}

// search asks every replica, until it has all the shares or ctx ends.
func (r *replica) search(ctx context.Context, q query) answer {
	merged, got := answer{Hits: []hit{}}, map[int]bool{}
	for reply := range find.All(ctx, r.group, q) {
		for share, hits := range reply.Value { // it is empty after an error
			if !got[share] {
				got[share], merged.Hits = true, append(merged.Hits, hits...)
			}
		}
		if len(got) == shares {
			break
		}
	}
	for share := range shares {
		if !got[share] {
			merged.Missing = append(merged.Missing, share)
		}
	}
	merged.Hits = best(merged.Hits, q.Limit)
	return merged
}
