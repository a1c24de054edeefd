package vars

import (
	"slices"
	"strings"
)

var pluginKinds = []string{"netmod", "publisher"}

// pluginSetting is a setting that only its plugin can check.
type pluginSetting struct {
	// owner is KIND_PLUGIN. It is empty for a name without dots, which
	// doesn't show where the plugin's name ends and the key begins.
	owner string
	name  string // KIND_PLUGIN_KEY
	value string
}

// parsePluginSetting reads a folded KIND.PLUGIN.KEY or KIND_PLUGIN_KEY.
func parsePluginSetting(name, value string) (pluginSetting, bool) {
	separator := "_"
	if strings.Contains(name, ".") {
		separator = "."
	}
	parts := strings.SplitN(name, separator, 3)
	if len(parts) != 3 || !slices.Contains(pluginKinds, parts[0]) || slices.Contains(parts, "") {
		return pluginSetting{}, false
	}
	setting := pluginSetting{name: strings.Join(parts, "_"), value: value}
	if separator == "." {
		setting.owner = parts[0] + "_" + parts[1]
	}
	return setting, true
}

// Plugin returns the settings given for a plugin, whose kind is "netmod" or
// "publisher". The keys are in lower case, with underscores for hyphens.
// Nothing has checked them or their values. The map is the caller's.
func (s *Settings) Plugin(kind, plugin string) map[string]string {
	owner := fold(kind) + "_" + fold(plugin)
	values := map[string]string{}
	for _, setting := range s.plugins {
		key, ok := strings.CutPrefix(setting.name, owner+"_")
		if ok && (setting.owner == "" || setting.owner == owner) {
			values[key] = setting.value
		}
	}
	return values
}
