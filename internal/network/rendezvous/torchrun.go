package rendezvous

import (
	"net"
	"strconv"
	"strings"

	"github.com/troupe/troupe/plugins/netmod"
)

// MASTER_PORT belongs to torchrun's store, or to the program's own use of PyTorch, and the ports next
// to it to other jobs' stores. So rank 0 takes the first free one of a few ports that follow from it,
// and the others try them all. A key that depends on the job keeps them out of another's rendezvous.
const torchrunPorts = 4

// quietPorts lie below those that torchrun, Kubernetes and the kernel hand out.
var quietPorts = netmod.Ports{First: 20000, Last: 28999}

// meetBesideTorchrun finds the rendezvous from torchrun's variables, if they name a host.
func (s *seat) meetBesideTorchrun(env environment, ports netmod.Ports) error {
	if !env.has("MASTER_ADDR") || !env.has("MASTER_PORT") {
		return nil
	}
	master, err := env.number("MASTER_PORT", 0, 65535)
	if err != nil {
		return err
	}
	if ports == (netmod.Ports{}) {
		ports = quietPorts
	}
	count := int(ports.Last-ports.First) + 1
	for i := range min(torchrunPorts, count) {
		s.ports = append(s.ports, strconv.Itoa(int(ports.First)+(master*torchrunPorts+i)%count))
	}
	host := strings.Trim(env["MASTER_ADDR"], "[]")
	if env["LOCAL_WORLD_SIZE"] == env["WORLD_SIZE"] {
		host = loopback.String() // torchrun names the host even then, which would need a secret
	}
	s.addr, s.addrName = net.JoinHostPort(host, s.ports[0]), "MASTER_ADDR"
	s.scope = env["MASTER_PORT"] + " " + env["TORCHELASTIC_RUN_ID"]
	return nil
}
