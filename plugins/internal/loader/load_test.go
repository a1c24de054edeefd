//go:build unix

package loader

import (
	"bytes"
	"context"
	"fmt"
	"log/slog"
	"maps"
	"math"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/troupe/troupe/faults"
	"github.com/troupe/troupe/plugins/internal/plugintest"
)

func writeFile(t *testing.T, text string, mode os.FileMode) string {
	path := filepath.Join(t.TempDir(), "troupe-netmod-odd")
	if err := os.WriteFile(path, []byte(text), mode); err != nil {
		t.Fatal(err)
	}
	return path
}

func script(t *testing.T, commands string) string { return writeFile(t, "#!/bin/sh\n"+commands, 0o755) }

func TestRefusalsSayWhich(t *testing.T) {
	for want, nameOrPath := range map[string]string{
		"no netmod plugin was named":          " ",
		"there is no troupe-netmod-absent":    "absent",
		"absent: invalid argument: not found": filepath.Join(t.TempDir(), "absent"),
		"is a directory":                      t.TempDir(),
		"not executable":                      writeFile(t, "", 0o644),
		"built for another system":            writeFile(t, "plain text", 0o755),
		`not a plugin: it printed "hello"`:    script(t, "echo hello; sleep 1000"),
		`status 3, after printing "no luck"`:  script(t, "echo no luck >&2; exit 3"),
		"it is a publisher, not a netmod":     plugintest.Install(t, "troupe-ftb-fake"),
		"protocol version 2":                  plugintest.Install(t, "troupe-netmod-future"),
	} {
		_, err := Load(t.Context(), Netmod, nameOrPath, Options{}, noPreparation)
		wantError(t, err, faults.ErrArgument, want)
	}
}

func TestSilentProgramIsGivenUp(t *testing.T) {
	silent, hurried := script(t, "sleep 1000"), defaultPatience()
	hurried.start = 50 * time.Millisecond
	_, err := load(t.Context(), Netmod, silent, Options{}, noPreparation, hurried)
	wantError(t, err, ErrFailed, "no handshake")

	ctx, cancel := context.WithTimeout(t.Context(), 50*time.Millisecond)
	defer cancel()
	_, err = Load(ctx, Netmod, silent, Options{}, noPreparation)
	wantError(t, err, context.DeadlineExceeded)
}

func TestSearchOrderLeavesOutTheWorkingDirectory(t *testing.T) {
	configured, onPath := plugintest.Install(t, "troupe-netmod-fake"), plugintest.Install(t, "troupe-netmod-fake")
	t.Chdir(filepath.Dir(plugintest.Install(t, "troupe-netmod-fake")))
	t.Setenv("PATH", ".::"+filepath.Dir(onPath))
	for path, want := range map[string]string{":" + filepath.Dir(configured): configured, ":": onPath} {
		if got := must(find(Netmod, " Fake ", path)).Path; got != want {
			t.Errorf("with %q found %s, want %s", path, got, want)
		}
	}
	t.Setenv("PATH", ".:")
	_, err := find(Netmod, "fake", "")
	wantError(t, err, faults.ErrArgument, "write ./troupe-netmod-fake")
}

func TestPinIsCheckedAtEveryStart(t *testing.T) {
	path := script(t, "exec "+plugintest.Install(t, "troupe-netmod-fake"))
	for name, pin := range map[string]string{"odd": strings.Repeat("0", 64), "fake": strings.Repeat("1", 64), "Odd": "abc"} {
		_, err := Load(t.Context(), Netmod, path, Options{SHA256: map[string]string{name: pin}}, noPreparation)
		wantError(t, err, faults.ErrArgument, "SHA-256", pin)
	}
	pins := map[string]string{"odd": fmt.Sprintf("%X\n", must(digest(path)))}
	s := must(Load(t.Context(), Netmod, path, Options{SHA256: pins}, noPreparation))
	defer s.Close()
	if err := os.WriteFile(path, []byte("#!/bin/sh\n"), 0o755); err != nil {
		t.Fatal(err)
	}
	_, err := call[None](s, "Panic")
	wantError(t, err, ErrFailed, "is pinned")
}

func TestSettings(t *testing.T) {
	given := map[string]map[string]string{"fake": {" Max-Size": "2\r\n"}, "second": {"max_size": "3"}}
	options := Options{Settings: func(name string) map[string]string { return given[name] }}
	for file, want := range map[string]string{"troupe-netmod-fake": "2", "troupe-netmod-second": "3"} {
		s := must(Load(t.Context(), Netmod, plugintest.Install(t, file), options, noPreparation))
		s.Close()
		if !maps.Equal(s.Settings, map[string]string{"max_size": want}) {
			t.Errorf("%s has %v", file, s.Settings)
		}
	}
	declared := []Setting{{Name: "address"}, {Name: "max_size"}}
	_, err := Resolve(declared, map[string]string{"maxsiz": "1"})
	wantError(t, err, faults.ErrArgument, `did you mean "max_size"`)
	_, err = Resolve(declared, map[string]string{"max-size": "1", "max_size": "2"})
	wantError(t, err, faults.ErrArgument, "twice")
}

func TestPluginGetsNoSecretsAndItsLogJoinsOurs(t *testing.T) {
	t.Setenv("SOME_PASSWORD", "x")
	var log bytes.Buffer
	s := loadFake(t, Options{Logger: slog.New(slog.NewTextHandler(&log, nil))})
	if env := must(call[[]string](s, "Environ")); slices.Contains(env, "SOME_PASSWORD=x") || len(env) == 0 {
		t.Errorf("its environment is %q", env)
	}
	must(call[None](s, "Log"))
	s.Close()
	if _, record, _ := strings.Cut(log.String(), " "); record != "level=WARN msg=careful netmod=fake count=12345678\n" {
		t.Errorf("the log is %q", log.String())
	}
}

func TestList(t *testing.T) {
	var dirs []string
	for _, path := range []string{
		plugintest.Install(t, "troupe-ftb-fake"), plugintest.Install(t, "troupe-netmod-future"),
		plugintest.Install(t, "troupe-netmod-fake"), plugintest.Install(t, "troupe-netmod-fake"),
	} {
		dirs = append(dirs, filepath.Dir(path))
	}
	t.Setenv("PATH", "")
	var got []string
	for _, found := range List(t.Context(), Options{Path: strings.Join(dirs, ":")}) {
		got = append(got, fmt.Sprint(found.Kind, " ", found.Name, " v", found.Description.Version, " ", found.Err != nil))
	}
	if want := []string{"netmod fake v7 false", "netmod future v true", "publisher fake v7 false"}; !slices.Equal(got, want) {
		t.Errorf("got %q, want %q", got, want)
	}
}

func FuzzOutput(f *testing.F) {
	f.Add([]byte("{\"level\":\"WARN\",\"msg\":\"m\",\"a\":[1]}\npanic: x\r\nnull\n{"))
	f.Fuzz(func(t *testing.T, data []byte) {
		var log bytes.Buffer
		handler := slog.NewTextHandler(&log, &slog.HandlerOptions{Level: slog.Level(math.MinInt)})
		joined, lines := output{logger: slog.New(handler)}, 0
		writer := lineWriter{emit: func(line string) { lines++; joined.line(line) }}
		must(writer.Write(data))
		writer.flush()
		if records := strings.Count(log.String(), "\n"); records != lines {
			t.Errorf("%d lines made %d records", lines, records)
		}
	})
}

func TestLoadsWhateverTheTemporaryDirectoryIsCalled(t *testing.T) {
	path := plugintest.Install(t, "troupe-netmod-fake")
	for _, name := range []string{"a|b", strings.Repeat("long", 30)} {
		dir, err := os.MkdirTemp("/tmp", name)
		if err != nil {
			t.Fatal(err)
		}
		defer os.Remove(dir)
		t.Setenv("TMPDIR", dir)
		supervisor, err := Load(t.Context(), Netmod, path, Options{}, noPreparation)
		if err != nil {
			t.Fatal(err)
		}
		supervisor.Close()
	}
}

func TestASettingThatWouldChangeOnItsWayIsRefused(t *testing.T) {
	_, err := Resolve([]Setting{{Name: "path"}}, map[string]string{"path": "caf\xe9"})
	wantError(t, err, faults.ErrArgument, `"path" is not UTF-8`)
}
