package cluster

import (
	"cmp"
	"context"
	"crypto/rand"
	"encoding/hex"
	"errors"
	"fmt"
	"log/slog"
	"net/netip"
	"slices"
	"strconv"

	"github.com/troupe/troupe/comm"
	"github.com/troupe/troupe/faults"
	"github.com/troupe/troupe/internal/engine/core"
	"github.com/troupe/troupe/internal/network/auth"
	"github.com/troupe/troupe/internal/vars"
)

// graceRounds lets a member that leaves on purpose say so itself, before the others suspect it.
const graceRounds = 2

// member is one call of Join, and then its rank.
type member struct {
	*board
	ticket   string
	size     int
	ip       netip.Addr
	settings vars.Settings
	tls      *auth.TLS
	opts     []comm.Option
	environ  []string
}

func (w *World) newMember(ctx context.Context, g gossip, opts []comm.Option) (*member, error) {
	config := core.NewConfig(opts)
	settings, err := vars.Load(config.Environ, config.Vars)
	if err = errors.Join(w.check(), err); err != nil {
		return nil, err
	}
	m := &member{ticket: rand.Text(), size: w.Size, ip: settings.IP, settings: settings, opts: opts, environ: config.Environ}
	if m.tls, err = auth.NewTLS(settings.Encrypt == "on", settings.TLSDir, cmp.Or(config.Logger, slog.New(slog.DiscardHandler))); err != nil {
		return nil, err
	}
	if !m.ip.IsValid() {
		if m.ip, err = g.ip(ctx); err != nil {
			return nil, err
		}
	}
	secrets, err := m.readSecrets()
	m.board = newBoard(g, w.Name, secrets)
	return m, err
}

// readSecrets returns those that the member was given, or on loopback the user's cookie.
func (m *member) readSecrets() (auth.Secrets, error) {
	secrets, err := auth.ReadSecrets(m.environ)
	if err != nil || len(secrets.Current) > 0 {
		return secrets, err
	}
	if !m.ip.IsLoopback() {
		return secrets, fmt.Errorf("%w: %v is not on loopback, so TROUPE_SECRET must be set, to the same random text on every member", faults.ErrArgument, m.ip)
	}
	secrets.Current, err = auth.Cookie(m.environ)
	return secrets, err
}

// start makes the rank as if launched with these variables, whatever launched the process.
func (m *member) start(ctx context.Context, rank, size int, address string, secrets auth.Secrets) (*comm.Comm, error) {
	environ := slices.Concat(m.environ, []string{
		"TROUPE_LAUNCHER_ADDR=", "TROUPE_RANK=" + strconv.Itoa(rank), "TROUPE_SIZE=" + strconv.Itoa(size),
		"TROUPE_ADDR=" + address,
		auth.EnvSecret + "=" + hex.EncodeToString(secrets.Current), auth.EnvPreviousSecret + "=" + hex.EncodeToString(secrets.Previous),
		"TROUPE_IP=" + m.ip.String(), // founders that share a host must still be in reach of newcomers
	})
	return comm.Join(ctx, append(slices.Clip(m.opts), core.NewOption[comm.Option](func(config *core.Config) { config.Environ = environ }))...)
}

func (w *World) join(ctx context.Context, g gossip, opts []comm.Option) (*comm.Comm, error) {
	m, err := w.newMember(ctx, g, opts)
	if err != nil {
		return nil, err
	}
	release, claimed := m.claim(m.noticeKey())
	for round := 0; !claimed && round < graceRounds && m.pause(ctx.Done()); round++ {
		release, claimed = m.claim(m.noticeKey()) // a rank that has just ended is about to release it
	}
	if !claimed {
		return nil, fmt.Errorf("%w: this member has already joined it", faults.ErrArgument)
	}
	leave := func() {
		m.withdraw(m.noticeKey())
		release()
	}
	waiting := newWaiter(m)
	got, err := waiting.awaitRank(ctx)
	if err != nil {
		leave()
		return nil, err
	}
	c, own, founders := got.comm, waiting.notice, map[comm.MemberID]*fellow{}
	own.Rank, own.Door = c.ID(c.Rank()), ""
	if got.isFounder() {
		own.Founding = got.welcome.Group
		for rank, e := range got.welcome.Members { // one may leave before gossip has told of its rank
			founders[c.ID(rank)] = &fellow{member: e.Detail.Member}
		}
	}
	w.member.Store(m)
	go func() {
		defer leave()
		m.follow((*core.Comm)(c), own, founders)
	}()
	if got.isFounder() {
		return c, nil
	}
	survivors, err := dropFailed(ctx, c)
	if err != nil {
		return nil, err
	}
	return m.refill(ctx, survivors, got.welcome.Members[0].Detail.Partial)
}

// fellow is a rank of the world, and how many rounds it has been missing from the topology.
type fellow struct {
	member string
	absent int
}

// follow keeps the rank's notice up until the rank ends, and suspects those who drop out of the topology.
// That is only a hint, since the store behind the topology can fail while the members are well.
func (m *member) follow(c *core.Comm, own notice, fellows map[comm.MemberID]*fellow) {
	for again := true; again; again = m.pause(c.Ended()) {
		post(m.board, m.noticeKey(), own)
		v, err := m.look()
		if errors.Is(err, errShutDown) {
			c.Kill(context.Background(), errors.New("its member has left the cluster"))
		}
		if err != nil {
			continue
		}
		for _, n := range v.ranks {
			fellows[n.Rank] = &fellow{member: n.Member}
		}
		for id, f := range fellows {
			if slices.Contains(v.members, f.member) {
				f.absent = 0
			} else if f.absent++; f.absent > graceRounds {
				c.Suspect(id.Job, id.Rank)
				delete(fellows, id)
			}
		}
	}
}
