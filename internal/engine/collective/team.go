package collective

import (
	"encoding/binary"
	"hash/fnv"
	"runtime"

	"github.com/troupe/troupe/internal/board"
	"github.com/troupe/troupe/internal/engine/p2p/message"
	"github.com/troupe/troupe/internal/network/membership"
	"github.com/troupe/troupe/internal/network/transport"
	"github.com/troupe/troupe/internal/network/wire"
	"github.com/troupe/troupe/internal/sched"
)

const (
	// boardContext carries the frames about boards, which outlive communicators.
	boardContext = 2
	// boardSpins is how often a blocking call with a CPU of its own looks for a post before it polls its mailbox too.
	boardSpins = 64
)

// team is the members of a communicator on this rank's host, among which plans post and read.
type team struct {
	site   *site
	poster *board.Poster
	peers  []*board.Peer // by place in the team; nil for this rank
	posts  bool          // the routes to the members allow shared memory
	spins  int
}

// site is a rank's use of one of its two boards, and of the other ranks' of that sort:
// those on the heap, for teams within the process, or those in shared memory.
type site struct {
	rank     *Rank
	sharing  sched.Sharing
	poster   *board.Poster
	contacts map[uint64]*contact // by the peer's id
}

// contact is another rank at a site.
type contact struct {
	*board.Peer
	member *membership.Member
	teams  int // that have it
}

// boardID names a member on boards. Two differ but for a chance in 2⁶³.
func boardID(member *membership.Member) uint64 {
	hash := fnv.New64a()
	hash.Write([]byte(member.ID.Job))
	return (hash.Sum64()+uint64(member.ID.Rank))<<1 | 1
}

// makeTeam gives the communicator its team. That waits for no other rank.
func (c *Context) makeTeam() {
	r, ranks := c.self, c.Placement.RanksOn(c.Placement.HostOf(c.messages.Rank))
	s := r.site(c.sharing)
	t := &team{site: s, poster: s.poster, peers: make([]*board.Peer, len(ranks))}
	for place, rank := range ranks {
		if rank != c.messages.Rank {
			t.peers[place] = s.join(c.scope.Members[rank])
		}
	}
	if r.Endpoint.Polling() != transport.PollCrowded && r.Endpoint.Self.Process.Ranks <= runtime.GOMAXPROCS(0) {
		t.spins = boardSpins
	}
	c.team = t
	c.reviewRoutes()
}

// reviewRoutes has posts go by message while a netmod other than shared memory joins the members.
func (c *Context) reviewRoutes() {
	if c.team == nil {
		return
	}
	c.team.posts = true
	for _, rank := range c.Placement.RanksOn(c.Placement.HostOf(c.messages.Rank)) {
		c.team.posts = c.team.posts && c.self.Endpoint.SharesMemory(c.scope.Members[rank])
	}
}

// leaveTeam is for a communicator that has no collective left.
func (c *Context) leaveTeam() {
	if c.team == nil {
		return
	}
	s := c.team.site
	for _, peer := range c.team.peers {
		if peer != nil {
			s.contacts[peer.ID].teams--
			s.forgetIfEnded(s.contacts[peer.ID])
		}
	}
	c.team = nil
}

func (r *Rank) site(sharing sched.Sharing) *site {
	if s := r.sites[sharing]; s != nil {
		return s
	}
	s := &site{rank: r, sharing: sharing, contacts: map[uint64]*contact{}}
	s.poster = board.NewPoster(boardID(r.Endpoint.Self), s)
	s.poster.Sharer = r.Endpoint.NewSharer()
	s.open(r.Endpoint.Self, s.poster.Own)
	r.sites[sharing], r.Endpoint.Watcher = s, &r.waiters
	return s
}

// open gives a member's board to use, now or once it is mapped. It never does if that fails.
func (s *site) open(member *membership.Member, use func(*board.Board)) {
	boards, endpoint := s.rank.process.boards, s.rank.Endpoint
	if s.sharing == sched.SharesAddresses {
		use(boards.local(member))
		return
	}
	b, _ := boards.open(member, func(b *board.Board) {
		if b != nil {
			endpoint.Post(func() { use(b) })
		}
	})
	if b != nil {
		use(b)
	}
}

// join returns a member as a peer, for one more team.
func (s *site) join(member *membership.Member) *board.Peer {
	id := boardID(member)
	if known := s.contacts[id]; known != nil {
		known.teams++
		return known.Peer
	}
	if member.ID.Job != s.rank.Endpoint.Self.ID.Job { // only other jobs' members come without end
		for _, old := range s.contacts {
			s.forgetIfEnded(old)
		}
	}
	fresh := &contact{Peer: s.poster.Peer(id), member: member, teams: 1}
	s.contacts[id] = fresh
	s.open(member, func(theirs *board.Board) {
		if s.contacts[id] == fresh {
			fresh.Attach(theirs)
		}
	})
	return fresh.Peer
}

func (s *site) forgetIfEnded(old *contact) {
	if old.teams > 0 || old.member.Fate() == membership.Alive {
		return
	}
	s.poster.Evict(old.Peer)
	old.Detach()
	delete(s.contacts, old.ID)
	if s.sharing == sched.SharesMemory {
		s.rank.process.boards.release(old.member)
	}
}

func (s *site) tell(peer *board.Peer, kind wire.Kind, payload []byte) {
	r := s.rank
	header := wire.Header{Kind: kind, Context: boardContext, Element: uint32(s.sharing)}
	r.Engine.Tell(&r.Endpoint.Peer(s.contacts[peer.ID].member).Peer, header, payload)
}

// Wake implements board.Messenger.
func (s *site) Wake(peer *board.Peer) { s.tell(peer, wire.Kick, nil) }

// Recall implements board.Messenger.
func (s *site) Recall(peer *board.Peer, recall board.Recall) {
	if s.contacts[peer.ID].member.Fate() != membership.Alive {
		s.poster.Evict(peer)
		return
	}
	payload, _ := binary.Append(nil, binary.NativeEndian, recall) // it holds only numbers
	s.tell(peer, wire.Recall, payload)
}

// boardHost is a Rank as the message engine sees it in the context of boards.
type boardHost Rank

func (*boardHost) Expects(*wire.Header, *wire.Signature) bool { return false }

// Handle treats a recalled post like a message that has just come: if that would be dropped, the post is acknowledged.
// A Kick needs nothing but the poll that has found it.
func (h *boardHost) Handle(from *message.Peer, f *wire.Frame) {
	if f.Kind != wire.Recall {
		return
	}
	r, member, sharing := (*Rank)(h), from.Link.(*transport.Peer).Member, sched.Sharing(f.Element)
	var recall board.Recall
	_, err := binary.Decode(f.Payload, binary.NativeEndian, &recall)
	if err != nil || sharing != sched.SharesMemory && sharing != sched.SharesAddresses || recall.Channel >= wire.Channels {
		r.Endpoint.Peer(member).Violated(wire.ErrBadFrame)
		return
	}
	s := r.site(sharing)
	peer := s.join(member) // within a process, the poster needn't wait for this rank to do so
	s.contacts[peer.ID].teams--
	post, unread := peer.Recalled(&recall)
	if unread && !r.wants(&recall.Call, post) {
		post.Acknowledge()
	}
}

// wants reports whether this rank may yet read a post.
func (r *Rank) wants(call *board.Call, post board.Post) bool {
	c := r.contexts[call.Context]
	if c == nil || c.scope.Revoked {
		return false
	}
	signature := post.Signature()
	id := callID{tag: call.Tag, use: signature.Use, channel: call.Channel}
	if post.Withdrawn() {
		return c.find(id) != nil // it may have found the post before
	}
	return c.expects(id, int(call.Source), &signature)
}

// withdrawPosts hides what is still unread of a key's uses, since the members may now forget the key and count from 0.
func (c *Context) withdrawPosts(key int64) {
	if c.team == nil {
		return
	}
	c.team.poster.Withdraw(func(call *board.Call, signature *wire.Signature) bool {
		id := callID{tag: call.Tag, use: signature.Use, channel: call.Channel}
		return call.Context == c.messages.ID && id.channel == wire.Keyed && id.key() == key
	})
}
