package rendezvous

import (
	"crypto/rand"
	"fmt"
	"log/slog"
	"net/netip"
	"strings"

	"github.com/troupe/troupe/faults"
)

const (
	portScheme       = "troupe-port-"
	portVersion      = "1"
	portSecretLength = 26
	maxPortNameBytes = 512
)

// PortName is all that is needed to reach a port. Printed, it shows only the address.
type PortName struct {
	address netip.AddrPort
	secret  string
}

func newPortName(address netip.AddrPort) PortName {
	address = netip.AddrPortFrom(address.Addr().WithZone(""), address.Port())
	return PortName{address, strings.ToLower(rand.Text()[:portSecretLength])}
}

// Reveal returns the text that ParsePortName takes, with the secret in it.
func (p PortName) Reveal() string {
	return portScheme + portVersion + ":" + p.secret + "@" + p.address.String()
}

// Format keeps the secret out of anything printed.
func (p PortName) Format(f fmt.State, _ rune) { fmt.Fprint(f, "the port at ", p.address) }

// LogValue keeps the secret out of logs.
func (p PortName) LogValue() slog.Value { return slog.StringValue(fmt.Sprint(p)) }

// ParsePortName takes a name as it comes out of a file or a terminal. Its
// errors quote none of the text, since any part of it may be the secret.
func ParsePortName(text string) (PortName, error) {
	malformed := func(why string) (PortName, error) {
		return PortName{}, fmt.Errorf("%w: the port's name %s; OpenPort gives %s%s:SECRET@IP:PORT",
			faults.ErrArgument, why, portScheme, portVersion)
	}
	if len(text) > maxPortNameBytes {
		return malformed(fmt.Sprintf("is over %d bytes long", maxPortNameBytes))
	}
	text = strings.Trim(text, " \t\r\n\ufeff\"'")
	head, where, _ := strings.Cut(text, "@")
	scheme, secret, _ := strings.Cut(strings.ToLower(head), ":")
	address, err := netip.ParseAddrPort(where)
	switch {
	case text == "":
		return malformed("is empty")
	case !strings.HasPrefix(scheme, portScheme):
		return malformed("has the wrong start")
	case scheme != portScheme+portVersion:
		return malformed("is from another version of Troupe")
	case len(secret) != portSecretLength || strings.Trim(secret, "abcdefghijklmnopqrstuvwxyz234567") != "":
		return malformed("has a damaged secret")
	case err != nil || address.Port() == 0 || !isOneHost(address.Addr()):
		return malformed("doesn't end in an IP address and a port")
	}
	return PortName{address, secret}, nil
}

// isOneHost refuses a zone too, which means nothing on another host.
func isOneHost(ip netip.Addr) bool {
	return !ip.Unmap().IsUnspecified() && !ip.IsMulticast() && ip.Zone() == ""
}

// parseListenAddress takes "IP:PORT", where either part may be missing.
func parseListenAddress(text string, usual netip.Addr) (netip.AddrPort, error) {
	text = strings.TrimSpace(text)
	address, err := netip.ParseAddrPort(text)
	if ip, ipErr := netip.ParseAddr(strings.Trim(text, "[]")); ipErr == nil {
		address, err = netip.AddrPortFrom(ip, 0), nil
	} else if text == "" {
		address, err = netip.AddrPortFrom(usual, 0), nil
	} else if text[0] == ':' {
		address, err = netip.ParseAddrPort("0.0.0.0" + text)
		address = netip.AddrPortFrom(usual, address.Port())
	}
	if err != nil { // the text is not quoted, in case it is a port's name
		return address, fmt.Errorf(`%w: a port's address is "", "IP", ":PORT" or "IP:PORT", with no host name`, faults.ErrArgument)
	}
	if !isOneHost(address.Addr().WithZone("")) {
		return address, fmt.Errorf("%w: a port needs the address at which others reach this host, not %v", faults.ErrArgument, address.Addr())
	}
	return netip.AddrPortFrom(address.Addr().Unmap(), address.Port()), nil
}
