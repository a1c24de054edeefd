// Package plugintest lets a test binary stand in for plugins, which is much
// quicker than building them. It imports nothing else of Troupe's.
package plugintest

import (
	"os"
	"path/filepath"
	"strings"
	"testing"
)

// Role returns the file name under which [Install] installed this process, or "" in the test itself.
func Role() string {
	role, _ := strings.CutSuffix(filepath.Base(os.Args[0]), ".exe")
	if !strings.HasPrefix(role, "troupe-") {
		return ""
	}
	return role
}

// Install links the test binary into a new directory, under a name that begins with "troupe-".
func Install(t testing.TB, role string) string {
	t.Helper()
	self, err := os.Executable()
	if err != nil {
		t.Fatal(err)
	}
	path := filepath.Join(t.TempDir(), role)
	if strings.HasSuffix(self, ".exe") {
		path += ".exe"
	}
	if err := os.Symlink(self, path); err != nil {
		t.Fatal(err)
	}
	return path
}
