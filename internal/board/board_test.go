package board

import (
	"bytes"
	"math/rand/v2"
	"runtime"
	"sync"
	"testing"

	"github.com/troupe/troupe/internal/network/transport/ring"
	"github.com/troupe/troupe/internal/network/wire"
)

// frames records what a rank would have sent.
type frames struct {
	woken   []uint64
	recalls []Recall
}

func (f *frames) Wake(peer *Peer)               { f.woken = append(f.woken, peer.ID) }
func (f *frames) Recall(_ *Peer, recall Recall) { f.recalls = append(f.recalls, recall) }

const posterID = 100

// rig is one poster, with readers as it sees them and the poster as each of those does.
type rig struct {
	*Poster
	frames
	readers []*Peer
	views   []*Peer
	answers []frames // by reader
}

func newRig(b *Board, readers int) *rig {
	r := &rig{answers: make([]frames, readers)}
	r.Poster = NewPoster(posterID, &r.frames)
	r.Own(b)
	for i := range readers {
		view := NewPoster(uint64(i+1), &r.answers[i]).Peer(posterID)
		view.Attach(b)
		r.readers, r.views = append(r.readers, r.Peer(uint64(i+1))), append(r.views, view)
	}
	return r
}

func mapped(readers int) *Board {
	shape := Shape{Readers: readers, PostBytes: 64 << 10}
	return Mapped(ring.Allocate(shape.Bytes()), shape)
}

func eachBoard(t *testing.T, test func(t *testing.T, b *Board)) {
	t.Run("mapped", func(t *testing.T) { test(t, mapped(4)) })
	t.Run("on the heap", func(t *testing.T) { test(t, OnHeap(2<<10)) })
}

func call(tag int) *Call { return &Call{Context: 7, Tag: int64(tag), Channel: wire.Ordered} }

func (r *rig) post(tag int, data []byte) bool {
	at := call(tag).Origin().At(0, 0)
	if !r.Reaches(r.readers) {
		return false
	}
	room, ok := r.Reserve(at, len(data))
	if ok {
		copy(room, data)
		r.Publish(at, call(tag), &wire.Signature{Count: int64(len(data))}, Hashes{uint64(len(data))<<1 | 1, uint64(len(data))<<1 | 1}, r.readers)
	}
	return ok
}

func (r *rig) read(t *testing.T, reader, tag int, want []byte) {
	t.Helper()
	post, found := r.views[reader].Find(call(tag).Origin().At(0, 0))
	if !found || !bytes.Equal(post.Data(), want) || post.Signature().Count != int64(len(want)) || !post.Acknowledge() {
		t.Fatalf("reader %d doesn't get the %d bytes of call %d; found is %v", reader, len(want), tag, found)
	}
}

func pattern(tag, length int) []byte { return bytes.Repeat([]byte{byte(tag)}, length) }

func TestPostsStayWholeUntilEveryReaderIsDone(t *testing.T) {
	eachBoard(t, func(t *testing.T, b *Board) {
		r, random := newRig(b, 3), rand.New(rand.NewPCG(1, 2))
		type unread struct{ tag, length int }
		var pending [3][]unread
		refused := 0
		for tag := range 20_000 {
			length := [...]int{0, inlineBytes, inlineBytes + 1, random.IntN(r.MostBytes() / 8), r.MostBytes()}[random.IntN(5)]
			idle := len(pending[0])+len(pending[1])+len(pending[2]) == 0
			switch posted := r.post(tag, pattern(tag, length)); {
			case posted:
				for i := range pending {
					pending[i] = append(pending[i], unread{tag, length})
				}
			case idle:
				t.Fatalf("call %d finds no room for %d bytes on a board that has been read", tag, length)
			default:
				refused++
			}
			for i := range pending {
				for len(pending[i]) > 0 && random.IntN(2) == 0 {
					at := random.IntN(len(pending[i])) // in any order
					r.read(t, i, pending[i][at].tag, pattern(pending[i][at].tag, pending[i][at].length))
					pending[i] = append(pending[i][:at], pending[i][at+1:]...)
				}
			}
		}
		if refused == 0 {
			t.Error("the board never ran out of room")
		}
	})
}

func TestANameThatRecursFindsOnlyTheNewPost(t *testing.T) {
	eachBoard(t, func(t *testing.T, b *Board) {
		r := newRig(b, 2)
		all := r.readers
		for use := range 2*ticketMask + 2 {
			// The second reader takes part only where its last ticket comes round again.
			r.readers = all[:1]
			if use%ticketMask == 0 {
				r.readers = all
			}
			r.post(5, pattern(use, 8))
			for reader := range r.readers {
				r.read(t, reader, 5, pattern(use, 8))
				if _, found := r.views[reader].Find(call(5).Origin().At(0, 0)); found {
					t.Fatalf("reader %d finds use %d again", reader, use)
				}
			}
		}
	})
}

func TestAReaderWithoutARowIsNotReached(t *testing.T) {
	b := mapped(1)
	r := newRig(b, 2)
	if !r.Reaches(r.readers[:1]) || r.Reaches(r.readers) {
		t.Fatal("the one row must reach the first reader, and only that")
	}
	r.Evict(r.readers[0])
	r.views[1].Attach(b)
	if r.Reaches(r.readers[:1]) || !r.Reaches(r.readers[1:]) {
		t.Error("the row of a reader that has ended must pass to the next")
	}
}

func TestAnEvictedReaderHoldsNothingUpAndKnowsIt(t *testing.T) {
	r := newRig(mapped(2), 2)
	r.post(0, pattern(1, 100))
	r.read(t, 0, 0, pattern(1, 100))
	frozen, _ := r.views[1].Find(call(0).Origin().At(0, 0))
	if r.post(lanes, nil) {
		t.Fatal("a slot was reused under its reader")
	}
	r.Evict(r.readers[1])
	r.readers = r.readers[:1]
	if !r.post(lanes, pattern(2, 100)) {
		t.Fatal("an evicted reader still holds its slot")
	}
	if frozen.Acknowledge() {
		t.Error("the reader doesn't notice that what it has read may have been overwritten")
	}
}

func TestARecallFreesAnAbandonedPost(t *testing.T) {
	eachBoard(t, func(t *testing.T, b *Board) {
		r, next := newRig(b, 2), call(lanes).Origin().At(0, 0)
		r.post(0, nil)
		r.read(t, 0, 0, nil)
		if r.post(lanes, nil) || !r.Clearing(r.Obstacles(next)) {
			t.Fatal("the slot must be busy, and worth waiting for")
		}
		for range recallEvery {
			r.GiveUp(r.Obstacles(next))
		}
		if len(r.recalls) != 1 || r.recalls[0].Call != *call(0) || r.Clearing(r.Obstacles(next)) {
			t.Fatalf("got the recalls %v, want one, and no more waiting", r.recalls)
		}
		if _, unread := r.views[0].Recalled(&r.recalls[0]); unread {
			t.Error("a post that was read counts as unread")
		}
		post, unread := r.views[1].Recalled(&r.recalls[0])
		if !unread || !post.Acknowledge() || !r.post(lanes, nil) {
			t.Fatal("the recall hasn't freed the slot")
		}
		if _, unread := r.views[1].Recalled(&r.recalls[0]); unread {
			t.Error("a late recall is taken to be about the slot's next post")
		}
	})
}

func TestOnlySleepersAreWoken(t *testing.T) {
	eachBoard(t, func(t *testing.T, b *Board) {
		r := newRig(b, 3)
		r.views[1].Sleep()
		r.views[1].Sleep()
		r.post(0, nil)
		r.post(1, nil)
		if len(r.woken) != 1 || r.woken[0] != r.readers[1].ID || b.header.sleepers.Load() != 0 {
			t.Errorf("the posts woke %v, want the sleeper once", r.woken)
		}
		r.read(t, 0, 0, nil)
		r.Sleep()
		r.read(t, 1, 0, nil)
		r.read(t, 2, 0, nil)
		if got := [3]int{len(r.answers[0].woken), len(r.answers[1].woken), len(r.answers[2].woken)}; got != [3]int{0, 1, 0} {
			t.Errorf("the readers woke the poster %v times, want once by the first after it slept", got)
		}
	})
}

// The race detector is part of this test: the lender writes its buffer as soon as it has it back.
func TestALoanIsNeverReadAfterItHasEnded(t *testing.T) {
	r, buffer := newRig(OnHeap(2<<10), 1), make([]byte, 256)
	r.Reaches(r.readers)
	for tag := range 2000 {
		at := call(tag).Origin().At(0, 0)
		copy(buffer, pattern(tag, len(buffer)))
		if _, ok := r.Reserve(at, 0); !ok {
			t.Fatalf("call %d finds no slot", tag)
		}
		r.Lend(at, buffer, nil)
		r.Publish(at, call(tag), new(wire.Signature), Hashes{1, 1}, r.readers)
		post, _ := r.views[0].Find(at)
		var reading sync.WaitGroup
		reading.Go(func() {
			for loan := post.Pin(); loan != nil; loan = post.Pin() {
				if !bytes.Equal(loan.Data, pattern(tag, len(buffer))) {
					t.Errorf("call %d reads a buffer that has gone back", tag)
				}
				loan.Unpin()
				runtime.Gosched()
			}
			post.Acknowledge()
		})
		runtime.Gosched()
		r.EndLoans(r.Loans(call(tag)))
		clear(buffer)
		reading.Wait()
	}
}

func TestReadersKeepUpWithAPosterOnOtherGoroutines(t *testing.T) {
	eachBoard(t, func(t *testing.T, b *Board) {
		const calls = 5000
		r := newRig(b, 2)
		var all sync.WaitGroup
		for _, view := range r.views {
			all.Go(func() {
				for tag := range calls {
					post, found := view.Find(call(tag).Origin().At(0, 0))
					for ; !found; post, found = view.Find(call(tag).Origin().At(0, 0)) {
						runtime.Gosched()
					}
					if !bytes.Equal(post.Data(), pattern(tag, tag%1500)) {
						t.Errorf("call %d has other data", tag)
					}
					post.Acknowledge()
				}
			})
		}
		for tag := range calls {
			for !r.post(tag, pattern(tag, tag%1500)) {
				runtime.Gosched()
			}
		}
		all.Wait()
	})
}
