//go:build unix

package launch

import (
	"bufio"
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"os/exec"
	"os/signal"
	"slices"
	"strings"
	"syscall"
	"testing"
	"testing/synctest"
	"time"

	"go.uber.org/goleak"

	"github.com/troupe/troupe/internal/network/rendezvous"
)

func TestMain(m *testing.M) {
	if os.Args[len(os.Args)-1] != "as-rank" {
		goleak.VerifyTestMain(m)
	} else if err := playRank(); err != nil {
		fmt.Println(err)
	}
}

// playRank joins. Then rank 1 is killed, and the others say so.
func playRank() error {
	job, err := rendezvous.Start(context.Background(), rendezvous.Config{Environ: os.Environ()})
	if err != nil {
		return err
	}
	defer job.Close()
	if _, err := job.Exchange(context.Background(), nil); err != nil {
		return err
	}
	if job.Index == 1 {
		_ = syscall.Kill(os.Getpid(), syscall.SIGKILL)
	}
	dead := make(chan int, job.Size)
	job.Watch(func(index int) { dead <- index })
	fmt.Println("dead:", <-dead)
	return nil
}

func shell(n int, script string) Spec {
	return Spec{N: n, Program: "sh", Args: []string{"-c", script, os.Args[0]}, Env: append(os.Environ(), "GORACE=atexit_sleep_ms=0")}
}

func run(t *testing.T, spec Spec, wantStatus int) (stdout, stderr string) {
	t.Helper()
	var out, errs bytes.Buffer
	spec.Stdout, spec.Stderr = &out, &errs
	if status, err := Run(t.Context(), spec); status != wantStatus || err != nil {
		t.Fatalf("status %d, %v; want %d\n%s", status, err, wantStatus, &errs)
	}
	return out.String(), errs.String()
}

func wantLines(t *testing.T, output string, want ...string) {
	t.Helper()
	if got := slices.Sorted(strings.SplitSeq(strings.TrimSuffix(output, "\n"), "\n")); !slices.Equal(got, want) {
		t.Errorf("got %.200q, want %.200q", got, want)
	}
}

func TestLinesStayWhole(t *testing.T) {
	spec := shell(3, `head -c 300000 /dev/zero | tr '\0' $TROUPE_RANK; echo; printf 'la'; printf 'st'; echo oops >&2`)
	spec.Prefix = true
	stdout, stderr := run(t, spec, 0)
	var want []string
	for _, rank := range []string{"0", "1", "2"} {
		want = append(want, "["+rank+"] "+strings.Repeat(rank, 300000), "["+rank+"] last")
	}
	wantLines(t, stdout, want...)
	wantLines(t, stderr, "[0] oops", "[1] oops", "[2] oops")
}

func TestLineBeyondTheLimitIsNotLost(t *testing.T) {
	var out bytes.Buffer
	l := &lines{sink: newSink(&out, nil), prefix: "> "}
	piece := strings.Repeat("x", maxLine/2+1)
	for range 3 {
		fmt.Fprint(l, piece)
	}
	if len(l.held) != len(piece) {
		t.Errorf("%d bytes are held", len(l.held))
	}
	fmt.Fprint(l, "\nend")
	l.flush()
	if out.String() != "> "+strings.Repeat(piece, 3)+"\n> end" {
		t.Errorf("got %d bytes", out.Len())
	}
}

func TestInputGoesToRankZeroAndBytesPassUnchanged(t *testing.T) {
	spec := shell(3, `if [ $TROUPE_RANK = 0 ]; then cat; else cat >&2; fi`)
	const input = "one\r\n\x00\xfftwo"
	spec.Stdin = strings.NewReader(input)
	if stdout, stderr := run(t, spec, 0); stdout != input || stderr != "" {
		t.Errorf("got %q and %q", stdout, stderr)
	}
}

func TestFirstFailureEndsTheJob(t *testing.T) {
	spec := shell(3, `[ $TROUPE_RANK = 1 ] && exit 7; trap '' TERM; exec sleep 1000`)
	spec.Grace = 10 * time.Millisecond
	_, stderr := run(t, spec, 7)
	wantLines(t, stderr, "troupe: rank 1 exited with status 7")
}

func TestSurvivorsHearOfADeath(t *testing.T) {
	spec := shell(3, `exec "$0" as-rank`)
	spec.KeepGoing = true
	stdout, stderr := run(t, spec, 128+9)
	wantLines(t, stdout, "dead: 1", "dead: 1")
	wantLines(t, stderr, "troupe: rank 1 was ended by signal 9 (killed)")
}

func TestExitBeforeArrivingFailsTheStart(t *testing.T) {
	stdout, _ := run(t, shell(3, `[ $TROUPE_RANK = 2 ] || exec "$0" as-rank`), 0)
	if strings.Count(stdout, "rank 2 exited with status 0 before arriving") != 2 {
		t.Error(stdout)
	}
}

func TestSignalsReachEveryRank(t *testing.T) {
	// A background job ignores SIGINT, and so would its children, unless it asks for it as troupe run does.
	_, stop := signal.NotifyContext(t.Context(), os.Interrupt)
	defer stop()
	signals := make(chan os.Signal)
	r, w := io.Pipe()
	spec := shell(2, `trap 'echo usr1' USR1; trap 'echo int' INT; exec 2>/dev/null; echo ready; while :; do sleep 0.01; done`)
	spec.Signals, spec.Stdout, spec.Grace = signals, w, time.Hour
	status := make(chan int)
	go func() {
		code, _ := Run(t.Context(), spec)
		status <- code
	}()
	said := bufio.NewScanner(r)
	for _, step := range []struct {
		want string
		next os.Signal
	}{{"ready", syscall.SIGUSR1}, {"usr1", os.Interrupt}, {"int", os.Interrupt}} {
		for range spec.N {
			if said.Scan(); said.Text() != step.want {
				t.Errorf("got %q, want %q", said.Text(), step.want)
			}
		}
		signals <- step.next
	}
	if code := <-status; code != 128+9 {
		t.Errorf("a second interrupt gave status %d", code)
	}
}

func TestCancellingEndsTheJob(t *testing.T) {
	ctx, cancel := context.WithCancel(t.Context())
	defer cancel()
	r, w := io.Pipe()
	pids := make([]int, 2)
	go func() {
		defer cancel()
		if _, err := fmt.Fscan(r, &pids[0], &pids[1]); err != nil {
			t.Error(err)
		}
	}()
	spec := shell(2, `echo $$; exec sleep 1000`)
	spec.Stdout = w
	if status, err := Run(ctx, spec); status != 128+15 || !errors.Is(err, context.Canceled) {
		t.Errorf("got %d, %v, %v", status, err, pids)
	}
	for _, pid := range pids {
		if syscall.Kill(pid, 0) == nil {
			t.Errorf("process %d is left", pid)
		}
	}
}

type fullDisk struct{}

func (fullDisk) Write([]byte) (int, error) { return 0, syscall.ENOSPC }

func TestLaunchersOwnFailures(t *testing.T) {
	if status, err := Run(t.Context(), Spec{N: 2, Program: "no such program"}); status != 1 || !errors.Is(err, exec.ErrNotFound) {
		t.Errorf("a missing program gave %d, %v", status, err)
	}
	if status, err := Run(t.Context(), Spec{N: 2, Program: "yes", Stdout: fullDisk{}}); status == 0 || !errors.Is(err, syscall.ENOSPC) {
		t.Errorf("a full disk gave %d, %v", status, err)
	}
}

func TestFinishingKeepsBufferedOutputAndIgnoresADaemon(t *testing.T) {
	r, daemon, err := os.Pipe()
	if err != nil {
		t.Fatal(err)
	}
	defer daemon.Close()
	fmt.Fprint(daemon, "last words")
	if err := r.SetReadDeadline(time.Now()); err != nil {
		t.Fatal(err)
	}
	var out bytes.Buffer
	p := &pipes{outputs: map[*os.File]*lines{r: {sink: newSink(&out, nil)}}}
	p.relay()
	if p.finish(); out.String() != "last words" {
		t.Errorf("got %q", &out)
	}
}

func TestASignalEndsAJobWhoseOutputNobodyReads(t *testing.T) {
	r, w := io.Pipe()
	defer r.Close()
	signals := make(chan os.Signal, 1)
	go func() {
		_, _ = r.Read(make([]byte, 1)) // the rest of the line stays unread
		signals <- syscall.SIGTERM
	}()
	spec := shell(1, `echo unread`)
	spec.Signals, spec.Stdout, spec.Grace = signals, w, time.Millisecond
	if status, err := Run(t.Context(), spec); status == 0 || err == nil || !strings.Contains(err.Error(), "dropped") {
		t.Errorf("got %d, %v", status, err)
	}
}

func TestAStoppedRankHearsThatTheJobEnds(t *testing.T) {
	signals := make(chan os.Signal, 1)
	r, w := io.Pipe()
	go func() {
		var pid int
		if _, err := fmt.Fscanln(r, &pid); err != nil || syscall.Kill(pid, syscall.SIGSTOP) != nil {
			t.Error("the rank can't be stopped", err)
		}
		signals <- syscall.SIGTERM
	}()
	spec := shell(1, `exec 2>/dev/null; trap 'exit 5' TERM; echo $$; while :; do sleep 0.01; done`)
	spec.Signals, spec.Stdout, spec.Grace = signals, w, 30*time.Second
	if status, err := Run(t.Context(), spec); status != 5 || err != nil {
		t.Errorf("got %d, %v", status, err)
	}
}

func TestAProgressBarShowsAsItIsDrawn(t *testing.T) {
	output, w := io.Pipe()
	r, input := io.Pipe()
	go func() {
		defer input.Close()
		for _, want := range []string{"[0] \r[0] 10%", "\r[0] 20%", "\n"} {
			got := make([]byte, len(want))
			if _, err := io.ReadFull(output, got); err != nil || string(got) != want {
				t.Errorf("got %q and %v, want %q", got, err, want)
			}
			fmt.Fprintln(input)
		}
	}()
	spec := shell(1, `printf '\r10%%'; read x; printf '\r20%%'; read x; echo; read x`)
	spec.Stdin, spec.Stdout, spec.Prefix = r, w, true
	if status, err := Run(t.Context(), spec); status != 0 || err != nil {
		t.Errorf("got %d, %v", status, err)
	}
}

// Each step is a stream's letter and its text, or a pause.
func TestUnfinishedLines(t *testing.T) {
	const pause = ""
	for name, test := range map[string]struct {
		terminal bool
		steps    []string
		want     string
	}{
		"a slow line stays whole":       {false, []string{"aone", pause, "btwo\n", "a!\n"}, "b:two\na:one!\n"},
		"so does one that ends in CRLF": {false, []string{"aone\r", "btwo\r\n", "a\n"}, "b:two\r\na:one\r\n"},
		"a line interrupts a bar":       {false, []string{"a1\r", pause, "btwo\n", "a2\r", pause, "btwo\n", "a\n"}, "a:1\r\nb:two\na:2\r\nb:two\n"},
		"bars in a file":                {false, []string{"a\r1", pause, "b\r2", pause}, "a:\ra:1\nb:\rb:2"},
		"bars on a terminal":            {true, []string{"a\r1", pause, "b\r2", pause, "aend\n"}, "a:\ra:1\rb:2\na:end\n"},
		"a prompt on a terminal":        {true, []string{"aname? ", pause}, "a:name? "},
	} {
		synctest.Test(t, func(t *testing.T) {
			var out bytes.Buffer
			shared := newSink(&out, nil)
			shared.terminal = test.terminal
			streams := map[byte]*lines{'a': {sink: shared, prefix: "a:"}, 'b': {sink: shared, prefix: "b:"}}
			for _, step := range test.steps {
				if step == pause {
					time.Sleep(drawDelay)
					synctest.Wait()
				} else {
					fmt.Fprint(streams[step[0]], step[1:])
				}
			}
			if out.String() != test.want {
				t.Errorf("%s: got %q, want %q", name, &out, test.want)
			}
		})
	}
}

// The rank that the bystander has lost touch with never exits by itself.
func TestABystanderIsBlamedIfNobodyElseFails(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var out bytes.Buffer
		relayed := make(chan struct{})
		close(relayed)
		j := &job{running: map[int]*os.Process{0: nil}, stderr: newSink(&out, nil)}
		j.judge(ending{rank: 1, status: 1, how: "failed", affected: 20, relayed: relayed})
		j.judge(ending{rank: 2, status: 2, how: "failed earlier", affected: 10, relayed: relayed})
		if j.deadline != nil {
			t.Error("the job was ended at once")
		}
		<-j.blame.patience
		clear(j.running)
		j.losePatience()
		j.judge(ending{rank: 0, status: 128 + 15, relayed: relayed})
		if j.cleaning.Wait(); j.deadline == nil || j.blame.status() != 2 || out.String() != "troupe: rank 2 failed earlier\n" {
			t.Errorf("status %d, after %q", j.blame.status(), &out)
		}
	})
}
