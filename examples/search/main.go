// Search is a service whose replicas each index a share of a directory. A query
// to any of them fans out to all, and the best hits are merged under a deadline.
// The replicas find each other in a Proto.Actor cluster on etcd, and one that
// dies can be replaced while the others go on answering.
//
//	search -dir . -shares 2 -share 0 -http 127.0.0.1:8080 &
//	search -dir . -shares 2 -share 1 -http 127.0.0.1:8081 &
//	curl '127.0.0.1:8080/search?q=rank+failed&limit=5'
package main

import (
	"cmp"
	"context"
	"encoding/json"
	"flag"
	"fmt"
	"log"
	"log/slog"
	"net"
	"net/http"
	"os"
	"os/signal"
	"slices"
	"strconv"
	"strings"
	"syscall"
	"time"

	protoactor "github.com/asynkron/protoactor-go/actor"
	protocluster "github.com/asynkron/protoactor-go/cluster"
	"github.com/asynkron/protoactor-go/cluster/clusterproviders/etcd"
	"github.com/asynkron/protoactor-go/cluster/identitylookup/disthash"
	"github.com/asynkron/protoactor-go/remote"
	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/promhttp"
	clientv3 "go.etcd.io/etcd/client/v3"

	"github.com/troupe/troupe/actor"
	"github.com/troupe/troupe/actor/cluster"
	"github.com/troupe/troupe/comm/metrics"
)

const (
	maxWords, maxHits = 32, 100
	etcdTimeout       = 10 * time.Second
)

type options struct {
	dir, http, ip, etcd string
	share, shares       int
	deadline            time.Duration
}

func (o *options) flags(handling flag.ErrorHandling) *flag.FlagSet {
	flags := flag.NewFlagSet("search", handling)
	flags.StringVar(&o.dir, "dir", ".", "the directory to search")
	flags.IntVar(&o.shares, "shares", 1, "the number of replicas")
	flags.IntVar(&o.share, "share", 0, "which share this replica indexes, from 0")
	flags.StringVar(&o.http, "http", "127.0.0.1:8080", "where to serve /search and /metrics")
	flags.StringVar(&o.ip, "ip", "127.0.0.1", "the address at which the other replicas reach this one")
	flags.StringVar(&o.etcd, "etcd", "127.0.0.1:2379", "etcd's addresses, with commas between them")
	flags.DurationVar(&o.deadline, "deadline", 250*time.Millisecond, "how long a query waits for the other replicas")
	return flags
}

func main() {
	var o options
	_ = o.flags(flag.ExitOnError).Parse(os.Args[1:])
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	defer stop()
	if err := run(ctx, o); ctx.Err() == nil {
		log.Fatal(err)
	}
}

func run(ctx context.Context, o options) error {
	if o.share < 0 || o.share >= o.shares {
		return fmt.Errorf("there is no share %d among %d: they count from 0", o.share, o.shares)
	}
	if _, err := os.Stat(o.dir); err != nil {
		return err
	}
	x, err := indexShare(os.DirFS(o.dir), o.share, o.shares)
	if err != nil {
		return fmt.Errorf("indexing %s: %w", o.dir, err)
	}
	r := &replica{share: o.share, shares: o.shares, index: x, metrics: metrics.NewCollector()}
	listener, err := net.Listen("tcp", o.http)
	if err != nil {
		return err
	}
	server := &http.Server{Handler: r.routes(o.deadline), ReadHeaderTimeout: 10 * time.Second}
	defer server.Close()
	go server.Serve(listener) //nolint:errcheck // it ends when the server is closed
	fmt.Printf("serving at http://%v\n", listener.Addr())

	member, err := startMember(ctx, o)
	if err != nil {
		return err
	}
	defer member.Shutdown(true)
	fmt.Println("in the cluster as", member.ActorSystem.Address())
	return r.takePart(ctx, &cluster.World{Cluster: member, Name: "search", Size: o.shares})
}

func startMember(ctx context.Context, o options) (*protocluster.Cluster, error) {
	config := clientv3.Config{Endpoints: strings.Fields(strings.ReplaceAll(o.etcd, ",", " "))}
	if err := checkEtcd(ctx, config); err != nil {
		return nil, fmt.Errorf("etcd at %s: %w", o.etcd, err)
	}
	provider, err := etcd.NewWithConfig("/search", config)
	if err != nil {
		return nil, err
	}
	system := protoactor.NewActorSystem(protoactor.WithLoggerFactory(func(*protoactor.ActorSystem) *slog.Logger {
		return slog.New(slog.NewTextHandler(os.Stderr, &slog.HandlerOptions{Level: slog.LevelError}))
	}))
	actor.Register(system)
	settings := protocluster.Configure("search", provider, disthash.New(), remote.Configure(o.ip, 0))
	settings.GossipInterval = 100 * time.Millisecond // founding or refilling the world takes a few rounds
	member := protocluster.New(system, settings)
	member.StartMember()
	return member, nil
}

// checkEtcd is needed because the provider would wait for ever.
func checkEtcd(ctx context.Context, config clientv3.Config) error {
	client, err := clientv3.New(config)
	if err != nil {
		return err
	}
	defer client.Close()
	ctx, cancel := context.WithTimeout(ctx, etcdTimeout)
	defer cancel()
	_, err = client.Get(ctx, "/search")
	return err
}

func (r *replica) routes(deadline time.Duration) http.Handler {
	registry := prometheus.NewRegistry()
	registry.MustRegister(r.metrics)
	routes := http.NewServeMux()
	routes.Handle("GET /metrics", promhttp.HandlerFor(registry, promhttp.HandlerOpts{}))
	routes.HandleFunc("GET /search", func(w http.ResponseWriter, request *http.Request) {
		words := wordsOf(request.FormValue("q"))
		slices.Sort(words)
		words = slices.Compact(words)
		limit, err := strconv.Atoi(cmp.Or(strings.TrimSpace(request.FormValue("limit")), "10"))
		if err != nil || limit < 1 || limit > maxHits || len(words) < 1 || len(words) > maxWords {
			http.Error(w, fmt.Sprintf("q must have from 1 to %d words, and limit be from 1 to %d", maxWords, maxHits), http.StatusBadRequest)
			return
		}
		ctx, cancel := context.WithTimeout(request.Context(), deadline)
		defer cancel()
		w.Header().Set("Content-Type", "application/json")
		_ = json.NewEncoder(w).Encode(r.search(ctx, words, limit)) // the client has gone
	})
	return routes
}
