package vars

import (
	"encoding/hex"
	"errors"
	"fmt"
	"maps"
	"net/netip"
	"slices"
	"strconv"
	"strings"
	"time"
)

// Type is the kind of value that a variable holds.
type Type string

// The types.
const (
	Bool     Type = "bool"
	Int      Type = "int"
	Bytes    Type = "bytes"
	Duration Type = "duration"
	Enum     Type = "enum"
	String   Type = "string"
	List     Type = "list"
	Address  Type = "address"
)

// field ties a variable to its place in Settings.
type field struct {
	Type Type
	Enum []string // the choices, when Type is Enum

	get func(*Settings) string
	set func(*Settings, string) error
}

// A rule refuses some of the values that parse.
type rule[T any] func(T) error

func newField[T any](kind Type, at func(*Settings) *T, parse func(string) (T, error), format func(T) string, rules ...rule[T]) field {
	return field{
		Type: kind,
		get:  func(s *Settings) string { return format(*at(s)) },
		set: func(s *Settings, text string) error {
			value, err := parse(text)
			if err != nil {
				return err
			}
			for _, check := range rules {
				if err := check(value); err != nil {
					return err
				}
			}
			*at(s) = value
			return nil
		},
	}
}

func within[T int | time.Duration](least, most T, format func(T) string) rule[T] {
	return func(value T) error {
		switch {
		case value < least:
			return fmt.Errorf("the least allowed is %s", format(least))
		case value > most:
			return fmt.Errorf("the most allowed is %s", format(most))
		}
		return nil
	}
}

func powerOfTwo(n int) error {
	if n&(n-1) == 0 {
		return nil
	}
	below := 1
	for below*2 < n {
		below *= 2
	}
	return fmt.Errorf("want a power of two, such as %s or %s", FormatBytes(below), FormatBytes(2*below))
}

func multipleOf(step int) rule[int] {
	return func(n int) error {
		if n%step != 0 {
			return fmt.Errorf("want a multiple of %d, such as %s", step, FormatBytes(n-n%step))
		}
		return nil
	}
}

func size(at func(*Settings) *int, least, most int, rules ...rule[int]) field {
	return newField(Bytes, at, parseBytes, FormatBytes, append([]rule[int]{within(least, most, FormatBytes)}, rules...)...)
}

func count(at func(*Settings) *int, least, most int) field {
	parse := func(text string) (int, error) {
		n, err := strconv.Atoi(text)
		if err != nil {
			return 0, fmt.Errorf("want a whole number from %d to %d", least, most)
		}
		return n, nil
	}
	return newField(Int, at, parse, strconv.Itoa, within(least, most, strconv.Itoa))
}

// longestDuration leaves room to multiply a setting, or add it to the time, without overflow.
const longestDuration = 10_000 * time.Hour

// noting has note called whenever the variable is given a valid value.
func (f field) noting(note func(*Settings)) field {
	set := f.set
	f.set = func(s *Settings, text string) error {
		err := set(s, text)
		if err == nil {
			note(s)
		}
		return err
	}
	return f
}

func duration(at func(*Settings) *time.Duration, least time.Duration) field {
	parse := func(text string) (time.Duration, error) {
		d, err := time.ParseDuration(strings.ToLower(strings.Join(strings.Fields(text), "")))
		if err != nil {
			return 0, errors.New("want a time with its unit, such as 100us, 5ms, 30s or 1m")
		}
		return d, nil
	}
	return newField(Duration, at, parse, formatDuration, within(least, longestDuration, formatDuration))
}

// formatDuration writes 100us and 1m, as people type them, for 100µs and 1m0s.
func formatDuration(d time.Duration) string {
	text := strings.Replace(d.String(), "µ", "u", 1)
	if strings.HasSuffix(text, "m0s") {
		text = strings.TrimSuffix(text, "0s")
	}
	if strings.HasSuffix(text, "h0m") {
		text = strings.TrimSuffix(text, "0m")
	}
	return text
}

func boolean(at func(*Settings) *bool) field {
	parse := func(text string) (bool, error) {
		switch strings.ToLower(text) {
		case "1", "true", "yes", "on":
			return true, nil
		case "0", "false", "no", "off":
			return false, nil
		}
		return false, errors.New("want true or false (or 1, yes, on; 0, no, off)")
	}
	return newField(Bool, at, parse, strconv.FormatBool)
}

func same(text string) string { return text }

func enum(at func(*Settings) *string, choices ...string) field {
	parse := func(text string) (string, error) {
		text = strings.ToLower(text)
		if !slices.Contains(choices, text) {
			return "", fmt.Errorf("want one of %s; did you mean %s?", strings.Join(choices, ", "), nearest(text, choices))
		}
		return text, nil
	}
	f := newField(Enum, at, parse, same)
	f.Enum = choices
	return f
}

func text(at func(*Settings) *string) field {
	return newField(String, at, func(text string) (string, error) { return text, nil }, same)
}

func splitList(text string) []string {
	var items []string
	for item := range strings.SplitSeq(text, ",") {
		if item = strings.TrimSpace(item); item != "" {
			items = append(items, item)
		}
	}
	return slices.Clip(items) // so that appending in one copy of Settings leaves the others alone
}

func list(at func(*Settings) *[]string) field {
	return newField(List, at,
		func(text string) ([]string, error) { return splitList(text), nil },
		func(items []string) string { return strings.Join(items, ",") })
}

func checksums(at func(*Settings) *map[string][32]byte) field {
	parse := func(text string) (map[string][32]byte, error) {
		var sums map[string][32]byte
		for _, item := range splitList(text) {
			name, digits, _ := strings.Cut(item, "=")
			name = strings.ToLower(strings.TrimSpace(name))
			sum, err := hex.DecodeString(strings.TrimSpace(digits))
			if name == "" || err != nil || len(sum) != 32 {
				return nil, fmt.Errorf("want NAME=SUM with 64 hexadecimal digits, not %.80q", item)
			}
			if earlier, ok := sums[name]; ok && earlier != [32]byte(sum) {
				return nil, fmt.Errorf("%.80q has two checksums", name)
			}
			if sums == nil {
				sums = map[string][32]byte{}
			}
			sums[name] = [32]byte(sum)
		}
		return sums, nil
	}
	format := func(sums map[string][32]byte) string {
		var items []string
		for _, name := range slices.Sorted(maps.Keys(sums)) {
			items = append(items, fmt.Sprintf("%s=%x", name, sums[name]))
		}
		return strings.Join(items, ",")
	}
	return newField(List, at, parse, format)
}

func address(at func(*Settings) *netip.Addr) field {
	parse := func(text string) (netip.Addr, error) {
		if text == "" {
			return netip.Addr{}, nil
		}
		addr, err := netip.ParseAddr(strings.TrimSuffix(strings.TrimPrefix(text, "["), "]"))
		if err != nil {
			return addr, errors.New("want an IP address with no port, such as 192.0.2.7 or 2001:db8::7")
		}
		if addr = addr.Unmap(); addr.IsUnspecified() || addr.IsMulticast() {
			return addr, errors.New("want an address that other hosts can dial")
		}
		return addr, nil
	}
	format := func(addr netip.Addr) string {
		if !addr.IsValid() {
			return ""
		}
		return addr.String()
	}
	return newField(Address, at, parse, format)
}
