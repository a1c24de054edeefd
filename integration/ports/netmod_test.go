package ports

import (
	"context"
	"slices"
	"testing"

	"github.com/troupe/troupe/comm"
	"github.com/troupe/troupe/faults"
	"github.com/troupe/troupe/integration/internal/crew"
	"github.com/troupe/troupe/plugins/netmod/quic"
)

func (g group) uses(t *testing.T, netmod string) {
	t.Helper()
	for _, c := range g {
		if c.Netmod() != netmod {
			t.Errorf("rank %d uses %s, want %s", c.Rank(), c.Netmod(), netmod)
		}
	}
}

func TestAForcedNetmodHoldsForNewcomers(t *testing.T) {
	dir := t.TempDir()
	check(t, crew.Install(dir))
	for name, source := range map[string]comm.Option{"linked": comm.WithLinkedNetmod(quic.New()), "plugin": comm.WithVar("plugin_path", dir)} {
		t.Run(name, func(t *testing.T) {
			all := newJob(t, 1, 2, source)
			check(t, all.each(func(ctx context.Context, c *comm.Comm) error { return c.SwapNetmod(ctx, "quic") })...)
			port := openPort(t, all[0])
			for _, newcomers := range []group{newJob(t, 1, 1, source, comm.WithNetmod("quic")), newJob(t, 1, 2, source)} {
				want := slices.Concat(all, newcomers).ids()
				all = grow(t, port, all, newcomers)
				all.uses(t, "quic")
				check(t, all.each(func(ctx context.Context, c *comm.Comm) error {
					for to := range want {
						if err := comm.SendValue(ctx, c, ownID(c), to, 0); err != nil {
							return err
						}
					}
					for from := range want {
						if id, _, err := comm.RecvValue[comm.MemberID](ctx, c, from, 0); err != nil || id != want[from] {
							t.Errorf("rank %d got %v from rank %d: %v", c.Rank(), id, from, err)
						}
					}
					return nil
				})...)
			}
		})
	}
}

func TestANewcomerThatBeginsAsTheJobDidFollowsItsSwap(t *testing.T) {
	options := []comm.Option{comm.WithLinkedNetmod(quic.New()), comm.WithNetmod("tcp")}
	hosts := newJob(t, 1, 2, options...)
	check(t, hosts.each(func(ctx context.Context, c *comm.Comm) error { return c.SwapNetmod(ctx, "quic") })...)
	grow(t, openPort(t, hosts[0]), hosts, newJob(t, 1, 2, options...)).uses(t, "quic")
}

func TestAClientsNetmodLeavesTheServersOwnLinksAlone(t *testing.T) {
	hosts, guests := newJob(t, 1, 2), newJob(t, 1, 1, comm.WithNetmod("tcp"))
	inter := connect(t, openPort(t, hosts[0]), hosts, guests)
	check(t, inter.each(greetRemotes)...)
	inter[2:].uses(t, "tcp")
	hosts.uses(t, "inproc")
}

func TestAJoinFailsIfTheNetmodCannotHold(t *testing.T) {
	t.Setenv("PATH", "")
	hosts := newJob(t, 1, 2, comm.WithLinkedNetmod(quic.New()), comm.WithNetmod("quic"))
	port := openPort(t, hosts[0])
	_, errs := meet(t, port, hosts, (*comm.Comm).Grow, newJob(t, 1, 1, comm.WithNetmod("tcp")), (*comm.Comm).GrowInto)
	wantError(t, errs, faults.ErrMismatch, `netmod is "quic" in the job that accepts and "tcp"`)
	_, errs = meet(t, port, hosts, (*comm.Comm).Grow, newJob(t, 1, 1), (*comm.Comm).GrowInto)
	wantError(t, errs[:2], faults.ErrAborted, "netmod quic is forced", "not found")
	wantError(t, errs[2:], faults.ErrArgument, "netmod quic is forced", "not found")
	hosts.uses(t, "quic")
}
