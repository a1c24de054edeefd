package repo

import (
	"errors"
	"go/ast"
	"go/parser"
	"go/token"
	"go/types"
	"regexp"
	"slices"
	"strings"
	"testing"
)

var unusedName = regexp.MustCompile(`^declared and not used|(imported( as \w+)?|declared) and not used$`)

type importer map[string]*types.Package

func (i importer) Import(path string) (*types.Package, error) { return i[path], nil }

// compile returns each block's errors. It loads all their imports at once.
func compile(t *testing.T, blocks []block) []error {
	public, positions := publicPaths(t), token.NewFileSet()
	files, failures := make([]*ast.File, len(blocks)), make([]error, len(blocks))
	var imports []string
	for i, b := range blocks {
		files[i], failures[i] = parser.ParseFile(positions, "", b.source(public), 0)
		for _, spec := range files[i].Imports {
			if path := importPath(spec); strings.HasPrefix(path, module) && isInternal(path) {
				failures[i] = errors.New(b.code.page + ": users can't import " + path)
			} else {
				imports = append(imports, path)
			}
		}
	}
	slices.Sort(imports)
	config := types.Config{Importer: importer(loadTypes(t, slices.Compact(imports)))}
	for i, b := range blocks {
		config.Error = func(err error) {
			if b.code.isWhole() || !unusedName.MatchString(err.(types.Error).Msg) { //nolint:errorlint // it is never wrapped
				failures[i] = errors.Join(failures[i], err)
			}
		}
		if failures[i] == nil {
			_, _ = config.Check("snippet", positions, files[i:i+1], nil) // config.Error has heard of each
		}
	}
	return failures
}

func TestSnippetsCompile(t *testing.T) {
	var blocks []block
	for _, page := range filesEndingIn(t, ".md") {
		blocks = append(blocks, blocksOf(page, read(t, page))...)
	}
	if err := errors.Join(compile(t, slices.DeleteFunc(blocks, func(b block) bool { return b.language != "go" }))...); err != nil {
		t.Error(err)
	}
}

func TestMistakesInSnippetsAreFound(t *testing.T) {
	cases := []struct{ given, code, want string }{
		{"", "err := ctx.Err()\nfor i := 0; i < 2; i++ {\n}\nvar kept = err", ""},
		{"var n int; func twice(int) int { return 0 }", "n = twice(n) // again", ""},
		{"", "import \"crypto/rand\"\ntype file int\nfunc (file) name() string { return rand.Text() }\nvar err error", ""},
		{"", "n := 1\nreturn faults.ErrMissing", "page.md:4: undefined: faults.ErrMissing"},
		{"", "slices.Max([]bool{})", "does not satisfy"},
		{"", "if true {", "expected"},
		{"", "package main\nfunc main() { n := 1 }", "page.md:4: declared and not used"},
		{"", "package main\nfunc main() { fmt.Println() }", "undefined: fmt"},
		{"", "import \"" + module + "internal/network/wire\"", "users can't import"},
	}
	var blocks []block
	for _, c := range cases {
		blocks = append(blocks, blocksOf("page.md", "<!-- go: "+c.given+" -->\n```go\n"+c.code+"\n```\n")...)
	}
	for i, err := range compile(t, blocks) {
		if want := cases[i].want; (err == nil) != (want == "") || err != nil && !strings.Contains(err.Error(), want) {
			t.Errorf("%q: got %v, want %q", cases[i].code, err, want)
		}
	}
}
