package vars

import (
	"fmt"
	"maps"
	"path/filepath"
	"slices"
	"strings"

	"github.com/agnivade/levenshtein"

	"github.com/troupe/troupe/faults"
)

// pluginName is the name that a plugin goes by, given that or its path.
func pluginName(nameOrPath string) string {
	name := strings.TrimSuffix(fold(filepath.Base(strings.TrimSpace(nameOrPath))), ".exe")
	return strings.TrimPrefix(strings.TrimPrefix(name, "troupe_ftb_"), "troupe_netmod_")
}

// misspells reports whether name is one slip from meant: a letter more, less or other, or two exchanged.
func misspells(name, meant string) bool {
	distance := levenshtein.ComputeDistance(name, meant)
	return distance == 1 || distance == 2 && slices.Equal(slices.Sorted(slices.Values([]byte(name))), slices.Sorted(slices.Values([]byte(meant))))
}

// CheckPluginNames looks at the settings and pins that serve neither a publisher
// nor this netmod. It refuses one whose plugin is one slip from a plugin in use
// that lacks it, and returns the names of the rest. A netmod's setting is never
// refused, since it may be for a later swap.
func (s *Settings) CheckPluginNames(netmod string) (unused []string, err error) {
	inUse := map[string][]string{}
	for _, publisher := range s.Publishers {
		inUse["publisher"] = append(inUse["publisher"], pluginName(publisher))
	}
	if _, builtin := builtinNetmods[fold(netmod)]; !builtin {
		inUse["netmod"] = []string{pluginName(netmod)}
	}
	for _, setting := range s.plugins {
		kind, rest, _ := strings.Cut(setting.name, "_")
		if slices.ContainsFunc(inUse[kind], func(plugin string) bool {
			return strings.HasPrefix(rest, plugin+"_") && (setting.owner == "" || setting.owner == kind+"_"+plugin)
		}) {
			continue
		}
		for _, meant := range inUse[kind] {
			for cut := range len(rest) {
				name, key := rest[:cut], rest[cut+1:]
				if _, given := s.Plugin(kind, meant)[key]; kind == "publisher" && rest[cut] == '_' && !given && misspells(name, meant) {
					return nil, fmt.Errorf("%w: there is a setting for publisher %.80q, which is not in use; did you mean publisher.%s.%s?",
						faults.ErrArgument, name, meant, key)
				}
			}
		}
		unused = append(unused, setting.name)
	}
	loaded := slices.Concat(inUse["publisher"], inUse["netmod"])
	var pinned []string
	for _, pin := range slices.Sorted(maps.Keys(s.PluginSHA256)) {
		pinned = append(pinned, pluginName(pin))
	}
	for _, pin := range pinned {
		if slices.Contains(loaded, pin) {
			continue
		}
		for _, meant := range loaded {
			if misspells(pin, meant) && !slices.Contains(pinned, meant) {
				return nil, fmt.Errorf("%w: plugin_sha256 pins %.80q, which leaves %q unchecked; correct the name, or pin both",
					faults.ErrArgument, pin, meant)
			}
		}
		unused = append(unused, "plugin_sha256 of "+pin)
	}
	return unused, nil
}
