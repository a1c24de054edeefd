package loader

import (
	"fmt"
	"maps"
	"slices"
	"strings"
	"unicode/utf8"

	"github.com/agnivade/levenshtein"

	"github.com/troupe/troupe/faults"
)

// Setting has the shape of plugins.Setting, whose package imports this one.
type Setting struct {
	Name, Default, Description string
}

type anySetting interface {
	~struct{ Name, Default, Description string }
}

// ConvertSettings copies settings from one package's type to another's.
func ConvertSettings[To, From anySetting](settings []From) []To {
	converted := make([]To, len(settings))
	for i, setting := range settings {
		converted[i] = To(setting)
	}
	return converted
}

func normalize(name string) string {
	return strings.ReplaceAll(strings.ToLower(strings.TrimSpace(name)), "-", "_")
}

// Resolve returns a value for each declared setting, under its declared name:
// the last one given, or else its default.
func Resolve[S anySetting](declared []S, layers ...map[string]string) (map[string]string, error) {
	resolved, names := map[string]string{}, map[string]string{}
	for _, setting := range ConvertSettings[Setting](declared) {
		if _, repeated := names[normalize(setting.Name)]; repeated {
			return nil, fmt.Errorf("%w: setting %q is declared twice", faults.ErrArgument, setting.Name)
		}
		resolved[setting.Name], names[normalize(setting.Name)] = setting.Default, setting.Name
	}
	for _, given := range layers {
		seen := map[string]bool{}
		for _, key := range slices.Sorted(maps.Keys(given)) {
			name, known := names[normalize(key)]
			if !known {
				return nil, unknownSetting(key, slices.Sorted(maps.Values(names)))
			}
			value := strings.TrimSpace(given[key])
			if !utf8.ValidString(value) { // JSON would change it on its way to a plugin
				return nil, fmt.Errorf("%w: setting %q is not UTF-8", faults.ErrArgument, name)
			}
			if seen[name] && resolved[name] != value {
				return nil, fmt.Errorf("%w: setting %q is given twice, with different values", faults.ErrArgument, name)
			}
			resolved[name], seen[name] = value, true
		}
	}
	return resolved, nil
}

func unknownSetting(key string, names []string) error {
	if len(names) == 0 {
		return fmt.Errorf("%w: unknown setting %q: there are none", faults.ErrArgument, key)
	}
	distance := func(name string) int { return levenshtein.ComputeDistance(normalize(key), normalize(name)) }
	nearest := slices.MinFunc(names, func(a, b string) int { return distance(a) - distance(b) })
	return fmt.Errorf("%w: unknown setting %q (did you mean %q?); the settings are %s",
		faults.ErrArgument, key, nearest, strings.Join(names, ", "))
}
