package topology

import (
	"math"
	"regexp"
	"strconv"
	"strings"
)

var quantityPattern = regexp.MustCompile(`^\s*(\+?(?:\d+\.?\d*|\.\d+)(?:[eE][-+]?\d+)?)[\s\p{Zs}]*(\S*)\s*$`)

// parseQuantity reads a number and a unit, for which scale gives the factor, or 0 if it is unknown.
func parseQuantity(text, what string, scale func(unit string) float64) (float64, error) {
	if parts := quantityPattern.FindStringSubmatch(text); parts != nil {
		number, err := strconv.ParseFloat(parts[1], 64)
		if factor := scale(parts[2]); err == nil && factor != 0 && !math.IsInf(number*factor, 0) {
			return number * factor, nil
		}
	}
	return 0, badArgument("%.40q is not %s", text, what)
}

// prefixScale is the factor of a decimal or binary prefix, or 0 if it is neither.
func prefixScale(prefix string) float64 {
	prefix = strings.ToLower(prefix)
	if prefix == "" {
		return 1
	}
	for i, name := range [...]string{"kilo", "mega", "giga", "tera", "peta", "exa", "zetta", "yotta"} {
		switch prefix {
		case name, name[:1]:
			return math.Pow10(3 * (i + 1))
		case name[:1] + "i":
			return math.Ldexp(1, 10*(i+1))
		}
	}
	return 0
}

// ParseBandwidth reads a bandwidth as SimGrid writes it, such as 1.25GBps,
// 100MiBps or 10Gbps, and returns bytes a second. Bps is bytes, and bps is bits.
func ParseBandwidth(text string) (float64, error) {
	return parseQuantity(text, "a bandwidth, such as 1.25GBps (bytes) or 10Gbps (bits)", func(unit string) float64 {
		for _, suffix := range [...]string{"bps", "b/s", "bit/s"} {
			if prefix, found := strings.CutSuffix(unit, suffix); found {
				return prefixScale(prefix) / 8
			}
		}
		for _, suffix := range [...]string{"Bps", "B/s"} {
			if prefix, found := strings.CutSuffix(unit, suffix); found {
				return prefixScale(prefix)
			}
		}
		if unit == "" {
			return 1
		}
		return 0
	})
}

var secondsIn = map[string]float64{
	"w": 7 * 24 * 3600, "d": 24 * 3600, "h": 3600, "m": 60, "s": 1, "": 1,
	"ms": 1e-3, "us": 1e-6, "\u00b5s": 1e-6, "\u03bcs": 1e-6, "ns": 1e-9, "ps": 1e-12,
}

// ParseLatency reads a time as SimGrid writes it, such as 10us or 5E-5s, and returns seconds.
func ParseLatency(text string) (float64, error) {
	return parseQuantity(text, "a time, such as 10us, 0.5ms or 200ns", func(unit string) float64 {
		return secondsIn[strings.ToLower(unit)]
	})
}

// ParseSpeed reads a core's speed, such as 1Gf, and returns floating-point operations a second.
func ParseSpeed(text string) (float64, error) {
	return parseQuantity(text, "a speed, such as 1Gf", func(unit string) float64 {
		return prefixScale(strings.TrimSuffix(strings.TrimSuffix(strings.ToLower(unit), "lops"), "f"))
	})
}
