package core_test

import (
	"context"
	"errors"
	"os"
	"path/filepath"
	"testing"
	"testing/synctest"
	"time"

	"github.com/troupe/troupe/coll"
	"github.com/troupe/troupe/comm"
	"github.com/troupe/troupe/faults"
	"github.com/troupe/troupe/plugins/ftb"
	"github.com/troupe/troupe/plugins/netmod/chaos"
	"github.com/troupe/troupe/plugins/netmod/tcp"
)

const refuserFile = "troupe-ftb-refuser"

// The test binary is a publisher when it is started under that name.
func init() {
	if filepath.Base(os.Args[0]) == refuserFile {
		ftb.Serve(ftb.Publisher{
			Name: "refuser", Settings: []ftb.Setting{{Name: "mood", Default: "bad"}},
			Open: func(context.Context, ftb.Config) (ftb.Sink, error) { return refuser{}, nil },
		})
	}
}

type refuser struct{}

func (refuser) Close() error { return nil }

func (refuser) Publish(_ context.Context, event faults.Event) error {
	if event.Name == "CRASH" {
		os.Exit(3)
	}
	return errors.New("refused")
}

func installRefuser(t *testing.T) (dir string) {
	self, err := os.Executable()
	dir = t.TempDir()
	require(t, err, os.Symlink(self, filepath.Join(dir, refuserFile)))
	return dir
}

func rankWithRefuser(t *testing.T, opts ...comm.Option) *comm.Comm {
	return newRanks(t, 1, append(opts, comm.WithPublisher(filepath.Join(installRefuser(t), refuserFile)))...)[0]
}

// publishTo returns how many events are undelivered after one more.
func publishTo(t *testing.T, c *comm.Comm, name string) uint64 {
	require(t, c.Events().Publish(faults.Event{Name: name}), c.Events().Flush(t.Context()))
	return totalOf(t, c, "undelivered_events")
}

// scene does something, and returns the rank whose variables then have the wanted values.
type scene struct {
	play      func(t *testing.T) *comm.Comm
	want      map[string]string
	fakeClock bool
}

var scenes = map[string]scene{
	"a wait": {fakeClock: true, want: map[string]string{"wait_time": "0.05", "sleeps": "1"}, play: func(t *testing.T) *comm.Comm {
		c := newRanks(t, 2)[1]
		waitInVain(lasting(t, 50*time.Millisecond), t, c)
		return c
	}},
	"small and large messages": {want: map[string]string{"sent_messages": "tcp=4", "sent_bytes": "tcp=524318"}, play: func(t *testing.T) *comm.Comm {
		ranks := newRanks(t, 2, comm.WithNetmod("tcp"))
		exchange(t, ranks, 3, 10)
		offer(t, ranks, 512<<10)
		consume(t, ranks[1], 1)
		return ranks[0]
	}},
	"unmatched messages": {
		want: map[string]string{"unexpected_messages": "2", "unexpected_messages_peak": "5", "unexpected_bytes": "20"},
		play: func(t *testing.T) *comm.Comm {
			ranks := newRanks(t, 2)
			queue(t, ranks, 5, 10)
			consume(t, ranks[1], 3)
			return ranks[1]
		},
	},
	"unmatched receives": {want: map[string]string{"pending_transfers": "2", "pending_transfers_peak": "3"}, play: func(t *testing.T) *comm.Comm {
		ranks := newRanks(t, 2)
		first := comm.Discard(t.Context(), ranks[1], 0, 0)
		comm.Discard(t.Context(), ranks[1], 0, 1)
		comm.Discard(t.Context(), ranks[1], 0, 2)
		require(t, comm.Send(t.Context(), ranks[0], []byte{}, 1, 0), comm.WaitAll(first))
		return ranks[1]
	}},
	"uncached writes": {want: map[string]string{"uncached_bytes": "32768"}, play: func(t *testing.T) *comm.Comm {
		ranks := newRanks(t, 2, comm.WithNetmod("shm"), comm.WithVar("shm_uncached", "on"))
		exchange(t, ranks, 2, 16<<10)
		return ranks[0]
	}},
	"credit for three": {want: map[string]string{"credit_stalls": "5"}, play: func(t *testing.T) *comm.Comm {
		ranks := newRanks(t, 2, comm.WithVar("credit", "16KiB"))
		stalls(t, ranks)
		return ranks[0]
	}},
	"two communicators": {
		want: map[string]string{"algorithm_calls": "allreduce,ring=2 allreduce,tree=1", "collective_calls": "1", "members": "3"},
		play: func(t *testing.T) *comm.Comm {
			ranks := newRanks(t, 3)
			copies := deriveAll(t, ranks, func(c *comm.Comm) (*comm.Comm, error) { return c.Dup(t.Context()) })
			allreduceBytes(t, ranks, 8, coll.Algorithm("ring"))
			allreduceBytes(t, ranks, 8, coll.Algorithm("tree"))
			allreduceBytes(t, copies, 8, coll.Algorithm("ring"))
			return copies[0]
		},
	},
	"a crashing publisher": {want: map[string]string{"plugin_restarts": "2", "undelivered_events": "refuser=2"}, play: func(t *testing.T) *comm.Comm {
		c := rankWithRefuser(t)
		publishTo(t, c, "CRASH") // it is tried twice
		publishTo(t, c, "REFUSE")
		return c
	}},
	"two ends": {
		want: map[string]string{
			"members_alive": "50", "link_state": "1=1 2=5 3=6",
			"links": "active=1 close-acked=0 closed=1 inactive=0 local-close=0 moribund=1 remote-close=0",
		},
		play: func(t *testing.T) *comm.Comm {
			ranks := newRanks(t, 4)
			for peer := 1; peer < 4; peer++ {
				require(t, comm.Send(t.Context(), ranks[0], []byte{}, peer, 0))
			}
			require(t, ranks[2].Close(t.Context()))
			ranks[3].Abort(nil)
			return ranks[0]
		},
	},
	"a reset": {want: map[string]string{"reconnects": "2"}, play: func(t *testing.T) *comm.Comm {
		unreliable, control := chaos.Wrap(tcp.New(), chaos.Options{})
		ranks := newRanks(t, 2, comm.WithLinkedNetmod(unreliable), comm.WithNetmod("tcp"))
		exchange(t, ranks, 1, 0)
		control.Reset()
		exchange(t, ranks, 1, 0)
		return ranks[0]
	}},
	"a failing subscriber": {want: map[string]string{"dropped_events": "1"}, play: func(t *testing.T) *comm.Comm {
		c := newRanks(t, 1)[0]
		_, err := c.Events().Subscribe("", func(faults.Event) { panic("no") })
		require(t, err)
		publishTo(t, c, "HELLO")
		return c
	}},
	"more tags than rows": {
		want: map[string]string{
			"peer_messages": "received,other,other=0 received,1,0=0 sent,other,other=1 sent,1,0=2",
			"peer_bytes":    "received,other,other=0 received,1,0=0 sent,other,other=7 sent,1,0=14",
		},
		play: func(t *testing.T) *comm.Comm {
			ranks := newRanks(t, 2, comm.WithVar("count_messages", "1"))
			exchange(t, ranks, 3, 7)
			return ranks[0]
		},
	},
}

func TestEveryPerformanceVariableCountsSomething(t *testing.T) {
	checked := map[string]bool{}
	for name, s := range scenes {
		for variable := range s.want {
			checked[variable] = true
		}
		runWithClock(t, name, s.fakeClock, func(t *testing.T) {
			c := s.play(t)
			for variable, want := range s.want {
				if !comesTrue(8*time.Second, func() bool { return showSamples(c.Vars().Read(variable)) == want }) {
					t.Errorf("%s is %s, want %s", variable, showSamples(c.Vars().Read(variable)), want)
				}
			}
		})
	}
	for _, variable := range newRanks(t, 1)[0].Vars().PerfVars() {
		if !checked[variable.Name] {
			t.Errorf("%s is in none of the scenes", variable.Name)
		}
	}
}

func runWithClock(t *testing.T, name string, fake bool, test func(*testing.T)) {
	if fake {
		t.Run(name, func(t *testing.T) { synctest.Test(t, test) })
	} else {
		t.Run(name, test)
	}
}

func TestAPublishersSettingsAreListed(t *testing.T) {
	vars := rankWithRefuser(t, comm.WithVar("publisher.refuser.mood", "good")).Vars()
	wantPluginSetting(t, vars, "publisher.refuser", "mood", "bad", "good")
}
