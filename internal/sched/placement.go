package sched

// Placement says which ranks share a host. Hosts are numbered from 0 in the
// order of their lowest ranks. It never changes, so ranks may share one.
type Placement struct {
	host     []int // by rank
	position []int // by rank, its index in ranks
	ranks    []int // host after host
	starts   []int // by host, where its ranks begin; then their total
	leaders  []int // by host, its lowest rank
	largest  int   // the most ranks on one host
	smallest int   // the fewest
	lanes    []int // the first rank of every host, then the second, as far as every host has one
	blocked  bool
	regular  bool // all hosts but the last hold the most ranks
}

// NewPlacement takes each rank's host, under any labels.
func NewPlacement(hostOfRank []int) *Placement {
	size := len(hostOfRank)
	p := &Placement{host: make([]int, size), position: make([]int, size), starts: []int{0}, blocked: true}
	numbers := map[int]int{}
	var ranksOn [][]int
	for rank, label := range hostOfRank {
		host, known := numbers[label]
		if !known {
			host = len(ranksOn)
			numbers[label] = host
			ranksOn = append(ranksOn, nil)
			p.leaders = append(p.leaders, rank)
		}
		p.host[rank] = host
		ranksOn[host] = append(ranksOn[host], rank)
	}
	for _, ranks := range ranksOn {
		p.ranks = append(p.ranks, ranks...)
		p.starts = append(p.starts, len(p.ranks))
		p.largest = max(p.largest, len(ranks))
	}
	p.smallest, p.regular = p.largest, true
	for host, ranks := range ranksOn {
		p.smallest = min(p.smallest, len(ranks))
		p.regular = p.regular && (len(ranks) == p.largest || host == len(ranksOn)-1)
	}
	for lane := range p.smallest {
		for _, ranks := range ranksOn {
			p.lanes = append(p.lanes, ranks[lane])
		}
	}
	for position, rank := range p.ranks {
		p.position[rank] = position
		p.blocked = p.blocked && position == rank
	}
	return p
}

// Hosts returns the number of hosts.
func (p *Placement) Hosts() int { return len(p.leaders) }

// HostOf returns the number of a rank's host.
func (p *Placement) HostOf(rank int) int { return p.host[rank] }

// Position returns a rank's place when the ranks are listed host after host.
func (p *Placement) Position(rank int) int { return p.position[rank] }

// RanksOn returns a host's ranks in ascending order. The caller must not change them.
func (p *Placement) RanksOn(host int) []int {
	end := p.starts[host+1]
	return p.ranks[p.starts[host]:end:end]
}

// Uniform reports whether all hosts hold the same number of ranks.
func (p *Placement) Uniform() bool { return p.largest*p.Hosts() == len(p.ranks) }

// Blocked reports whether each host's ranks are consecutive.
func (p *Placement) Blocked() bool { return p.blocked }

// mixed reports whether some ranks share a host and some don't. Otherwise all links are alike.
func (p *Placement) mixed() bool { return p != nil && p.Hosts() > 1 && p.largest > 1 }

// indexOnHost returns a rank's place among the ranks of its host.
func (p *Placement) indexOnHost(rank int) int { return p.position[rank] - p.starts[p.host[rank]] }
