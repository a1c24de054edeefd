package core

import (
	"context"
	"errors"
	"fmt"

	"github.com/troupe/troupe/faults"
	"github.com/troupe/troupe/internal/codec"
	"github.com/troupe/troupe/internal/engine/calls"
	"github.com/troupe/troupe/internal/engine/collective"
	"github.com/troupe/troupe/internal/network/membership"
	"github.com/troupe/troupe/internal/network/wire"
	"github.com/troupe/troupe/internal/vars"
)

// Why a write to a variable is refused.
var (
	ErrNotNow = fmt.Errorf("%w: not now", faults.ErrArgument)
	ErrNever  = fmt.Errorf("%w: never", faults.ErrArgument)
)

// Catalog lists the variables, with the settings of the plugins that this rank uses.
func (c *Comm) Catalog() *vars.Catalog {
	loaded := inspect(c.self, c.self.Endpoint.Plugins)
	for _, publisher := range c.self.world.publishers {
		loaded = append(loaded, publisher.Info())
	}
	catalog := vars.NewCatalog()
	for _, plugin := range loaded {
		for _, s := range plugin.Settings {
			catalog.AddPluginSetting(plugin.Kind, plugin.Name, s.Name, s.Description, s.Default, plugin.Values[s.Name])
		}
	}
	return catalog
}

// GetVar returns this rank's value of a control variable.
func (c *Comm) GetVar(name string) (string, error) {
	v, err := c.Catalog().Lookup(name)
	if err != nil {
		return "", err
	}
	return inspect(c.self, func() string { return v.Get(&c.self.Settings) }), nil
}

// writable finds a control variable that may change once the ranks have started. It takes the mailbox.
func (c *Comm) writable(name string) (*vars.Var, error) {
	v, err := c.Catalog().Lookup(name)
	if err == nil && (v.Scope == vars.ReadOnly || v.Scope == vars.Constant) {
		return nil, fmt.Errorf("%w: %s is %s once the ranks have started", ErrNever, v.Name, v.Scope)
	}
	return v, err
}

// SetVar changes a local control variable on this rank.
func (c *Comm) SetVar(name, value string) error {
	v, err := c.writable(name)
	if err != nil {
		return err
	}
	if v.Scope != vars.Local {
		return fmt.Errorf("%w: %s must be equal on all ranks, so they change it together with SetAll", ErrNotNow, v.Name)
	}
	if c.self.calls.InCallback() {
		return calls.ErrInCallback
	}
	return held(c, func() error { return c.self.set(v, value) })
}

func (r *Rank) set(v *vars.Var, value string) error {
	if r.ending != nil {
		return r.ending
	}
	err := v.Set(&r.Settings, value)
	r.Endpoint.Retune()
	r.calls.Retune()
	for _, in := range r.incarnations {
		in.Calls.Retune()
	}
	return err
}

// proposal is what each member says before SetAll.
type proposal struct {
	Setting string // NAME=VALUE, in the canonical form
	Problem string
	NotNow  bool
	Places  []place
}

// place is how far a rank has come in a communicator's collectives.
type place struct {
	Context, Group uint64
	Sequence       int64
}

// SetVarAll changes a control variable on all of c's members, or on none.
func (c *Comm) SetVarAll(ctx context.Context, name, value string) error {
	if c.isInter() {
		return collective.ErrInter
	}
	v, problem := c.writable(name)
	c.self.Enter()
	defer c.self.Leave()
	if c.scope.Closed {
		return c.scope.Unusable
	}
	var own proposal
	if problem == nil {
		own, problem = c.propose(v, value)
	}
	failure := c.compareProposals(ctx, own, problem)
	decision, err := c.commit(ctx, "SetAll", failure)
	switch {
	case failure != nil:
		return failure
	case err != nil:
		return fmt.Errorf("%s is unchanged here, but the others' decision is unknown: %w", v.Name, err)
	case !decision.OK:
		return fmt.Errorf("%w: a member refused or left, so %s has changed on none", faults.ErrAborted, v.Name)
	}
	return c.self.set(v, value)
}

func (c *Comm) propose(v *vars.Var, value string) (own proposal, err error) {
	trial := c.self.Settings
	if err := v.Set(&trial, value); err != nil {
		return own, err
	}
	if own.Setting = v.Name + "=" + v.Get(&trial); v.Scope == vars.Local {
		return own, nil
	}
	// The value serves all of the rank's communicators, so it must change for
	// all of their members, and between the same two collectives of each.
	for k := range c.self.calls.All() {
		if k.Kind == calls.Collective {
			return own, fmt.Errorf("%w: %s is in progress on communicator %q", ErrNotNow, k.Note.Op, k.Scope.Name)
		}
	}
	for _, other := range c.self.openComms() {
		whole := !other.scope.Revoked
		for _, member := range other.members {
			alive := member.Fate() == membership.Alive
			if _, among := c.rankOf[member]; alive && !among {
				return own, fmt.Errorf("%w: %s must be equal on member %v of communicator %q too; close that, or call SetAll on one that holds all",
					ErrNotNow, v.Name, member.ID, other.scope.Name)
			}
			whole = whole && alive
		}
		if whole { // a failure stops the members at different places
			own.Places = append(own.Places, place{other.family.id.context, other.family.id.group, other.collectives.Sequence()})
		}
	}
	return own, nil
}

func (c *Comm) compareProposals(ctx context.Context, own proposal, problem error) error {
	if problem != nil {
		own = proposal{Problem: membership.Summary(problem), NotNow: errors.Is(problem, ErrNotNow)}
	}
	encoded, _ := codec.Marshal(own) // it holds only text and numbers
	d := c.allgather(encoded, wire.ForSetting)
	if err := c.collectives.Run(ctx, d); problem != nil {
		return problem
	} else if err != nil {
		return err
	}
	sequences := map[familyID]int64{}
	for rank, block := range d.Blocks.Dst {
		theirs, err := codec.Decode[proposal](block, codec.Options{Lenient: true})
		switch {
		case err != nil:
			return err
		case theirs.NotNow:
			return fmt.Errorf("%w: rank %d refuses: %s", ErrNotNow, rank, theirs.Problem)
		case theirs.Problem != "":
			return fmt.Errorf("%w: rank %d refuses: %s", faults.ErrAborted, rank, theirs.Problem)
		case theirs.Setting != own.Setting:
			return fmt.Errorf("%w: rank %d sets %s, but rank %d sets %s", faults.ErrMismatch, c.Rank(), own.Setting, rank, theirs.Setting)
		}
		for _, p := range theirs.Places {
			id := familyID{p.Context, p.Group}
			if sequence, known := sequences[id]; known && sequence != p.Sequence {
				return fmt.Errorf("%w: on another communicator rank %d has started %d collectives, and a lower rank %d",
					ErrNotNow, rank, p.Sequence, sequence)
			}
			sequences[id] = p.Sequence
		}
	}
	return nil
}
