// Package callsite finds the line of the user's program at which a goroutine is,
// from its own stack or from the runtime's dump of all goroutines.
package callsite

import (
	"fmt"
	"path"
	"reflect"
	"runtime"
	"runtime/debug"
	"strings"
	"sync"
)

// Site is a line of the program. The zero value is an unknown one.
type Site struct {
	File     string `json:"file"`
	Line     int    `json:"line"`
	Function string `json:"function"`
}

// String gives the file's name and the line, or nothing.
func (s Site) String() string {
	if s.File == "" {
		return ""
	}
	return fmt.Sprintf("%s:%d", path.Base(s.File), s.Line)
}

// Position is where a goroutine is.
type Position struct {
	At Site
	In string // the function of Troupe's that the program has called there, if any
}

// Stack is a goroutine's stack, whose symbols are yet to be looked up.
type Stack []uintptr

// deepest is far more than the frames between a wait and the program's call.
const deepest = 64

// Capture returns the caller's stack.
func Capture() Stack {
	stack := make(Stack, deepest)
	return stack[:runtime.Callers(2, stack)]
}

// Position finds the program's innermost frame.
func (s Stack) Position() Position {
	var sites []Site
	for frames, more := runtime.CallersFrames(s), len(s) > 0; more; {
		var frame runtime.Frame
		frame, more = frames.Next()
		sites = append(sites, Site{frame.File, frame.Line, frame.Function})
	}
	return locate(sites)
}

// locate takes frames from the innermost. It prefers the main module's to those of the libraries that it calls.
func locate(frames []Site) Position {
	var found Position
	var in string
	for _, frame := range frames {
		switch owner := ownerOf(frame); {
		case owner == troupe:
			in = exportedName(frame.Function)
		case owner == program:
			return Position{frame, in}
		case owner == dependency && found.At.File == "":
			found = Position{frame, in}
		}
	}
	return found
}

type owner int

const (
	standard owner = iota
	troupe
	dependency
	program
)

var troupeModule = strings.TrimSuffix(reflect.TypeFor[Site]().PkgPath(), "internal/callsite")

var mainModule = sync.OnceValue(func() string {
	info, known := debug.ReadBuildInfo()
	if !known {
		return ""
	}
	return info.Main.Path
})

func ownerOf(frame Site) owner {
	pkg := packageOf(frame.Function)
	own, isTroupe := strings.CutPrefix(pkg, troupeModule)
	host, _, _ := strings.Cut(pkg, "/")
	switch {
	case pkg == "main", strings.HasSuffix(frame.File, "_test.go"), isTroupe && strings.HasPrefix(own, "integration/"):
		return program
	case isTroupe:
		return troupe
	case strings.HasPrefix(pkg+"/", mainModule()+"/"):
		return program
	case strings.Contains(host, "."):
		return dependency
	}
	return standard
}

// packageOf returns the import path in a function's name. The linker escapes the dots of its last element.
func packageOf(function string) string {
	function, _, _ = strings.Cut(function, "[")
	folder, name := path.Split(function)
	name, _, _ = strings.Cut(name, ".")
	return folder + strings.ReplaceAll(name, "%2e", ".")
}

// exportedName returns a function's or method's bare name, if a program can call it.
func exportedName(function string) string {
	function = strings.ReplaceAll(function, "[...]", "")
	name := function[strings.LastIndex(function, ".")+1:]
	if name == "" || name[0] < 'A' || name[0] > 'Z' {
		return ""
	}
	return name
}
