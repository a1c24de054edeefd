//go:build unix

package rendezvous

import (
	"bufio"
	"bytes"
	"context"
	"fmt"
	"io"
	"net"
	"os"
	"strings"
	"sync"
	"syscall"
	"testing"
	"time"

	"github.com/troupe/troupe/faults"
)

// pmiServer is a strict launcher: values are short, a put shows only after
// the barrier, and replies have no rc when all is well.
type pmiServer struct {
	mu             sync.Mutex
	size           int
	hydra          bool
	staged, stored map[string]string
	names          map[string]bool
	waiting        []io.Writer
	finalized      int
}

func underPMI(t *testing.T, size int, hydra bool) (server *pmiServer, configs []Config) {
	server = &pmiServer{size: size, hydra: hydra, staged: map[string]string{}, stored: map[string]string{}, names: map[string]bool{}}
	for index := range size {
		pair, err := syscall.Socketpair(syscall.AF_UNIX, syscall.SOCK_STREAM, 0)
		if err != nil {
			t.Fatal(err)
		}
		end := os.NewFile(uintptr(pair[0]), "launcher")
		var serving sync.WaitGroup
		serving.Go(func() {
			for lines := bufio.NewScanner(end); lines.Scan(); {
				server.answer(end, parsePMILine(lines.Text()))
			}
		})
		t.Cleanup(func() {
			_ = syscall.Shutdown(pair[1], syscall.SHUT_RDWR)
			serving.Wait()
			syscall.Close(pair[1])
			end.Close()
		})
		environ := strings.Fields(fmt.Sprintf("PMI_RANK=%d PMI_SIZE=%d PMI_FD=%d", index, size, pair[1]))
		if hydra {
			environ = append(environ, "MPI_LOCALRANKID=0")
		}
		configs = append(configs, Config{Environ: environ})
	}
	return server, configs
}

func (s *pmiServer) answer(w io.Writer, words map[string]string) {
	s.mu.Lock()
	defer s.mu.Unlock()
	reply := func(text string, ok bool) {
		if !ok {
			text += " rc=-1"
		}
		fmt.Fprintln(w, text)
	}
	switch words["cmd"] {
	case "init":
		reply("pmi_version=1 cmd=response_to_init", true)
	case "get_maxes":
		reply("cmd=maxes vallen_max=100 keylen_max=32 kvsname_max=8", true)
	case "get_my_kvsname":
		reply("cmd=my_kvsname kvsname=store", true)
	case "put":
		s.staged[words["key"]] = words["value"]
		reply("cmd=put_result", len(words["key"]) < 32 && len(words["value"]) < 100 && words["kvsname"] == "store")
	case "get":
		reply("cmd=get_result value="+s.stored[words["key"]], s.stored[words["key"]] != "")
	case "barrier_in":
		if s.waiting = append(s.waiting, w); len(s.waiting) == s.size {
			s.stored, s.staged = s.staged, map[string]string{}
			for _, waiter := range s.waiting {
				fmt.Fprintln(waiter, "cmd=barrier_out")
			}
			s.waiting = nil
		}
	case "publish_name":
		s.names[words["service"]] = true
		reply(map[bool]string{true: "cmd=publish_result"}[s.hydra], true)
	case "lookup_name":
		reply("cmd=lookup_result port=here", s.names[words["service"]])
	case "finalize":
		s.finalized++
		reply("cmd=finalize_ack", true)
	}
}

func TestPMIIsFinalizedOnceAndServesOneStart(t *testing.T) {
	server, configs := underPMI(t, 3, false)
	jobs := mustStartAll(t, configs)
	jobs[0].Close()
	server.mu.Lock()
	defer server.mu.Unlock()
	if server.finalized != 3 {
		t.Errorf("finalized %d times", server.finalized)
	}
	for _, config := range configs {
		_, err := Start(t.Context(), config)
		wantError(t, err, faults.ErrArgument, "joins once")
	}
}

func TestPMIWithTheUsersSecret(t *testing.T) {
	for _, second := range []string{"hush", "other", ""} {
		_, configs := underPMI(t, 2, false)
		configs[0].Environ = append(configs[0].Environ, "TROUPE_SECRET=hush")
		configs[1].Environ = append(configs[1].Environ, "TROUPE_SECRET="+second)
		jobs, errs := startAll(t, configs)
		for i, err := range errs {
			if second != "hush" {
				wantError(t, err, faults.ErrMismatch, "TROUPE_SECRET differs between ranks 0 and 1")
			} else if err != nil || len(jobs[i].Secret) != len(newSecret()) || string(jobs[i].Secret) != string(jobs[0].Secret) {
				t.Errorf("rank %d lacks a random secret that the job shares: %v", i, err)
			}
		}
	}
}

func TestPlainPMICannotSayWhoIsMissing(t *testing.T) {
	_, configs := underPMI(t, 2, false)
	configs[0].Timeout = 20 * time.Millisecond
	_, err := Start(t.Context(), configs[0])
	wantError(t, err, context.DeadlineExceeded)
}

// recording is a launcher that says the same whatever it is asked.
type recording struct {
	net.Conn
	io.Reader
}

func (r recording) Read(p []byte) (int, error) { return r.Reader.Read(p) }
func (recording) Write(p []byte) (int, error)  { return len(p), nil }

func TestPMIErrorsNameTheirCause(t *testing.T) {
	for replies, want := range map[string]string{
		"cmd=response_to_init pmi_version=2 pmi_subversion=0\n":           `version "2"`,
		"cmd=response_to_init rc=+0\ncmd=maxes msg=out of memory rc=-1\n": "out of memory",
	} {
		if err := newPMIClient(recording{Reader: strings.NewReader(replies)}).open(); !strings.Contains(fmt.Sprint(err), want) {
			t.Errorf("%q: got %v", replies, err)
		}
	}
}

func FuzzPMIReplies(f *testing.F) {
	f.Add([]byte("cmd=response_to_init\ncmd=maxes keylen_max=64 vallen_max=16\ncmd=my_kvsname kvsname=k\n" +
		"cmd=put_result\ncmd=get_result value=2.AAAA\ncmd=get_result rc=0 value=AA\n"))
	f.Add([]byte("cmd=initack\ncmd=set size=2\ncmd=set rank=1\ncmd=set debug=0\n"))
	f.Fuzz(func(t *testing.T, replies []byte) {
		if index, size, err := newPMIClient(recording{Reader: bytes.NewReader(replies)}).introduce(0); err == nil && (index < 0 || index >= size) {
			t.Errorf("rank %d of %d", index, size)
		}
		client := newPMIClient(recording{Reader: bytes.NewReader(replies)})
		if client.open() != nil || client.put("key", []byte("x")) != nil {
			return
		}
		if data, _ := client.get("key"); len(data) > len(replies) {
			t.Errorf("%d bytes came from %d", len(data), len(replies))
		}
	})
}
