//go:build unix

package loader

import (
	"bufio"
	"errors"
	"fmt"
	"io"
	"log/slog"
	"os"
	"os/exec"
	"strconv"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/asynkron/protoactor-go/actor"

	"github.com/troupe/troupe/faults"
	"github.com/troupe/troupe/plugins/internal/plugintest"
)

func signalTo(t *testing.T, pid int, signal syscall.Signal) {
	if err := syscall.Kill(pid, signal); err != nil {
		t.Fatal(err)
	}
}

func wantGone(t *testing.T, pid int) {
	t.Helper()
	if err := syscall.Kill(pid, 0); !errors.Is(err, syscall.ESRCH) {
		t.Errorf("process %d is still there: %v", pid, err)
	}
}

func TestSurvivesTwentyKillsAndLeavesNothing(t *testing.T) {
	temporary := must(os.MkdirTemp("", "t"))
	defer os.RemoveAll(temporary)
	path, restarted := plugintest.Install(t, "troupe-netmod-fake"), make(chan bool)
	t.Setenv("TMPDIR", temporary)
	s := must(Load(t.Context(), Netmod, path, Options{OnRestart: func() { restarted <- true }}, noPreparation))
	descriptors := len(must(os.ReadDir("/dev/fd")))
	for range 20 {
		signalTo(t, pidOf(s), syscall.SIGKILL)
		<-restarted
	}
	last := pidOf(s)
	if files := must(os.ReadDir(temporary)); len(files) > 0 {
		t.Errorf("files are left: %v", files)
	}
	s.Close()
	s.Close()
	wantGone(t, last)
	if now := len(must(os.ReadDir("/dev/fd"))); now >= descriptors {
		t.Errorf("%d descriptors are open after Close, and %d were with a plugin running", now, descriptors)
	}
	_, err := call[int](s, "PID")
	wantError(t, err, faults.ErrClosed)
}

func TestCrashLoopIsGivenUp(t *testing.T) {
	failed := make(chan error)
	s := loadFake(t, Options{OnFailure: func(err error) { failed <- err }})
	_, err := call[None](s, "Panic")
	wantError(t, err, ErrFailed, "troupe-netmod-fake", "keeps crashing", "panic: boom")
	wantError(t, <-failed, err)
}

func TestFrozenPluginIsReplacedThenGivenUp(t *testing.T) {
	hurried := defaultPatience()
	hurried.ping, hurried.answer = 10*time.Millisecond, 500*time.Millisecond
	events := make(chan error)
	options := Options{OnRestart: func() { events <- nil }, OnFailure: func(err error) { events <- err }}
	s := must(load(t.Context(), Netmod, plugintest.Install(t, "troupe-netmod-fake"), options, noPreparation, hurried))
	defer s.Close()
	first := pidOf(s)
	signalTo(t, first, syscall.SIGSTOP)
	if err := <-events; err != nil {
		t.Fatal(err)
	}
	wantGone(t, first)
	signalTo(t, pidOf(s), syscall.SIGSTOP)
	wantError(t, <-events, ErrFailed, "keeps freezing", "no answer")
}

func TestCloseEndsAFrozenPlugin(t *testing.T) {
	hurried := defaultPatience()
	hurried.stop = 10 * time.Millisecond
	s := must(load(t.Context(), Netmod, plugintest.Install(t, "troupe-netmod-fake"), Options{}, noPreparation, hurried))
	pid := pidOf(s)
	signalTo(t, pid, syscall.SIGSTOP)
	s.Close()
	wantGone(t, pid)
}

func TestStoppingTheActorStopsThePlugin(t *testing.T) {
	system := actor.NewActorSystem(actor.WithLoggerFactory(func(*actor.ActorSystem) *slog.Logger {
		return slog.New(slog.DiscardHandler)
	}))
	s := loadFake(t, Options{System: system})
	pid := pidOf(s)
	system.Root.Stop(s.pid)
	<-s.stopped
	s.runs.Wait()
	wantGone(t, pid)
}

func TestPluginEndsWithAKilledHost(t *testing.T) {
	for _, signal := range []syscall.Signal{0, syscall.SIGSTOP} {
		// Host and plugin both inherit this pipe, so it ends when both have.
		reader, writer, err := os.Pipe()
		host := exec.Command(plugintest.Install(t, "troupe-host"), plugintest.Install(t, "troupe-netmod-fake"))
		host.ExtraFiles = []*os.File{nil, nil, nil, nil, nil, must(writer, err)}
		output := bufio.NewReader(must(host.StdoutPipe()))
		if err := host.Start(); err != nil {
			t.Fatal(err)
		}
		writer.Close()
		pid := must(strconv.Atoi(strings.TrimSpace(must(output.ReadString('\n')))))
		signalTo(t, pid, signal)
		signalTo(t, host.Process.Pid, syscall.SIGKILL)
		_ = host.Wait()
		_ = reader.SetDeadline(time.Now().Add(30 * time.Second))
		if _, err := io.ReadAll(reader); err != nil {
			signalTo(t, pid, syscall.SIGKILL)
			t.Errorf("after %v the plugin outlived its host: %v", signal, err)
		}
		reader.Close()
	}
}

func TestHealthyServiceClearsTheStreak(t *testing.T) {
	for _, healthy := range []ending{{service: healthyService}, {uptime: healthyUptime}} {
		var s streak
		for i := range 100 {
			end := ending{}
			if i%(maxCrashes-1) == 0 {
				end = healthy
			}
			end.cause = fmt.Errorf("%w (exit status 2)", errCrashed)
			if _, err := s.add(end); err != nil {
				t.Fatalf("crash %d: %v", i, err)
			}
		}
	}
}

func TestBackOffGrows(t *testing.T) {
	var s streak
	var last time.Duration
	for range maxCrashes - 1 {
		wait := must(s.add(ending{cause: errCrashed}))
		if wait <= last {
			t.Errorf("waits %v after %v", wait, last)
		}
		last = wait
	}
}
