// Typecheck checks the module and its tests for each SYSTEM/PROCESSOR given, as
// a build does before it makes any code. It imports nothing of Troupe's.
//
// Of the dependencies it checks only the declarations, and it parses each file
// once for all platforms. That takes seconds, where each build takes a minute.
package main

import (
	"go/ast"
	"go/parser"
	"go/token"
	"go/types"
	"log"
	"os"
	"strings"

	"golang.org/x/tools/go/packages"
)

var (
	positions = token.NewFileSet()
	parsed    = map[string]*ast.File{}
)

func main() {
	log.SetFlags(0)
	for _, platform := range os.Args[1:] {
		system, processor, _ := strings.Cut(platform, "/")
		loaded, err := packages.Load(&packages.Config{
			Mode:  packages.NeedName | packages.NeedFiles | packages.NeedImports | packages.NeedDeps | packages.NeedModule,
			Env:   append(os.Environ(), "GOOS="+system, "GOARCH="+processor),
			Tests: true,
		}, "./...")
		if err != nil {
			log.Fatal(err)
		}
		for p := range packages.Postorder(loaded) {
			check(p, types.SizesFor("gc", processor))
		}
		if packages.PrintErrors(loaded) > 0 {
			log.Fatalf("%s doesn't compile", platform)
		}
	}
}

// check fills in the types and errors of a package whose imports have theirs.
func check(p *packages.Package, sizes types.Sizes) {
	if p.PkgPath == "unsafe" {
		p.Types = types.Unsafe
		return
	}
	config := types.Config{
		IgnoreFuncBodies: p.Module == nil || !p.Module.Main,
		Importer:         importer(p.Imports),
		Sizes:            sizes,
		Error: func(err error) {
			p.Errors = append(p.Errors, packages.Error{Pos: p.PkgPath, Msg: err.Error()})
		},
	}
	var files []*ast.File
	for _, name := range p.GoFiles {
		files = append(files, parse(name))
	}
	p.Types, _ = config.Check(p.PkgPath, positions, files, nil) // config.Error has heard of each
}

func parse(name string) *ast.File {
	if parsed[name] == nil {
		file, err := parser.ParseFile(positions, name, nil, parser.SkipObjectResolution)
		if err != nil {
			log.Fatal(err)
		}
		parsed[name] = file
	}
	return parsed[name]
}

type importer map[string]*packages.Package

func (i importer) Import(path string) (*types.Package, error) {
	if i[path] == nil {
		return nil, os.ErrNotExist
	}
	return i[path].Types, nil
}
