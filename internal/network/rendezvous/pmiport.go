package rendezvous

import (
	"context"
	"errors"
	"fmt"
	"net"
	"os"
	"strconv"

	"github.com/troupe/troupe/faults"
	"github.com/troupe/troupe/internal/network"
)

// MPICH's launchers can serve PMI at a port instead of an inherited socket. A process then
// learns its rank and size there, and may come again, to a store that still has its earlier keys.

// dialPMI connects to PMI_PORT. A launcher listens before it starts anyone, so once is enough.
func dialPMI(ctx context.Context, stack network.Stack, addr string) (net.Conn, error) {
	host, port, err := net.SplitHostPort(addr)
	if err != nil {
		return nil, fmt.Errorf("%w: PMI_PORT is %q, not HOST:PORT", faults.ErrArgument, addr)
	}
	// The launcher listens on every interface, and a host's own name need not resolve.
	if name, _ := os.Hostname(); host == name {
		host = loopback.String()
	}
	conn, err := stack.Dial(ctx, net.JoinHostPort(host, port))
	if err != nil {
		return nil, fmt.Errorf("%w: the launcher that set PMI_PORT can't be reached: %w", faults.ErrProcFailed, err)
	}
	return conn, nil
}

// introduce gives PMI_ID, and returns the process's place. Three lines follow the reply, each with one setting.
func (p *pmiClient) introduce(id int) (index, size int, err error) {
	if _, err := p.call("initack", "pmiid="+strconv.Itoa(id), "initack"); err != nil {
		return 0, 0, err
	}
	settings := environment{}
	p.outOfStep = true
	for range 3 {
		words, err := p.read("initack", "set")
		if err != nil {
			return 0, 0, err
		}
		for key, value := range words {
			settings["PMI's "+key] = value
		}
	}
	p.outOfStep = false
	if size, err = settings.number("PMI's size", 1, MaxSize); err != nil {
		return 0, 0, err
	}
	index, err = settings.number("PMI's rank", 0, size-1)
	return index, size, err
}

// skipEarlierStarts finds keys that no earlier start has used, since PMI forbids putting one twice.
// Every rank counts its own greetings, and so all find the same.
func (p *pmiSession) skipEarlierStarts() error {
	for ; ; p.earlier++ {
		_, err := p.client.get(p.key(greetingRound, p.index))
		if errors.Is(err, errPMIRefused) {
			return nil
		} else if err != nil {
			return err
		}
	}
}
