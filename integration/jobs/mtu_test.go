//go:build linux

package jobs

import (
	"fmt"
	"testing"
)

// newRoutedPair returns two hosts with an MTU of 1500, and the two routers between them, which share the link "hop".
func newRoutedPair(t *testing.T) (pair cluster, routers []host) {
	pair, routers = cluster{t: t, hosts: []host{newHost(t), newHost(t)}}, []host{newHost(t), newHost(t)}
	if out, err := routers[0].command(nil, "nft", "add table ip probe").CombinedOutput(); err != nil {
		lacking(t, "needs nftables, for firewalls: %v: %s", err, out)
	}
	routers[0].run(`ip link add name hop type veth peer name hop netns "$1"`, fmt.Sprint(routers[1].pid))
	for i, router := range routers {
		router.run(`ip link add name lan type veth peer name eth0 netns "$3"; echo 1 >/proc/sys/net/ipv4/ip_forward
			ip address add "10.9.$1.254/24" dev lan; ip address add "10.8.0.1$1/24" dev hop; ip link set lan up; ip link set hop up
			ip route add "10.9.$2.0/24" via "10.8.0.1$2"`, fmt.Sprint(i), fmt.Sprint(1-i), fmt.Sprint(pair.hosts[i].pid))
		// Such networks clamp TCP's segments, as advmss does here. Nothing does that for UDP.
		pair.hosts[i].run(`ip address add "10.9.$1.1/24" dev eth0; ip link set eth0 up
			ip route add default via "10.9.$1.254" advmss 1200`, fmt.Sprint(i))
	}
	return pair, routers
}

func TestQUICCrossesAHopWithASmallMTU(t *testing.T) {
	t.Parallel()
	policies := []string{"drop", "accept"}
	if testing.Short() {
		policies = policies[:1]
	}
	for _, icmp := range policies {
		t.Run("ICMP "+icmp, func(t *testing.T) {
			t.Parallel()
			pair, routers := newRoutedPair(t)
			setMTU := func(bytes string) {
				for _, router := range routers {
					router.run(`ip link set hop mtu "$1"`, bytes)
				}
			}
			for _, router := range routers {
				router.nft("add table ip wall", "add chain ip wall out { type filter hook output priority 0; }", "add rule ip wall out ip protocol icmp "+icmp)
			}
			// The first job's path narrows under its link, and the second's is narrow from the start.
			// A link that broke and was restored would leave an event.
			log := newEventLog(t)
			for range 2 {
				job := pair.startOnePerHost(append(log.settings(), "TROUPE_NETMOD=quic", "TROUPE_NETMOD_QUIC_IDLE_TIMEOUT=1h", endlessTimeout)...)
				for range 2 {
					job.do(fmt.Sprint("sum ", 1<<20/8, " recursive-doubling")).want("2")
					setMTU("1280")
				}
				job.do("netmod").want("quic")
				job.finish()
			}
			log.wantNone()
		})
	}
}
