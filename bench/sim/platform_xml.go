package sim

import (
	"bytes"
	"cmp"
	"encoding/xml"
	"errors"
	"fmt"
	"io"
	"slices"
	"strconv"
	"strings"

	"golang.org/x/net/html/charset"
)

const mostPlatformBytes = 1 << 20

// ReadPlatform reads a SimGrid platform file of up to 1 MiB that holds one flat
// <cluster>. It refuses by name whatever the model leaves out.
func ReadPlatform(r io.Reader) (Platform, error) {
	file, err := io.ReadAll(io.LimitReader(r, mostPlatformBytes+1))
	if err != nil {
		return Platform{}, fmt.Errorf("reading the platform: %w", err)
	}
	if len(file) > mostPlatformBytes {
		return Platform{}, badArgument("the platform file is longer than 1 MiB")
	}
	text, err := charset.NewReader(bytes.NewReader(file), "text/xml")
	if err != nil {
		return Platform{}, badArgument("the platform file is empty")
	}
	decoder := xml.NewDecoder(text)
	decoder.CharsetReader = func(_ string, decoded io.Reader) (io.Reader, error) { return decoded, nil }
	var platform Platform
	for {
		line, _ := decoder.InputPos()
		token, err := decoder.Token()
		switch {
		case errors.Is(err, io.EOF) && platform.Hosts == 0:
			return Platform{}, badArgument("the platform file has no <cluster>")
		case errors.Is(err, io.EOF):
			return platform, nil
		case err != nil:
			return Platform{}, badArgument("the platform file isn't XML: %v", err)
		}
		if element, ok := token.(xml.StartElement); ok {
			if err := platform.readElement(element); err != nil {
				return Platform{}, fmt.Errorf("line %d: %w", line, err)
			}
		}
	}
}

func (p *Platform) readElement(element xml.StartElement) error {
	switch strings.ToLower(element.Name.Local) {
	case "platform", "zone", "as", "prop": // around a single cluster, these don't bear on its network
		return nil
	case "cluster":
		if p.Hosts != 0 {
			return badArgument("a second <cluster> isn't modelled")
		}
		return p.readCluster(element.Attr)
	}
	return badArgument("<%.40s> isn't modelled; a platform holds one <cluster>", element.Name.Local)
}

func (p *Platform) readCluster(attributes []xml.Attr) error {
	p.Cores = 1
	seen := map[string]bool{}
	for _, attribute := range attributes {
		name := strings.ToLower(attribute.Name.Local)
		if seen[name] {
			return badArgument("<cluster> has %s twice", name)
		}
		seen[name] = true
		if err := p.readAttribute(name, strings.TrimSpace(attribute.Value)); err != nil {
			return fmt.Errorf("%.40s of <cluster>: %w", name, err)
		}
	}
	for _, name := range [...]string{"radical", "bw", "lat"} {
		if !seen[name] {
			return badArgument("<cluster> has no %s", name)
		}
	}
	return p.check()
}

func (p *Platform) readAttribute(name, value string) (err error) {
	if value == "" && name != "radical" && name != "bw" && name != "lat" {
		return nil // SimGrid's way to leave an option out
	}
	switch name {
	case "id", "prefix", "suffix", "router_id": // only names
	case "radical":
		p.Hosts, err = countRadical(value)
	case "core":
		if p.Cores, err = strconv.Atoi(value); err != nil || p.Cores < 1 {
			return badArgument("%.40q is not a number of cores", value)
		}
	case "speed", "power": // power before version 4 of the format
		p.Speed, err = parseSpeed(value)
	case "bw":
		p.Link.Bandwidth, err = ParseBandwidth(value)
	case "lat":
		p.Link.LatencySeconds, err = ParseLatency(value)
	case "bb_bw":
		p.Backbone.Bandwidth, err = ParseBandwidth(value)
	case "bb_lat":
		p.Backbone.LatencySeconds, err = ParseLatency(value)
	case "loopback_bw":
		p.Loopback.Bandwidth, err = ParseBandwidth(value)
	case "loopback_lat":
		p.Loopback.LatencySeconds, err = ParseLatency(value)
	case "topology":
		err = onlyModelled(value, "FLAT")
	case "sharing_policy":
		err = onlyModelled(value, "SPLITDUPLEX", "FULLDUPLEX")
	case "bb_sharing_policy":
		err = onlyModelled(value, "SHARED")
	default:
		err = badArgument("this attribute isn't modelled")
	}
	return err
}

// onlyModelled accepts the names of the one choice that the model has.
func onlyModelled(value string, names ...string) error {
	if slices.Contains(names, strings.ToUpper(value)) {
		return nil
	}
	return badArgument("%.40q isn't modelled, only %s", value, names[0])
}

// countRadical counts the hosts in a list of numbers and ranges, such as 0-63,70.
func countRadical(radical string) (int, error) {
	var ranges [][2]int
	for item := range strings.SplitSeq(radical, ",") {
		low, high, isRange := strings.Cut(item, "-")
		if !isRange {
			high = low
		}
		first, firstErr := strconv.ParseUint(strings.TrimSpace(low), 10, 31)
		last, lastErr := strconv.ParseUint(strings.TrimSpace(high), 10, 31)
		if firstErr != nil || lastErr != nil || last < first {
			return 0, badArgument("%.40q is not a host's number or a rising range, as in 0-63,70", item)
		}
		ranges = append(ranges, [2]int{int(first), int(last)})
	}
	slices.SortFunc(ranges, func(a, b [2]int) int { return cmp.Compare(a[0], b[0]) })
	hosts := 0
	for i, r := range ranges {
		if i > 0 && r[0] <= ranges[i-1][1] {
			return 0, badArgument("host %d is listed twice", r[0])
		}
		hosts += r[1] - r[0] + 1
	}
	return hosts, nil
}
