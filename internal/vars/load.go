package vars

import (
	"fmt"
	"regexp"
	"slices"
	"strings"

	"github.com/troupe/troupe/faults"
)

const envPrefix = "TROUPE_"

// launchNames follow TROUPE_ in what a launcher tells a rank, as does anything after launcher_.
var launchNames = []string{"rank", "size", "addr", "secret", "secret_previous"}

// serviceLink matches what Kubernetes gives every pod for each Service in its namespace.
var serviceLink = regexp.MustCompile(`(^|_)(service_host|service_port(_.*)?|port(_\d+_(tcp|udp|sctp)(_.*)?)?)$`)

// Load returns the defaults, overridden by environ (in the form of os.Environ),
// overridden by assignments. Of two values from one source the later wins.
// An unknown name or a bad value is ErrArgument.
func Load(environ []string, assignments []Assignment) (Settings, error) {
	s := Defaults()
	assigned := map[string]bool{}
	for _, a := range assignments {
		assigned[cleanName(a.Name)] = true
	}
	for _, entry := range environ {
		key, value, _ := strings.Cut(entry, "=")
		name, ours := strings.CutPrefix(fold(key), "troupe_")
		value = strings.TrimSpace(value)
		if !ours || value == "" || assigned[name] {
			continue
		}
		if err := s.loadEnv(strings.TrimSpace(key), name, value); err != nil {
			return Settings{}, err
		}
	}
	for _, a := range assignments {
		if err := s.assign(a); err != nil {
			return Settings{}, err
		}
	}
	return s, nil
}

func (s *Settings) loadEnv(key, name, value string) error {
	if v := find(name); v != nil {
		return v.setAs(key, s, value)
	}
	if slices.Contains(launchNames, name) || strings.HasPrefix(name, "launcher_") {
		return nil
	}
	setting, isPlugin := parsePluginSetting(name, value)
	// A plugin may well have a setting called port. Kubernetes' has a URL for its value.
	pluginPort := isPlugin && strings.HasSuffix(name, "_port") && !strings.Contains(value, "://") &&
		!strings.Contains(name, "_service_port") && !strings.Contains(name, "_port_")
	switch {
	case serviceLink.MatchString(name) && !pluginPort:
		return nil
	case isPlugin:
		s.plugins = append(s.plugins, setting)
		return nil
	}
	// The value stays out of the message: this may be a misspelt TROUPE_SECRET.
	return fmt.Errorf("%w: unknown environment variable %.80q; did you mean %s%s?", faults.ErrArgument,
		key, envPrefix, strings.ToUpper(nearest(name, append(names(), launchNames...))))
}

func (s *Settings) assign(a Assignment) error {
	name := cleanName(a.Name)
	v, err := Lookup(a.Name)
	if err == nil {
		return v.Set(s, a.Value)
	}
	if setting, ok := parsePluginSetting(name, strings.TrimSpace(a.Value)); ok {
		s.plugins = append(s.plugins, setting)
		return nil
	}
	if kind, _, dotted := strings.Cut(name, "."); dotted {
		return fmt.Errorf("%w: unknown variable %.80q; a plugin's setting is named %s.PLUGIN.KEY",
			faults.ErrArgument, a.Name, nearest(kind, pluginKinds))
	}
	return err
}
