package repo

import (
	"maps"
	"os/exec"
	"slices"
	"strings"
	"testing"
)

// docs/security.md lists what importing comm registers on the default mux, and the tag that avoids some of it.
func TestOnlyKnownLibrariesRegisterDebugHandlers(t *testing.T) {
	t.Parallel()
	const prometheus = "github.com/prometheus/client_golang/prometheus"
	registering := []string{"expvar", "golang.org/x/net/trace", "net/http/pprof"}
	for tags, want := range map[string]map[string]string{
		"":            {prometheus: "expvar", "google.golang.org/grpc": "golang.org/x/net/trace"},
		"grpcnotrace": {prometheus: "expvar"},
	} {
		list := exec.Command("go", "list", "-deps", "-tags="+tags, "-f", `{{.ImportPath}} {{join .Imports " "}}`, module+"comm", module+"coll")
		out, err := list.Output()
		if err != nil {
			t.Fatal(err)
		}
		got := map[string]string{}
		for line := range strings.Lines(string(out)) {
			paths := strings.Fields(line)
			for _, imported := range paths[1:] {
				if slices.Contains(registering, imported) {
					got[paths[0]] += imported
				}
			}
		}
		if !maps.Equal(got, want) {
			t.Errorf("with the tags %q, the importers are %v, want %v", tags, got, want)
		}
	}
}
