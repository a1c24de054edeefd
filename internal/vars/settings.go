// Package vars is the one registry of control variables, after MPI's tool
// interface. To add a variable, give [Settings] a field and the table a row.
// Of Troupe's packages it imports only faults.
package vars

import (
	"net/netip"
	"time"
)

// Settings holds one rank's control variables, which the table describes.
// It may be copied: its slices and maps are replaced, never changed in place.
type Settings struct {
	Spin    time.Duration
	HandOff time.Duration

	Credit           int
	EagerLimit       int
	ShmEagerLimit    int
	StreamEagerLimit int
	CopyChunk        int
	MaxValue         int
	Fields           string // "strict" or "lenient"

	ShmRing     int
	ShmLimit    int
	ShmPull     string // "auto", "on" or "off"
	ShmPullMin  int
	ShmUncached string // "auto", "on" or "off"

	DirectMaxRanks int
	DirectChunk    int
	Segment        int
	LatencyBytes   int
	Pedantic       bool
	KeyExpiry      time.Duration
	TuningFile     string

	Netmod       string
	Publishers   []string
	PluginPath   string
	PluginSHA256 map[string][32]byte // by the plugin's name, in lower case

	PeerTimeout  time.Duration
	AgreeTimeout time.Duration
	Lifeline     string
	WatchAll     int
	StartTimeout time.Duration
	IP           netip.Addr // the zero Addr when unset
	Encrypt      string     // "on" or "off"
	Ports        Ports
	TLSDir       string

	SlowCall      time.Duration
	CountMessages int
	LogLevel      string // "off", "error", "warn", "info" or "debug"

	slowCallIsSet bool
	plugins       []pluginSetting
}

// SlowCallIsSet reports whether the user has given slow_call a value, and so asks for its reports.
func (s *Settings) SlowCallIsSet() bool { return s.slowCallIsSet }

// Assignment is a variable's name and its value, as text.
type Assignment struct{ Name, Value string }

// Defaults returns the settings of a rank that was told nothing.
func Defaults() Settings {
	var s Settings
	for _, v := range table {
		// A test shows that every default is valid.
		_ = v.Set(&s, v.Default)
	}
	s.slowCallIsSet = false
	return s
}

// MustAgree returns the variables that all ranks must share, in the table's
// order. Equal values have equal text, however they were typed.
func (s *Settings) MustAgree() []Assignment {
	var shared []Assignment
	for _, v := range table {
		if v.Shared {
			shared = append(shared, Assignment{v.Name, v.Get(s)})
		}
	}
	return shared
}
