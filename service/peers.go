package service

import (
	"context"
	"fmt"
	"net"
	"strconv"
	"strings"

	"github.com/troupe/troupe/faults"
)

// Peers lists the addresses at which replicas may be, as "host:port". One that reaches any member
// is enough to join. After an error the last list stays in use, so no outage here ends a group.
type Peers func(context.Context) ([]string, error)

// Static lists fixed addresses. Space around one is ignored, and so is one that is empty.
func Static(addresses ...string) Peers {
	var listed []string
	for _, address := range addresses {
		if strings.TrimSpace(address) == "" {
			continue
		}
		host, port, err := splitAddress(address)
		if err != nil {
			return func(context.Context) ([]string, error) { return nil, err }
		}
		listed = append(listed, net.JoinHostPort(host, port))
	}
	return func(context.Context) ([]string, error) { return listed, nil }
}

// DNS lists every address of a name, with one port, as for a headless Kubernetes service: "search.default.svc:7400".
func DNS(hostPort string) Peers {
	return func(ctx context.Context) (listed []string, err error) {
		host, port, err := splitAddress(hostPort)
		if err != nil {
			return nil, err
		}
		ips, err := net.DefaultResolver.LookupNetIP(ctx, "ip", host)
		for _, ip := range ips {
			listed = append(listed, net.JoinHostPort(ip.Unmap().String(), port))
		}
		return listed, err
	}
}

func splitAddress(address string) (host, port string, err error) {
	host, port, err = net.SplitHostPort(strings.TrimSpace(address))
	if number, _ := strconv.Atoi(port); err != nil || host == "" || number < 1 || number > 65535 {
		return "", "", fmt.Errorf("%w: the peer %.80q is not a host and a port, such as search:7400 or [2001:db8::7]:7400", faults.ErrArgument, address)
	}
	return host, port, nil
}
