// Package ftb is the contract for publishers, which carry fault events out of a
// process to a Fault Tolerance Backplane: a file, a web service, a message
// broker. A [Publisher] is built as a plugin with [Serve] and started with
// [Load]. It imports only faults and the plugins folder.
package ftb

import (
	"context"
	"crypto/sha256"
	"encoding/hex"
	"fmt"
	"log/slog"
	"slices"

	"github.com/troupe/troupe/faults"
	"github.com/troupe/troupe/plugins"
	"github.com/troupe/troupe/plugins/internal/loader"
)

// Publisher is a destination for events. Troupe adds filtering and queueing.
type Publisher struct {
	Name    string
	Version string
	// Settings must not include "filter", which Troupe adds to every publisher.
	Settings []Setting
	// NoTimeout lifts the limit of 30 seconds on [Sink.Publish], for a sink that
	// limits each try itself and waits out an outage. Later events queue meanwhile.
	NoTimeout bool

	// Open is called once in each run of the plugin. ctx bounds the call only.
	Open func(ctx context.Context, config Config) (Sink, error)
}

// Setting declares something that users may set.
type Setting = plugins.Setting

// Config is what Troupe tells a publisher.
type Config struct {
	// Settings has a value for each declared setting.
	Settings map[string]string
	Logger   *slog.Logger
}

// Sink is an open publisher. Its methods are called one at a time.
type Sink interface {
	// Publish returns once the event is safely out of this process, or when ctx
	// ends. After an error the event counts as dropped, so any retry belongs here.
	Publish(ctx context.Context, event faults.Event) error
	Close() error
}

// EventID returns 32 hex digits that are the same for each copy of an event and
// differ between events, so that a receiver can drop repeats.
func EventID(event faults.Event) string {
	// The bus's stamp would not do: the record of a gap has that of another
	// event, and an event that is given straight to a sink may have none.
	sum := sha256.Sum256(fmt.Appendf(nil, "%s %q %d", event, event.Client, event.Time.Nanosecond()))
	return hex.EncodeToString(sum[:16])
}

const filterSetting = "filter"

func (p Publisher) allSettings() []Setting {
	return append(slices.Clone(p.Settings), Setting{
		Name: filterSetting, Description: "which events to publish, as a subscription string; empty for all",
	})
}

// Resolve returns what belongs in [Config.Settings]: for each declared setting,
// the value given or else its default. In keys, case is ignored and '-' equals
// '_'. It refuses an undeclared key, and a publisher that lacks a Name or an Open.
func (p Publisher) Resolve(given map[string]string) (map[string]string, error) {
	if p.Name == "" || p.Open == nil {
		return nil, fmt.Errorf("%w: publisher %q needs a Name and an Open", faults.ErrArgument, p.Name)
	}
	settings, err := loader.Resolve(p.allSettings(), given)
	if err != nil {
		return nil, fmt.Errorf("publisher %s: %w", p.Name, err)
	}
	return settings, nil
}
