package core_test

import (
	"math/rand/v2"
	"runtime"
	"strconv"
	"testing"

	"github.com/troupe/troupe/comm"
	"github.com/troupe/troupe/faults"
)

func newHandle(t *testing.T, session *comm.PerfSession, name string) *comm.PerfHandle {
	t.Helper()
	h, err := session.NewHandle(name)
	require(t, err)
	return h
}

// naiveSession follows every change itself, for a counter and for a watermark.
type naiveSession struct {
	*comm.PerfSession
	counter, watermark *comm.PerfHandle
	started            bool
	count, high        int
}

func TestSessionsAgreeWithANaiveModel(t *testing.T) {
	for seed := range uint64(10) {
		random, ranks := rand.New(rand.NewPCG(seed, 0)), newRanks(t, 1)
		c, level, ever, sessions := ranks[0], 0, 0, make([]naiveSession, 3)
		for i := range sessions {
			s := c.Vars().NewSession()
			sessions[i] = naiveSession{PerfSession: s, counter: newHandle(t, s, "sent_messages"), watermark: newHandle(t, s, "Unexpected-Messages-Peak")}
		}
		want := func(got string, prefix string, n int) {
			if got != prefix+strconv.Itoa(n) && (got != "" || n != 0) {
				t.Fatalf("seed %d: got %s, want %s%d", seed, got, prefix, n)
			}
		}
		for tag := range 300 {
			switch s := &sessions[random.IntN(len(sessions))]; random.IntN(12) {
			case 0, 1, 2:
				require(t, comm.Send(t.Context(), c, []byte{}, 0, tag))
				_, err := comm.Probe(t.Context(), c, 0, tag)
				require(t, err)
				level++
				for i := range sessions {
					if s := &sessions[i]; s.started {
						s.count, s.high = s.count+1, max(s.high, level)
					}
				}
				ever = max(ever, level)
			case 3, 4:
				taken := random.IntN(level + 1)
				consume(t, c, taken)
				level -= taken
			case 5:
				s.Start()
				s.started, s.high = true, max(s.high, level)
			case 6:
				require(t, s.counter.Stop(), s.watermark.Stop())
				s.started = false
			case 7:
				s.Reset()
				s.count, s.high = 0, level
			case 8:
				want(showSamples(s.counter.ReadReset()), "inproc=", s.count)
				want(showSamples(s.watermark.ReadReset()), "", s.high)
				s.count, s.high = 0, level
			case 9:
				want(showSamples(c.Vars().Read("unexpected_messages_peak")), "", ever)
			default:
				want(showSamples(s.counter.Read()), "inproc=", s.count)
				want(showSamples(s.watermark.Read()), "", s.high)
			}
		}
	}
}

func TestReadResetLosesNothingUnderTraffic(t *testing.T) {
	const messages = 300
	ranks := newRanks(t, 2)
	h := newHandle(t, ranks[0].Vars().NewSession(), "sent_messages")
	require(t, h.Start())
	done := make(chan []error, 1)
	go func() {
		done <- together(ranks, func(c *comm.Comm) (err error) {
			for i := 0; i < messages && err == nil; i++ {
				_, err = comm.Sendrecv(t.Context(), c, []byte{}, 1-c.Rank(), 0, []byte{}, 1-c.Rank(), 0)
			}
			return err
		})
	}()
	var sum uint64
	for last := false; !last; runtime.Gosched() {
		last = len(done) > 0
		samples, err := h.ReadReset()
		require(t, err)
		for _, s := range samples {
			sum += s.Uint
		}
	}
	if require(t, <-done...); sum != messages {
		t.Errorf("the readings add up to %d, want %d", sum, messages)
	}
}

func TestEveryHandleFollowsItsClassAndOutlivesItsRank(t *testing.T) {
	ranks := newRanks(t, 2, comm.WithNetmod("tcp"), comm.WithVar("count_messages", "4"))
	vars, handles := ranks[0].Vars(), map[string]*comm.PerfHandle{}
	session := vars.NewSession()
	for _, v := range vars.PerfVars() {
		handles[v.Name] = newHandle(t, session, v.Name)
	}
	session.Start()
	exchange(t, ranks, 3, 10)
	closeRanks(t, ranks)
	session.Stop()
	for _, v := range vars.PerfVars() {
		h := handles[v.Name]
		if got, want := showSamples(h.Read()), showSamples(vars.Read(v.Name)); got != want {
			t.Errorf("%s is %s in the session, but %s in all", v.Name, got, want)
		}
		samples, err := h.Read()
		require(t, err)
		for _, s := range samples {
			if len(s.Labels) != len(v.Labels) {
				t.Errorf("%s has labels %v for %v", v.Name, s.Labels, v.Labels)
			}
		}
		_, err = h.ReadReset()
		for _, err := range []error{err, h.Start(), h.Stop(), h.Reset()} {
			if v.Continuous {
				wantClass(t, err, comm.ErrNever, "can only be read")
			} else {
				require(t, err)
			}
		}
	}
	_, err := session.NewHandle("sent_byte")
	wantClass(t, err, faults.ErrArgument, "did you mean sent_bytes?")
	handles["sleeps"].Close()
	wantClass(t, handles["sleeps"].Start(), faults.ErrClosed, "")
	session.Close()
	wantClass(t, handles["sent_bytes"].Start(), faults.ErrClosed, "")
	_, err = session.NewHandle("sleeps")
	wantClass(t, err, faults.ErrClosed, "")
}
