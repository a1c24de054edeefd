package worldtest

import (
	"strconv"

	"github.com/troupe/troupe/comm"
	"github.com/troupe/troupe/internal/engine/core"
	"github.com/troupe/troupe/internal/network/membership"
)

// OnHosts has a world take each rank to be on the host with the given number.
func OnHosts(hostOf []int) comm.Option {
	return core.NewOption[comm.Option](func(config *core.Config) { config.Platform = placed{hostOf: hostOf} })
}

type placed struct {
	core.System
	hostOf []int
}

func (p placed) HostOf(member *membership.Member) string {
	return strconv.Itoa(p.hostOf[member.ID.Rank])
}
