package matrix

import (
	"math"
	"math/rand/v2"
	"slices"
	"testing"

	"github.com/troupe/troupe/coll"
	"github.com/troupe/troupe/comm"
	"github.com/troupe/troupe/internal/sched"
)

// sampler picks the same trials on every rank, and numbers them.
type sampler struct {
	random *rand.Rand
	take   int      // variants of each algorithm for each element and length
	only   []string // the algorithms to pick, or nil for all
	trials int
}

const everyVariant = math.MaxInt

func newSampler(stream, take int) *sampler {
	if *exhaustive {
		take = everyVariant
	}
	return &sampler{random: random(stream), take: take}
}

func (s *sampler) pick(algorithm *sched.Algorithm, size, count int) []trial {
	if s.only != nil && !slices.Contains(s.only, algorithm.Name) {
		return nil
	}
	all := variants(algorithm, size)
	s.random.Shuffle(len(all), func(i, j int) { all[i], all[j] = all[j], all[i] })
	all = all[:min(s.take, len(all))]
	if algorithm.Direct() { // the commonest form is always tried
		plain := all[0]
		plain.nonblocking, plain.keyed = false, false
		all = append(all, plain)
	}
	for i := range all {
		s.trials++
		all[i].number, all[i].count = s.trials, count
	}
	return all
}

func sweep[T comparable](r *rank, s *sampler, e element[T], counts ...int) {
	for _, algorithm := range algorithms() {
		for _, count := range counts {
			for _, x := range s.pick(algorithm, r.Size(), count) {
				begin(r, e, x)()
			}
		}
	}
}

func edgeCounts(r *rank) []int { return []int{0, 1, r.Size() - 1, r.Size() + 1} }

// shortCollectives has lengths that tiny segments and chunks cut into many pieces.
func shortCollectives(r *rank, s *sampler) {
	sweep(r, s, integers, append(unlessShort(edgeCounts(r), []int{1}), 131)...)
	if testing.Short() {
		return
	}
	sweep(r, s, matrices, 1, 37)
	sweep(r, s, octets, 333)
	sweep(r, s, wides, 7)
	sweep(r, s, nothings, 3)
}

// longCollectives has blocks that go by rendezvous, in several segments and chunks of the usual size.
func longCollectives(r *rank, s *sampler) {
	sweep(r, s, integers, ifFull(260<<10, unlessShort(130<<10, 40<<10))/8+1)
}

// overlappingCollectives has every algorithm in flight at once. Keyed ones start in another order on each rank.
func overlappingCollectives(r *rank, s *sampler) {
	for _, keyed := range []bool{false, true} {
		var trials []trial
		for _, algorithm := range algorithms() {
			x := s.pick(algorithm, r.Size(), 1+s.random.IntN(40))[0]
			x.nonblocking, x.keyed = true, keyed
			trials = append(trials, x)
		}
		if keyed {
			random(r.Rank()).Shuffle(len(trials), func(i, j int) { trials[i], trials[j] = trials[j], trials[i] })
		}
		var finishes []func()
		for _, x := range trials {
			finishes = append(finishes, begin(r, integers, x))
		}
		begin(r, matrices, trial{algorithm: &sched.Algorithm{Kind: sched.Allreduce, Name: "auto"}, count: 5})()
		for _, finish := range slices.Backward(finishes) {
			finish()
		}
	}
}

// barriersHold has one rank stay out of a barrier until all the others have found themselves still in it.
func barriersHold(r *rank, s *sampler) {
	for _, algorithm := range sched.Of(sched.Barrier) {
		r.at("barrier by %s", algorithm.Name)
		own, late := r.dup(), s.random.IntN(r.Size())
		var barrier *comm.Request
		if r.Rank() != late {
			barrier = coll.Ibarrier(r.ctx, own.Comm, coll.Algorithm(algorithm.Name))
		}
		r.barrier()
		same(r, "waiting for the late rank", r.Rank() == late || waiting(barrier), true)
		r.barrier()
		if r.Rank() == late {
			barrier = coll.Ibarrier(r.ctx, own.Comm, coll.Algorithm(algorithm.Name))
		}
		r.ok(comm.WaitAll(barrier))
		r.ok(own.Close(r.ctx))
	}
}
