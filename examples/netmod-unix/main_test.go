package main

import (
	"os"
	"path/filepath"
	"runtime"
	"strings"
	"testing"

	"github.com/troupe/troupe/plugins/netmod/netmodtest"
)

// The test binary is the plugin too, when it is started under the plugin's name.
const name = "troupe-netmod-unix.exe"

func TestMain(m *testing.M) {
	if filepath.Base(os.Args[0]) == name {
		main()
	}
	m.Run()
}

func TestConformance(t *testing.T) {
	self, err := os.Executable()
	if err != nil {
		t.Fatal(err)
	}
	plugin := filepath.Join(t.TempDir(), name)
	if err := os.Symlink(self, plugin); err != nil {
		t.Fatal(err)
	}
	settings := map[string]string{}
	if runtime.GOOS != "linux" {
		settings["prefix"] = filepath.Join(os.TempDir(), "t")
	}
	netmodtest.RunExecutable(t, plugin, settings)
}

func TestTheManualShowsThisProgram(t *testing.T) {
	read := func(path string) string {
		text, err := os.ReadFile(path)
		if err != nil {
			t.Fatal(err)
		}
		return string(text)
	}
	if _, program, _ := strings.Cut(read("main.go"), "package main"); !strings.Contains(read("../../docs/netmods.md"), program) {
		t.Error("docs/netmods.md and main.go differ")
	}
}
