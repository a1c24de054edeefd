// Package tuning reads and writes the file in which `troupe tune` records the
// fastest algorithm for each collective and size. Of Troupe's packages it
// imports only faults and sched.
package tuning

import (
	"cmp"
	"crypto/sha256"
	"fmt"
	"slices"
	"strings"

	"github.com/troupe/troupe/faults"
	"github.com/troupe/troupe/internal/sched"
)

// Rule names the algorithm for blocks of FromBytes and more, up to the
// collective's next rule.
type Rule struct {
	Op        string `json:"op"`
	FromBytes int    `json:"from_bytes"`
	Algorithm string `json:"algo"` // "auto" leaves the choice to the engine
}

// Table is a checked set of rules. It never changes, so ranks may share one.
// A nil Table suits every job and has no opinion.
type Table struct {
	ranks, hosts int
	note         string
	choices      [sched.Kinds][]choice // by ascending size
}

type choice struct {
	fromBytes int
	algorithm *sched.Algorithm // nil for auto
}

const auto = "auto"

// IsAuto reports whether name, as typed, asks for the automatic choice.
func IsAuto(name string) bool { return strings.EqualFold(strings.TrimSpace(name), auto) }

// New checks rules, in any order, that were found on ranks spread over hosts.
// The note tells a reader where they came from.
func New(ranks, hosts int, note string, rules []Rule) (*Table, error) {
	if hosts < 1 || ranks < hosts {
		return nil, fmt.Errorf("%w: no job has %d ranks on %d hosts", faults.ErrArgument, ranks, hosts)
	}
	if len(rules) == 0 {
		return nil, fmt.Errorf("%w: there are no rules", faults.ErrArgument)
	}
	t := &Table{ranks: ranks, hosts: hosts, note: note}
	for i, rule := range rules {
		if err := t.add(rule); err != nil {
			return nil, fmt.Errorf("rule %d: %w", i+1, err)
		}
	}
	return t, nil
}

func (t *Table) add(rule Rule) error {
	kind, err := sched.ParseKind(rule.Op)
	if err != nil {
		return err
	}
	if rule.FromBytes < 0 {
		return fmt.Errorf("%w: from_bytes is %d, but can't be negative", faults.ErrArgument, rule.FromBytes)
	}
	added := choice{fromBytes: rule.FromBytes}
	if !IsAuto(rule.Algorithm) {
		if added.algorithm, err = sched.Lookup(kind, rule.Algorithm); err != nil {
			return err
		}
	}
	at, taken := slices.BinarySearchFunc(t.choices[kind], rule.FromBytes, func(c choice, bytes int) int {
		return cmp.Compare(c.fromBytes, bytes)
	})
	if taken {
		return fmt.Errorf("%w: %v already has a rule from %d bytes", faults.ErrArgument, kind, rule.FromBytes)
	}
	t.choices[kind] = slices.Insert(t.choices[kind], at, added)
	return nil
}

// Rules returns the rules in canonical order and spelling.
func (t *Table) Rules() []Rule {
	var rules []Rule
	for kind := range sched.Kinds {
		for _, c := range t.choices[kind] {
			rule := Rule{Op: kind.String(), FromBytes: c.fromBytes, Algorithm: auto}
			if c.algorithm != nil {
				rule.Algorithm = c.algorithm.Name
			}
			rules = append(rules, rule)
		}
	}
	return rules
}

// suits leaves room for a job to grow or shrink somewhat without tuning again.
// Crossing from one host to several changes the network itself.
func (t *Table) suits(ranks, hosts int) bool {
	near := func(a, b int) bool { return a/2 < b && b/2 < a }
	return near(ranks, t.ranks) && near(hosts, t.hosts)
}

// Check refuses, with ErrArgument, a job whose ranks or hosts number twice
// those that were measured, or half. So one host never stands for several.
func (t *Table) Check(ranks, hosts int) error {
	if t == nil || t.suits(ranks, hosts) {
		return nil
	}
	return &ShapeError{Ranks: ranks, Hosts: hosts, table: t}
}

// ShapeError is the job that Check refused.
type ShapeError struct {
	Ranks, Hosts int
	table        *Table
}

func (e *ShapeError) Unwrap() error { return faults.ErrArgument }

func (e *ShapeError) Error() string {
	return fmt.Sprintf("%v: the tuning file was made for ranks=%d hosts=%d, but this job has ranks=%d hosts=%d; "+
		"each must differ by less than a factor of two, so run troupe tune on a job like this one",
		faults.ErrArgument, e.table.ranks, e.table.hosts, e.Ranks, e.Hosts)
}

// Choose returns the algorithm for a call, which may be the direct one or one
// that can't serve the call's operator. It is nil where no rule applies, and
// for a communicator that Check would refuse.
func (t *Table) Choose(kind sched.Kind, ranks, hosts, blockBytes int) *sched.Algorithm {
	if t == nil || kind >= sched.Kinds || !t.suits(ranks, hosts) {
		return nil
	}
	var chosen *sched.Algorithm
	for _, c := range t.choices[kind] {
		if c.fromBytes > blockBytes {
			break
		}
		chosen = c.algorithm
	}
	return chosen
}

// Digest is equal for tables with the same shape and rules, however their
// files are laid out. It is empty for a nil Table.
func (t *Table) Digest() string {
	if t == nil {
		return ""
	}
	sum := sha256.Sum256(fmt.Append(nil, t.ranks, t.hosts, t.Rules()))
	return fmt.Sprintf("%x", sum[:16])
}
