package vars

import (
	"fmt"
	"slices"
	"strings"

	"github.com/agnivade/levenshtein"

	"github.com/troupe/troupe/faults"
)

// Scope says who may write a variable once the ranks have started.
type Scope string

// The scopes of MPI's tool interface.
const (
	Constant   Scope = "constant"    // never changes
	ReadOnly   Scope = "read-only"   // set only at the start
	Local      Scope = "local"       // a rank writes its own
	Group      Scope = "group"       // a group writes it together
	GroupEqual Scope = "group-equal" // a group writes it together, with one value
	AllRanks   Scope = "all"         // all ranks write it together
	AllEqual   Scope = "all-equal"   // all ranks write it together, with one value
)

// Binding is the kind of object that a variable's value belongs to.
type Binding string

// The bindings.
const (
	BindRank         Binding = "rank"
	BindCommunicator Binding = "communicator"
	BindProcess      Binding = "process" // one value for a world's ranks in a process
)

// Verbosity says whom a variable is for. Greater values are more obscure.
type Verbosity int

// The verbosities of MPI's tool interface.
const (
	UserBasic Verbosity = iota
	UserDetail
	UserAll
	TunerBasic
	TunerDetail
	TunerAll
	DeveloperBasic
	DeveloperDetail
	DeveloperAll
)

func (v Verbosity) String() string {
	if v < UserBasic || v > DeveloperAll {
		return fmt.Sprintf("verbosity(%d)", int(v))
	}
	return [...]string{"user", "tuner", "developer"}[v/3] + "-" + [...]string{"basic", "detail", "all"}[v%3]
}

// Var describes one control variable. Callers must not change it.
type Var struct {
	Name        string
	Description string
	Default     string
	Scope       Scope
	Binding     Binding
	Verbosity   Verbosity
	Category    string
	Shared      bool // all ranks must have the same value

	field // gives Type and Enum
}

// Env returns the environment variable that sets v.
func (v *Var) Env() string { return envPrefix + strings.ToUpper(v.Name) }

// Get returns v's value in s, in the canonical form, which Set accepts.
func (v *Var) Get(s *Settings) string { return v.get(s) }

// Set gives v a value in s, or returns ErrArgument and leaves s as it was.
// The caller enforces the scope.
func (v *Var) Set(s *Settings, value string) error { return v.setAs(v.Name, s, value) }

// setAs is Set, with the name by which the user knows the variable.
func (v *Var) setAs(name string, s *Settings, value string) error {
	value = strings.TrimSpace(value)
	if err := v.set(s, value); err != nil {
		return fmt.Errorf("%w: %s=%.80q: %w", faults.ErrArgument, name, value, err)
	}
	return nil
}

// All returns every control variable, those of one category together.
func All() []*Var { return slices.Clone(table) }

// Lookup finds a variable by its name or its environment variable's, in any
// case and with hyphens or underscores.
func Lookup(name string) (*Var, error) {
	clean := cleanName(name)
	if v := find(clean); v != nil {
		return v, nil
	}
	return nil, fmt.Errorf("%w: unknown variable %.80q; did you mean %s?",
		faults.ErrArgument, strings.TrimSpace(name), nearest(clean, names()))
}

func find(name string) *Var {
	for _, v := range table {
		if v.Name == name {
			return v
		}
	}
	return nil
}

func names() []string {
	all := make([]string, len(table))
	for i, v := range table {
		all[i] = v.Name
	}
	return all
}

// fold removes the differences of spelling that don't count.
func fold(name string) string {
	return strings.ReplaceAll(strings.ToLower(strings.TrimSpace(name)), "-", "_")
}

func cleanName(name string) string { return strings.TrimPrefix(fold(name), "troupe_") }

// nearest returns the choice most like word. One that contains the word, or
// is contained in it, beats a mere likeness: "eager" means eager_limit, not log.
func nearest(word string, choices []string) string {
	const longest = 64 // bounds the quadratic distance
	word = word[:min(len(word), longest)]
	score := func(choice string) int {
		distance := levenshtein.ComputeDistance(word, choice)
		if min(len(word), len(choice)) >= 3 && (strings.Contains(choice, word) || strings.Contains(word, choice)) {
			return distance
		}
		return distance * 8
	}
	return slices.MinFunc(choices, func(a, b string) int { return score(a) - score(b) })
}
