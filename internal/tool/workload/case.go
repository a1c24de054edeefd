package workload

import (
	"cmp"
	"fmt"
	"math"
	"slices"
	"strings"

	"github.com/troupe/troupe/faults"
	"github.com/troupe/troupe/internal/sched"
	"github.com/troupe/troupe/internal/vars"
)

// Auto is the algorithm that leaves the choice to Troupe, and All stands for each of the others.
const Auto, All = "auto", "all"

// AllPairs stands for as many pairs as the ranks make.
const AllPairs = -1

// maxBytes keeps the product of a size and a number of ranks within an int.
const maxBytes = 1 << 40

// Case is one thing to time.
type Case struct {
	Op        Op
	Algorithm string // Auto, or a name from the table
	Bytes     int    // of one block
	Form      Form
	Type      Type
	Operator  Operator
	Pairs     int // that run at once, or AllPairs; 0 is one
}

// NewCase checks a case as it was typed. An empty algorithm is Auto.
func NewCase(name, algorithm string, bytes int) (Case, error) {
	op, form, err := ParseName(name)
	if err != nil {
		return Case{}, err
	}
	if err := checkSize(bytes); err != nil {
		return Case{}, err
	}
	algorithm, err = op.algorithm(algorithm)
	return Case{Op: op, Form: form, Algorithm: algorithm, Bytes: bytes}, err
}

func checkSize(bytes int) error {
	if bytes < 0 || bytes > maxBytes {
		return fmt.Errorf("%w: a size is from 0 to %s, not %d", faults.ErrArgument, vars.FormatBytes(maxBytes), bytes)
	}
	return nil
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

// Name gives the operation and its form.
func (c Case) Name() string { return Name(c.Op, c.Form) }

// Describe names the case in a message.
func (c Case) Describe() string {
	text := c.Name()
	if c.Operator != Sum {
		text += " (" + c.Operator.String() + ")"
	}
	if c.Bytes > 0 {
		text += " of " + FormatSize(c.Bytes)
	}
	if c.Type != Float32 {
		text += " as " + c.Type.String()
	}
	if c.Algorithm != Auto {
		text += " by " + c.Algorithm
	}
	switch {
	case c.Pairs == AllPairs:
		text += " in all pairs"
	case c.Pairs > 1:
		text += fmt.Sprintf(" in %d pairs", c.Pairs)
	}
	return text
}

// FormatSize writes a size exactly, and always with a unit.
func FormatSize(bytes int) string {
	text := vars.FormatBytes(bytes)
	return strings.TrimSuffix(text, "B") + "B"
}

// checkParts reports why the parts of a case don't go together, whatever its size and ranks.
func (c Case) checkParts() error {
	var reason string
	switch {
	case c.Operator != Sum && !c.Op.Reduces():
		reason = fmt.Sprintf("%v takes no operator", c.Op)
	case c.Operator == Avg && !c.Type.IsFloat():
		reason = fmt.Sprintf("avg needs a floating-point type, not %v", c.Type)
	case c.Operator == Avg && c.Op.is(sched.Scan, sched.Exscan):
		reason = fmt.Sprintf("%v can't take avg", c.Op)
	case c.Form.Has(Uneven) && c.Op.is(sched.ReduceScatter) && c.Algorithm != Auto && c.Algorithm != "direct":
		reason = fmt.Sprintf("%s has only the algorithm direct", c.Name())
	case c.Pairs < AllPairs:
		reason = fmt.Sprintf("there can't be %d pairs", c.Pairs)
	case c.Pairs != 0 && c.Pairs != 1 && !c.Op.Paired():
		reason = fmt.Sprintf("%v doesn't run in pairs", c.Op)
	default:
		return c.Op.checkForm(c.Form)
	}
	return fmt.Errorf("%w: %s", faults.ErrArgument, reason)
}

// Measurable reports why real ranks can't run the case, if they can't. hostOf gives each rank's host.
func (c Case) Measurable(hostOf []int) error {
	var reason string
	switch {
	case (c.Op.Paired() || c.Op == Map) && len(hostOf) < 2:
		reason = fmt.Sprintf("%v needs 2 ranks or more", c.Op)
	case c.Bytes%c.Type.Bytes() != 0:
		reason = fmt.Sprintf("the elements are %v, so a size must be a multiple of %d, and %d isn't; --type uint8 takes any", c.Type, c.Type.Bytes(), c.Bytes)
	case c.Bytes == 0 && (c.Op.Dimensions() > 0 || c.Op == Map):
		reason = fmt.Sprintf("%v needs a size above 0", c.Op)
	case c.Pairs > 1 && c.Pairs > len(Pairs(hostOf)):
		reason = fmt.Sprintf("%d pairs are asked for, but these %d ranks make only %d", c.Pairs, len(hostOf), len(Pairs(hostOf)))
	default:
		return c.checkParts()
	}
	return fmt.Errorf("%w: %s", faults.ErrArgument, reason)
}

// Pairs matches up as many ranks as it can. If they have several hosts, each pair crosses from one to another.
func Pairs(hostOf []int) (pairs [][2]int) {
	if slices.Min(hostOf) == slices.Max(hostOf) {
		for rank := 1; rank < len(hostOf); rank += 2 {
			pairs = append(pairs, [2]int{rank - 1, rank})
		}
		return pairs
	}
	// In the order of the hosts, ranks half of the list apart share a host only if it has most of them.
	byHost := make([]int, len(hostOf))
	for rank := range byHost {
		byHost[rank] = rank
	}
	slices.SortStableFunc(byHost, func(a, b int) int { return cmp.Compare(hostOf[a], hostOf[b]) })
	for i, second := range byHost[(len(byHost)+1)/2:] {
		if hostOf[byHost[i]] != hostOf[second] {
			pairs = append(pairs, [2]int{byHost[i], second})
		}
	}
	return pairs
}

// PairsOn returns the pairs that run a paired case, which must be Measurable.
func (c Case) PairsOn(hostOf []int) [][2]int {
	if c.Pairs == AllPairs {
		return Pairs(hostOf)
	}
	return Pairs(hostOf)[:max(c.Pairs, 1)]
}

// HaloShape returns the cells along each side of a rank's block, and how deep
// the ghosts around it are. A face has the case's size, or in three dimensions
// the largest square within it.
func (c Case) HaloShape() (side, width int) {
	n := c.Bytes / c.Type.Bytes()
	switch c.Op {
	case Halo:
		return 2 * n, n
	case Halo2D:
		return n, 1
	}
	return int(math.Sqrt(float64(n))), 1
}

// BufferBytes is the most memory that a rank's input and output take.
func (c Case) BufferBytes(ranks int) int {
	src, dst := c.Op.Blocks(ranks)
	bytes := float64(src+dst) * float64(c.Bytes)
	if dimensions := c.Op.Dimensions(); dimensions > 0 {
		side, width := c.HaloShape()
		bytes = math.Pow(float64(side+2*width), float64(dimensions)) * float64(c.Type.Bytes())
	}
	return int(min(bytes, math.MaxInt/2))
}

// Rates returns what the case moves in a second, if a call takes so many. The
// algorithm's bandwidth is the longest buffer over the time. The bus's is what
// the busiest link must carry under the best algorithm, so it compares with the
// hardware's at any number of ranks. All pairs count, and both directions of a Bistream.
func (c Case) Rates(ranks int, seconds float64) (algorithm, bus, messages float64) {
	if seconds <= 0 {
		return 0, 0, 0
	}
	bytes, p := float64(c.Bytes)/seconds, float64(ranks)
	if c.Form.Has(Uneven) {
		bytes *= 0.75
	}
	switch {
	case c.Op.Paired():
		at := float64(max(c.Pairs, 1))
		if c.Op == Bistream {
			at *= 2
		}
		if c.Op != PingPong {
			messages = at / seconds
		}
		return at * bytes, at * bytes, messages
	case c.Op == Halo3D:
		side, _ := c.HaloShape()
		bytes = 6 * float64(side*side*c.Type.Bytes()) / seconds
	case c.Op.Dimensions() > 0:
		bytes *= 2 * float64(c.Op.Dimensions())
	case c.Op.is(sched.Allreduce):
		return bytes, bytes * 2 * (p - 1) / p, 0
	case c.Op.Blocked() || c.Op == CallAll:
		return bytes * p, bytes * (p - 1), 0
	}
	return bytes, bytes, 0
}
