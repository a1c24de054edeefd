package main

import (
	"fmt"
	"os"
	"strconv"
	"strings"

	"github.com/spf13/cobra"

	"github.com/troupe/troupe/bench/sim"
	"github.com/troupe/troupe/faults"
	"github.com/troupe/troupe/internal/tuning"
)

// clusterFlags describe a simulated platform, by a file or link by link.
type clusterFlags struct {
	names                    []string // of all the flags
	file                     string
	cores                    int
	link, backbone, loopback linkFlags
}

type linkFlags struct{ prefix, bandwidth, latency string }

func (c *clusterFlags) addFlags(cmd *cobra.Command) {
	flags := cmd.Flags()
	flags.StringVar(&c.file, "platform", "", "read the hosts and their network from SimGrid XML in `FILE`")
	flags.IntVar(&c.cores, "cores", 1, "put `N` ranks on each simulated host")
	c.names = []string{"platform", "cores"}
	c.link, c.backbone, c.loopback = linkFlags{"", "1.25GBps", "10us"}, linkFlags{prefix: "backbone-"}, linkFlags{prefix: "loopback-"}
	whose := [...]string{"each host's link", "a backbone that all hosts share", "transfers within a host"}
	for i, l := range [...]*linkFlags{&c.link, &c.backbone, &c.loopback} {
		flags.StringVar(&l.bandwidth, l.prefix+"bandwidth", l.bandwidth, "`RATE` of "+whose[i]+", such as 10Gbps or 1.25GBps")
		flags.StringVar(&l.latency, l.prefix+"latency", l.latency, "latency of "+whose[i]+", a `TIME` such as 10us")
		c.names = append(c.names, l.prefix+"bandwidth", l.prefix+"latency")
	}
	for _, name := range c.names[1:] {
		cmd.MarkFlagsMutuallyExclusive("platform", name)
	}
}

func (l linkFlags) parse() (link sim.Link, err error) {
	// SimGrid reads a bare number as seconds or bytes a second, which nobody means on a command line.
	for _, flag := range [][2]string{{"bandwidth", l.bandwidth}, {"latency", l.latency}} {
		if number, err := strconv.ParseFloat(strings.TrimSpace(flag[1]), 64); err == nil && number != 0 {
			return link, fmt.Errorf("%w: --%s%s %s needs a unit, as in 10Gbps or 10us", faults.ErrArgument, l.prefix, flag[0], flag[1])
		}
	}
	if l.bandwidth != "" {
		if link.Bandwidth, err = sim.ParseBandwidth(l.bandwidth); err != nil {
			return link, fmt.Errorf("--%sbandwidth: %w", l.prefix, err)
		}
	}
	if l.latency != "" {
		if link.LatencySeconds, err = sim.ParseLatency(l.latency); err != nil {
			return link, fmt.Errorf("--%slatency: %w", l.prefix, err)
		}
	}
	return link, nil
}

// platform gives a cluster from flags as many hosts as the ranks need.
func (c *clusterFlags) platform(ranks int) (p sim.Platform, err error) {
	if c.file != "" {
		f, err := os.Open(c.file)
		if err != nil {
			return p, fmt.Errorf("%w: %w", faults.ErrArgument, err)
		}
		defer f.Close()
		if p, err = sim.ReadPlatform(f); err != nil {
			return p, fmt.Errorf("%s: %w", c.file, err)
		}
		return p, nil
	}
	if c.cores < 1 {
		return p, fmt.Errorf("%w: --cores is %d, but must be 1 or more", faults.ErrArgument, c.cores)
	}
	p.Hosts, p.Cores = (ranks-1)/c.cores+1, c.cores
	links := [...]*sim.Link{&p.Link, &p.Backbone, &p.Loopback}
	for i, flags := range [...]linkFlags{c.link, c.backbone, c.loopback} {
		if *links[i], err = flags.parse(); err != nil {
			return p, err
		}
	}
	return p, nil
}

func (c *clusterFlags) simulator(cmd *cobra.Command, ranks int, sets []string) (s *simulator, err error) {
	if ranks < 1 && (c.file == "" || cmd.Flags().Changed("ranks")) {
		return nil, fmt.Errorf("%w: give the number of ranks, 1 or more, with -n", faults.ErrArgument)
	}
	s = &simulator{file: c.file, ranks: ranks, stderr: cmd.ErrOrStderr()}
	if s.settings, _, err = loadSettings(sets); err != nil {
		return nil, err
	}
	if s.platform, err = c.platform(ranks); err != nil {
		return nil, err
	}
	if ranks == 0 {
		s.ranks = s.platform.MaxRanks()
	}
	s.hosts = s.platform.HostOf(s.ranks-1) + 1
	if s.settings.TuningFile != "" {
		if s.tuned, err = tuning.Load(s.settings.TuningFile); err != nil {
			return nil, err
		}
	}
	return s, s.tuned.Check(s.ranks, s.hosts)
}
