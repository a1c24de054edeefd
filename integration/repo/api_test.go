package repo

import (
	"flag"
	"fmt"
	"go/ast"
	"go/parser"
	"go/types"
	"os"
	"path"
	"slices"
	"strings"
	"testing"
)

const apiFile = "docs/api.txt"

var update = flag.Bool("update", false, "rewrite "+apiFile)

func TestAPIOnlyGrows(t *testing.T) {
	var current []string
	for _, p := range loadTypes(t, publicPaths(t)) {
		current = append(current, listAPI(t, p)...)
	}
	slices.Sort(current)
	if *update {
		if err := os.WriteFile(path.Join(root, apiFile), []byte(strings.Join(current, "\n")+"\n"), 0o644); err != nil {
			t.Fatal(err)
		}
	}
	recorded := strings.Split(strings.TrimSpace(read(t, apiFile)), "\n")
	if broken := missing(recorded, current); broken != "" {
		t.Errorf("these were removed or changed, which breaks users' programs:\n%s", broken)
	}
	if added := missing(current, recorded); added != "" {
		t.Errorf("these are new; if they are to stay for good, record them with go test ./integration/repo -run API -update:\n%s", added)
	}
}

func missing(lines, from []string) string {
	return strings.Join(slices.DeleteFunc(slices.Clone(lines), func(line string) bool { return slices.Contains(from, line) }), "\n")
}

// listing is what a user can reach from one package, a declaration a line.
type listing struct {
	of     *types.Package
	lines  []string
	listed map[*types.TypeName]bool
	hidden []*types.TypeName // mentioned, and in no public package's list
}

func listAPI(t *testing.T, p *types.Package) []string {
	l := listing{of: p, listed: map[*types.TypeName]bool{}}
	for _, name := range p.Scope().Names() {
		if !ast.IsExported(name) {
			continue
		}
		switch object := p.Scope().Lookup(name).(type) {
		case *types.Const:
			l.add("const %s %s = %s", name, l.spell(object.Type()), object.Val().ExactString())
		case *types.Var:
			l.add("var %s %s", name, l.spell(object.Type()))
		case *types.Func:
			l.add("func %s%s%s", name, l.typeParameters(object.Signature().TypeParams()), l.signature(object.Signature()))
		case *types.TypeName:
			l.addType(name, object)
		}
	}
	for len(l.hidden) > 0 {
		object := l.hidden[0]
		if l.hidden = l.hidden[1:]; !l.listed[object] {
			if isInternal(object.Pkg().Path()) {
				t.Fatalf("%s lets users reach %s, which could then never change", p.Path(), object.Type())
			}
			l.addType(object.Pkg().Name()+"."+object.Name(), object)
		}
	}
	return l.lines
}

func (l *listing) add(format string, parts ...any) {
	l.lines = append(l.lines, strings.TrimPrefix(l.of.Path(), module)+": "+fmt.Sprintf(format, parts...))
}

func isHidden(object *types.TypeName) bool {
	if object.Pkg() == nil {
		return false
	}
	dir, ours := strings.CutPrefix(object.Pkg().Path(), module)
	return ours && (isInternal(dir) || !object.Exported())
}

// addType lists an alias of an internal type as if it were that type's declaration.
func (l *listing) addType(name string, object *types.TypeName) {
	declared := name + l.typeParameters(object.Type().(interface{ TypeParams() *types.TypeParamList }).TypeParams())
	named, isNamed := types.Unalias(object.Type()).(*types.Named)
	if !isNamed || object.IsAlias() && !isHidden(named.Obj()) {
		l.add("type %s = %s", declared, l.spell(types.Unalias(object.Type())))
		return
	}
	l.listed[object], l.listed[named.Obj()] = true, true
	if structure, ok := named.Underlying().(*types.Struct); ok {
		l.add("type %s struct", declared)
		l.addFields(name, structure, map[*types.Struct]bool{})
	} else {
		l.add("type %s %s", declared, l.spell(named.Underlying()))
	}
	ofValue := types.NewMethodSet(named)
	for method := range types.NewMethodSet(types.NewPointer(named)).Methods() {
		receiver := name
		if ofValue.Lookup(method.Obj().Pkg(), method.Obj().Name()) == nil {
			receiver = "*" + name
		}
		if method.Obj().Exported() {
			l.add("type %s, method (%s) %s%s", name, receiver, method.Obj().Name(), l.signature(method.Type().(*types.Signature)))
		}
	}
}

func (l *listing) addFields(name string, structure *types.Struct, seen map[*types.Struct]bool) {
	seen[structure] = true
	for field := range structure.Fields() {
		if field.Exported() {
			l.add("type %s, field %s %s", name, field.Name(), l.spell(field.Type()))
		}
		inner := field.Type().Underlying()
		if pointer, ok := inner.(*types.Pointer); ok {
			inner = pointer.Elem().Underlying()
		}
		if promoted, ok := inner.(*types.Struct); ok && field.Embedded() && !seen[promoted] {
			l.addFields(name, promoted, seen)
		}
	}
}

func (l *listing) typeParameters(list *types.TypeParamList) string {
	var spelled []string
	for parameter := range list.TypeParams() {
		spelled = append(spelled, parameter.Obj().Name()+" "+l.spell(parameter.Constraint()))
	}
	if spelled == nil {
		return ""
	}
	return "[" + strings.Join(spelled, ", ") + "]"
}

func (l *listing) signature(s *types.Signature) string {
	return strings.TrimPrefix(l.spell(types.NewSignatureType(nil, nil, nil, s.Params(), s.Results(), s.Variadic())), "func")
}

// spell leaves out the names of parameters, which may change, and notes the hidden types that it meets.
func (l *listing) spell(t types.Type) string {
	byName := map[string]*types.Package{}
	text := types.TypeString(t, func(p *types.Package) string {
		if byName[p.Name()] = p; p == l.of {
			return ""
		}
		return p.Name()
	})
	expression, err := parser.ParseExpr(strings.ReplaceAll(text, "#", "_")) // the compiler names some results #rv1
	if err != nil {
		return text // an untyped constant's
	}
	note := func(p *types.Package, name string) {
		if object, ok := p.Scope().Lookup(name).(*types.TypeName); ok && isHidden(object) {
			l.hidden = append(l.hidden, object)
		}
	}
	ast.Inspect(expression, func(node ast.Node) bool {
		switch node := node.(type) {
		case *ast.FuncType:
			for _, list := range []*ast.FieldList{node.Params, node.Results} {
				for i := range list.NumFields() {
					list.List[i].Names = nil
				}
			}
		case *ast.SelectorExpr:
			note(byName[node.X.(*ast.Ident).Name], node.Sel.Name)
			return false
		case *ast.Ident:
			note(l.of, node.Name)
		}
		return true
	})
	return types.ExprString(expression)
}
