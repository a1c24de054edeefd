package main

import (
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"maps"
	"math/rand/v2"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/troupe/troupe/integration/internal/crew"
	"github.com/troupe/troupe/internal/network/rendezvous"
)

const censuses = 30 // at most, in a run of any length

// tally counts what a run has been through.
type tally struct {
	rounds                                           uint64
	swaps, pluginKills, kills, arrivals              int
	networkFaults, givenUp, checkpoints, fullAnswers int
	longestRound                                     time.Duration
}

func (t tally) String() string {
	return fmt.Sprintf("%d rounds (the longest %v), %d swaps, %d plugins killed, %d ranks killed, %d taken in, "+
		"%d network faults, %d agreements given up, %d checkpoints, %d answers from all replicas",
		t.rounds, t.longestRound.Round(time.Millisecond), t.swaps, t.pluginKills, t.kills, t.arrivals,
		t.networkFaults, t.givenUp, t.checkpoints, t.fullAnswers)
}

// news is a report from a process, or else word of its end.
type news struct {
	from *crew.Process
	report
	ended bool
}

// supervisor starts and kills the processes, and judges the run.
type supervisor struct {
	options
	tally
	out    io.Writer
	dir    string
	random *rand.Rand
	news   chan news
	relays sync.WaitGroup

	port      string
	founders  []*crew.Process
	newcomers [newcomers]*crew.Process
	running   map[*crew.Process]bool // and not killed
	histories [len(founderRanks)]history
}

// soak runs the job, and writes its progress to out.
func soak(o options, out io.Writer) (tally, error) {
	dir, err := os.MkdirTemp("", "soak")
	if err != nil {
		return tally{}, err
	}
	defer os.RemoveAll(dir)
	if err := crew.Install(dir, founderRole, newcomerRole); err != nil {
		return tally{}, err
	}
	launcher, err := rendezvous.Supervise(len(founderRanks))
	if err != nil {
		return tally{}, err
	}
	defer launcher.Close()
	s := &supervisor{
		options: o, out: out, dir: dir, random: rand.New(rand.NewPCG(o.seed, 0)),
		news: make(chan news), running: map[*crew.Process]bool{},
	}
	defer s.stopAll()
	for index := range founderRanks {
		founder, err := s.start(launcher.Environ(index), founderRole, fmt.Sprint(index), o.heapProfile)
		if err != nil {
			return tally{}, err
		}
		s.founders = append(s.founders, founder)
	}
	if err := s.supervise(); err != nil {
		return s.tally, fmt.Errorf("after %v: %w\n%s", s.tally, err, s.dump())
	}
	return s.tally, s.judge()
}

func (s *supervisor) start(env []string, role string, args ...string) (*crew.Process, error) {
	cmd := exec.Command(filepath.Join(s.dir, role), append([]string{fmt.Sprint(s.seed)}, args...)...)
	cmd.Env = slices.Concat(os.Environ(), env, []string{
		"TROUPE_PUBLISHERS=" + filepath.Join(s.dir, crew.FilePlugin), "TROUPE_PUBLISHER_FILE_PATH=" + filepath.Join(s.dir, "events"),
		"TROUPE_PLUGIN_PATH=" + s.dir, "TMPDIR=" + s.dir, "GORACE=atexit_sleep_ms=0 halt_on_error=1",
	})
	p, err := crew.Start(cmd, nil)
	if err != nil {
		return nil, err
	}
	s.running[p] = true
	s.relays.Go(func() {
		for line := range p.Lines {
			if n := (news{from: p}); json.Unmarshal([]byte(line), &n.report) == nil {
				s.news <- n
			}
		}
		s.news <- news{from: p, ended: true}
	})
	return p, nil
}

// replace starts a newcomer, after killing the one that has its place.
func (s *supervisor) replace(place int) (err error) {
	if old := s.newcomers[place]; old != nil {
		if err := old.Kill(); err != nil {
			return fmt.Errorf("process %d ended by itself: %w", old.Pid, err)
		}
		_ = old.Wait()
		delete(s.running, old)
		s.kills++
	}
	s.newcomers[place], err = s.start([]string{portVariable + "=" + s.port}, newcomerRole)
	return err
}

// untilKill is at times so short that a kill lands in the recovery from the one before.
func (s *supervisor) untilKill() time.Duration {
	if s.random.IntN(4) == 0 {
		return time.Duration(s.random.Int64N(int64(50 * time.Millisecond)))
	}
	return time.Duration(s.random.Int64N(int64(s.killEvery * 8 / 3)))
}

func (s *supervisor) supervise() (err error) {
	began, lastRound, stopping := time.Now(), time.Now(), false
	watchdog := time.NewTimer(s.patience)
	// Rounds go on in a job that is short of ranks, but only a complete one starts or stops the run.
	incomplete := time.After(s.patience)
	unanswered := time.NewTimer(s.patience)
	var kill, count, stop <-chan time.Time
	for err == nil && len(s.running) > 0 {
		select {
		case <-watchdog.C:
			return fmt.Errorf("the job hangs: no round has ended in %v", s.patience)
		case <-incomplete:
			return fmt.Errorf("the newcomers fail to join: the job has not been complete in %v", s.patience)
		case <-unanswered.C:
			return fmt.Errorf("the service has not had an answer from all its replicas in %v", s.patience)
		case <-kill:
			err, kill = s.replace(s.random.IntN(newcomers)), time.After(s.untilKill())
		case <-count:
			s.founders[0].Tell(censusCommand)
		case <-stop:
			s.founders[0].Tell(stopCommand)
			kill, stopping, incomplete = nil, true, time.After(s.patience)
		case n := <-s.news:
			switch {
			case n.ended && s.running[n.from]:
				if err := n.from.Wait(); err != nil || !stopping {
					return fmt.Errorf("process %d has ended: %v", n.from.Pid, n.from.Wait()) //nolint:errorlint // it may be nil
				}
				delete(s.running, n.from)
			case n.Failed:
				return fmt.Errorf("a rank of process %d has an error", n.from.Pid)
			case n.Port != "":
				s.port = n.Port
				s.founders[0].Tell(censusCommand)
				for place := range newcomers {
					err = errors.Join(err, s.replace(place))
				}
			case n.AllAnswered:
				s.fullAnswers++
				unanswered.Reset(s.patience)
			case n.Round > 0:
				s.rounds, s.longestRound, lastRound = n.Round, max(s.longestRound, time.Since(lastRound)), time.Now()
				watchdog.Reset(s.patience)
			case n.Census != nil && stop == nil: // the job is complete for the first time
				began, incomplete = time.Now(), nil
				kill, stop = time.After(s.untilKill()), time.After(s.duration)
				fallthrough
			case n.Census != nil:
				count = time.After(max(s.duration/censuses, time.Second))
				fallthrough
			default:
				s.record(n, time.Since(began))
			}
		}
	}
	return err
}

func (s *supervisor) record(n news, elapsed time.Duration) {
	switch founder := slices.Index(s.founders, n.from); {
	case n.Swapped:
		s.swaps++
	case n.PluginKill:
		s.pluginKills++
	case n.NetworkFault:
		s.networkFaults++
	case n.GaveUp:
		s.givenUp++
	case n.Saved:
		s.checkpoints++
	case n.Joined:
		s.arrivals++
	case n.Census != nil && founder >= 0:
		if s.histories[founder] = append(s.histories[founder], *n.Census); founder == 0 {
			fmt.Fprintf(s.out, "%v: %v; process 0 has %v\n", elapsed.Round(time.Second), s.tally, n.Census)
		}
	}
}

func (s *supervisor) judge() (err error) {
	for index, h := range s.histories {
		fmt.Fprintf(s.out, "process %d began with %v\n     and ended with %v\n", index, h[0], h[len(h)-1])
		if growth := h.growth(); growth != nil {
			err = errors.Join(err, fmt.Errorf("process %d: %w", index, growth))
		}
	}
	return err
}

// dump returns what each process has written to standard error, once it has said what it waits for.
func (s *supervisor) dump() string {
	silent := maps.Clone(s.running)
	for p := range silent {
		p.Tell(dumpCommand)
	}
	// A process's standard error may lag behind its standard output, so there is a moment's wait at the end.
	for deadline := time.NewTimer(3 * time.Second); ; {
		select {
		case n := <-s.news:
			if silent[n.from] && (n.Dumped || n.ended) {
				if delete(silent, n.from); len(silent) == 0 {
					deadline.Reset(100 * time.Millisecond)
				}
			}
		case <-deadline.C:
			var text strings.Builder
			for _, p := range slices.Concat(s.founders, s.newcomers[:]) {
				if p != nil {
					fmt.Fprintf(&text, "--- process %d\n%s", p.Pid, p.Stderr())
				}
			}
			return text.String()
		}
	}
}

func (s *supervisor) stopAll() {
	for p := range s.running {
		_ = p.Kill() // it may have ended
	}
	go func() {
		s.relays.Wait()
		close(s.news)
	}()
	for range s.news {
	}
}
