package faults

import (
	"fmt"
	"strings"
)

const wildcard = "all"

// Filter is a parsed subscription string. The zero Filter matches every event.
type Filter struct {
	space, severity, name, jobID, host, client string
}

// ParseFilter reads a subscription string: key=value pairs with commas between
// them, as in "event_space=ftb.mpi.all,severity=fatal". The keys are
// event_space, severity, event_name, jobid, host_name and client_name. The
// value "all" matches anything, also as one part of a space, and as the last
// part it matches all that follow. Case and surrounding spaces are ignored.
func ParseFilter(subscription string) (Filter, error) {
	var filter Filter
	fields := map[string]*string{
		"event_space": &filter.space, "severity": &filter.severity, "event_name": &filter.name,
		"jobid": &filter.jobID, "host_name": &filter.host, "client_name": &filter.client,
	}
	for term := range strings.SplitSeq(strings.ToLower(subscription), ",") {
		if term = strings.TrimSpace(term); term == "" || term == wildcard {
			continue
		}
		key, value, _ := strings.Cut(term, "=")
		key, value = strings.TrimSpace(key), strings.TrimSpace(value)
		field, known := fields[key]
		switch {
		case !known:
			return Filter{}, fmt.Errorf("%w: subscription key %q is not event_space, severity, event_name, "+
				"jobid, host_name or client_name", ErrArgument, key)
		case *field != "":
			return Filter{}, fmt.Errorf("%w: subscription repeats the key %q", ErrArgument, key)
		case value == "":
			return Filter{}, fmt.Errorf("%w: subscription key %q has no value", ErrArgument, key)
		case strings.Contains(value, "="):
			return Filter{}, fmt.Errorf("%w: subscription %q needs a comma between its pairs", ErrArgument, term)
		}
		*field = value
	}
	if filter.severity != "" && filter.severity != wildcard {
		if _, err := parseSeverity(filter.severity); err != nil {
			return Filter{}, err
		}
	}
	if filter.space != "" && !isSpace(filter.space) {
		return Filter{}, fmt.Errorf("%w: %q is not an event space, such as ftb.mpi.all", ErrArgument, filter.space)
	}
	if filter.name != "" && !isLabel(filter.name) {
		return Filter{}, fmt.Errorf("%w: %q is not an event name; the wildcard is \"all\"", ErrArgument, filter.name)
	}
	return filter, nil
}

// Match reports whether the event has every value that the filter asks for.
func (f Filter) Match(e Event) bool {
	return matchSpace(f.space, e.Space) && matchValue(f.severity, string(e.Severity)) &&
		matchValue(f.name, e.Name) && matchValue(f.jobID, e.JobID) &&
		matchValue(f.host, e.Host) && matchValue(f.client, e.Client)
}

func matchValue(pattern, value string) bool {
	return pattern == "" || pattern == wildcard || strings.EqualFold(pattern, value)
}

func matchSpace(pattern, space string) bool {
	for pattern != "" && pattern != wildcard {
		var want, got string
		want, pattern, _ = strings.Cut(pattern, ".")
		got, space, _ = strings.Cut(space, ".")
		if !matchValue(want, got) {
			return false
		}
		if pattern == "" {
			return space == ""
		}
	}
	return true
}
