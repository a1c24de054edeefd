package topology

import (
	"strconv"
	"strings"
)

// Flat is a cluster of equal hosts around one switch, each with an up link and a down link.
type Flat struct {
	Hosts, Cores int
	Speed        float64
	// A backbone with no bandwidth only adds its latency.
	Link, Backbone, Loopback Link
}

// cluster is all that a <cluster> says about its hosts and links.
type cluster struct {
	Flat
	policy, backbonePolicy policy
	limiter                float64 // bytes a second through one host or switch, in all directions together
}

// NewFlat returns the topology of one flat cluster.
func NewFlat(f Flat) *Topology {
	t, hosts := new(Topology), &member{hosts: f.Hosts, cores: max(f.Cores, 1), speed: f.Speed}
	newZone(t.newStar(&cluster{Flat: f, policy: splitDuplex}, hosts)).add(hosts)
	t.addHosts(hosts)
	return t
}

// Flat describes the topology, if it is one that [NewFlat] can make.
func (t *Topology) Flat() (Flat, bool) {
	c := t.groups[0].zone.cluster
	if len(t.groups) > 1 || c == nil || c.policy != splitDuplex || c.backbonePolicy != shared || c.limiter > 0 {
		return Flat{}, false
	}
	return c.Flat, true
}

// newStar gives the hosts of a flat cluster their links.
func (t *Topology) newStar(c *cluster, hosts *member) *star {
	hosts.spoke = spoke{t.newCables(c.Hosts, c.Link, c.policy), t.newLimiters(c, c.Hosts), c.loopback()}
	switch {
	case c.Backbone.Bandwidth > 0:
		return &star{t.newLinks(1, c.Backbone, c.backbonePolicy)}
	case c.Backbone.LatencySeconds > 0:
		return &star{link{Link: Link{MostBandwidth, c.Backbone.LatencySeconds}, fatPipe: true}}
	}
	return new(star)
}

func (t *Topology) newLimiters(c *cluster, count int) link {
	return t.newLinks(count, Link{Bandwidth: c.limiter}, shared)
}

func (c *cluster) loopback() link { return link{Link: c.Loopback, fatPipe: true} }

// parseParameters reads lists of numbers above 0, with semicolons between the lists and commas within them.
func parseParameters(text string) (lists [][]int, ok bool) {
	if len(text) > 1000 {
		return nil, false
	}
	for list := range strings.SplitSeq(text, ";") {
		var numbers []int
		for item := range strings.SplitSeq(list, ",") {
			number, err := strconv.Atoi(strings.TrimSpace(item))
			if err != nil || number < 1 || number > MostHosts {
				return nil, false
			}
			numbers = append(numbers, number)
		}
		lists = append(lists, numbers)
	}
	return lists, true
}

// product multiplies counts, and stops just past mostLinksInRow.
func product(counts ...int) int {
	result := 1
	for _, count := range counts {
		if count > mostLinksInRow/result {
			return mostLinksInRow + 1
		}
		result *= count
	}
	return result
}

// checkSize holds what a cluster's parameters make against its radical.
func (c *cluster) checkSize(hosts, longestRow int) error {
	switch {
	case hosts > MostHosts || longestRow > mostLinksInRow:
		return badArgument("they make more hosts or links than the simulator takes")
	case hosts != c.Hosts:
		return badArgument("they make %d hosts, but the radical has %d", hosts, c.Hosts)
	}
	return nil
}
