package rendezvous

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"log/slog"
	"net"
	"net/netip"
	"os"
	"slices"
	"strconv"
	"strings"
	"sync"
	"testing"
	"time"

	"go.uber.org/goleak"

	"github.com/troupe/troupe/faults"
	"github.com/troupe/troupe/internal/network"
	"github.com/troupe/troupe/internal/vars"
)

func TestMain(m *testing.M) {
	if os.Getenv("BOOT_TEST_RANK") != "" {
		job, err := startAndExchange(context.Background(), Config{Environ: os.Environ(), Timeout: 20 * time.Second})
		if err != nil {
			fmt.Println(err)
			os.Exit(1)
		}
		fmt.Println(job.Index, job.IP, job.Host)
		job.Close()
		return
	}
	goleak.VerifyTestMain(m)
}

// cardOf is empty for rank 0, and soon longer than a PMI value.
func cardOf(index int) []byte { return bytes.Repeat([]byte{byte(index), ' ', '=', '\n'}, 200*index) }

func startAndExchange(ctx context.Context, config Config) (*Job, error) {
	job, err := Start(ctx, config)
	if err != nil {
		return nil, err
	}
	cards, err := job.Exchange(ctx, cardOf(job.Index))
	for index := 0; err == nil && index < job.Size; index++ {
		if !bytes.Equal(cards[index], cardOf(index)) {
			err = fmt.Errorf("rank %d's card is wrong", index)
		}
	}
	if err != nil {
		job.Close()
		return nil, err
	}
	return job, nil
}

func startAll(t *testing.T, configs []Config) ([]*Job, []error) {
	jobs, errs := make([]*Job, len(configs)), make([]error, len(configs))
	var all sync.WaitGroup
	for i, config := range configs {
		all.Go(func() {
			if jobs[i], errs[i] = startAndExchange(t.Context(), config); errs[i] == nil {
				t.Cleanup(func() { jobs[i].Close() })
			}
		})
	}
	all.Wait()
	return jobs, errs
}

func mustStartAll(t *testing.T, configs []Config) []*Job {
	t.Helper()
	jobs, errs := startAll(t, configs)
	if err := errors.Join(errs...); err != nil {
		t.Fatal(err)
	}
	return jobs
}

func wantError(t *testing.T, err, class error, words ...string) {
	t.Helper()
	if !errors.Is(err, class) || slices.ContainsFunc(words, func(w string) bool { return !strings.Contains(err.Error(), w) }) {
		t.Errorf("got %v; want %v with %q", err, class, words)
	}
}

func freeAddr(t *testing.T) string {
	l, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		t.Fatal(err)
	}
	defer l.Close()
	return l.Addr().String()
}

func byHand(addr string, size int, more ...string) (configs []Config) {
	for index := range size {
		environ := []string{"TROUPE_RANK=" + strconv.Itoa(index), "TROUPE_SIZE=" + strconv.Itoa(size), "TROUPE_ADDR=" + addr}
		configs = append(configs, Config{Environ: append(environ, more...)})
	}
	return configs
}

func supervised(t *testing.T, size int) (r *Rendezvous, configs []Config) {
	r, err := Supervise(size)
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(r.Close)
	for index := range size {
		configs = append(configs, Config{Environ: r.Environ(index)})
	}
	return r, configs
}

type launcher func(t *testing.T, size int) []Config

func forEachLauncher(t *testing.T, test func(*testing.T, launcher)) {
	for name, launch := range map[string]launcher{
		"by hand":    func(t *testing.T, size int) []Config { return byHand(freeAddr(t), size, "TROUPE_SECRET=hush") },
		"no secret":  func(t *testing.T, size int) []Config { return byHand(freeAddr(t), size, emptyHome(t)...) },
		"troupe run": func(t *testing.T, size int) []Config { _, configs := supervised(t, size); return configs },
		"hydra":      func(t *testing.T, size int) []Config { _, configs := underPMI(t, size, true); return configs },
	} {
		t.Run(name, func(t *testing.T) { test(t, launch) })
	}
}

func TestAllSeeOneJob(t *testing.T) {
	forEachLauncher(t, func(t *testing.T, launch launcher) {
		jobs := mustStartAll(t, launch(t, 8))
		for index, job := range jobs {
			if job.Index != index || job.Size != 8 || job.ID != jobs[0].ID || !job.IP.IsLoopback() || job.Host != (network.System{}).Host() {
				t.Errorf("rank %d has %v", index, job)
			}
			if len(job.Secret) == 0 || !bytes.Equal(job.Secret, jobs[0].Secret) {
				t.Errorf("rank %d has another secret", index)
			}
		}
		_, err := jobs[0].Exchange(t.Context(), nil)
		wantError(t, err, faults.ErrClosed)
	})
}

func TestDifferentVariableIsRefusedOnEveryRank(t *testing.T) {
	forEachLauncher(t, func(t *testing.T, launch launcher) {
		configs := launch(t, 5)
		for i := range configs {
			configs[i].MustAgree = []vars.Assignment{{Name: "segment", Value: "64KiB"}}
		}
		configs[3].MustAgree[0].Value = "1MiB"
		_, errs := startAll(t, configs)
		for _, err := range errs {
			wantError(t, err, faults.ErrMismatch, "segment", `"64KiB"`, `"1MiB" on rank 3`)
		}
	})
}

func TestEveryTermIsCompared(t *testing.T) {
	ours := newTerms(Config{}, 2)
	for i, term := range ours {
		theirs := slices.Clone(ours)
		theirs[i].Value = "other"
		want := fmt.Sprintf(`%s is %q on rank 0 and "other" on rank 1`, term.Name, term.Value)
		if got := differences(1, theirs, 0, ours); got != want {
			t.Errorf("got %s, want %s", got, want)
		}
	}
	if got := differences(0, ours[1:], 1, ours); !strings.Contains(got, "unknown on rank 0") {
		t.Errorf("a missing term gave %q", got)
	}
}

func TestEveryRankHearsWhoNeverArrived(t *testing.T) {
	forEachLauncher(t, func(t *testing.T, launch launcher) {
		t.Parallel()
		all := launch(t, 7)
		present := []Config{all[0], all[1], all[3]}
		for i := range present {
			present[i].Timeout = time.Second
		}
		_, errs := startAll(t, present)
		for _, err := range errs {
			wantError(t, err, context.DeadlineExceeded, "ranks 2, 4-6 of 7 never arrived")
			wantError(t, err, faults.ErrProcFailed)
		}
	})
}

func TestRankZeroNeverArrives(t *testing.T) {
	config := byHand(freeAddr(t), 2, "TROUPE_SECRET=hush")[1]
	config.Timeout = 20 * time.Millisecond
	_, err := Start(t.Context(), config)
	wantError(t, err, context.DeadlineExceeded, "rank 0 never arrived")
}

func TestLeavingBeforeTheExchangeFailsTheOthers(t *testing.T) {
	forEachLauncher(t, func(t *testing.T, launch launcher) {
		configs := launch(t, 3)
		var leaver sync.WaitGroup
		defer leaver.Wait()
		leaver.Go(func() {
			if job, err := Start(t.Context(), configs[2]); err == nil {
				job.Close()
			}
		})
		_, errs := startAll(t, configs[:2])
		for _, err := range errs {
			wantError(t, err, faults.ErrProcFailed, "rank 2 left")
		}
	})
}

func TestOneJobAfterAnother(t *testing.T) {
	_, underLauncher := supervised(t, 3)
	for _, configs := range [][]Config{underLauncher, byHand(freeAddr(t), 3, "TROUPE_SECRET=hush")} {
		ids := make([][]string, len(configs))
		var all sync.WaitGroup
		for i, config := range configs {
			all.Go(func() {
				for range 10 {
					job, err := startAndExchange(t.Context(), config)
					if err != nil {
						t.Error(err)
						return
					}
					ids[i] = append(ids[i], job.ID)
					job.Close()
				}
			})
		}
		all.Wait()
		if !slices.Equal(ids[0], ids[1]) || !slices.Equal(ids[0], ids[2]) || len(slices.Compact(ids[0])) != 10 {
			t.Errorf("IDs: %v", ids)
		}
	}
}

func TestStrangersTakeNoRank(t *testing.T) {
	r, configs := supervised(t, 2)
	for _, says := range []string{"", "GET /healthz HTTP/1.1\r\n\r\n", "hang up"} {
		conn, err := net.Dial("tcp", r.addr)
		if err != nil {
			t.Fatal(err)
		}
		defer conn.Close()
		if says == "hang up" {
			conn.Close()
		} else if _, err := io.WriteString(conn, says); err != nil {
			t.Fatal(err)
		}
	}
	with := func(more ...string) Config { return Config{Environ: append(r.Environ(1), more...)} }
	_, err := Start(t.Context(), with("TROUPE_LAUNCHER_SECRET=wrong"))
	wantError(t, err, faults.ErrArgument, "another secret")
	_, err = Start(t.Context(), with("TROUPE_RANK=5", "TROUPE_SIZE=6"))
	wantError(t, err, faults.ErrArgument, "rank 5 is out of range")
	mustStartAll(t, configs)
}

func TestDuplicateRankIsRefusedAlone(t *testing.T) {
	configs := byHand(freeAddr(t), 3, "TROUPE_SECRET=hush")
	results := make(chan error)
	join := func(config Config) {
		job, err := startAndExchange(t.Context(), config)
		if err == nil {
			job.Close()
		}
		results <- err
	}
	go join(configs[0])
	go join(configs[1])
	go join(configs[1])
	wantError(t, <-results, faults.ErrArgument, "rank 1 has already arrived")
	go join(configs[2])
	if err := errors.Join(<-results, <-results, <-results); err != nil {
		t.Error(err)
	}
}

func TestExitBeforeArrivingFailsTheOthers(t *testing.T) {
	r, configs := supervised(t, 3)
	go r.Exited(2, "exited with status 0", false)
	_, errs := startAll(t, configs[:2])
	for _, err := range errs {
		wantError(t, err, faults.ErrProcFailed, "rank 2 exited with status 0 before arriving")
	}
}

func TestWatchHearsOfAbnormalEndsOnly(t *testing.T) {
	r, configs := supervised(t, 4)
	jobs := mustStartAll(t, configs)
	r.Exited(1, "exited with status 0", false)
	r.Exited(3, "exited with status 1", true)
	dead := make(chan int, 4)
	jobs[0].Watch(func(index int) { dead <- index })
	r.Exited(2, "exited with status 1", true)
	if first, second := <-dead, <-dead; first != 3 || second != 2 {
		t.Errorf("heard of %d and %d", first, second)
	}
	_, err := Start(t.Context(), configs[0])
	wantError(t, err, faults.ErrProcFailed, "rank 1 exited")
}

func TestLeavingLoopbackNeedsASecret(t *testing.T) {
	overridden := byHand(freeAddr(t), 2)[0]
	overridden.IP = netip.MustParseAddr("192.0.2.7")
	for _, config := range append(byHand("192.0.2.1:7400", 2), overridden) {
		_, err := Start(t.Context(), config)
		wantError(t, err, faults.ErrArgument, "TROUPE_SECRET")
	}
}

func TestOverrideIsAdvertised(t *testing.T) {
	forEachLauncher(t, func(t *testing.T, launch launcher) {
		configs := launch(t, 2)
		configs[1].IP = netip.MustParseAddr("127.0.0.9")
		if jobs := mustStartAll(t, configs); jobs[0].IP != loopback || jobs[1].IP != configs[1].IP {
			t.Error(jobs)
		}
	})
}

func TestAloneAndItsSecretStaysUnprinted(t *testing.T) {
	job := mustStartAll(t, []Config{{}})[0]
	other := Alone(byHand("192.0.2.1:1", 4)[2])
	if job.Size != 1 || other.Size != 1 || other.IP != loopback || job.ID == other.ID || bytes.Equal(job.Secret, other.Secret) {
		t.Error(job, other)
	}
	var out bytes.Buffer
	fmt.Fprintf(&out, "%v %+v %#v", job, job, job)
	slog.New(slog.NewJSONHandler(&out, nil)).Info("", "job", job)
	if strings.Count(out.String(), "process 0 of 1") != 4 || bytes.Contains(out.Bytes(), job.Secret) {
		t.Error(out.String())
	}
}
