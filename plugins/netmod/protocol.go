package netmod

import (
	"net/netip"

	"github.com/troupe/troupe/plugins/internal/handoff"
)

// What a host asks of a netmod plugin. No payload travels this way.
const (
	methodListen   = "Listen"
	methodAccept   = "Accept"
	methodUnlisten = "Unlisten"
	methodDial     = "Dial"
)

type wireConfig struct {
	IP       netip.Addr
	Ports    Ports
	Key      []byte
	Settings map[string]string
}

type listenRequest struct {
	Listener uint64
	Config   wireConfig
}

type acceptRequest struct {
	Listener uint64
	Ticket   handoff.Ticket
}

type dialRequest struct {
	Config  wireConfig
	Address string
	Ticket  handoff.Ticket
}

// address is a listener's net.Addr, as the plugin reported it.
type address struct{ Net, Text string }

func (a address) Network() string { return a.Net }
func (a address) String() string  { return a.Text }
