package rendezvous

import (
	"errors"
	"fmt"
	"log/slog"
	"net/netip"
	"strings"
	"testing"

	"github.com/troupe/troupe/faults"
)

const (
	samplePortSecret = "k7q2mzx4bw6nd3hy5tjcpr2vfa"
	samplePortName   = "troupe-port-1:" + samplePortSecret + "@192.0.2.7:7400"
)

var malformedPortNames = map[string]string{
	" \r\n":          "is empty",
	"192.0.2.7:7400": "wrong start",
	samplePortSecret: "wrong start",
	strings.Replace(samplePortName, "-1:", "-2:", 1):               "another version",
	strings.Replace(samplePortName, "@", "a@", 1):                  "damaged secret",
	strings.Replace(samplePortName, "k7", "k!", 1):                 "damaged secret",
	samplePortName[:20]:                                            "damaged secret",
	strings.TrimSuffix(samplePortName, ":7400"):                    "IP address and a port",
	strings.Replace(samplePortName, "7400", "0", 1):                "IP address and a port",
	strings.Replace(samplePortName, "192.0.2.7", "node0", 1):       "IP address and a port",
	strings.Replace(samplePortName, "192.0.2.7", "0.0.0.0", 1):     "IP address and a port",
	strings.Replace(samplePortName, "192.0.2.7", "[fe80::1%a]", 1): "IP address and a port",
	samplePortName + "\n" + samplePortName:                         "IP address and a port",
	strings.Repeat(samplePortName, 100):                            "over 512 bytes",
}

func TestPortNamesAsPeopleTypeThem(t *testing.T) {
	for _, text := range []string{samplePortName, "\ufeff" + samplePortName + "\r\n", ` "` + samplePortName + `"`, strings.ToUpper(samplePortName)} {
		if name, err := ParsePortName(text); err != nil || name.Reveal() != samplePortName {
			t.Errorf("%q gives %q, %v", text, name.Reveal(), err)
		}
	}
}

func TestMalformedPortNamesAreExplainedWithoutTheirSecret(t *testing.T) {
	for text, why := range malformedPortNames {
		_, err := ParsePortName(text)
		if !errors.Is(err, faults.ErrArgument) || !strings.Contains(err.Error(), why) || strings.Contains(err.Error(), samplePortSecret[2:6]) {
			t.Errorf("%q gives %v, want %q", text, err, why)
		}
	}
}

func TestAPrintedPortNameHasNoSecret(t *testing.T) {
	name := newPortName(netip.MustParseAddrPort("[2001:db8::7]:7400"))
	var printed strings.Builder
	fmt.Fprintf(&printed, "%v %+v %#v %s %q", name, name, name, name, &name)
	slog.New(slog.NewJSONHandler(&printed, nil)).Info("open", "port", name)
	if text := printed.String(); strings.Contains(text, name.secret) || strings.Count(text, "[2001:db8::7]:7400") != 6 {
		t.Errorf("it prints as %s", text)
	}
}

func TestAddressesOfPorts(t *testing.T) {
	for text, want := range map[string]string{
		"": "192.0.2.1:0", " :7400\n": "192.0.2.1:7400", "192.0.2.7": "192.0.2.7:0", "192.0.2.7:7400": "192.0.2.7:7400",
		"::1": "[::1]:0", "[::1]": "[::1]:0", "[::1]:7400": "[::1]:7400", "::ffff:192.0.2.7": "192.0.2.7:0",
		"0.0.0.0:7400": "", "[::]:7400": "", "node0:7400": "", ":http": "", ":70000": "", "7400": "", samplePortName: "",
	} {
		address, err := parseListenAddress(text, netip.MustParseAddr("192.0.2.1"))
		if want == "" && (!errors.Is(err, faults.ErrArgument) || strings.Contains(err.Error(), samplePortSecret)) ||
			want != "" && (err != nil || address.String() != want) {
			t.Errorf("%q gives %v, %v, want %q", text, address, err, want)
		}
	}
}

func FuzzParsePortName(f *testing.F) {
	f.Add(samplePortName)
	f.Add(newPortName(netip.MustParseAddrPort("[2001:db8::7]:1")).Reveal())
	complaints := map[string]bool{}
	for text := range malformedPortNames {
		f.Add(text)
		_, err := ParsePortName(text)
		complaints[err.Error()] = true
	}
	f.Fuzz(func(t *testing.T, text string) {
		name, err := ParsePortName(text)
		if err != nil {
			if !complaints[err.Error()] {
				t.Fatalf("the error %q is not one of the fixed ones, so it may quote the secret", err)
			}
			return
		}
		if again, err := ParsePortName(name.Reveal()); again != name || err != nil {
			t.Fatalf("%q is read again as %q, %v", name.Reveal(), again.Reveal(), err)
		}
	})
}
