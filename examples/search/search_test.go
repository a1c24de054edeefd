package main

import (
	"context"
	"encoding/json"
	"fmt"
	"io"
	"math/rand/v2"
	"net/http"
	"net/http/httptest"
	"net/url"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/troupe/troupe/actor/cluster/testdata/etcdtest"
	"github.com/troupe/troupe/comm"
	"github.com/troupe/troupe/comm/metrics"
)

const shares, limit, vocabulary = 3, 5, 30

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
		if slices.Contains(words, a) && slices.Contains(words, b) && !slices.Contains(missing, shareOf(name, shares)) {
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
				if want := files.scan(a, b, got.Missing); err != nil || !slices.Equal(got.Hits, want) || got.Partial != (len(got.Missing) > 0) {
					t.Errorf("%s %s: got %+v, %v; want %v", a, b, got, err, want)
					return
				}
				if got.Partial {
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

func TestEveryAnswerIsRightWhileAReplicaIsKilledAndReplaced(t *testing.T) {
	endpoint := etcdtest.Start(t)
	dir, files := writeCorpus(t)
	var loads [shares]load
	var urls [shares]string
	launch := func(share int) (*etcdtest.Member, func()) {
		m := etcdtest.Launch(t, "-dir", dir, "-etcd", endpoint, "-http", "127.0.0.1:0", "-shares", fmt.Sprint(shares), "-share", fmt.Sprint(share))
		urls[share] = m.Await(t, "serving at ")
		stop := loads[share].apply(t, files, urls[share])
		m.Await(t, "in the cluster") // the etcd provider can miss a member that starts at the same time
		return m, stop
	}
	awaitFullAnswers := func() {
		t.Helper()
		for share := range loads {
			awaitMore(t, fmt.Sprint("full answers from replica ", share), &loads[share].full)
		}
	}
	victim, stopAskingVictim := launch(0)
	launch(1)
	launch(2)
	awaitFullAnswers()

	stopAskingVictim()
	if err := victim.Kill(); err != nil {
		t.Fatal(err)
	}
	awaitMore(t, "partial answers", &loads[1].partial)
	launch(0)
	awaitFullAnswers()

	for share, base := range urls {
		if page, err := get(base + "/metrics"); err != nil || !strings.Contains(string(page), "\ntroupe_") {
			t.Errorf("replica %d's metrics: %v\n%s", share, err, page)
		}
		t.Logf("replica %d gave %d full answers and %d partial ones", share, loads[share].full.Load(), loads[share].partial.Load())
	}
}

func TestASilentReplicaCostsOnlyTheDeadline(t *testing.T) {
	comms, err := comm.New(t.Context(), 2)
	if err != nil {
		t.Fatal(err)
	}
	defer comms[1].Close(t.Context())
	defer comms[0].Close(t.Context())
	asker, slow := &replica{shares: 2}, &replica{share: 1, shares: 2, index: index{"word": {"file": 2}}}
	asker.current.Store(comms[0])
	ctx, cancel := context.WithTimeout(t.Context(), 10*time.Millisecond)
	defer cancel()
	if got := asker.search(ctx, []string{"word"}, 1); !got.Partial || !slices.Equal(got.Missing, []int{1}) {
		t.Errorf("got %+v", got)
	}
	go slow.serve(t.Context(), comms[1], 0) //nolint:errcheck // it ends with the communicator
	if got := asker.search(t.Context(), []string{"other"}, 1); got.Partial || len(got.Hits) > 0 {
		t.Errorf("got %+v", got)
	}
}

func TestBadQueriesAreRefused(t *testing.T) {
	routes := (&replica{shares: 1, metrics: metrics.NewCollector()}).routes(time.Second)
	for _, query := range []string{"", "q=" + url.QueryEscape("?!"), "q=a&limit=0", "q=a&limit=many", "q=a&limit=101"} {
		response := httptest.NewRecorder()
		if routes.ServeHTTP(response, httptest.NewRequest(http.MethodGet, "/search?"+query, nil)); response.Code != http.StatusBadRequest {
			t.Errorf("%q got %d", query, response.Code)
		}
	}
}
