//go:build linux

package jobs

import (
	"context"
	"fmt"
	"slices"
	"strings"
	"testing"

	"github.com/troupe/troupe/comm"
	"github.com/troupe/troupe/integration/internal/crew"
)

// grow joins two jobs at a port.
func (p *puppet) grow(ctx context.Context, how, port string) (string, error) {
	c, grow := p.comm.Load(), (*comm.Comm).Grow
	if how == "grow-into" {
		grow = (*comm.Comm).GrowInto
	}
	grown, err := grow(c, ctx, port, 0)
	if err != nil {
		return "", err
	}
	p.comm.Store(grown)
	return fmt.Sprint(grown.Size()), c.Close(ctx)
}

// patient adds to the settings of a job in which nobody fails. Plugins that start together on a busy machine can be slow to link.
func patient(settings ...string) []string {
	return append(settings, endlessTimeout, "TROUPE_NETMOD_QUIC_IDLE_TIMEOUT=1h")
}

// worksOverEveryNetmod requires that the job work over TCP and both shipped plugins, and take in a newcomer at a port.
func (r ranks) worksOverEveryNetmod(newcomer *crew.Process) {
	r.t.Helper()
	size := len(r.processes)
	for _, netmod := range []string{"tcp", program(crew.TCPPlugin), program(crew.QUICPlugin), "auto"} {
		r.do("swap " + netmod).want("ok")
		r.do("sum 1000 ring").want(fmt.Sprint(size))
	}
	all := append(slices.Clip(r.job), newcomer)
	grown := ranks{r.t, all, all}
	grown.only(size).want("0 of 1")
	port := r.only(0).do("open").answer()
	r.do("grow " + port)
	grown.only(size).do("grow-into " + port)
	grown.want(fmt.Sprint(size + 1))
	grown.do("sum 1000 ring").want(fmt.Sprint(size + 1))
	grown.finish()
}

// Each host has a private network of its own. The router passes only what is
// sent to a public address, and not back to the host that it came from.
func TestBehindOneToOneNAT(t *testing.T) {
	t.Parallel()
	c := newFilteredCluster(t, 2)
	c.hub.run("echo 1 >/proc/sys/net/ipv4/ip_forward")
	c.hub.nft("add table ip nat",
		"add chain ip nat in { type nat hook prerouting priority -100; }",
		"add chain ip nat out { type nat hook postrouting priority 100; }",
		"add chain ip nat pass { type filter hook forward priority 0; policy drop; }",
		"add rule ip nat pass ct status dnat accept")
	for i, h := range c.hosts {
		c.hub.run(`ip link set "port$1" nomaster; ip address add "10.$1.0.1/24" dev "port$1"`, fmt.Sprint(i))
		c.hub.nft(fmt.Sprintf("add rule ip nat in iifname != port%[1]d ip daddr 203.0.113.1%[1]d dnat to 10.%[1]d.0.2", i),
			fmt.Sprintf("add rule ip nat out ip saddr 10.%[1]d.0.2 snat to 203.0.113.1%[1]d", i))
		h.run(`ip address flush dev eth0; ip address add "10.$1.0.2/24" dev eth0; ip route add default via "10.$1.0.1"`, fmt.Sprint(i))
	}
	public := func(host int) []string { return patient(fmt.Sprint("TROUPE_IP=203.0.113.1", host)) }
	job := c.startJob("203.0.113.10:7400", []int{0, 0, 1}, public)
	if got := job.only(2).do("listeners tcp").answer(); !strings.HasPrefix(got, "10.1.0.2:") {
		t.Errorf("rank 2 listens at %s", got)
	}
	job.worksOverEveryNetmod(start(t, c.hosts[1].command(public(1), program("rank")), nil))
}

func TestBehindAFirewallWithFewPorts(t *testing.T) {
	t.Parallel()
	const ports = "TROUPE_PORTS=7401-7420"
	c := newFilteredCluster(t, 2)
	for _, h := range c.hosts {
		h.nft("add rule ip wall in ct state established accept", "add rule ip wall in th dport 7400-7420 accept", "add rule ip wall in drop")
	}
	c.startJob(firstHost, []int{0, 0, 1}, everywhere(patient(ports)...)).worksOverEveryNetmod(start(t, c.hosts[1].command(patient(ports), program("rank")), nil))

	// The launcher takes a port too.
	wantJobs(t, c.hosts[0].command([]string{"TROUPE_PORTS=7401-7405"}, program("launcher")), 4)
	short := start(t, c.hosts[0].command([]string{"TROUPE_PORTS=7401-7404"}, program("launcher"), program("rank"), "sum"), nil)
	ranks{t: t, processes: []*crew.Process{short}}.refused("every port of TROUPE_PORTS (7401-7404) is in use")
}

// The interfaces differ in name and number, and one host has another link that leads nowhere.
func TestWithOnlyLinkLocalAddresses(t *testing.T) {
	t.Parallel()
	c := newCluster(t, 3)
	for i, h := range c.hosts {
		h.run(`ip link set eth0 down; ip address flush dev eth0; ip link set eth0 name "net$1" addrgenmode none
			ip address add "fe80::1$1/64" dev "net$1" nodad; ip link set "net$1" up`, fmt.Sprint(i))
	}
	c.hosts[1].run("ip link add name spare type veth peer name spare2; ip address add fe80::99/64 dev spare nodad; ip link set spare up; ip link set spare2 up")
	// The address has this host's zone, another's, or none.
	job := c.startJob("[fe80::10]:7400", []int{0, 0, 1, 2}, func(host int) []string {
		return patient(map[int][]string{1: {"TROUPE_ADDR=[fe80::10%net1]:7400"}, 2: {"TROUPE_ADDR=[fe80::10%net0]:7400"}}[host]...)
	})
	job.worksOverEveryNetmod(start(t, c.hosts[2].command(patient(), program("rank")), nil))
}
