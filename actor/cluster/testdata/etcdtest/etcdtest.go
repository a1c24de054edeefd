// Package etcdtest runs a real etcd on loopback for a test, and the test's own
// binary as the members of a cluster. It imports nothing of Troupe's.
package etcdtest

import (
	"bufio"
	"io"
	"net"
	"os"
	"os/exec"
	"strings"
	"testing"
	"time"
)

// Patience bounds every wait of a test.
const Patience = 30 * time.Second

const memberVariable = "ETCDTEST_MEMBER"

// Start returns the address of a new etcd, which ends with the test.
func Start(t *testing.T) string {
	t.Helper()
	address, _ := StartProcess(t)
	return address
}

// StartProcess is Start for a test that signals etcd.
func StartProcess(t *testing.T) (string, *os.Process) {
	t.Helper()
	if _, err := exec.LookPath("etcd"); err != nil && os.Getenv("CI") != "true" {
		t.Skip("this test needs etcd on the PATH; Debian's package is etcd-server")
	}
	addresses := FreeAddresses(t, 2)
	client, peer := "http://"+addresses[0], "http://"+addresses[1]
	etcd := exec.Command("etcd", "--data-dir", t.TempDir(), "--name", "only", "--initial-cluster", "only="+peer,
		"--listen-client-urls", client, "--advertise-client-urls", client,
		"--listen-peer-urls", peer, "--initial-advertise-peer-urls", peer,
		"--heartbeat-interval", "20", "--election-timeout", "200")
	run(t, etcd)
	for deadline := time.Now().Add(Patience); time.Now().Before(deadline); time.Sleep(10 * time.Millisecond) {
		if conn, err := net.Dial("tcp", addresses[0]); err == nil {
			conn.Close()
			return addresses[0], etcd.Process
		}
	}
	t.Fatal("etcd doesn't listen")
	return "", nil
}

// FreeAddresses returns addresses on loopback at which nothing listens.
func FreeAddresses(t *testing.T, n int) (addresses []string) {
	for range n {
		listener, err := net.Listen("tcp", "127.0.0.1:0")
		if err != nil {
			t.Fatal(err)
		}
		defer listener.Close()
		addresses = append(addresses, listener.Addr().String())
	}
	return addresses
}

// run kills the program at the end of the test, and shows its log if that has failed.
func run(t *testing.T, program *exec.Cmd) {
	t.Helper()
	var log strings.Builder
	program.Stderr = &log
	if err := program.Start(); err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() {
		_ = program.Process.Kill() // it may have ended
		if _ = program.Wait(); t.Failed() {
			t.Logf("%v:\n%s", program.Args, log.String())
		}
	})
}

// Main is a TestMain that runs member in the processes that Launch starts.
func Main(m *testing.M, member func()) {
	if os.Getenv(memberVariable) == "" {
		os.Exit(m.Run())
	}
	go func() {
		_, _ = io.Copy(io.Discard, os.Stdin) // ends when the test does, however that ends
		os.Exit(1)
	}()
	member()
}

// Member is a process that Launch has started.
type Member struct {
	*os.Process
	lines chan string
}

// Launch starts a member, with a secret that all share.
func Launch(t *testing.T, args ...string) *Member {
	t.Helper()
	program := exec.Command(os.Args[0], args...)
	// Proto.Actor's cluster has data races of its own.
	program.Env = append(os.Environ(), memberVariable+"=1", "TROUPE_SECRET=a secret for tests", "GORACE=exitcode=0")
	output, err := program.StdoutPipe()
	if err == nil {
		_, err = program.StdinPipe()
	}
	if err != nil {
		t.Fatal(err)
	}
	run(t, program)
	m := &Member{program.Process, make(chan string, 64)}
	go func() {
		defer close(m.lines)
		for lines := bufio.NewScanner(output); lines.Scan(); {
			m.lines <- lines.Text()
		}
	}()
	return m
}

// Await returns the rest of the member's next line that starts with prefix.
func (m *Member) Await(t *testing.T, prefix string) string {
	t.Helper()
	for timeout := time.After(Patience); ; {
		select {
		case line, open := <-m.lines:
			if !open {
				t.Fatalf("process %d ended without printing %q", m.Pid, prefix)
			}
			if rest, found := strings.CutPrefix(line, prefix); found {
				return rest
			}
		case <-timeout:
			t.Fatalf("process %d has not printed %q", m.Pid, prefix)
		}
	}
}
