package workload

import (
	"fmt"
	"slices"
	"strconv"
	"strings"

	"github.com/troupe/troupe/faults"
	"github.com/troupe/troupe/internal/sched"
	"github.com/troupe/troupe/internal/vars"
)

// Auto is the algorithm that leaves the choice to Troupe, and All stands for each of the others.
const Auto, All = "auto", "all"

// maxBytes keeps the product of a size and a number of ranks within an int.
const maxBytes = 1 << 40

// DefaultSizes apply where a Plan has none.
func DefaultSizes() []int { return []int{8, 256, 4 << 10, 64 << 10, 1 << 20, 4 << 20} }

// Case is one thing to time.
type Case struct {
	Op        Op
	Algorithm string // Auto, or a name from the table
	Bytes     int    // of one block
}

// NewCase checks a case as it was typed. An empty algorithm is Auto.
func NewCase(op, algorithm string, bytes int) (Case, error) {
	known, err := ParseOp(op)
	if err != nil {
		return Case{}, err
	}
	if bytes < 0 || bytes > maxBytes {
		return Case{}, fmt.Errorf("%w: a size is from 0 to %s, not %d", faults.ErrArgument, vars.FormatBytes(maxBytes), bytes)
	}
	algorithm, err = known.algorithm(algorithm)
	return Case{known, algorithm, bytes}, err
}

// ParseCase reads what String wrote.
func ParseCase(text string) (Case, error) {
	if parts := strings.Split(text, ":"); len(parts) == 3 {
		if bytes, err := strconv.Atoi(parts[2]); err == nil {
			return NewCase(parts[0], parts[1], bytes)
		}
	}
	return Case{}, fmt.Errorf("%w: %q is not OP:ALGORITHM:BYTES", faults.ErrArgument, text)
}

func (c Case) String() string { return fmt.Sprintf("%v:%s:%d", c.Op, c.Algorithm, c.Bytes) }

// Describe names the case in a message.
func (c Case) Describe() string {
	text := c.Op.String()
	if c.Bytes > 0 {
		text += " of " + FormatSize(c.Bytes)
	}
	if c.Algorithm != Auto {
		text += " by " + c.Algorithm
	}
	return text
}

// FormatSize writes a size exactly, and always with a unit.
func FormatSize(bytes int) string {
	text := vars.FormatBytes(bytes)
	return strings.TrimSuffix(text, "B") + "B"
}

// Measurable reports why real ranks can't run the case, if they can't.
func (c Case) Measurable(ranks int) error {
	switch {
	case !c.Op.Collective() && ranks < 2:
		return fmt.Errorf("%w: %v needs 2 ranks or more", faults.ErrArgument, c.Op)
	case c.Bytes%ElementBytes != 0:
		return fmt.Errorf("%w: benchmarks send float32, so a size must be a multiple of %d, and %d isn't",
			faults.ErrArgument, ElementBytes, c.Bytes)
	}
	return nil
}

// BufferBytes is the most memory that a rank's input and output take.
func (c Case) BufferBytes(ranks int) int {
	src, dst := c.Op.Blocks(ranks)
	return (src + dst) * c.Bytes
}

func (op Op) algorithm(name string) (string, error) {
	if name = strings.TrimSpace(name); name == "" || strings.EqualFold(name, Auto) {
		return Auto, nil
	}
	if !op.Collective() {
		return "", fmt.Errorf("%w: %v is not a collective, so it has no algorithm named %q", faults.ErrArgument, op, name)
	}
	row, err := sched.Lookup(op.Kind(), name)
	if err != nil {
		return "", err
	}
	return row.Name, nil
}

// Plan is what a user asks for, as typed.
type Plan struct {
	Ops        []string // none means all that have one of the Algorithms
	Algorithms []string // none means Auto
	Sizes      []string
	// Simulated leaves out what the simulator can't run: all but collectives over messages.
	Simulated bool
	// CollectivesOnly leaves out pingpong and stream.
	CollectivesOnly bool
}

// Cases returns each case once, by operation, then by ascending size.
func (p Plan) Cases() ([]Case, error) {
	ops, err := p.ops()
	if err != nil {
		return nil, err
	}
	sizes, err := p.sizes()
	if err != nil {
		return nil, err
	}
	algorithms, err := p.algorithms(ops)
	if err != nil {
		return nil, err
	}
	var cases []Case
	for _, op := range ops {
		sizes := sizes
		if op.Kind() == sched.Barrier {
			sizes = []int{0}
		}
		for _, bytes := range sizes {
			for _, algorithm := range algorithms[op] {
				c, err := NewCase(op.String(), algorithm, bytes)
				if err != nil {
					return nil, err
				}
				cases = append(cases, c)
			}
		}
	}
	return cases, nil
}

func appendNew[T comparable](list []T, items ...T) []T {
	for _, item := range items {
		if !slices.Contains(list, item) {
			list = append(list, item)
		}
	}
	return list
}

func (p Plan) ops() (ops []Op, err error) {
	allowed := Ops()
	if p.Simulated || p.CollectivesOnly {
		allowed = Collectives()
	}
	for name := range strings.SplitSeq(strings.Join(p.Ops, ","), ",") {
		if name == "" {
			continue
		}
		op, err := ParseOp(name)
		if err != nil {
			return nil, err
		}
		if !slices.Contains(allowed, op) {
			return nil, fmt.Errorf("%w: %v is not a collective", faults.ErrArgument, op)
		}
		ops = appendNew(ops, op)
	}
	if ops == nil {
		return allowed, nil
	}
	return ops, nil
}

func (p Plan) sizes() (sizes []int, err error) {
	for _, text := range p.Sizes {
		if strings.TrimSpace(text) == "" {
			continue
		}
		bytes, err := vars.ParseBytes(text)
		if err != nil {
			return nil, fmt.Errorf("--sizes: %w", err)
		}
		sizes = append(sizes, bytes)
	}
	if sizes == nil {
		return DefaultSizes(), nil
	}
	slices.Sort(sizes)
	return slices.Compact(sizes), nil
}

// algorithms wants every name to suit some operation, and every operation that was named to get one.
func (p Plan) algorithms(ops []Op) (map[Op][]string, error) {
	names := p.Algorithms
	if len(names) == 0 {
		names = []string{Auto}
	}
	chosen, refusals := map[Op][]string{}, map[Op]error{}
	for _, name := range names {
		used := false
		for _, op := range ops {
			found, err := p.expand(op, name)
			chosen[op], refusals[op] = appendNew(chosen[op], found...), err
			used = used || err == nil
		}
		switch {
		case !used && len(p.Ops) == 0:
			return nil, fmt.Errorf("%w: no collective has an algorithm named %q; name an operation to see its choices",
				faults.ErrArgument, name)
		case !used:
			return nil, refusals[ops[0]]
		}
	}
	for _, op := range ops {
		if len(chosen[op]) == 0 && len(p.Ops) > 0 {
			return nil, refusals[op]
		}
	}
	return chosen, nil
}

func (p Plan) expand(op Op, name string) (names []string, err error) {
	if !strings.EqualFold(strings.TrimSpace(name), All) {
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
