package vars

import (
	"errors"
	"maps"
	"reflect"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/troupe/troupe/faults"
)

func load(t *testing.T, environ []string, assignments ...Assignment) Settings {
	t.Helper()
	s, err := Load(environ, assignments)
	if err != nil {
		t.Fatal(err)
	}
	return s
}

func TestRowsAreComplete(t *testing.T) {
	s := Defaults()
	for _, v := range All() {
		if err := v.Set(&s, v.Default); err != nil || v.Get(&s) != v.Default {
			t.Errorf("%s: default %q reads back as %q, %v", v.Name, v.Default, v.Get(&s), err)
		}
		if found, _ := Lookup(v.Env()); found != v || v.Name != cleanName(v.Name) {
			t.Errorf("%s: the name is repeated or not in lower snake case", v.Name)
		}
		if v.Description == "" || v.Category == "" || v.Scope == "" || v.Binding == "" {
			t.Errorf("%s: incomplete row %+v", v.Name, v)
		}
		if v.Shared && v.Scope == Local || !v.Shared && v.Scope == AllEqual {
			t.Errorf("%s: scope %s contradicts Shared", v.Name, v.Scope)
		}
	}
}

func TestEachFieldHasOneRow(t *testing.T) {
	samples := []string{"1MiB", "7", "7s", "true", "192.0.2.7", "a=" + strings.Repeat("ab", 32)}
	owners := map[string][]string{}
	fields := reflect.VisibleFields(reflect.TypeFor[Settings]())
	fields = slices.DeleteFunc(fields, func(f reflect.StructField) bool { return !f.IsExported() })
	for _, v := range All() {
		var s Settings
		for _, sample := range slices.Concat(v.Enum, samples) {
			if v.Set(&s, sample) == nil {
				break
			}
		}
		for _, f := range fields {
			if !reflect.ValueOf(s).FieldByIndex(f.Index).IsZero() {
				owners[f.Name] = append(owners[f.Name], v.Name)
			}
		}
	}
	for _, f := range fields {
		if len(owners[f.Name]) != 1 {
			t.Errorf("field %s is set by %v", f.Name, owners[f.Name])
		}
	}
}

func TestAssignmentBeatsEnvironmentBeatsDefault(t *testing.T) {
	s := load(t, []string{"HOME=/", "TROUPE_SPIN=5us", "TROUPE_CREDIT=nonsense", "TROUPE_SEGMENT= \r"},
		Assignment{"credit", "32k"}, Assignment{"credit", "64k"})
	want := Defaults()
	want.Spin, want.Credit = 5*time.Microsecond, 65536
	if !reflect.DeepEqual(s, want) {
		t.Errorf("got %+v, want %+v", s, want)
	}
}

func TestValuesAsPeopleTypeThem(t *testing.T) {
	for _, c := range [][3]string{
		{" Eager-Limit\r", " 64 kib\r\n", "64KiB"},
		{"TROUPE_PEDANTIC", "Yes", "true"},
		{"spin", "250 µs", "250us"},
		{"key_expiry", "120S", "2m"},
		{"LOG", "Debug", "debug"},
		{"publishers", " file , ,/opt/My Hook,", "file,/opt/My Hook"},
		{"ports", "7401 : 7420", "7401-7420"},
		{"ports", "7401", "7401-7401"},
		{"ip", "[2001:DB8::7]", "2001:db8::7"},
		{"plugin_sha256", "QUIC = " + strings.Repeat("AB", 32), "quic=" + strings.Repeat("ab", 32)},
	} {
		s := load(t, nil, Assignment{c[0], c[1]})
		if v, _ := Lookup(c[0]); v.Get(&s) != c[2] {
			t.Errorf("%q=%q reads back as %q, want %q", c[0], c[1], v.Get(&s), c[2])
		}
	}
}

func TestMistakesAreExplained(t *testing.T) {
	for _, c := range [][3]string{
		{"eagerlimit", "8k", "mean eager_limit"},
		{"eager", "8k", "mean eager_limit"},
		{"log_level", "info", "mean log"},
		{"log", "warning", "mean warn"},
		{"credit", "1k", "least allowed is 16KiB"},
		{"eager_limit", "2m", "most allowed is 1MiB"},
		{"shm_ring", "100k", "64KiB or 128KiB"},
		{"direct_chunk", "100", "multiple of 64"},
		{"spin", "100", "unit"},
		{"spin", "-1s", "least allowed is 0s"},
		{"pedantic", "maybe", "true or false"},
		{"count_messages", "many", "whole number"},
		{"ip", "192.0.2.7:80", "no port"},
		{"ports", "7420-7401", "rising"},
		{"ports", "0-70000", "65535"},
		{"ip", "0.0.0.0", "can dial"},
		{"plugin_sha256", "quic=abc", "64 hexadecimal"},
	} {
		_, assigned := Load(nil, []Assignment{{c[0], c[1]}})
		_, inherited := Load([]string{envPrefix + strings.ToUpper(c[0]) + "=" + c[1]}, nil)
		for _, err := range []error{assigned, inherited} {
			if !errors.Is(err, faults.ErrArgument) || !strings.Contains(strings.ReplaceAll(fold(err.Error()), "troupe_", ""), fold(c[2])) {
				t.Errorf("%s=%s: got %v, want %q", c[0], c[1], err, c[2])
			}
		}
	}
}

func TestMisspeltSecretIsNotPrinted(t *testing.T) {
	_, err := Load([]string{"TROUPE_SECRT=hunter2"}, nil)
	if err == nil || strings.Contains(err.Error(), "hunter2") || !strings.Contains(err.Error(), "TROUPE_SECRET") {
		t.Errorf("got %v", err)
	}
}

func TestOthersEnvironmentIsIgnored(t *testing.T) {
	s := load(t, strings.Fields(`TROUPE_RANK=1 TROUPE_SIZE=2 TROUPE_ADDR=a:1 TROUPE_SECRET=s
		TROUPE_LAUNCHER_FD=3 TROUPE_SERVICE_HOST=192.0.2.1 TROUPE_SERVICE_PORT=80 TROUPE_WEB_SERVICE_PORT_HTTP=80
		TROUPE_PORT=tcp://192.0.2.1:80 TROUPE_PORT_80_TCP_ADDR=192.0.2.1 TROUPE_WEB_PORT_53_UDP=udp://192.0.2.1:53
		TROUPE_NETMOD_X_PORT=tcp://192.0.2.1:80 TROUPE_NETMOD_X_SERVICE_PORT=80 TROUPE_NETMOD_X_PORT_80_TCP_PORT=80`))
	if !reflect.DeepEqual(s, Defaults()) {
		t.Errorf("got %+v", s)
	}
}

func TestPluginSettings(t *testing.T) {
	s := load(t, []string{"TROUPE_NETMOD_MY_NET_IDLE_TIME=1s", "TROUPE_NETMOD_MY_NET_PORT=99", "TROUPE_PUBLISHER_FILE_PATH=/A"},
		Assignment{"Netmod.My-Net.Idle-Time", " 2s\r"}, Assignment{"netmod.my.net_key", "other"})
	if got := s.Plugin("netmod", "my-net"); !maps.Equal(got, map[string]string{"idle_time": "2s", "port": "99"}) {
		t.Errorf("netmod: got %v", got)
	}
	if got := s.Plugin("publisher", "file"); !maps.Equal(got, map[string]string{"path": "/A"}) {
		t.Errorf("publisher: got %v", got)
	}
	if _, err := Load(nil, []Assignment{{"publishers.file.path", "x"}}); err == nil || !strings.Contains(err.Error(), "publisher.PLUGIN.KEY") {
		t.Errorf("got %v", err)
	}
}

func TestMustAgreeIsCanonical(t *testing.T) {
	a := load(t, []string{"TROUPE_SEGMENT=65536", "TROUPE_SPIN=0"})
	b := load(t, nil, Assignment{"segment", "64K"})
	if !slices.Equal(a.MustAgree(), b.MustAgree()) || !slices.Contains(a.MustAgree(), Assignment{"segment", "64KiB"}) {
		t.Errorf("got %v and %v", a.MustAgree(), b.MustAgree())
	}
}

func TestParseBytes(t *testing.T) {
	for _, text := range []string{"65536", "065536", "65536B", "64k", "64K", "64KB", "64Ki", "64KiB", " 64 kib\r", "0.0625M"} {
		if n, err := ParseBytes(text); n != 65536 || err != nil {
			t.Errorf("%q: got %d, %v", text, n, err)
		}
	}
	for _, text := range []string{"", "k", ".", "-1", "1.5", "1..5k", "1e3", "0x10", "1/2k", "64kk", "8EiB", "9223372036854775808"} {
		if n, err := ParseBytes(text); !errors.Is(err, faults.ErrArgument) {
			t.Errorf("%q: got %d, %v", text, n, err)
		}
	}
}

func FuzzCanonicalFormIsStable(f *testing.F) {
	for _, seed := range []string{"64k", "1.5 MiB", "1h0m3s", "a, b", "::1", "on"} {
		f.Add(seed)
	}
	f.Fuzz(func(t *testing.T, text string) {
		if _, err := Load([]string{envPrefix + text}, []Assignment{{text, text}}); err != nil && !errors.Is(err, faults.ErrArgument) {
			t.Errorf("got %v", err)
		}
		for _, v := range table {
			var first, second Settings
			if v.Set(&first, text) != nil {
				continue
			}
			if err := v.Set(&second, v.Get(&first)); err != nil || !reflect.DeepEqual(first, second) {
				t.Errorf("%s=%q became %q, then %q, %v", v.Name, text, v.Get(&first), v.Get(&second), err)
			}
		}
	})
}
