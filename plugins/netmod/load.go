package netmod

import (
	"context"
	"maps"
	"net"
	"slices"
	"sync"

	"github.com/troupe/troupe/plugins"
	"github.com/troupe/troupe/plugins/internal/describe"
	"github.com/troupe/troupe/plugins/internal/handoff"
	"github.com/troupe/troupe/plugins/internal/loader"
)

// Plugin is a netmod that runs in a supervised process of its own.
type Plugin struct {
	supervisor *loader.Supervisor

	mu        sync.Mutex
	lastID    uint64
	listeners map[uint64]*listener
}

// Load starts the executable at a path, or the one named troupe-netmod-NAME,
// and restarts it whenever it crashes or freezes. ctx bounds the start only.
func Load(ctx context.Context, nameOrPath string, options plugins.Options) (*Plugin, error) {
	p := &Plugin{listeners: map[uint64]*listener{}}
	var err error
	if p.supervisor, err = loader.Load(ctx, loader.Netmod, nameOrPath, loader.Options(options), p.relisten); err != nil {
		return nil, err
	}
	return p, nil
}

// Netmod returns the plugin as a netmod. The defaults of its settings are the
// values that Load resolved, so Config.Settings may be nil.
//
// A listener survives restarts, and its Addr is the latest. Dial and Accept wait
// out a restart, and return the reason once the supervisor has given up. A crash
// breaks pumped connections, but not those handed over. Wherever descriptors can
// be passed, every connection is a real socket and HandOver is true.
func (p *Plugin) Netmod() Netmod {
	description := p.supervisor.Description
	settings := loader.ConvertSettings[Setting](description.Settings)
	for i := range settings {
		settings[i].Default = p.supervisor.Settings[settings[i].Name]
	}
	return Netmod{
		Name: description.Name, Version: description.Version, Settings: settings,
		HandOver: handoff.PassesDescriptors, Listen: p.listen, Dial: p.dial,
	}
}

// Info describes the plugin, with the values of its settings.
func (p *Plugin) Info() plugins.Info { return describe.Loaded(p.supervisor) }

// Close forwards what has been written to pumped connections, for at most a
// second, and returns when the process is gone. It may be repeated.
func (p *Plugin) Close() { p.supervisor.Close() }

func (p *Plugin) config(config Config) wireConfig {
	settings := maps.Clone(p.supervisor.Settings)
	maps.Copy(settings, config.Settings)
	return wireConfig{IP: config.IP, Ports: config.Ports, Key: slices.Clone(config.Key), Settings: settings}
}

func (p *Plugin) dial(ctx context.Context, config Config, address string) (conn net.Conn, err error) {
	err = p.supervisor.Do(ctx, func(process *loader.Process) (err error) {
		conn, err = receive(ctx, process, methodDial, func(ticket handoff.Ticket) dialRequest {
			return dialRequest{Config: p.config(config), Address: address, Ticket: ticket}
		})
		return err
	})
	return conn, err
}

// receive calls a method that results in a connection.
func receive[R any](ctx context.Context, process *loader.Process, method string, request func(handoff.Ticket) R) (net.Conn, error) {
	conn, err := process.Links.Receive(ctx, func(ticket handoff.Ticket) (handoff.Receipt, error) {
		return loader.Call[handoff.Receipt](ctx, process, method, request(ticket))
	})
	if err == nil {
		process.Served()
	}
	return conn, err
}

func (p *Plugin) listen(ctx context.Context, config Config) (net.Listener, error) {
	l := &listener{plugin: p, config: p.config(config)}
	l.open, l.cancel = context.WithCancel(context.Background())
	p.mu.Lock()
	p.lastID++
	l.id = p.lastID
	p.listeners[l.id] = l
	p.mu.Unlock()
	if err := p.supervisor.Do(ctx, func(process *loader.Process) error { return l.attach(ctx, process) }); err != nil {
		l.Close()
		return nil, err
	}
	return l, nil
}

// relisten gives each listener its new address before anyone hears of a restart.
func (p *Plugin) relisten(ctx context.Context, process *loader.Process, _ map[string]string) error {
	p.mu.Lock()
	listeners := slices.Collect(maps.Values(p.listeners))
	p.mu.Unlock()
	for _, l := range listeners {
		if err := l.attach(ctx, process); err != nil {
			return err
		}
	}
	return nil
}
