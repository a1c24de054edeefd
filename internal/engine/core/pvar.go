package core

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/troupe/troupe/faults"
	"github.com/troupe/troupe/internal/vars"
)

var errFreed = fmt.Errorf("%w: the handle or its session is closed", faults.ErrClosed)

// Sample is one value of a performance variable. Package comm has its documented twin.
type Sample struct {
	Labels []string
	Uint   uint64
	Float  float64
}

func samplesOf(variable *vars.Perf, t tally) []Sample {
	samples := make([]Sample, 0, len(t))
	for labels, n := range t {
		s := Sample{Uint: n, Float: float64(n)}
		if len(variable.Labels) > 0 {
			s.Labels = strings.SplitN(labels, labelSeparator, len(variable.Labels))
		}
		switch variable.Class {
		case vars.Timer:
			s.Float = time.Duration(n).Seconds()
		case vars.Percentage:
			s.Uint, s.Float = n/(wholeShare/100), float64(n)/(wholeShare/100)
		default:
		}
		samples = append(samples, s)
	}
	slices.SortFunc(samples, func(a, b Sample) int { return slices.CompareFunc(a.Labels, b.Labels, compareLabels) })
	return samples
}

// compareLabels puts numbers in their order, after any words.
func compareLabels(a, b string) int {
	x, _ := strconv.ParseUint(a, 10, 64)
	y, _ := strconv.ParseUint(b, 10, 64)
	return cmp.Or(cmp.Compare(x, y), cmp.Compare(a, b))
}

// ReadPerf returns a performance variable's values since the rank began.
func (c *Comm) ReadPerf(name string) ([]Sample, error) {
	variable, err := vars.LookupPerf(name)
	if err != nil {
		return nil, err
	}
	return samplesOf(variable, inspect(c.self, func() tally {
		if g, r := gauges[variable.Name], c.self; g != nil {
			r.watermarks.settle(&r.Engine.Counters)
			_, peak := g(&r.watermarks.ever)
			return single(*peak)
		}
		return sources[variable.Name](c)
	})), nil
}

// Session is a set of handles. Its rank's mailbox guards it.
type Session struct {
	comm    *Comm
	handles []*Handle
	closed  bool
}

// Handle is one reader's view of a performance variable.
type Handle struct {
	session  *Session
	variable *vars.Perf
	started  bool
	closed   bool
	mark     mark  // of a watermark
	sum      tally // what a counter has gained while started, up to seen
	seen     tally
}

// NewSession starts a session on c.
func (c *Comm) NewSession() *Session { return &Session{comm: c} }

// Comm returns the communicator that the session's variables are bound to.
func (s *Session) Comm() *Comm { return s.comm }

// Comm returns its session's communicator.
func (h *Handle) Comm() *Comm { return h.session.comm }

// NewHandle returns a handle that is stopped, unless its variable is continuous.
func (s *Session) NewHandle(name string) (*Handle, error) {
	variable, err := vars.LookupPerf(name)
	if err != nil {
		return nil, err
	}
	h := &Handle{session: s, variable: variable, mark: mark{gauge: gauges[variable.Name]}}
	if !inspect(s.comm.self, h.open) {
		return nil, errFreed
	}
	return h, nil
}

// open adds h to its session, and reports whether that is still open.
func (h *Handle) open() bool {
	if h.session.closed {
		return false
	}
	h.catchUp()
	h.reset()
	h.session.handles = append(h.session.handles, h)
	return true
}

// HandleAction is something that a handle of a continuous variable refuses.
type HandleAction func(*Handle)

// The actions.
var (
	StartHandle HandleAction = (*Handle).start
	StopHandle  HandleAction = (*Handle).stop
	ResetHandle HandleAction = (*Handle).reset
)

// Do acts at one instant on all the session's handles that are not continuous.
func (s *Session) Do(act HandleAction) {
	s.comm.self.Inspect(func() {
		for _, h := range s.handles {
			if !h.variable.Class.Continuous() {
				h.catchUp()
				act(h)
			}
		}
	})
}

// Close closes the session and its handles.
func (s *Session) Close() {
	s.comm.self.Inspect(func() {
		for _, h := range s.handles {
			h.stop()
			h.closed = true
		}
		s.handles, s.closed = nil, true
	})
}

// Do reads the handle, and at the same instant acts on it unless act is nil.
func (h *Handle) Do(act HandleAction) ([]Sample, error) {
	var values tally
	var err error
	h.session.comm.self.Inspect(func() { values, err = h.do(act) })
	if err != nil {
		return nil, err
	}
	return samplesOf(h.variable, values), nil
}

func (h *Handle) do(act HandleAction) (tally, error) {
	continuous := h.variable.Class.Continuous()
	switch {
	case h.closed:
		return nil, errFreed
	case continuous && act != nil:
		return nil, fmt.Errorf("%w: %s is a %s, which can only be read", ErrNever, h.variable.Name, h.variable.Class)
	case continuous:
		return sources[h.variable.Name](h.session.comm), nil
	}
	h.catchUp()
	values := maps.Clone(h.sum)
	if h.mark.gauge != nil {
		values = single(h.mark.high)
	}
	if act != nil {
		act(h)
	}
	return values, nil
}

// Close frees the handle.
func (h *Handle) Close() {
	s := h.session
	s.comm.self.Inspect(func() {
		h.stop()
		h.closed, s.handles = true, slices.DeleteFunc(s.handles, func(other *Handle) bool { return other == h })
	})
}

// catchUp brings the handle up to the present, which an action takes for granted.
func (h *Handle) catchUp() {
	c := h.session.comm
	if h.mark.gauge != nil {
		c.self.watermarks.settle(&c.self.Engine.Counters)
		return
	}
	now := sources[h.variable.Name](c)
	for labels, n := range now {
		if h.started {
			h.sum[labels] += n - h.seen[labels]
		}
	}
	h.seen = now
}

func (h *Handle) start() {
	if h.started = true; h.mark.gauge == nil {
		return
	}
	marks := &h.session.comm.self.watermarks
	if marks.running == nil {
		marks.running = map[*mark]struct{}{}
	}
	marks.running[&h.mark] = struct{}{}
}

func (h *Handle) stop() {
	h.started = false
	delete(h.session.comm.self.watermarks.running, &h.mark)
}

func (h *Handle) reset() {
	if h.mark.gauge != nil {
		h.mark.high, _ = h.mark.gauge(&h.session.comm.self.Engine.Counters)
		return
	}
	h.sum = tally{}
	for labels := range h.seen {
		h.sum[labels] = 0
	}
}
