package matrix

import (
	"fmt"
	"slices"
	"testing"

	"github.com/troupe/troupe/comm"
	"github.com/troupe/troupe/internal/network/auth/authtest"
	"github.com/troupe/troupe/internal/sched"
	"github.com/troupe/troupe/internal/worldtest"
)

type scenario struct {
	name string
	body func(*rank, *sampler)
}

var pointToPoint = []scenario{
	{"every send", everySend},
	{"every receive", everyReceive},
	{"every element", everyElement},
	{"values", values},
	{"order across sizes", orderAcrossSizes},
	{"receives match in order", receivesMatchInOrder},
	{"wildcards see only their own", wildcardsSeeOnlyTheirOwn},
	{"only synchronous sends wait", onlySynchronousSendsWait},
	{"starved of credit", starvedOfCredit},
	{"many goroutines", manyGoroutines},
	{"refused messages are consumed", refusedMessagesAreConsumed},
	{"bad arguments send nothing", badArgumentsSendNothing},
	{"cancelled calls leave no trace", cancelledCallsLeaveNoTrace},
	{"cancellation races the match", cancellationRacesTheMatch},
	{"last words arrive", lastWordsArrive},
}

var collectives = []scenario{
	{"short collectives", shortCollectives},
	{"overlapping collectives", overlappingCollectives},
	{"barriers hold", barriersHold},
	{"uneven blocks", unevenBlocks},
	{"value collectives", valueCollectives},
	{"same bits everywhere", sameBitsEverywhere},
	{"direct is the left fold", directIsTheLeftFold},
	{"extremes follow Go", extremesFollowGo},
	{"derived communicators", derivedCommunicators},
	{"revoke, agree and shrink", revokeAgreeAndShrink},
}

func set(namesAndValues ...string) (opts []comm.Option) {
	for pair := range slices.Chunk(namesAndValues, 2) {
		opts = append(opts, comm.WithVar(pair[0], pair[1]))
	}
	return opts
}

const tinyCredit = "16KiB"

// tiny makes short buffers take the paths of long ones.
var tiny = set(
	"segment", "200", "direct_chunk", "64", "copy_chunk", "3000", "credit", tinyCredit, "shm_ring", "64KiB", "shm_pull_min", "1",
	"eager_limit", "4KiB", "shm_eager_limit", "4KiB", "stream_eager_limit", "4KiB",
)

// transport is one row of the matrix.
type transport struct {
	name    string
	netmod  string // what Comm.Netmod must say
	vars    []string
	plugin  string
	tls     bool
	real    bool     // each process is one of the system's
	tiny    []layout // to run with tiny limits; all but the first need -full
	regular layout   // to run with the usual ones
}

var transports = []transport{
	{name: "inproc", netmod: "inproc", tiny: []layout{{1, 5}, {1, 1}, {1, 2}, {1, 8}}, regular: layout{1, 3}},
	{name: "inproc without polling", netmod: "inproc", vars: []string{"spin", "0", "pedantic", "true"}, tiny: []layout{{1, 4}}},
	{name: "shm with pulls", netmod: "shm", vars: []string{"shm_pull", "on"}, real: true, tiny: []layout{{3, 1}}, regular: layout{2, 1}},
	{name: "shm without pulls", netmod: "shm", vars: []string{"shm_pull", "off", "shm_uncached", "on"}, real: true, tiny: []layout{{3, 1}, {4, 1}}, regular: layout{2, 1}},
	{name: "mixed", netmod: "inproc+shm", real: true, tiny: []layout{{2, 3}}},
	{name: "tcp", netmod: "tcp", vars: []string{"netmod", "tcp"}, tiny: []layout{{3, 1}, {4, 1}}, regular: layout{2, 1}},
	{name: "tls", netmod: "tcp", vars: []string{"netmod", "tcp"}, tls: true, tiny: []layout{{2, 1}, {3, 1}}},
	{name: "tcp plugin", netmod: "tcp", plugin: tcpPlugin, tiny: []layout{{2, 1}, {3, 1}}},
	{name: "quic plugin", netmod: "quic", plugin: quicPlugin, tiny: []layout{{2, 1}}},
	{name: "plugin of another module", netmod: "unix", plugin: foreignPlugin, tiny: []layout{{1, 2}, {1, 3}}},
}

func TestMatrix(t *testing.T) {
	all := slices.Concat(pointToPoint, collectives)
	for _, over := range transports {
		t.Run(over.name, func(t *testing.T) {
			for _, l := range ifFull(over.tiny, over.tiny[:1]) {
				t.Run(l.String()+" tiny", func(t *testing.T) { over.run(t, l, tiny, all) })
			}
			if l := over.regular; l.processes > 0 && (l.processes == 1 || !testing.Short()) {
				scenarios := slices.Concat(ifFull(all, pointToPoint), []scenario{{"long collectives", longCollectives}})
				t.Run(l.String(), func(t *testing.T) { over.run(t, l, nil, scenarios) })
			}
		})
	}
}

func (over transport) run(t *testing.T, l layout, limits []comm.Option, scenarios []scenario) {
	opts := slices.Concat(limits, set(over.vars...))
	if over.plugin != "" {
		opts = append(opts, comm.WithNetmod(executable(t, over.plugin)))
	}
	if over.tls {
		opts = append(opts, comm.WithVar("tls_dir", authtest.Dir(t)))
	}
	body := func(w world) {
		w.play(t, 1, scenarios...)
		for _, c := range w {
			if got := c.Netmod(); got != over.netmod {
				t.Errorf("rank %d ran over %s, want %s", c.Rank(), got, over.netmod)
			}
		}
		if w[0].Size() > 1 {
			t.Run("the last rank aborts", func(t *testing.T) { w.drive(t, lastRankAborts) })
		}
	}
	if over.real {
		needSharedMemory(t)
		inRealProcesses(t, l, opts, body)
	} else {
		body(open(t, l, opts...))
	}
}

// play runs scenarios as subtests. It stops at a failure, after which the ranks may be out of step.
func (w world) play(t *testing.T, take int, scenarios ...scenario) {
	for i, s := range scenarios {
		stream := int(noise(len(t.Name()), w[0].Size(), i))
		if !t.Run(s.name, func(t *testing.T) { w.run(t, func(r *rank) { s.body(r, newSampler(stream, take)) }) }) {
			t.FailNow()
		}
	}
}

func TestEveryAlgorithmAtEverySize(t *testing.T) {
	for size := 1; size <= unlessShort(17, 7); size++ {
		t.Run(fmt.Sprint(size, " ranks"), func(t *testing.T) {
			open(t, layout{1, size}, tiny...).play(t, 1, scenario{"edges", func(r *rank, s *sampler) {
				sweep(r, s, integers, edgeCounts(r)...)
				sweep(r, s, matrices, ifFull(edgeCounts(r), unlessShort([]int{size + 1}, nil))...)
			}})
		})
	}
}

func TestEveryRootAndForm(t *testing.T) {
	open(t, layout{1, ifFull(6, 3)}, tiny...).play(t, everyVariant,
		scenario{"slices", func(r *rank, s *sampler) {
			sweep(r, s, integers, 53)
			sweep(r, s, matrices, 23)
		}},
		scenario{"uneven blocks", unevenBlocks},
		scenario{"values", valueCollectives},
	)
}

// A ring can't multiply matrices in rank order. It must say so, and leave the communicator usable.
func TestReduceScatterOfMatricesByRing(t *testing.T) {
	ring, err := sched.Lookup(sched.ReduceScatter, "ring")
	check(t, err)
	open(t, layout{1, 4}).run(t, func(r *rank) {
		begin(r, matrices, trial{algorithm: ring, count: 3})()
		begin(r, integers, trial{algorithm: ring, count: 3})()
	})
}

// Hosts are only said to differ here, which is all that the two-level and multi-lane algorithms know of them.
func TestSeveralHosts(t *testing.T) {
	for _, hostOf := range [][]int{{0, 0, 0, 1, 2, 2}, {0, 1, 2, 0, 1, 0, 2}} {
		t.Run(fmt.Sprint(hostOf), func(t *testing.T) {
			placed := worldtest.OnHosts(hostOf)
			open(t, layout{1, len(hostOf)}, append(slices.Clip(tiny), placed)...).run(t, func(r *rank) {
				sameSlice(r, "the placement", r.Placement().HostOf, hostOf)
				s := newSampler(0, ifFull(everyVariant, 4))
				s.only = []string{"two-level", "multi-lane", "auto"}
				sweep(r, s, integers, 0, 531) // long enough for several lanes
				sweep(r, s, matrices, 23)
				unevenBlocks(r, s)
				valueCollectives(r, s)
			})
		})
	}
}
