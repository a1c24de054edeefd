package core

import (
	"context"
	"fmt"
	"hash/fnv"
	"log/slog"
	"sync"
	"sync/atomic"

	"github.com/asynkron/protoactor-go/actor"

	"github.com/troupe/troupe/faults"
	"github.com/troupe/troupe/internal/callback"
	"github.com/troupe/troupe/internal/codec"
	"github.com/troupe/troupe/internal/engine/calls"
	"github.com/troupe/troupe/internal/engine/collective"
	"github.com/troupe/troupe/internal/engine/mailbox"
	"github.com/troupe/troupe/internal/network"
	"github.com/troupe/troupe/internal/network/auth"
	"github.com/troupe/troupe/internal/network/membership"
	"github.com/troupe/troupe/internal/network/rendezvous"
	"github.com/troupe/troupe/internal/network/transport"
	"github.com/troupe/troupe/internal/tuning"
	"github.com/troupe/troupe/internal/vars"
	"github.com/troupe/troupe/plugins/ftb"
	"github.com/troupe/troupe/plugins/netmod"
)

const (
	maxLocalRanks = 1 << 20
	worldContext  = 1
)

// World is what the ranks of one job share within a process.
type World struct {
	config      Config
	settings    vars.Settings // as they were at the start
	logger      *slog.Logger
	askedFor    *slog.Logger    // for warnings that the user has asked for, whatever the variable log says
	logs        []*callback.Log // their queues
	tuning      *tuning.Table
	tls         *auth.TLS
	job         *rendezvous.Job
	node        *transport.Node
	collectives *collective.Process
	ports       rendezvous.Ports
	bus         *faults.Bus
	system      *actor.ActorSystem
	publishers  []*ftb.Plugin
	ranks       []*Rank
	supervision supervision
	replica     *Replica // if set, it owns the logs, the bus and the publishers, and outlives the world

	living         atomic.Int32
	pluginRestarts atomic.Uint64
	departures     departures

	mu           sync.Mutex
	families     map[familyID]*family
	closedAudits closedAudits
	attendances  map[familyID]*attendance // by the communicator that each series began with
	revoked      []revocation             // the latest that had no handle here, oldest first
}

// Start makes n ranks in this process, and returns their world communicators.
func Start(ctx context.Context, op string, n int, config Config) ([]*Comm, error) {
	calls.RequireContext(ctx)
	if config.Platform == nil {
		config.Platform = System{}
	}
	w := &World{config: config, families: map[familyID]*family{}, attendances: map[familyID]*attendance{}}
	members, err := w.open(ctx, n)
	if err != nil {
		w.close(ctx)
		return nil, &faults.Error{Op: op, Rank: faults.None, Peer: faults.None, Tag: faults.None, Err: err}
	}
	comms, err := w.startRanks(ctx, members)
	if err != nil {
		var ending sync.WaitGroup
		for _, c := range comms {
			ending.Go(func() { c.self.end(ctx, err) })
		}
		ending.Wait()
		return nil, &faults.Error{Op: op, Rank: faults.None, Peer: faults.None, Tag: faults.None, Err: err}
	}
	return comms, nil
}

func (w *World) configure() (err error) {
	if w.settings, err = w.config.settings(); err != nil {
		return err
	}
	w.openLog()
	if unused, err := w.settings.CheckPluginNames(w.settings.Netmod); err != nil {
		return err
	} else if len(unused) > 0 {
		w.logger.Warn("settings for plugins that are not in use at the start", "settings", unused)
	}
	if path := w.settings.TuningFile; path != "" {
		if w.tuning, err = tuning.Load(path); err != nil {
			return err
		}
	}
	w.tls, err = auth.NewTLS(w.settings.Encrypt == "on", w.settings.TLSDir, w.logger)
	return err
}

// mustAgree lists what has to be equal in all the processes of a communicator.
func (w *World) mustAgree(settings *vars.Settings) []vars.Assignment {
	digest := "unset"
	if w.tuning != nil {
		digest = "a file with digest " + w.tuning.Digest()
	}
	return append(settings.MustAgree(), vars.Assignment{Name: "tuning_file", Value: digest})
}

// open finds the job and its members, and loads the plugins.
func (w *World) open(ctx context.Context, n int) (members []*membership.Member, err error) {
	if n < 1 || n > maxLocalRanks {
		return nil, fmt.Errorf("%w: a process holds from 1 to %d ranks, not %d", faults.ErrArgument, maxLocalRanks, n)
	}
	if err := ctx.Err(); err != nil {
		return nil, err
	}
	if err := w.configure(); err != nil {
		return nil, err
	}
	w.findSupervisor()
	defer w.markJoining()()
	w.ports = rendezvous.Ports{
		Stack: network.OrSystem(w.config.Stack), TLS: w.tls, PeerTimeout: w.settings.PeerTimeout, Logger: w.logger,
		Advertised: w.settings.IP, Range: netmod.Ports(w.settings.Ports),
	}
	start := rendezvous.Config{
		Environ: w.config.Environ, IP: w.settings.IP, Ports: w.ports.Range, Timeout: w.settings.StartTimeout,
		TLS: w.tls, MustAgree: w.mustAgree(&w.settings), Logger: w.logger, Stack: w.config.Stack,
	}
	if !w.config.Launched {
		w.job = rendezvous.Alone(start)
	} else if w.job, err = rendezvous.Start(ctx, start); err != nil {
		return nil, err
	}
	if err := w.openEvents(ctx, w.job.ID); err != nil {
		return nil, err
	}
	return w.openNode(ctx, n)
}

// openEvents starts the bus and the publishers, and finds the actor system that supervises those.
func (w *World) openEvents(ctx context.Context, jobID string) error {
	w.system = w.config.System
	if w.system == nil {
		w.system = privateSystem()
	}
	w.bus = faults.NewBus(jobID)
	if w.config.Raised != nil {
		if _, err := w.bus.Subscribe("", w.config.Raised); err != nil {
			return err
		}
	}
	for _, name := range w.settings.Publishers {
		publisher, err := ftb.Load(ctx, name, w.bus, w.publisherOptions())
		if err != nil {
			return err
		}
		w.publishers = append(w.publishers, publisher)
	}
	return nil
}

func (w *World) openNode(ctx context.Context, n int) (members []*membership.Member, err error) {
	config := transport.Config{
		Job: w.job.ID, Index: w.job.Index, Ranks: n, Host: w.job.Host, IP: w.job.IP, Secret: w.job.Secret,
		TLS: w.tls, Settings: w.settings, Linked: w.config.Linked, Plugins: w.pluginOptions("netmod"),
		Bus: w.bus, Logger: w.logger, Noticed: w.noticed, Describe: w.describe, Stack: w.config.Stack, Carrier: w.config.Platform.Carrier(),
	}
	if w.replica != nil {
		config.Door = w.replica.Door
	}
	if w.node, err = transport.Open(ctx, config); err != nil {
		return nil, err
	}
	if w.replica != nil {
		if err := w.node.Listen(ctx); err != nil {
			return nil, err
		}
	}
	cards := []membership.Card{w.node.Card()}
	if w.job.Size > 1 {
		if cards, err = w.exchangeCards(ctx); err != nil {
			return nil, err
		}
	}
	return w.node.Start(cards)
}

func (w *World) exchangeCards(ctx context.Context) ([]membership.Card, error) {
	if err := w.node.Listen(ctx); err != nil {
		return nil, err
	}
	own, err := codec.Marshal(w.node.Card())
	if err != nil {
		return nil, err
	}
	encoded, err := w.job.Exchange(ctx, own)
	if err != nil {
		return nil, err
	}
	cards := make([]membership.Card, len(encoded))
	for i := range cards {
		if cards[i], err = codec.Unmarshal[membership.Card](encoded[i]); err != nil {
			return nil, err
		}
	}
	return cards, nil
}

// worldID differs between jobs, since a notice may be relayed to the processes of another.
func (w *World) worldID() familyID {
	hash := fnv.New64a()
	hash.Write([]byte(w.job.ID))
	return familyID{worldContext, hash.Sum64()}
}

// startRanks returns every rank, to be ended if there is an error.
func (w *World) startRanks(ctx context.Context, members []*membership.Member) (comms []*Comm, err error) {
	for _, log := range w.logs {
		log.Grow(len(members))
	}
	w.collectives = collective.NewProcess(w.node, w.config.Platform, &w.settings, w.tuning)
	for _, member := range w.node.Monitor.Self().Members {
		r := newRank(w, member)
		r.first = r.newComm(w.worldID(), nil)
		r.first.scope.Name = "world"
		r.first.form(func() []*membership.Member { return members })
		w.ranks, comms = append(w.ranks, r), append(comms, r.first)
	}
	w.living.Store(int32(len(comms)))
	for index, c := range comms {
		spawn := mailbox.Spawner(func(producer actor.Producer, mailbox actor.PropsOption) (*actor.PID, error) {
			return w.system.Root.Spawn(actor.PropsFromProducer(producer, mailbox, actor.WithGuardian(stopOnFailure))), nil
		})
		if w.config.Spawn != nil && err == nil {
			err = c.self.Spawn(w.system, w.config.Spawn(index))
			if err == nil {
				continue
			}
		}
		_ = c.self.Spawn(w.system, spawn) // even a rank that is only to be ended needs its dispatcher
	}
	if len(comms) == 1 {
		comms[0].self.noteGoroutine() // which of several ranks the caller drives is not known
	}
	w.serveStatus()
	w.node.Monitor.OnExpulsion(w.reportExpelled)
	w.node.Serve()
	w.job.Watch(w.node.Monitor.Died)
	if w.job.Size > 1 {
		limited, cancel := context.WithTimeout(ctx, min(2*w.settings.PeerTimeout, w.settings.StartTimeout))
		w.node.Monitor.AwaitLifelines(limited)
		cancel()
	}
	if err == nil && w.tuning != nil && w.replica == nil { // a group has no one size
		err = w.tuning.Check(len(members), comms[0].topology.Placement.Hosts())
	}
	if err == nil {
		contexts := make([]*collective.Context, len(comms))
		for i, c := range comms {
			contexts[i] = &c.collectives
		}
		w.collectives.OpenBoards(ctx, contexts)
	}
	return comms, err
}

// close releases whatever open has got so far.
func (w *World) close(ctx context.Context) {
	if stop := w.supervision.stopServing; stop != nil {
		stop()
	}
	if w.job != nil {
		w.reportEnd()
		_ = w.job.Close() // the launcher has no more to hear from this process
	}
	if w.collectives != nil {
		w.collectives.Close()
	}
	if w.node != nil {
		w.node.Close()
	}
	if w.bus != nil && w.replica == nil {
		w.closeEvents(ctx)
	}
	for _, log := range w.logs {
		log.Flush(logFlushLimit)
	}
}
