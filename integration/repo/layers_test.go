package repo

import (
	"go/ast"
	"slices"
	"strings"
	"testing"

	"golang.org/x/tools/go/packages"
)

// layers lists the folders from the top. A package imports from its own folder
// and from lower rows, and within internal from its own row too.
var layers = [][]string{
	{"cmd", "examples", "integration"},
	{"bench"},
	{"actor"},
	{"service"},
	{"coll"},
	{"comm"},
	{"internal/replica"},
	{"internal/engine/core"},
	{"internal/engine", "internal/board", "internal/tool"},
	{"internal/network/transport", "internal/network/rendezvous", "internal/network/admission"},
	{"internal/network/membership", "internal/engine/p2p/message", "internal/engine/p2p/match"},
	{"internal"},
	{"plugins"},
	{"faults"},
}

func within(dir, parent string) bool { return strings.HasPrefix(dir+"/", parent+"/") }

// layerOf returns the longest entry of layers that holds dir, or "".
func layerOf(dir string) (found string) {
	for _, layer := range slices.Concat(layers...) {
		if within(dir, layer) && len(layer) > len(found) {
			found = layer
		}
	}
	return found
}

func rowOf(dir string) int {
	return slices.IndexFunc(layers, func(row []string) bool { return slices.Contains(row, layerOf(dir)) })
}

func isTestHelper(dir string) bool { return isInternal(dir) && strings.HasSuffix(dir, "test") }

// mayImport is for files other than tests, which may import anything.
func mayImport(from, to string) bool {
	switch {
	case isTestHelper(from) || isTestHelper(to):
		return isTestHelper(from)
	case rowOf(from) == rowOf(to):
		return layerOf(from) == layerOf(to) || within(from, "internal")
	}
	return rowOf(from) < rowOf(to)
}

func TestImportsPointDown(t *testing.T) {
	for _, f := range folders(t) {
		if layerOf(f.path) == "" {
			t.Errorf("%s is in none of the layers", f.path)
		}
		for _, file := range f.files {
			for _, spec := range file.Imports {
				if to, ours := strings.CutPrefix(importPath(spec), module); ours && !mayImport(f.path, to) {
					t.Errorf("%s must not import %s", f.path, to)
				}
			}
		}
	}
}

func TestTheLayerRule(t *testing.T) {
	for _, c := range []struct {
		from, to string
		allowed  bool
	}{
		{"coll", "comm", true},
		{"comm", "coll", false},
		{"bench", "bench/sim", true},
		{"cmd/troupe", "examples/ring", false},
		{"internal/engine/mailbox", "internal/board", true},
		{"internal/network/transport", "internal/engine/mailbox", false},
		{"internal/network/wire", "internal/network/transport", false},
		{"internal/network/transporter", "internal/network/transport", false},
		{"plugins/netmod", "internal/network/wire", false},
		{"internal/worldtest", "coll", true},
		{"coll", "internal/worldtest", false},
		{"plugins/ftb", "plugins/internal/plugintest", false},
	} {
		if got := mayImport(c.from, c.to); got != c.allowed {
			t.Errorf("mayImport(%q, %q) = %v", c.from, c.to, got)
		}
	}
}

func TestCommAndCollLinkNoOptionalLibrary(t *testing.T) {
	optional := []string{
		"github.com/quic-go", "github.com/nats-io",
		"github.com/asynkron/protoactor-go/cluster", "github.com/asynkron/protoactor-go/remote",
		"go.etcd.io", "github.com/hashicorp/consul", "k8s.io",
		"gonum.org", "github.com/spf13", "github.com/schollz",
	}
	basic := slices.DeleteFunc(publicPaths(t), func(path string) bool { return path != module+"comm" && path != module+"coll" })
	for p := range packages.Postorder(load(t, packages.NeedImports|packages.NeedDeps, basic)) {
		isOptional := func(path string) bool {
			return slices.ContainsFunc(optional, func(library string) bool { return within(path, library) })
		}
		for path := range p.Imports {
			if isOptional(path) && !isOptional(p.PkgPath) {
				t.Errorf("%s brings in %s", p.PkgPath, path)
			}
		}
	}
}

func TestEveryPackageHasAComment(t *testing.T) {
	for _, f := range folders(t) {
		if !slices.ContainsFunc(f.files, func(file *ast.File) bool { return file.Doc.Text() != "" }) {
			t.Errorf("%s has no package comment", f.path)
		}
	}
}
