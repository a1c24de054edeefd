// Package describe gives the public description of a loaded plugin. It imports only the plugins folder.
package describe

import (
	"maps"
	"path/filepath"
	"strings"

	"github.com/troupe/troupe/plugins"
	"github.com/troupe/troupe/plugins/internal/loader"
)

// Loaded describes a supervised plugin under the name that its settings go by.
func Loaded(s *loader.Supervisor) plugins.Info {
	file := s.Executable()
	if !strings.HasPrefix(filepath.Base(file.Path), "troupe-") {
		file.Name = strings.ToLower(s.Description.Name)
	}
	return plugins.Info{
		Kind: string(file.Kind), Name: file.Name, Version: s.Description.Version, Path: file.Path,
		Settings: loader.ConvertSettings[plugins.Setting](s.Description.Settings), Values: maps.Clone(s.Settings),
	}
}
