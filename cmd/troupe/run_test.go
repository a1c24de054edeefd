//go:build unix

package main

import (
	"bufio"
	"bytes"
	"cmp"
	"context"
	"io"
	"os"
	"os/exec"
	"os/signal"
	"path/filepath"
	"runtime"
	"strconv"
	"strings"
	"syscall"
	"testing"
	"time"
)

func TestRunStatuses(t *testing.T) {
	for line, want := range map[string]struct {
		status int
		stderr string
	}{
		"--version":                          {0, ""},
		"run -n 2 true --not-ours":           {0, ""},
		"run -n 2 -- false":                  {1, "exited with status 1"},
		"run -n 2 -- ./missing":              {2, "no such file"},
		"run -n 2 -- ../troupe":              {2, "a directory"},
		"run -n 2 -- main.go":                {2, "write ./main.go"},
		"run -np 2 true":                     {2, "with -n"},
		"help nope":                          {2, "unknown command"},
		"completion nope":                    {2, "unknown command"},
		"help run":                           {0, ""},
		"completion bash":                    {0, ""},
		"rnu":                                {2, "unknown command"},
		"run true":                           {2, "ranks"},
		"run -n 2":                           {2, "program"},
		"run -n 0 true":                      {2, "from 1"},
		"run -n two true":                    {2, "two"},
		"run -n 2 --set spin true":           {2, "VAR=VALUE"},
		"run -n 2 --set peer_timeot=1s true": {2, "peer_timeout"},
		"run -n 2 --set spin=fast true":      {2, "fast"},
	} {
		var stdout, stderr bytes.Buffer
		status := execute(t.Context(), strings.Fields(line), nil, &stdout, &stderr)
		if status != want.status || !strings.Contains(stderr.String(), want.stderr) || status != 0 && stdout.Len() > 0 {
			t.Errorf("%s: status %d, stdout %q, stderr %q; want %v", line, status, &stdout, &stderr, want)
		}
	}
}

func TestRunPassesSettings(t *testing.T) {
	t.Setenv("TROUPE_PEER_TIMEOUT", "9s")
	dir, _ := os.Getwd()
	var stdout, stderr bytes.Buffer
	execute(t.Context(), []string{
		"run", "-n", "1", "--netmod", "./plugin", "--set", "Peer-Timeout = 2s",
		"--set", "publishers=log,bin/nats", "--set", "netmod.quic.idle-time=a=b", "env",
	}, nil, &stdout, &stderr)
	for _, want := range []string{
		"TROUPE_NETMOD=" + filepath.Join(dir, "plugin"), "TROUPE_PEER_TIMEOUT=2s",
		"TROUPE_PUBLISHERS=log," + filepath.Join(dir, "bin/nats"), "TROUPE_NETMOD_QUIC_IDLE_TIME=a=b",
	} {
		if !strings.Contains(stdout.String(), want+"\n") {
			t.Errorf("no %s; stderr: %s", want, &stderr)
		}
	}
}

// Every process of the job inherits one pipe, whose end shows that all are gone.
func TestRunLeavesNothingBehind(t *testing.T) {
	if fifo := os.Getenv("RUN_TEST_FIFO"); fifo != "" {
		script := `exec 3>"$0"; sleep 1000 & echo $$; exec sleep 1000`
		os.Exit(execute(context.Background(), []string{"run", "-n", "2", "sh", "-c", script, fifo}, os.Stdin, os.Stdout, os.Stderr))
	}
	// If the tests ignore SIGINT, as a script's background job does, so would the launcher. Catching it undoes that.
	_, stop := signal.NotifyContext(t.Context(), os.Interrupt)
	t.Cleanup(stop)
	for _, victim := range []string{"launcher", "rank"} {
		for _, sig := range []syscall.Signal{syscall.SIGINT, syscall.SIGTERM, syscall.SIGKILL} {
			t.Run(victim+" "+sig.String(), func(t *testing.T) {
				t.Parallel()
				signalJob(t, victim == "rank", sig)
			})
		}
	}
}

func signalJob(t *testing.T, hitRank bool, sig syscall.Signal) {
	check := func(err error) {
		t.Helper()
		if err != nil {
			t.Fatal(err)
		}
	}
	fifo, temp := filepath.Join(t.TempDir(), "alive"), t.TempDir()
	check(syscall.Mkfifo(fifo, 0o600))
	launcher := exec.CommandContext(t.Context(), os.Args[0], "-test.run=^TestRunLeavesNothingBehind$")
	launcher.Env = append(os.Environ(), "RUN_TEST_FIFO="+fifo, "TMPDIR="+temp, "GORACE=atexit_sleep_ms=0")
	stdout, err := launcher.StdoutPipe()
	check(err)
	check(launcher.Start())
	alive, err := os.Open(fifo)
	check(err)
	defer alive.Close()

	pids := bufio.NewScanner(stdout)
	pids.Scan()
	pids.Scan()
	target, err := strconv.Atoi(pids.Text())
	check(err)
	if !hitRank {
		target = launcher.Process.Pid
	}
	check(syscall.Kill(target, sig))

	_ = launcher.Wait()
	if status := launcher.ProcessState.ExitCode(); status != 128+int(sig) && (hitRank || sig != syscall.SIGKILL) {
		t.Errorf("status %d", status)
	}
	_ = alive.SetReadDeadline(time.Now().Add(30 * time.Second))
	if _, err := io.ReadAll(alive); err != nil {
		t.Errorf("a process is left: %v", err)
	}
	if files, _ := os.ReadDir(temp); len(files) > 0 {
		t.Errorf("files are left: %v", files)
	}
}

func TestRunKeepsIgnoredSignalsIgnored(t *testing.T) {
	if os.Getenv("RUN_TEST_IGNORING") != "" {
		// The launcher passes signals on in order, so USR1 shows that the ignored ones have had their chance.
		script := `trap 'kill -s INT $$; exit 0' USR1; echo ready; while :; do sleep 0.01; done`
		os.Exit(execute(context.Background(), []string{"run", "-n", "1", "--grace", "1ns", "sh", "-c", script}, os.Stdin, os.Stdout, os.Stderr))
	}
	t.Parallel()
	names, ignored := "HUP INT", []syscall.Signal{syscall.SIGHUP, syscall.SIGINT}
	if runtime.GOOS == "linux" {
		names, ignored = names+" TSTP", append(ignored, syscall.SIGTSTP)
	}
	ctx, cancel := context.WithTimeout(t.Context(), 30*time.Second)
	defer cancel()
	launcher := exec.CommandContext(ctx, "sh", "-c", `trap '' $1; exec "$0" -test.run=^$2\$`, os.Args[0], names, t.Name())
	launcher.Env = append(os.Environ(), "RUN_TEST_IGNORING=1", "GORACE=atexit_sleep_ms=0")
	stdout, err := launcher.StdoutPipe()
	if err = cmp.Or(err, launcher.Start()); err != nil {
		t.Fatal(err)
	}
	bufio.NewScanner(stdout).Scan()
	for _, sig := range append(ignored, syscall.SIGUSR1) {
		if err := launcher.Process.Signal(sig); err != nil {
			t.Error(err)
		}
	}
	if err := launcher.Wait(); err != nil {
		t.Errorf("the job ended with %v", err)
	}
}
