package matrix

import (
	"context"
	"errors"
	"fmt"
	"net"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"sync"
	"testing"

	"github.com/troupe/troupe/plugins/netmod"
	"github.com/troupe/troupe/plugins/netmod/quic"
	"github.com/troupe/troupe/plugins/netmod/tcp"
)

const (
	module = "github.com/troupe/troupe"

	tcpPlugin      = "troupe-netmod-tcp"
	quicPlugin     = "troupe-netmod-quic"
	foreignPlugin  = "troupe-netmod-unix"
	crashingPlugin = "troupe-netmod-crashing"
)

// standIns are the netmods that the test binary serves when it is started under their names.
var standIns = map[string]func() netmod.Netmod{tcpPlugin: tcp.New, quicPlugin: quic.New, crashingPlugin: crashing}

func crashing() netmod.Netmod {
	m := tcp.New()
	m.Name, m.HandOver = "crashing", false
	m.Dial = func(context.Context, netmod.Config, string) (net.Conn, error) {
		go panic("the cable is on fire")
		select {}
	}
	return m
}

// executable returns a plugin's path. A short run builds nothing, and lets the test binary stand in.
func executable(t *testing.T, name string) string {
	t.Helper()
	file := name
	if runtime.GOOS == "windows" {
		file += ".exe"
	}
	if name == foreignPlugin && (testing.Short() || runtime.GOOS != "linux") {
		t.Skip("the netmod of another module needs Linux, and a run without -short")
	}
	if name != crashingPlugin && !testing.Short() {
		check(t, buildPlugins())
		return filepath.Join(scratch, "bin", file)
	}
	self, err := os.Executable()
	check(t, err)
	path := filepath.Join(t.TempDir(), file)
	check(t, os.Symlink(self, path))
	return path
}

// buildPlugins builds the tutorial's netmod in a module of its own, which can
// reach only the public API, and the shipped netmods beside it.
var buildPlugins = sync.OnceValue(func() error {
	root, err := filepath.Abs("../..")
	if err != nil {
		return err
	}
	copyFile := func(name, from string) error {
		text, err := os.ReadFile(filepath.Join(root, from, name))
		return errors.Join(err, os.WriteFile(filepath.Join(scratch, name), text, 0o600))
	}
	goTool := func(args ...string) error {
		command := exec.Command("go", args...)
		command.Dir, command.Env = scratch, append(os.Environ(), "GOPROXY=off", "GOWORK=off")
		if output, err := command.CombinedOutput(); err != nil {
			return fmt.Errorf("%v: %w\n%s", command, err, output)
		}
		return nil
	}
	return errors.Join(
		copyFile("go.mod", "."), copyFile("go.sum", "."), copyFile("main.go", "examples/netmod-unix"),
		goTool("mod", "edit", "-module=example.com/"+foreignPlugin, "-require="+module+"@v0.0.0", "-replace="+module+"="+root),
		goTool("build", "-buildvcs=false", "-ldflags=-s -w", "-o", "bin/", ".", module+"/cmd/"+tcpPlugin, module+"/cmd/"+quicPlugin),
	)
})
