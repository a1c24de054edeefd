package repo

import (
	"fmt"
	"go/ast"
	"go/parser"
	"go/scanner"
	"go/token"
	"maps"
	"path"
	"slices"
	"strings"
)

var (
	usualImports = strings.Fields(`bytes cmp context crypto/tls encoding/json errors fmt io log log/slog maps math math/rand/v2
		net net/http os os/exec os/signal path/filepath slices strconv strings sync sync/atomic syscall testing time`)
	usualVariables = map[string]string{"ctx": "context.Context", "c": "*comm.Comm", "err": "error", "t": "*testing.T"}
)

func (e excerpt) isWhole() bool {
	_, err := parser.ParseFile(token.NewFileSet(), "", e.text, parser.PackageClauseOnly)
	return err == nil
}

// located is the text with a directive that makes errors name the page.
func (e excerpt) located() string { return fmt.Sprintf("/*line %s:%d*/%s", e.page, e.line, e.text) }

// split cuts Go text after each semicolon that no bracket encloses.
func (e excerpt) split() (parts []excerpt) {
	var s scanner.Scanner
	file := token.NewFileSet().AddFile("", -1, len(e.text))
	s.Init(file, []byte(e.text), nil, 0)
	start, depth, ended := 0, 0, false
	for {
		position, kind, _ := s.Scan()
		if at := file.Offset(position); ended || kind == token.EOF {
			parts = append(parts, excerpt{e.page, e.line + strings.Count(e.text[:start], "\n"), e.text[start:at]})
			start = at
		}
		switch kind {
		case token.EOF:
			return parts
		case token.LPAREN, token.LBRACK, token.LBRACE:
			depth++
		case token.RPAREN, token.RBRACK, token.RBRACE:
			depth--
		}
		ended = kind == token.SEMICOLON && depth == 0
	}
}

// fragment sorts a block's code into the parts of a file.
type fragment struct {
	imports, declarations, statements strings.Builder
	taken                             map[string]bool // the names that it declares or imports
}

func (f *fragment) add(part excerpt) {
	file, err := parser.ParseFile(token.NewFileSet(), "", "package p;"+part.text, 0)
	if err == nil && len(file.Decls) == 0 {
		return
	}
	to := &f.statements
	if err == nil {
		to = f.placeOf(file.Decls[0])
	}
	to.WriteString(part.located())
	if to != &f.statements {
		to.WriteString("\n")
	}
}

func (f *fragment) placeOf(declaration ast.Decl) *strings.Builder {
	group, ok := declaration.(*ast.GenDecl)
	if !ok {
		if function := declaration.(*ast.FuncDecl); function.Recv == nil {
			f.taken[function.Name.Name] = true
		}
		return &f.declarations
	}
	if group.Tok == token.VAR && f.statements.Len() > 0 { // it may use their variables
		return &f.statements
	}
	for _, spec := range group.Specs {
		switch spec := spec.(type) {
		case *ast.TypeSpec:
			f.taken[spec.Name.Name] = true
		case *ast.ValueSpec:
			for _, name := range spec.Names {
				f.taken[name.Name] = true
			}
		case *ast.ImportSpec:
			if spec.Name != nil {
				f.taken[spec.Name.Name] = true
			} else {
				f.taken[packageName(importPath(spec))] = true
			}
		}
	}
	if group.Tok == token.IMPORT {
		return &f.imports
	}
	return &f.declarations
}

func packageName(importPath string) string { return path.Base(strings.TrimSuffix(importPath, "/v2")) }

// source returns the block as a Go file, in which a fragment can name the public packages.
func (b block) source(public []string) string {
	if b.code.isWhole() {
		return b.code.located()
	}
	f := fragment{taken: map[string]bool{}}
	b.given.text += "\n"
	for _, part := range append(b.given.split(), b.code.split()...) {
		f.add(part)
	}
	var imports, variables strings.Builder
	for _, path := range slices.Concat(public, usualImports) {
		if name := packageName(path); !f.taken[name] {
			f.taken[name] = true
			fmt.Fprintf(&imports, "import %q\n", path)
		}
	}
	for _, name := range slices.Sorted(maps.Keys(usualVariables)) {
		if !f.taken[name] {
			fmt.Fprintf(&variables, "var %s %s\n", name, usualVariables[name])
		}
	}
	return fmt.Sprintf("package fragment\n%s%s%s%sfunc _() error {\n%s\nreturn nil\n}\n",
		&imports, &f.imports, &variables, &f.declarations, &f.statements)
}
