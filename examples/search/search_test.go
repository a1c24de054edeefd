package main

import (
	"context"
	"encoding/json"
	"fmt"
	"io"
	"math/rand/v2"
	"net"
	"net/http"
	"net/http/httptest"
	"net/url"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"syscall"
	"testing"
	"testing/synctest"
	"time"

	"github.com/troupe/troupe/actor/cluster/testdata/etcdtest"
	"github.com/troupe/troupe/comm"
	"github.com/troupe/troupe/service"
)

const limit, vocabulary = 5, 30

func TestMain(m *testing.M) { etcdtest.Main(m, main) }

// corpus has the words of each file.
type corpus map[string][]string

func word(random *rand.Rand) string { return fmt.Sprint("w", random.IntN(vocabulary)) }

func writeCorpus(t *testing.T) (string, corpus) {
	dir, files, random := t.TempDir(), corpus{}, rand.New(rand.NewPCG(1, 2))
	for i := range 90 {
		name := fmt.Sprintf("%d.txt", i)
		for range 60 {
			files[name] = append(files[name], word(random))
		}
		if err := os.WriteFile(filepath.Join(dir, name), []byte(strings.ToUpper(strings.Join(files[name], ",\r\n"))), 0o600); err != nil {
			t.Fatal(err)
		}
	}
	return dir, files
}

// scan finds the right answer without an index.
func (files corpus) scan(a, b string, missing []int) (hits []hit) {
	for name, words := range files {
		if slices.Contains(words, a) && slices.Contains(words, b) && !slices.Contains(missing, shareOf(name)) {
			hits = append(hits, hit{name, len(slices.DeleteFunc(slices.Clone(words), func(w string) bool { return w != a && w != b }))})
		}
	}
	return best(hits, limit)
}

var client = &http.Client{Timeout: 10 * time.Second, Transport: &http.Transport{MaxIdleConnsPerHost: 16}}

func get(url string) ([]byte, error) {
	response, err := client.Get(url)
	if err != nil {
		return nil, err
	}
	defer response.Body.Close()
	if response.StatusCode != http.StatusOK {
		return nil, fmt.Errorf("%s: %s", url, response.Status)
	}
	return io.ReadAll(response.Body)
}

// load counts the answers that one replica has given.
type load struct{ full, partial atomic.Int64 }

// apply queries a replica from several clients until stop is called. A partial
// answer must be right too, for the shares that it says it has.
func (l *load) apply(t *testing.T, files corpus, base string) (stop func()) {
	ctx, cancel := context.WithCancel(t.Context())
	var clients sync.WaitGroup
	for seed := range uint64(4) {
		clients.Go(func() {
			for random := rand.New(rand.NewPCG(seed, 0)); ctx.Err() == nil; time.Sleep(10 * time.Millisecond) {
				a, b := word(random), word(random)
				var got answer
				body, err := get(fmt.Sprintf("%s/search?q=%s+%s&limit=%d", base, a, b, limit))
				if err == nil {
					err = json.Unmarshal(body, &got)
				}
				if want := files.scan(a, b, got.Missing); err != nil || !slices.Equal(got.Hits, want) {
					t.Errorf("%s %s: got %+v, %v; want %v", a, b, got, err, want)
					return
				}
				if len(got.Missing) > 0 {
					l.partial.Add(1)
				} else {
					l.full.Add(1)
				}
			}
		})
	}
	stop = func() {
		cancel()
		clients.Wait()
	}
	t.Cleanup(stop)
	return stop
}

func awaitMore(t *testing.T, what string, count *atomic.Int64) {
	t.Helper()
	for goal, deadline := count.Load()+50, time.Now().Add(etcdtest.Patience); count.Load() < goal; time.Sleep(10 * time.Millisecond) {
		if t.Failed() || time.Now().After(deadline) {
			t.Fatalf("too few %s", what)
		}
	}
}

func TestEveryAnswerIsRightWhileReplicasComeAndGo(t *testing.T) {
	dir, files := writeCorpus(t)
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		t.Fatal(err)
	}
	first := listener.Addr().String()
	listener.Close() // so the first replica finds no peer, and founds the group
	launch := func() (_ *etcdtest.Member, base, address string) {
		m := etcdtest.Launch(t, "-dir", dir, "-http", "127.0.0.1:0", "-listen", "127.0.0.1:0", "-peers", first)
		base, address, _ = strings.Cut(m.Await(t, "serving at "), " as the replica at ")
		return m, base, address
	}
	var base string
	_, base, first = launch()
	var l load
	l.apply(t, files, base)
	awaitMembers := func(count int) {
		t.Helper()
		want := fmt.Sprintf("\ntroupe_service_members{group=\"search\"} %d\n", count)
		for deadline := time.Now().Add(etcdtest.Patience); ; time.Sleep(10 * time.Millisecond) {
			page, err := get(base + "/metrics")
			if strings.Contains(string(page), want) {
				break
			} else if time.Now().After(deadline) {
				t.Fatalf("there are not %d members: %v\n%s", count, err, page)
			}
		}
		awaitMore(t, fmt.Sprintf("full answers from %d replicas", count), &l.full)
	}
	awaitMembers(1)
	if _, err := get(base + "/ready"); err != nil {
		t.Error(err)
	}
	killed, _, _ := launch()
	leaving, _, _ := launch()
	launch()
	awaitMembers(4)
	if err := killed.Kill(); err != nil {
		t.Fatal(err)
	}
	awaitMembers(3)
	if leaving.Signal(syscall.SIGTERM) == nil { // Windows has no such signal
		awaitMembers(2)
	}
	t.Logf("%d answers were full, and %d partial", l.full.Load(), l.partial.Load())
}

// newReplicas makes a group in this process, whose replicas hold nothing yet.
func newReplicas(t *testing.T, size int, handler func(rank int, r *replica) service.Handler) []*replica {
	comms, err := comm.New(t.Context(), size, comm.WithVar("spin", "0"))
	if err != nil {
		t.Fatal(err)
	}
	replicas := make([]*replica, size)
	var joining sync.WaitGroup
	for rank, c := range comms {
		r := new(replica)
		replicas[rank] = r
		joining.Go(func() {
			var err error
			if r.group, err = service.Over(t.Context(), c, handler(rank, r)); err != nil {
				t.Error(err)
			}
		})
		t.Cleanup(func() { c.Abort(context.Canceled) })
	}
	joining.Wait()
	return replicas
}

func TestASilentReplicaCostsOnlyItsSharesAndTheDeadline(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		replicas := newReplicas(t, 2, func(rank int, r *replica) service.Handler {
			return find.Handle(func(ctx context.Context, q query) (map[int][]hit, error) {
				if rank == 1 {
					<-ctx.Done()
				}
				return r.find(ctx, q)
			})
		})
		held := map[int]index{}
		for share := 1; share < shares; share++ {
			held[share] = index{"word": {fmt.Sprint(share): share}}
		}
		replicas[0].held.Store(&held)
		ctx, cancel := context.WithTimeout(t.Context(), time.Second)
		defer cancel()
		got := replicas[0].search(ctx, query{[]string{"word"}, 1})
		if !slices.Equal(got.Missing, []int{0}) || !slices.Equal(got.Hits, []hit{{fmt.Sprint(shares - 1), shares - 1}}) {
			t.Errorf("got %+v", got)
		}
	})
}

func TestBadQueriesAreRefused(t *testing.T) {
	routes := newReplicas(t, 1, func(_ int, r *replica) service.Handler { return find.Handle(r.find) })[0].routes(time.Second)
	wantStatus := func(target string, want int) {
		response := httptest.NewRecorder()
		routes.ServeHTTP(response, httptest.NewRequest(http.MethodGet, target, nil))
		if response.Code != want {
			t.Errorf("%s got %d", target, response.Code)
		}
	}
	for _, query := range []string{"", "q=" + url.QueryEscape("?!"), "q=a&limit=0", "q=a&limit=many", "q=a&limit=101"} {
		wantStatus("/search?"+query, http.StatusBadRequest)
	}
	wantStatus("/ready", http.StatusServiceUnavailable) // it has read no share
}
