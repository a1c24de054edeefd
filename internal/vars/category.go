package vars

import (
	"fmt"
	"slices"
	"strings"

	"github.com/troupe/troupe/faults"
)

// Category is a group of variables and of other categories.
type Category struct {
	Name, Description string
	Parent            string // empty at the top
}

// categories has each parent before its children.
var categories = []Category{
	{"communication", "How ranks exchange data.", ""},
	{"waiting", "What a rank does while it waits.", "communication"},
	{"messages", "Sending, receiving and flow control.", "communication"},
	{"shared-memory", "Messages between the processes of one host.", "messages"},
	{"collectives", "The choice of algorithms, and how they run.", "communication"},
	{"operation", "Running a job and keeping it healthy.", ""},
	{"plugins", "Netmods and publishers.", "operation"},
	{"network", "Connections, and the detection of failures.", "operation"},
	{"diagnostics", "Logs, events and detailed counts.", "operation"},
}

// Catalog lists variables and their categories.
type Catalog struct {
	Controls   []*Var
	Perf       []*Perf
	Categories []Category
}

// NewCatalog lists all of Troupe's own variables.
func NewCatalog() *Catalog { return &Catalog{All(), AllPerf(), slices.Clone(categories)} }

// AddPluginSetting lists a plugin's setting, in a category of that plugin's own. Its
// Get returns the value given here, and its Set must not be called.
func (c *Catalog) AddPluginSetting(kind, plugin, key, description, byDefault, value string) {
	owner := kind + "." + strings.ToLower(plugin)
	if !slices.ContainsFunc(c.Categories, func(other Category) bool { return other.Name == owner }) {
		c.Categories = append(c.Categories, Category{owner, fmt.Sprintf("Settings of the %s %s.", plugin, kind), "plugins"})
	}
	if name := owner + "." + key; c.find(name) == nil {
		c.Controls = append(c.Controls, &Var{
			Name: name, Description: description, Default: byDefault, Category: owner,
			Scope: ReadOnly, Binding: BindRank, Verbosity: UserDetail,
			field: field{Type: String, get: func(*Settings) string { return value }},
		})
	}
}

// flat is the spelling that a plugin's setting has in the environment.
func flat(name string) string { return strings.ReplaceAll(cleanName(name), ".", "_") }

func (c *Catalog) find(name string) *Var {
	if i := slices.IndexFunc(c.Controls, func(v *Var) bool { return flat(v.Name) == flat(name) }); i >= 0 {
		return c.Controls[i]
	}
	return nil
}

// Lookup is like the package's, and also finds the plugins' settings.
func (c *Catalog) Lookup(name string) (*Var, error) {
	if v := c.find(name); v != nil {
		return v, nil
	}
	var known []string
	for _, v := range c.Controls {
		known = append(known, v.Name)
	}
	return nil, fmt.Errorf("%w: unknown control variable %.80q; did you mean %s?",
		faults.ErrArgument, strings.TrimSpace(name), nearest(cleanName(name), known))
}

// Contents names what a category holds directly.
func (c *Catalog) Contents(category string) (controls, perf, children []string) {
	for _, v := range c.Controls {
		if v.Category == category {
			controls = append(controls, v.Name)
		}
	}
	for _, p := range c.Perf {
		if p.Category == category {
			perf = append(perf, p.Name)
		}
	}
	for _, child := range c.Categories {
		if child.Parent == category {
			children = append(children, child.Name)
		}
	}
	return controls, perf, children
}

// KeepCategories removes all that is not in or below one of the named categories.
func (c *Catalog) KeepCategories(names ...string) error {
	var known []string
	for _, category := range c.Categories {
		known = append(known, category.Name)
	}
	kept := map[string]bool{}
	for _, name := range names {
		i := slices.IndexFunc(known, func(other string) bool { return fold(other) == fold(name) })
		if i < 0 {
			return fmt.Errorf("%w: unknown category %.80q; choose from %s", faults.ErrArgument, name, strings.Join(known, ", "))
		}
		kept[known[i]] = true
	}
	for _, category := range c.Categories {
		kept[category.Name] = kept[category.Name] || kept[category.Parent]
	}
	c.Controls = slices.DeleteFunc(c.Controls, func(v *Var) bool { return !kept[v.Category] })
	c.Perf = slices.DeleteFunc(c.Perf, func(p *Perf) bool { return !kept[p.Category] })
	c.Categories = slices.DeleteFunc(c.Categories, func(category Category) bool { return !kept[category.Name] })
	return nil
}

// KeepVerbosity removes the variables that are more obscure than the one
// named, such as "tuner-basic". A bare "tuner" means "tuner-all".
func (c *Catalog) KeepVerbosity(name string) error {
	var known []string
	for most := UserBasic; most <= DeveloperAll; most++ {
		if known = append(known, most.String()); fold(name) == fold(most.String()) || fold(name)+"_all" == fold(most.String()) {
			c.Controls = slices.DeleteFunc(c.Controls, func(v *Var) bool { return v.Verbosity > most })
			c.Perf = slices.DeleteFunc(c.Perf, func(p *Perf) bool { return p.Verbosity > most })
			return nil
		}
	}
	return fmt.Errorf("%w: unknown verbosity %.80q; choose from %s", faults.ErrArgument, name, strings.Join(known, ", "))
}
