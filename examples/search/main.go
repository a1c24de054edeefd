// Search is a service whose replicas each index some shares of a directory. A query
// to any of them fans out to all, and the best hits are merged under a deadline.
// The shares move as replicas come and go.
//
//	search -listen 127.0.0.1:7400 -http 127.0.0.1:8080 &
//	search -listen 127.0.0.1:7401 -http 127.0.0.1:8081 &
//	curl '127.0.0.1:8080/search?q=rank+failed&limit=5'
package main

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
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

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/promhttp"

	"github.com/troupe/troupe/comm"
	"github.com/troupe/troupe/service"
	"github.com/troupe/troupe/service/metrics"
)

const maxWords, maxHits = 32, 100

type options struct {
	dir, http, listen, peers string
	min                      int
	deadline                 time.Duration
}

func (o *options) flags(handling flag.ErrorHandling) *flag.FlagSet {
	flags := flag.NewFlagSet("search", handling)
	flags.StringVar(&o.dir, "dir", ".", "the directory to search")
	flags.StringVar(&o.http, "http", "127.0.0.1:8080", "where to serve /search, /ready and /metrics")
	flags.StringVar(&o.listen, "listen", "127.0.0.1:7400", "where to listen for the other replicas")
	flags.StringVar(&o.peers, "peers", "127.0.0.1:7400", "an address of a replica, or a name that has those of all")
	flags.IntVar(&o.min, "min", 1, "the fewest replicas that may serve")
	flags.DurationVar(&o.deadline, "deadline", 250*time.Millisecond, "how long a query waits for the replicas")
	return flags
}

func main() {
	var o options
	_ = o.flags(flag.ExitOnError).Parse(os.Args[1:])
	if err := run(o); err != nil {
		log.Fatal(err)
	}
}

func run(o options) error {
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	defer stop()
	listener, err := net.Listen("tcp", o.http)
	if err != nil {
		return err
	}
	r := &replica{files: os.DirFS(o.dir)}
	r.group, err = service.Join(ctx, service.Config{
		Name: "search", Listen: o.listen, Peers: service.DNS(o.peers), Min: o.min, Methods: []service.Handler{find.Handle(r.find)},
	}, comm.WithLogger(slog.Default()))
	if err != nil {
		return err
	}
	server := &http.Server{Handler: r.routes(o.deadline), ReadHeaderTimeout: 10 * time.Second}
	go server.Serve(listener) //nolint:errcheck // it ends with Shutdown
	fmt.Printf("serving at http://%v as the replica at %v\n", listener.Addr(), r.group.Addr())
	err = r.follow(ctx)

	grace, cancel := context.WithTimeout(context.Background(), 20*time.Second)
	defer cancel()
	return errors.Join(err, server.Shutdown(grace), r.group.Leave(grace))
}

func (r *replica) routes(deadline time.Duration) http.Handler {
	registry := prometheus.NewRegistry()
	registry.MustRegister(metrics.NewCollector(r.group))
	routes := http.NewServeMux()
	routes.Handle("GET /metrics", promhttp.HandlerFor(registry, promhttp.HandlerOpts{}))
	routes.HandleFunc("GET /ready", func(w http.ResponseWriter, _ *http.Request) {
		if !r.group.View().Serving || r.held.Load() == nil {
			w.WriteHeader(http.StatusServiceUnavailable)
		}
	})
	routes.HandleFunc("GET /search", func(w http.ResponseWriter, request *http.Request) {
		words := slices.Compact(slices.Sorted(slices.Values(wordsOf(request.FormValue("q")))))
		limit, err := strconv.Atoi(cmp.Or(strings.TrimSpace(request.FormValue("limit")), "10"))
		if err != nil || limit < 1 || limit > maxHits || len(words) < 1 || len(words) > maxWords {
			http.Error(w, fmt.Sprintf("q must have from 1 to %d words, and limit be from 1 to %d", maxWords, maxHits), http.StatusBadRequest)
			return
		}
		ctx, cancel := context.WithTimeout(request.Context(), deadline)
		defer cancel()
		w.Header().Set("Content-Type", "application/json")
		_ = json.NewEncoder(w).Encode(r.search(ctx, query{words, limit})) // the client has gone
	})
	return routes
}
