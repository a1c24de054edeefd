package sim

import "math"

// flowHeap orders flows by the value of some counter at which each is due. A flow is in one at a time.
type flowHeap struct {
	entries []entry // the first to be due is first
	latest  float64 // none is due after this
}

type entry struct {
	due    float64
	serial uint64
	flow   *flow
}

func (e *entry) before(other *entry) bool {
	return e.due < other.due || e.due == other.due && e.serial < other.serial
}

func (h *flowHeap) nextDue() float64 {
	if len(h.entries) == 0 {
		return math.Inf(1)
	}
	return h.entries[0].due
}

func (h *flowHeap) add(f *flow, due float64) {
	if len(h.entries) == 0 || due > h.latest {
		h.latest = due
	}
	h.entries = append(h.entries, entry{})
	h.settle(len(h.entries)-1, entry{due, f.serial, f})
}

// remove returns when the flow was due.
func (h *flowHeap) remove(f *flow) float64 {
	due, last := h.entries[f.index].due, len(h.entries)-1
	moved := h.entries[last]
	h.entries = h.entries[:last]
	if f.index < last {
		h.settle(f.index, moved)
	}
	return due
}

// takeDue moves to a list the flows that are due by some value.
func (h *flowHeap) takeDue(by float64, list []*flow) []*flow {
	if h.latest <= by { // a whole round often ends at once, and needs no sorting
		for _, e := range h.entries {
			list = append(list, e.flow)
		}
		h.entries = h.entries[:0]
	}
	for h.nextDue() <= by {
		f := h.entries[0].flow
		h.remove(f)
		list = append(list, f)
	}
	return list
}

// settle puts an entry in the heap, starting from a vacant index.
func (h *flowHeap) settle(vacant int, e entry) {
	heap := h.entries
	fillFrom := func(i int) {
		heap[vacant] = heap[i]
		heap[vacant].flow.index = vacant
		vacant = i
	}
	for vacant > 0 && e.before(&heap[(vacant-1)/2]) {
		fillFrom((vacant - 1) / 2)
	}
	for child := 2*vacant + 1; child < len(heap); child = 2*vacant + 1 {
		if child+1 < len(heap) && heap[child+1].before(&heap[child]) {
			child++
		}
		if !heap[child].before(&e) {
			break
		}
		fillFrom(child)
	}
	heap[vacant], e.flow.index = e, vacant
}
