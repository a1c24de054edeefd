package transport

import (
	"bytes"
	"cmp"
	"log/slog"
	"math/rand/v2"
	"net/netip"
	"testing"

	"go.uber.org/goleak"

	"github.com/troupe/troupe/faults"
	"github.com/troupe/troupe/internal/network/auth"
	"github.com/troupe/troupe/internal/network/membership"
	"github.com/troupe/troupe/internal/network/wire"
	"github.com/troupe/troupe/internal/vars"
	"github.com/troupe/troupe/plugins/netmod"
	"github.com/troupe/troupe/plugins/netmod/tcp"
)

func TestMain(m *testing.M) { goleak.VerifyTestMain(m) }

// seeds is how many of them to try.
func seeds(usual uint64) uint64 {
	if testing.Short() {
		return usual / 10
	}
	return usual
}

// recorder is a rank that keeps what it is given.
type recorder struct {
	*Endpoint
	world    []*membership.Member
	notified chan struct{}
	frames   []wire.Frame
	lostAt   map[int]int // by rank, how many frames had come by then
	broken   error
}

func (r *recorder) Notify() {
	select {
	case r.notified <- struct{}{}:
	default:
	}
}

func (r *recorder) Deliver(from *Peer, f *wire.Frame) {
	payload := f.Payload
	if f.Kind == wire.Data && payload == nil {
		payload = from.Landing(&f.Header)
	}
	r.frames = append(r.frames, wire.Frame{Header: f.Header, Payload: bytes.Clone(payload)})
}

func (r *recorder) Lost(p *Peer)       { r.lostAt[p.Member.ID.Rank] = len(r.frames) }
func (r *recorder) Broken(cause error) { r.broken = cmp.Or(r.broken, cause) }
func (r *recorder) to(rank int) *Peer  { return r.Peer(r.world[rank]) }

// job is ranks that the test's goroutine drives.
type job struct {
	t     *testing.T
	ranks []*recorder
	sent  [][]byte
}

// newJob makes a node for each process. It links in a netmod named "other".
func newJob(t *testing.T, netmodName string, ranksByProcess ...int) *job {
	return newJobWithTLS(t, nil, netmodName, ranksByProcess...)
}

func newJobWithTLS(t *testing.T, tls *auth.TLS, netmodName string, ranksByProcess ...int) *job {
	settings, other := vars.Defaults(), tcp.New()
	settings.Netmod, settings.ShmRing, other.Name = netmodName, 64<<10, "other"
	j, bus, notified := &job{t: t}, faults.NewBus("job"), make(chan struct{}, 1)
	t.Cleanup(bus.Close)
	var nodes []*Node
	var cards []membership.Card
	for index, ranks := range ranksByProcess {
		node, err := Open(t.Context(), Config{
			Job: "job", Index: index, Ranks: ranks, Host: "host", IP: netip.MustParseAddr("127.0.0.1"), Secret: []byte("secret"),
			TLS: tls, Settings: settings, Linked: []netmod.Netmod{other}, Bus: bus, Logger: slog.New(slog.DiscardHandler),
		})
		j.check(err)
		t.Cleanup(node.Close)
		if len(ranksByProcess) > 1 {
			j.check(node.Listen(t.Context()))
		}
		nodes, cards = append(nodes, node), append(cards, node.Card())
	}
	for _, node := range nodes {
		world, err := node.Start(cards)
		j.check(err)
		for _, member := range node.Monitor.Self().Members {
			r := &recorder{Endpoint: node.Endpoint(member), world: world, notified: notified, lostAt: map[int]int{}}
			r.Attach(r, &settings)
			t.Cleanup(func() { r.Close(); r.ReleaseRoutes() })
			j.ranks = append(j.ranks, r)
		}
		node.Serve()
	}
	return j
}

func (j *job) check(err error) {
	j.t.Helper()
	if err != nil {
		j.t.Fatal(err)
	}
}

// await sleeps whenever the ranks allow it, so that a lost wake-up hangs the test.
func (j *job) await(done func() bool) {
	for !done() {
		idle := true
		for _, r := range j.ranks {
			r.Wake()
			idle = !r.Poll() && r.Sleep() && idle
			j.check(r.broken)
		}
		if idle {
			<-j.ranks[0].notified
		}
	}
}

// send sends a numbered frame from rank 0 to rank 1, and spoils its buffer.
func (j *job) send(data []byte) {
	j.sent = append(j.sent, bytes.Clone(data))
	j.ranks[0].to(1).Send(&wire.Header{Kind: wire.Eager, Tag: int64(len(j.sent) - 1)}, data[:len(data)*9/10], data[len(data)*9/10:])
	clear(data)
}

func (j *job) sendSome(random *rand.Rand, frames int) {
	for range frames {
		j.send(noise(random, 16<<10))
	}
}

// awaitSent checks that rank 1 gets what was sent, once each and in order.
func (j *job) awaitSent() {
	j.t.Helper()
	receiver := j.ranks[1]
	j.await(func() bool { return len(receiver.frames) >= len(j.sent) })
	for i, frame := range receiver.frames {
		if frame.Tag != int64(i) || !bytes.Equal(frame.Payload, j.sent[i]) {
			j.t.Fatalf("frame %d of %d bytes came as %+v with another payload", i, len(j.sent[i]), frame.Header)
		}
	}
}
