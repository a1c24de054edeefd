package workload

import (
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/troupe/troupe/faults"
	"github.com/troupe/troupe/internal/sched"
)

// options reads the lists that multiply the cases, and leaves out those that are empty.
func (p Plan) options() ([][]option, error) {
	forms, formErr := listOf(p.Forms, parseForm, append([]Form{Plain}, singleForms...), func(c *Case, form Form) {
		if c.Form |= form; form.Has(Overlap) {
			c.Form |= Nonblocking
		}
	})
	types, typeErr := listOf(p.Types, ParseType, Types(), func(c *Case, t Type) {
		if !c.Op.is(sched.Barrier) && c.Op != Map {
			c.Type = t
		}
	})
	operators, operatorErr := listOf(p.Operators, ParseOperator, Operators(), func(c *Case, o Operator) {
		if c.Op.Reduces() {
			c.Operator = o
		}
	})
	pairs, pairErr := p.pairOptions()
	requests, _ := p.requests() // the caller has reported any error
	switch err := errors.Join(formErr, typeErr, operatorErr, pairErr); {
	case err != nil:
		return nil, err
	case operators != nil && !slices.ContainsFunc(requests, func(r request) bool { return r.op.Reduces() }):
		return nil, fmt.Errorf("%w: --operator is for reductions, and %v is none", faults.ErrArgument, requests[0].op)
	case pairs != nil && !slices.ContainsFunc(requests, func(r request) bool { return r.op.Paired() }):
		return nil, fmt.Errorf("%w: --pairs is for pingpong, stream, bistream and call, and not for %v", faults.ErrArgument, requests[0].op)
	}
	return slices.DeleteFunc([][]option{forms, types, operators, pairs, p.algorithmOptions()}, func(list []option) bool { return list == nil }), nil
}

// listOf makes an option of each name. "all" is one that stands for every value that suits.
func listOf[T any](list []string, parse func(string) (T, error), all []T, set func(*Case, T)) (options []option, err error) {
	for _, name := range words(list) {
		values := all
		if bare(name) != All {
			value, err := parse(name)
			if err != nil {
				return nil, err
			}
			values = []T{value}
		}
		options = append(options, anyOf(values, set))
	}
	return options, nil
}

func anyOf[T any](values []T, set func(*Case, T)) option {
	return func(base Case) (cases []Case, refusal error) {
		for _, value := range values {
			c := base
			set(&c, value)
			if err := c.checkParts(); err != nil {
				refusal = err
			} else if !slices.Contains(cases, c) {
				cases = append(cases, c)
			}
		}
		if cases != nil {
			return cases, nil
		}
		return nil, refusal
	}
}

func (p Plan) pairOptions() ([]option, error) {
	list := words(p.Pairs)
	numbers := slices.DeleteFunc(slices.Clone(list), func(word string) bool { return bare(word) == All })
	counts, err := Counts(numbers, mostPairs)
	if err != nil {
		return nil, fmt.Errorf("--pairs: %w, or all", err)
	}
	if len(numbers) < len(list) {
		counts = append(counts, AllPairs)
	}
	if counts == nil {
		return nil, nil
	}
	return []option{anyOf(counts, func(c *Case, pairs int) {
		if c.Op.Paired() && pairs != 1 {
			c.Pairs = pairs
		}
	})}, nil
}

func (p Plan) algorithmOptions() (options []option) {
	for _, name := range words(p.Algorithms) {
		options = append(options, func(c Case) ([]Case, error) {
			switch names, err := p.algorithms(c.Op, name); {
			case err == nil:
				return anyOf(names, func(c *Case, name string) { c.Algorithm = name })(c)
			case p.NamesOps():
				return nil, err
			}
			return nil, fmt.Errorf("%w: no collective has an algorithm named %q; name an operation to see its choices", faults.ErrArgument, name)
		})
	}
	return options
}

func (p Plan) algorithms(op Op, name string) (names []string, err error) {
	if !strings.EqualFold(name, All) {
		if name, err = op.algorithm(name); err != nil {
			return nil, err
		}
		return []string{name}, nil
	}
	if !op.Collective() {
		return []string{Auto}, nil
	}
	for _, row := range sched.Of(op.Kind()) {
		if !p.Simulated || !row.Direct() {
			names = append(names, row.Name)
		}
	}
	return names, nil
}
