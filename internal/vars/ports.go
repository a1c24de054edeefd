package vars

import (
	"errors"
	"fmt"
	"strconv"
	"strings"
)

// Ports is a range of ports, with both its ends. The zero value allows any port.
type Ports struct{ First, Last uint16 }

func portRange(at func(*Settings) *Ports) field {
	parse := func(text string) (Ports, error) {
		if text == "" {
			return Ports{}, nil
		}
		from, to, isRange := strings.Cut(strings.Replace(text, ":", "-", 1), "-") // iptables and ufw write a colon
		if !isRange {
			to = from
		}
		first, firstErr := strconv.ParseUint(strings.TrimSpace(from), 10, 16)
		last, lastErr := strconv.ParseUint(strings.TrimSpace(to), 10, 16)
		if firstErr != nil || lastErr != nil || first == 0 || first > last {
			return Ports{}, errors.New("want one rising range of ports from 1 to 65535, such as 7401-7420")
		}
		return Ports{uint16(first), uint16(last)}, nil
	}
	format := func(ports Ports) string {
		if ports == (Ports{}) {
			return ""
		}
		return fmt.Sprintf("%d-%d", ports.First, ports.Last)
	}
	return newField(String, at, parse, format)
}
