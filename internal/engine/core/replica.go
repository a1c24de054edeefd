package core

import (
	"cmp"
	"context"
	"fmt"
	"log/slog"
	"net"
	"net/netip"
	"slices"
	"strings"

	"github.com/troupe/troupe/faults"
	"github.com/troupe/troupe/internal/engine/rpc"
	"github.com/troupe/troupe/internal/network"
	"github.com/troupe/troupe/internal/network/auth"
	"github.com/troupe/troupe/internal/network/rendezvous"
	"github.com/troupe/troupe/internal/network/transport"
	"github.com/troupe/troupe/internal/vars"
)

// Replica is what a process of a service keeps for life: its port, log, events and settings. A failure is
// final for a rank, so each time that the process joins a group it starts a world of one new rank.
// One goroutine at a time may call Start and Fits. The fields never change.
type Replica struct {
	Door     *transport.Door
	Stack    network.Stack
	Secrets  auth.Secrets
	Settings vars.Settings // its own, without any that it adopts
	Logger   *slog.Logger
	Bus      *faults.Bus
	// Release and Tuning name what decides how it runs collectives.
	Release, Tuning string

	base   *World // has no ranks
	latest *Rank  // of the last incarnation that has been a member
	netmod string // the name of the one that it has chosen itself, once that has been loaded
}

// OpenReplica reads the settings, loads the publishers and listens. Call Door.Serve next.
func OpenReplica(ctx context.Context, name, listen string, config Config) (*Replica, error) {
	config.Platform = System{}
	p := &Replica{base: &World{config: config}, Stack: network.OrSystem(config.Stack), Release: cmp.Or(config.Release, rendezvous.Release())}
	if err := p.open(ctx, name, listen); err != nil {
		p.Close(ctx)
		return nil, err
	}
	return p, nil
}

func (p *Replica) open(ctx context.Context, name, listen string) (err error) {
	w := p.base
	if err := w.configure(); err != nil {
		return err
	}
	if strings.EqualFold(w.settings.Netmod, "inproc") {
		return fmt.Errorf("%w: netmod inproc can't reach another replica", faults.ErrArgument)
	}
	p.Settings, p.Logger = w.settings, w.logger.With("group", name)
	if w.tuning != nil {
		p.Tuning = w.tuning.Digest()
	}
	if p.Secrets, err = readServiceSecrets(w.config.Environ, listen, w.settings.IP); err != nil {
		return err
	}
	listener, err := p.Stack.Listen(ctx, listen)
	if err != nil {
		return fmt.Errorf("%w: Listen is %q: %w", faults.ErrArgument, listen, err)
	}
	p.Door = transport.NewDoor(p.Stack, listener, p.Secrets.Derive("door"), w.tls)
	err = w.openEvents(ctx, name)
	p.Bus = w.bus
	return err
}

// readServiceSecrets falls back on the user's cookie only for a replica that nothing but loopback reaches.
func readServiceSecrets(environ []string, listen string, advertised netip.Addr) (auth.Secrets, error) {
	secrets, err := auth.ReadSecrets(environ)
	if err != nil || len(secrets.Current) > 0 {
		return secrets.Derive("service"), err
	}
	host, _, _ := net.SplitHostPort(listen)
	ip, _ := netip.ParseAddr(host)
	if !ip.IsLoopback() && !strings.EqualFold(host, "localhost") || advertised.IsValid() && !advertised.IsLoopback() {
		return secrets, fmt.Errorf("%w: the replica is not on loopback alone (Listen is %q), so %s must be set, to the same random text on every replica",
			faults.ErrArgument, listen, auth.EnvSecret)
	}
	secrets.Current, err = auth.Cookie(environ)
	return secrets.Derive("service"), err
}

// groupTerms lists what all members must have in common. Each has its own peer_timeout.
func groupTerms(settings *vars.Settings, netmod string) []vars.Assignment {
	equal := slices.DeleteFunc(settings.MustAgree(), func(term vars.Assignment) bool { return term.Name == "peer_timeout" })
	return slices.Concat(rendezvous.MachineTerms(), equal, []vars.Assignment{{Name: "netmod", Value: netmod}})
}

// Terms returns what a newcomer must have in common with a member. Any goroutine may call it.
func (in *Incarnation) Terms() []vars.Assignment { return in.rank.groupTerms() }

func (r *Rank) groupTerms() []vars.Assignment {
	return inspect(r, func() []vars.Assignment { return groupTerms(&r.Settings, r.member.Process.Netmod) })
}

// Seat describes a replica's incarnation to the other members.
func (in *Incarnation) Seat() Seat {
	return Seat{ID: in.Self(), Card: in.rank.world.node.Card(), Key: in.rank.member.Process.Key()}
}

// settingsFor gives a group's terms the place of defaults. A process that has been a member before
// keeps what its program has set since, and takes what SetAll has changed whatever it was started with.
func (p *Replica) settingsFor(terms []vars.Assignment) (vars.Settings, error) {
	config := p.base.config
	defaults, assigned := []string{"TROUPE_FIELDS=lenient"}, slices.Clone(config.Vars)
	for _, term := range terms {
		v, unknown := vars.Lookup(term.Name)
		switch {
		case unknown != nil: // a later release's, or no variable
		case v.Scope == vars.AllEqual && p.latest != nil:
			assigned = append(assigned, term)
		default:
			defaults = append(defaults, v.Env()+"="+term.Value)
		}
	}
	settings, err := vars.Load(append(defaults, config.Environ...), assigned)
	settings.Lifeline = "suspect" // replicas often sit behind proxies
	if err == nil && p.latest != nil {
		earlier := inspect(p.latest, func() vars.Settings { return p.latest.Settings })
		for _, v := range vars.All() {
			if v.Scope == vars.Local && v.Get(&earlier) != v.Get(&settings) {
				_ = v.Set(&settings, v.Get(&earlier)) // it was valid before
			}
		}
	}
	return settings, err
}

// Fits says why this process can't join a group with these terms, as far as that can be told without a Start.
func (p *Replica) Fits(terms []vars.Assignment) error {
	settings, err := p.settingsFor(terms)
	if err != nil {
		return err
	}
	own := groupTerms(&settings, p.netmod)
	if p.Settings.Netmod == "" {
		own = own[:len(own)-1]
	}
	return compareWithGroup(own, terms)
}

// compareWithGroup ignores the terms that only one release has.
func compareWithGroup(own, theirs []vars.Assignment) error {
	var differences []string
	for _, term := range own {
		at := slices.IndexFunc(theirs, func(other vars.Assignment) bool { return other.Name == term.Name })
		if at >= 0 && theirs[at].Value != term.Value {
			differences = append(differences, fmt.Sprintf("%s is %q here and %q in the group", term.Name, term.Value, theirs[at].Value))
		}
	}
	if len(differences) == 0 {
		return nil
	}
	return fmt.Errorf("%w: %s", faults.ErrMismatch, strings.Join(differences, "; "))
}

// Start makes an incarnation that others reach at an address, for a group with these terms.
// A founder gives none. It keeps those of its last group, or the members that had set them could never join it.
func (p *Replica) Start(ctx context.Context, service *rpc.Service, ip netip.Addr, terms []vars.Assignment) (*Incarnation, error) {
	if terms == nil && p.latest != nil {
		terms = p.latest.groupTerms()
	}
	settings, err := p.settingsFor(terms)
	if err != nil {
		return nil, err
	}
	base := p.base
	w := &World{
		replica: p, config: base.config, settings: settings, logger: p.Logger, askedFor: base.askedFor, tuning: base.tuning, tls: base.tls,
		bus: base.bus, system: base.system, publishers: base.publishers, job: rendezvous.Alone(rendezvous.Config{IP: ip, Stack: p.Stack}),
		families: map[familyID]*family{}, attendances: map[familyID]*attendance{},
	}
	members, err := w.openNode(ctx, 1)
	if err != nil {
		w.close(ctx)
		if settings.Netmod != p.Settings.Netmod {
			err = fmt.Errorf("the group uses netmod %q: %w", settings.Netmod, err)
		}
		return nil, err
	}
	comms, err := w.startRanks(ctx, members)
	c := comms[0]
	in := held(c, func() *Incarnation { return c.incarnate(service, replicaCallsContext, true) })
	if p.Settings.Netmod != "" {
		p.netmod = c.self.member.Process.Netmod
	}
	if err = cmp.Or(err, compareWithGroup(in.Terms(), terms)); err != nil {
		in.End(ctx, err)
		return nil, err
	}
	return in, nil
}

// Joined says that an incarnation has become a member, so that the next takes its variables over.
func (p *Replica) Joined(in *Incarnation) { p.latest = in.rank }

// Close frees the port, and ends the events and the log. Every incarnation must have ended.
func (p *Replica) Close(ctx context.Context) {
	if p.Door != nil {
		p.Door.Close()
	}
	p.base.close(ctx)
}
