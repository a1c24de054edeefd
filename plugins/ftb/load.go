package ftb

import (
	"cmp"
	"context"
	"fmt"
	"strconv"
	"sync"
	"sync/atomic"
	"time"

	"github.com/troupe/troupe/faults"
	"github.com/troupe/troupe/plugins"
	"github.com/troupe/troupe/plugins/internal/describe"
	"github.com/troupe/troupe/plugins/internal/loader"
)

const (
	publishLimit = 30 * time.Second       // for one event, restarts included, unless the publisher has NoTimeout
	closeLimit   = 5 * time.Second        // for the queue, at Close
	gapLimit     = 250 * time.Millisecond // for the record of what Close has dropped
	// maxCrashes is how often one event may crash a publisher before it is
	// dropped to save the rest.
	maxCrashes = 2
)

// Plugin is a publisher that runs in a supervised process of its own, fed by a bus.
type Plugin struct {
	supervisor   *loader.Supervisor
	subscription *faults.Subscription
	open         context.Context
	cancel       context.CancelFunc
	limit        time.Duration // for one event
	failed       atomic.Uint64

	mu       sync.Mutex   // guards the rest
	last     faults.Event // the latest that the publisher has failed on, or else the first; a gap takes its stamp
	recorded uint64       // how many drops the publisher has taken a record of
}

// Load starts the executable at a path, or the one named troupe-ftb-NAME, and
// feeds it the bus's later events that match its "filter" setting. ctx bounds
// the start only. Events wait in a bounded queue while the plugin restarts, and
// the one that it was handling is sent again. [faults.Bus.Flush] waits for them.
func Load(ctx context.Context, nameOrPath string, bus *faults.Bus, options plugins.Options) (*Plugin, error) {
	return load(ctx, nameOrPath, bus, options, publishLimit)
}

func load(ctx context.Context, nameOrPath string, bus *faults.Bus, options plugins.Options, limit time.Duration) (*Plugin, error) {
	if bus == nil {
		return nil, fmt.Errorf("%w: a publisher needs a bus", faults.ErrArgument)
	}
	supervisor, err := loader.Load(ctx, loader.Publisher, nameOrPath, loader.Options(options), open)
	if err != nil {
		return nil, err
	}
	p := &Plugin{supervisor: supervisor, limit: limit}
	p.open, p.cancel = context.WithCancel(context.Background())
	if p.subscription, err = bus.Subscribe(supervisor.Settings[filterSetting], p.publish); err != nil {
		supervisor.Close()
		return nil, err
	}
	return p, nil
}

func open(ctx context.Context, process *loader.Process, settings map[string]string) error {
	if _, err := faults.ParseFilter(settings[filterSetting]); err != nil {
		return fmt.Errorf("filter: %w", err)
	}
	_, err := loader.Call[loader.None](ctx, process, methodOpen, settings)
	return err
}

func (p *Plugin) publish(event faults.Event) {
	ctx := p.open
	if !p.supervisor.Description.NoTimeout {
		var cancel context.CancelFunc
		ctx, cancel = context.WithTimeout(ctx, p.limit)
		defer cancel()
	}
	err := p.send(ctx, event)
	gap, isGap := gapOf(event)
	if err != nil && !isGap {
		p.failed.Add(1)
		// Publishing this error could feed a loop.
		p.supervisor.Logger.Warn("event dropped", "event", event.Name, "sequence", event.Sequence, "error", err)
	}
	p.mu.Lock()
	defer p.mu.Unlock()
	if err == nil {
		p.recorded += gap
	}
	if err != nil || p.last.Sequence == 0 {
		p.last = event
	}
}

// gapOf returns how many events a record of a gap stands for.
func gapOf(event faults.Event) (dropped uint64, isGap bool) {
	if event.Name != faults.EventsDropped {
		return 0, false
	}
	dropped, err := strconv.ParseUint(event.Payload, 10, 64)
	return dropped, err == nil
}

// recordDrops makes one try at telling the publisher of the drops that it has no record of.
func (p *Plugin) recordDrops() {
	p.mu.Lock()
	defer p.mu.Unlock()
	dropped := p.Dropped()
	if dropped <= p.recorded {
		return
	}
	gap := p.last
	gap.Space, gap.Name, gap.Severity, gap.Client = faults.Space, faults.EventsDropped, faults.SeverityWarning, "troupe"
	gap.Payload, gap.Time = strconv.FormatUint(dropped-p.recorded, 10), time.Now().UTC()
	p.recorded = dropped
	ctx, cancel := context.WithTimeout(context.Background(), gapLimit)
	defer cancel()
	_ = p.send(ctx, gap) // Close logs the drops either way
}

func (p *Plugin) send(ctx context.Context, event faults.Event) error {
	crashes := 0
	var fatal error
	err := p.supervisor.Do(ctx, func(process *loader.Process) error {
		_, err := loader.Call[loader.None](ctx, process, methodPublish, event)
		if err == nil {
			process.Served()
		} else if process.Crashed() {
			if crashes++; crashes == maxCrashes {
				fatal = err
				return nil
			}
		}
		return err
	})
	return cmp.Or(err, fatal)
}

// Info describes the plugin, with the values of its settings.
func (p *Plugin) Info() plugins.Info { return describe.Loaded(p.supervisor) }

// Flush waits until each event published so far is delivered or dropped.
func (p *Plugin) Flush(ctx context.Context) error { return p.subscription.Flush(ctx) }

// Dropped returns how many matching events were not delivered: those that found
// the queue full, which the bus counts too, and those that the publisher failed on.
func (p *Plugin) Dropped() uint64 { return p.subscription.Dropped() + p.failed.Load() }

// Close flushes, within ctx and at most 5 seconds, and drops what is left. It gives
// the publisher a [faults.EventsDropped] for all the drops that none has counted
// yet, and returns when the process is gone. Its error is the flush's. It may be repeated.
func (p *Plugin) Close(ctx context.Context) error {
	ctx, cancel := context.WithTimeout(ctx, closeLimit)
	defer cancel()
	err := p.Flush(ctx)
	p.subscription.Close()
	p.cancel()
	_ = p.subscription.Flush(context.Background()) // the event in hand, which is now cancelled
	p.recordDrops()
	p.supervisor.Close()
	if dropped := p.Dropped(); dropped > 0 {
		p.supervisor.Logger.Warn("publisher closed with events undelivered", "dropped", dropped)
	}
	return err
}
