//go:build unix

package main

import (
	"bytes"
	"encoding/json"
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"testing"

	"github.com/troupe/troupe/plugins/ftb"
	"github.com/troupe/troupe/plugins/ftb/file"
	"github.com/troupe/troupe/plugins/netmod"
	"github.com/troupe/troupe/plugins/netmod/tcp"
)

// The test binary is a plugin when it is started under a plugin's name.
func init() {
	switch filepath.Base(os.Args[0]) {
	case "troupe-ftb-file":
		ftb.Serve(file.New())
	case "troupe-netmod-odd":
		odd := tcp.New()
		odd.Settings = []netmod.Setting{{Name: "mode", Description: "two\nlines"}}
		netmod.Serve(odd)
	}
}

func installPluginsForListing(t *testing.T, names ...string) string {
	self, err := os.Executable()
	if err != nil {
		t.Fatal(err)
	}
	dir := t.TempDir()
	for _, name := range names {
		if err := os.Symlink(self, filepath.Join(dir, name)); err != nil {
			t.Fatal(err)
		}
	}
	t.Setenv("PATH", "")
	t.Setenv("TROUPE_PLUGIN_PATH", dir)
	return dir
}

func listPlugins(t *testing.T, flags ...string) (status int, stdout, stderr string) {
	var out, errs bytes.Buffer
	status = execute(t.Context(), append([]string{"plugins"}, flags...), nil, &out, &errs)
	return status, out.String(), errs.String()
}

func TestPluginsTable(t *testing.T) {
	dir := installPluginsForListing(t, "troupe-ftb-file", "troupe-netmod-odd")
	status, stdout, stderr := listPlugins(t)
	for _, row := range []string{
		`publisher +file +1\.0\.0 +` + regexp.QuoteMeta(dir) + `/troupe-ftb-file`,
		`publisher\.file\.path +troupe-events\.jsonl +the file to append to`,
		`netmod\.odd\.mode +- +"two\\nlines"`,
	} {
		if !regexp.MustCompile("(?m)^"+row+"$").MatchString(stdout) || status != 0 {
			t.Errorf("status %d, and no row %s in\n%s%s", status, row, stdout, stderr)
		}
	}
}

func TestPluginsJSONListsTheUnusableToo(t *testing.T) {
	installPluginsForListing(t, "troupe-ftb-file", "troupe-netmod-odd")
	t.Setenv("TROUPE_PLUGIN_SHA256", "odd="+strings.Repeat("0", 64))
	status, stdout, stderr := listPlugins(t, "--format", "JSON")
	var odd, good pluginLine
	lines := json.NewDecoder(strings.NewReader(stdout))
	if lines.Decode(&odd) != nil || lines.Decode(&good) != nil || lines.More() {
		t.Fatalf("got %s%s", stdout, stderr)
	}
	if status != 1 || !strings.Contains(odd.Error, "pinned") || !strings.Contains(stderr, odd.Error) {
		t.Errorf("status %d, %+v, stderr %q", status, odd, stderr)
	}
	if good.Error != "" || good.Kind != "publisher" || good.Settings[0].Variable != "publisher.file.path" {
		t.Errorf("got %+v", good)
	}
}

func TestPluginsWithNoneOrWrongUsage(t *testing.T) {
	installPluginsForListing(t)
	for flags, want := range map[string]int{"": 0, "--format xml": 2, "quic": 2} {
		if status, stdout, stderr := listPlugins(t, strings.Fields(flags)...); status != want || stdout != "" || stderr == "" {
			t.Errorf("%q: status %d, stdout %q, stderr %q", flags, status, stdout, stderr)
		}
	}
}
