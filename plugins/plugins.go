// Package plugins holds what Troupe's two kinds of plugin have in common: how
// they are found, configured and listed. The contracts are in the folders
// netmod and ftb. It imports only faults and its own folder.
package plugins

import (
	"context"
	"log/slog"

	"github.com/asynkron/protoactor-go/actor"

	"github.com/troupe/troupe/plugins/internal/loader"
)

// ErrFailed is wrapped by the error of a plugin that crashed or froze.
var ErrFailed = loader.ErrFailed

// Options says how to find, check and supervise a plugin. The zero value works.
type Options struct {
	// Path lists directories, written as in PATH. They are searched before the
	// running program's directory and PATH.
	Path string
	// SHA256 pins executables: a digest in hex, by plugin name. It is checked at every start.
	SHA256 map[string]string
	// Settings returns the user's settings for a plugin. In keys, case is
	// ignored and '-' equals '_'. A key that the plugin doesn't declare is an error.
	Settings func(plugin string) map[string]string
	// System hosts the supervising actor. If nil, it gets a private system.
	System *actor.ActorSystem
	// Logger receives the plugin's log and its supervisor's. If nil, both are silent.
	Logger *slog.Logger
	// OnRestart is called, on a goroutine of its own, once a restarted plugin is serving.
	OnRestart func()
	// OnFailure is called once, on a goroutine of its own, if the supervisor gives up.
	OnFailure func(error)
}

// Setting is something that a plugin lets users set.
type Setting struct {
	Name        string
	Default     string
	Description string
}

// Info describes an executable that [List] found, or a plugin that is loaded.
type Info struct {
	Kind     string // "netmod" or "publisher"
	Name     string // what loads it
	Version  string
	Path     string
	Settings []Setting
	Values   map[string]string // of the settings, for a plugin that is loaded
	Err      error             // why it can't be loaded, or nil
}

// List starts each plugin that could be loaded by name, asks it to describe
// itself and stops it. The result is sorted by kind, then name.
func List(ctx context.Context, options Options) []Info {
	var infos []Info
	for _, found := range loader.List(ctx, loader.Options(options)) {
		infos = append(infos, Info{
			Kind: string(found.Kind), Name: found.Name, Path: found.Path, Err: found.Err,
			Version:  found.Description.Version,
			Settings: loader.ConvertSettings[Setting](found.Description.Settings),
		})
	}
	return infos
}
