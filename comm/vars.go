package comm

import (
	"context"
	"slices"

	"github.com/troupe/troupe/faults"
	"github.com/troupe/troupe/internal/engine/core"
)

// Why a variable can't be written. Both wrap [faults.ErrArgument].
var (
	// ErrNotNow reports a write that could succeed later, or by [Vars.SetAll].
	ErrNotNow = core.ErrNotNow
	// ErrNever reports a write that can't succeed in a running rank.
	ErrNever = core.ErrNever
)

// Vars is a rank's tool interface, after MPI_T: control variables steer Troupe,
// and performance variables tell what it has done. Names ignore case, and '-'
// equals '_'. All can still be read once the communicator is closed.
type Vars core.Comm

// Vars returns the variables of c's rank. Those bound to a communicator are c's.
func (c *Comm) Vars() *Vars { return (*Vars)(c) }

func (v *Vars) core() *core.Comm { return (*core.Comm)(v) }

// toolError makes the error of a call that neither observers nor the error handler see.
func toolError(c *core.Comm, op string, cause error) error {
	if cause == nil {
		return nil
	}
	return &faults.Error{Op: op, Rank: c.Rank(), Peer: faults.None, Tag: faults.None, Err: cause}
}

// Get returns this rank's value of a control variable, in a form that [WithVar] accepts.
func (v *Vars) Get(name string) (string, error) {
	value, err := v.core().GetVar(name)
	return value, toolError(v.core(), "Get", err)
}

// Set changes a control variable of local scope on this rank, for all its communicators.
func (v *Vars) Set(name, value string) error {
	return toolError(v.core(), "Set", v.core().SetVar(name, value))
}

// SetAll changes a control variable on every member of the communicator, or on
// none. It is collective, and all must give the same value.
//
// For the scope all-equal it returns [ErrNotNow] unless the communicator holds
// every living member of its ranks' other communicators, and no collective is
// under way on any of them. Don't start one until SetAll returns.
func (v *Vars) SetAll(ctx context.Context, name, value string) error {
	return (*Comm)(v).do(ctx, "SetAll", func() error { return v.core().SetVarAll(ctx, name, value) })
}

// ControlVar describes a control variable.
type ControlVar struct {
	Name, Description string
	Type              string   // "bool", "int", "bytes", "duration", "enum", "string", "list" or "address"
	Enum              []string // the choices of an enum
	Default           string
	Scope             string // "read-only", "local" for [Vars.Set] or "all-equal" for [Vars.SetAll]
	Binding           string // what has a value of its own: "rank"
	Verbosity         string // from "user-basic" to "developer-all"
	Category          string
}

// ControlVars lists the control variables, with the settings of the plugins in use.
func (v *Vars) ControlVars() []ControlVar {
	var all []ControlVar
	for _, c := range v.core().Catalog().Controls {
		all = append(all, ControlVar{
			Name: c.Name, Description: c.Description, Type: string(c.Type), Enum: slices.Clone(c.Enum), Default: c.Default,
			Scope: string(c.Scope), Binding: string(c.Binding), Verbosity: c.Verbosity.String(), Category: c.Category,
		})
	}
	return all
}

// PerfVar describes a performance variable.
type PerfVar struct {
	Name, Description string
	// Class is "counter", "aggregate", "timer" or "high-watermark", or one of
	// the continuous "level", "size", "percentage" and "state".
	Class string
	// Continuous says that it is read-only and always started. Any other can be
	// started, stopped, reset, and read and reset atomically.
	Continuous bool
	Unit       string   // of PerfSample.Float
	Labels     []string // what tells its samples apart; without any it has one sample
	Enum       []string // the names of a state's values
	Binding    string   // what has a value of its own: "rank", "communicator" or "process"
	Verbosity  string
	Category   string
}

// PerfVars lists the performance variables.
func (v *Vars) PerfVars() []PerfVar {
	var all []PerfVar
	for _, p := range v.core().Catalog().Perf {
		all = append(all, PerfVar{
			Name: p.Name, Description: p.Description, Class: string(p.Class), Continuous: p.Class.Continuous(),
			Unit: p.Unit, Labels: slices.Clone(p.Labels), Enum: slices.Clone(p.Enum),
			Binding: string(p.Binding), Verbosity: p.Verbosity.String(), Category: p.Category,
		})
	}
	return all
}

// VarCategory names the variables and the other categories that it holds.
type VarCategory struct {
	Name, Description                 string
	ControlVars, PerfVars, Categories []string
}

// Categories lists the categories, each before those that it holds.
func (v *Vars) Categories() []VarCategory {
	catalog := v.core().Catalog()
	var all []VarCategory
	for _, c := range catalog.Categories {
		category := VarCategory{Name: c.Name, Description: c.Description}
		category.ControlVars, category.PerfVars, category.Categories = catalog.Contents(c.Name)
		all = append(all, category)
	}
	return all
}
