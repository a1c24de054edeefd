package sched

import (
	"errors"
	"fmt"
)

// symbolicPost is what one rank has posted for one reader.
type symbolicPost struct {
	cells   []cell // a copy, or the poster's own if they are lent
	lender  *symbolicRank
	offset  int
	round   int
	readers int
	heard   rankSet
}

func (r *symbolicRank) rankOf(member int) int {
	if r.schedule.Team == nil {
		return member
	}
	return r.schedule.Team[member]
}

// others lists the members that a step is about.
func (r *symbolicRank) others(step *Step) (members []int) {
	for member := step.First; member < step.End; member++ {
		if member != r.schedule.Member {
			members = append(members, member)
		}
	}
	return members
}

func (w *symbolicWorld) post(r *symbolicRank, step *Step) error {
	for _, member := range r.others(step) {
		cells, err := r.access(step.Layout.Part(step.From, member), false)
		if err != nil {
			return err
		}
		p := symbolicPost{cells: append([]cell(nil), cells...), round: step.Round, readers: step.Peer, heard: r.heard}
		p.offset = min(member*step.Layout.Len, step.From.Len)
		if step.Action == Lend {
			if step.Layout.Stride != step.Layout.Len {
				return errors.New("lends parts that don't lie one after another")
			}
			p.cells, p.lender = cells, r
			r.loans++
			for i := range cells {
				cells[i].sends++
			}
		}
		pair := [2]int{r.call.Rank, r.rankOf(member)}
		w.posts[pair] = append(w.posts[pair], p)
		w.transfers++
	}
	return nil
}

func (w *symbolicWorld) hasPosts(r *symbolicRank, step *Step) bool {
	for _, member := range r.others(step) {
		if len(w.posts[[2]int{r.rankOf(member), r.call.Rank}]) == 0 {
			return false
		}
	}
	return true
}

// take returns a member's next post for this rank, which must be the one that the step expects.
func (w *symbolicWorld) take(r *symbolicRank, step *Step, member, length int) ([]cell, error) {
	pair := [2]int{r.rankOf(member), r.call.Rank}
	p := w.posts[pair][0]
	w.posts[pair] = w.posts[pair][1:]
	if p.round != step.Round || p.readers != step.Peer || p.offset != step.Offset || len(p.cells) != length {
		return nil, fmt.Errorf("member %d has posted %+v, which is not for %+v", member, p, *step)
	}
	r.heard = r.heard.with(p.heard)
	if p.lender != nil {
		p.lender.loans--
		for i := range p.cells {
			p.cells[i].sends--
		}
	}
	return p.cells, nil
}

func (w *symbolicWorld) read(r *symbolicRank, step *Step) error {
	for _, member := range r.others(step) {
		to, toErr := r.access(step.Layout.Part(step.To, member), true)
		from, fromErr := w.take(r, step, member, len(to))
		if err := errors.Join(toErr, fromErr); err != nil {
			return err
		}
		for i := range to {
			to[i].term = from[i].term
		}
	}
	return nil
}

func (w *symbolicWorld) fold(r *symbolicRank, step *Step) error {
	to, err := r.access(step.To, true)
	sums := make([]term, len(to))
	for member := step.First; member < step.End && err == nil; member++ {
		var operand []cell
		if member == r.schedule.Member {
			operand, err = r.operand(step.From, step.To)
		} else {
			operand, err = w.take(r, step, member, len(to))
		}
		for i := range operand {
			switch next := operand[i].term; {
			case r.call.Weighted && next.ranks.weight() != 1:
				return fmt.Errorf("folds %+v as if it were one rank's", next)
			case member == step.First:
				sums[i] = next
			case sums[i].index != next.index || sums[i].ranks.meets(next.ranks):
				return fmt.Errorf("folds %+v with %+v", sums[i], next)
			default:
				sums[i] = sums[i].op(next)
			}
		}
	}
	for i := range to {
		to[i].term = sums[i]
	}
	return err
}
