package repo

import (
	"go/ast"
	"go/parser"
	"go/token"
	"go/types"
	"io/fs"
	"os"
	"path"
	"slices"
	"strings"
	"testing"

	"golang.org/x/tools/go/packages"
)

const (
	module = "github.com/troupe/troupe/"
	root   = "../.."
)

// filesEndingIn lists the repository's files, as slash-separated paths from its root.
func filesEndingIn(t *testing.T, suffix string) (names []string) {
	t.Helper()
	err := fs.WalkDir(os.DirFS(root), ".", func(name string, entry fs.DirEntry, err error) error {
		switch {
		case err != nil:
			return err
		case entry.IsDir() && name != "." && (entry.Name() == "testdata" || entry.Name()[0] == '.'):
			return fs.SkipDir
		case strings.HasSuffix(name, suffix):
			names = append(names, name)
		}
		return nil
	})
	if err != nil {
		t.Fatal(err)
	}
	return names
}

func read(t *testing.T, name string) string {
	t.Helper()
	text, err := os.ReadFile(path.Join(root, name))
	if err != nil {
		t.Fatal(err)
	}
	return strings.ReplaceAll(string(text), "\r\n", "\n")
}

// folder is a package's files for every system, without its tests.
type folder struct {
	path  string
	files []*ast.File
}

func folders(t *testing.T) (all []*folder) {
	t.Helper()
	byPath := map[string]*folder{}
	for _, name := range filesEndingIn(t, ".go") {
		if strings.HasSuffix(name, "_test.go") {
			continue
		}
		file, err := parser.ParseFile(token.NewFileSet(), name, read(t, name), parser.ImportsOnly|parser.ParseComments)
		if err != nil {
			t.Fatal(err)
		}
		dir := path.Dir(name)
		if byPath[dir] == nil {
			byPath[dir] = &folder{path: dir}
			all = append(all, byPath[dir])
		}
		byPath[dir].files = append(byPath[dir].files, file)
	}
	return all
}

func importPath(spec *ast.ImportSpec) string { return strings.Trim(spec.Path.Value, "\"`") }

func isInternal(dir string) bool { return slices.Contains(strings.Split(dir, "/"), "internal") }

// publicPaths returns the import paths of the packages that are meant for users.
func publicPaths(t *testing.T) (paths []string) {
	t.Helper()
	for _, f := range folders(t) {
		isLibrary := slices.ContainsFunc(f.files, func(file *ast.File) bool { return file.Name.Name != "main" })
		if isLibrary && !isInternal(f.path) && !slices.Contains(layers[0], layerOf(f.path)) {
			paths = append(paths, module+f.path)
		}
	}
	return paths
}

func load(t *testing.T, mode packages.LoadMode, paths []string) []*packages.Package {
	t.Helper()
	loaded, err := packages.Load(&packages.Config{Context: t.Context(), Dir: root, Mode: mode | packages.NeedName}, paths...)
	if err != nil {
		t.Fatal(err)
	}
	for _, p := range loaded {
		if len(p.Errors) > 0 {
			t.Fatalf("%s: %v", p.PkgPath, p.Errors)
		}
	}
	return loaded
}

func loadTypes(t *testing.T, paths []string) map[string]*types.Package {
	t.Helper()
	byPath := map[string]*types.Package{}
	for _, p := range load(t, packages.NeedTypes, paths) {
		byPath[p.PkgPath] = p.Types
	}
	return byPath
}
