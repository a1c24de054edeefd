package sim

import "math"

// cohort is the flows that move at one speed. A single count of bytes served
// stands for the progress of all.
type cohort struct {
	rate   float64 // what the hosts' links allow each
	speed  float64 // what the backbone leaves of that
	served float64
	latest float64  // no member ends after this
	heap   []member // the first to end is first
}

type member struct {
	end    float64 // the value of served at which it ends
	serial uint64
	flow   *flow
}

func (m *member) before(other *member) bool {
	return m.end < other.end || m.end == other.end && m.serial < other.serial
}

func (c *cohort) timeToNext() float64 {
	if len(c.heap) == 0 {
		return math.Inf(1)
	}
	return (c.heap[0].end - c.served) / c.speed
}

func (c *cohort) add(f *flow) {
	if len(c.heap) == 0 {
		c.served, c.latest = 0, 0
	}
	f.cohort, c.latest = c, max(c.latest, c.served+f.bytes)
	c.heap = append(c.heap, member{})
	c.settle(len(c.heap)-1, member{c.served + f.bytes, f.serial, f})
}

func (c *cohort) remove(f *flow) {
	f.bytes, f.cohort = c.heap[f.index].end-c.served, nil
	last := len(c.heap) - 1
	moved := c.heap[last]
	c.heap = c.heap[:last]
	if f.index < last {
		c.settle(f.index, moved)
	}
}

// settle puts a member in the heap, starting from a vacant index.
func (c *cohort) settle(vacant int, m member) {
	heap := c.heap
	fillFrom := func(i int) {
		heap[vacant] = heap[i]
		heap[vacant].flow.index = vacant
		vacant = i
	}
	for vacant > 0 && m.before(&heap[(vacant-1)/2]) {
		fillFrom((vacant - 1) / 2)
	}
	for child := 2*vacant + 1; child < len(heap); child = 2*vacant + 1 {
		if child+1 < len(heap) && heap[child+1].before(&heap[child]) {
			child++
		}
		if !heap[child].before(&m) {
			break
		}
		fillFrom(child)
	}
	heap[vacant], m.flow.index = m, vacant
}
