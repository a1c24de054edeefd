package sim

import (
	"cmp"
	"context"
	"strings"

	"github.com/troupe/troupe/internal/sched"
)

// Collective is one call for [Predict]. Its root is rank 0, and its operator commutative.
type Collective struct {
	Op        string // such as "allreduce"
	Algorithm string // one of [Algorithms]; "" or "auto" for Troupe's own choice
	Ranks     int
	// Bytes is one rank's vector, or one rank's block where there is one for each.
	Bytes int
	// SegmentBytes is how much a pipelined algorithm sends at a time; 0 for the default.
	SegmentBytes int
	// LatencyBytes tunes the automatic choice. It is how many bytes a link is
	// thought to move in one message latency; 0 for the default.
	LatencyBytes int
	// Progress, if set, is called now and then with the transfers done so far, and once at the end.
	Progress func(done, total int)
}

// Prediction is the outcome of a simulated collective.
type Prediction struct {
	Op, Algorithm string  // as Troupe spells them
	Seconds       float64 // until the last rank is done, when all start together
	Transfers     int
}

// Algorithms lists a collective's algorithms that work over a network.
func Algorithms(op string) ([]string, error) {
	kind, err := sched.ParseKind(op)
	if err != nil {
		return nil, err
	}
	var names []string
	for _, algorithm := range sched.Of(kind) {
		if !algorithm.Direct() {
			names = append(names, algorithm.Name)
		}
	}
	return names, nil
}

// These limits, with those on a script, keep a prediction within about 2 GiB.
const (
	mostRanks      = 1 << 20
	mostTotalBytes = 1 << 42
	mostSegments   = 1 << 20
)

// Predict runs a collective's schedules on a platform, with lengths but no
// buffers. It refuses with faults.ErrArgument a call of more than 2²⁰ ranks,
// 4 TiB over all ranks, 2²⁵ transfers, or 2²² transfers at once.
func Predict(ctx context.Context, platform Platform, c Collective) (Prediction, error) {
	call, err := c.call(&platform)
	if err != nil {
		return Prediction{}, err
	}
	algorithm, err := c.choose(&call)
	if err != nil {
		return Prediction{}, err
	}
	scripts, transfers, err := writeScripts(ctx, algorithm, call)
	if err != nil {
		return Prediction{}, err
	}
	r := replay{scripts: scripts, network: newNetwork(&platform, platform.place(c.Ranks))}
	if err := r.run(ctx, transfers, c.Progress); err != nil {
		return Prediction{}, err
	}
	return Prediction{Op: call.Kind.String(), Algorithm: algorithm.Name, Seconds: r.network.now, Transfers: transfers}, nil
}

func (c *Collective) call(platform *Platform) (call sched.Call, err error) {
	if call.Kind, err = sched.ParseKind(c.Op); err != nil {
		return call, err
	}
	if err := platform.fit(c.Ranks); err != nil {
		return call, err
	}
	switch {
	case c.Bytes < 0 || c.SegmentBytes < 0 || c.LatencyBytes < 0:
		return call, badArgument("a number of bytes can't be negative")
	case c.Bytes > mostTotalBytes/c.Ranks:
		return call, badArgument("%d bytes on each of %d ranks is past the simulator's limit of 4 TiB", c.Bytes, c.Ranks)
	}
	call.Size, call.Commutative, call.ElementBytes = c.Ranks, true, 8
	if c.Bytes%call.ElementBytes != 0 {
		call.ElementBytes = 1
	}
	call.Count, call.SegmentBytes = c.Bytes/call.ElementBytes, cmp.Or(c.SegmentBytes, sched.DefaultSegmentBytes)
	call.Placement = sched.NewPlacement(platform.place(c.Ranks))
	return call, nil
}

func (c *Collective) choose(call *sched.Call) (algorithm *sched.Algorithm, err error) {
	if name := strings.TrimSpace(c.Algorithm); name == "" || strings.EqualFold(name, "auto") {
		algorithm = sched.Select(call, &sched.Tuning{LatencyBytes: min(c.LatencyBytes, 1<<32)})
	} else if algorithm, err = sched.Lookup(call.Kind, name); err != nil {
		return nil, err
	}
	if algorithm.Direct() {
		return nil, badArgument("direct works through shared memory, which isn't simulated")
	}
	src, dst := call.Lens()
	if segments := max(src, dst) * call.ElementBytes / call.SegmentBytes; algorithm.Splits && segments > mostSegments {
		return nil, badArgument("%d segments are past the simulator's limit of %d; use longer ones", segments, mostSegments)
	}
	return algorithm, algorithm.Check(call)
}
