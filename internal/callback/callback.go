// Package callback runs the user's code on Troupe's behalf. It tells whether a
// goroutine is inside such code, and keeps a log's handler off Troupe's goroutines.
// It imports nothing of Troupe's.
//
// Go gives a goroutine no identity that is cheap to note, so running a callback
// notes nothing: it only leaves a known frame on the stack. Looking for that
// frame costs about a microsecond, so callers look only when they have a reason.
package callback

import (
	"fmt"
	"runtime"
	"runtime/debug"
	"slices"
)

// Run calls f, within which Inside is true.
//
//go:noinline
func Run(f func()) { f() }

// RunHandler calls f, within which HandlerDepth is one greater.
//
//go:noinline
func RunHandler(f func()) { f() }

var runFrame, handlerFrame = returnAddress(Run), returnAddress(RunHandler)

// returnAddress finds what run leaves on the stack while it calls its argument.
func returnAddress(run func(func())) uintptr {
	var frame [1]uintptr
	run(func() { runtime.Callers(2, frame[:]) })
	return frame[0]
}

// Inside reports whether the calling goroutine is within Run.
func Inside() bool { return countFrames(runFrame) > 0 }

// HandlerDepth returns how many calls of RunHandler the calling goroutine is within.
func HandlerDepth() int { return countFrames(handlerFrame) }

func countFrames(address uintptr) (count int) {
	var usual [64]uintptr
	stack := usual[:]
	depth := runtime.Callers(0, stack)
	for depth == len(stack) {
		stack = slices.Repeat(stack, 4)
		depth = runtime.Callers(0, stack)
	}
	for _, frame := range stack[:depth] {
		if frame == address {
			count++
		}
	}
	return count
}

// Failure says why a callback has not returned, given what recover gave to a
// function that was deferred around it. It must be called from that function.
func Failure(who string, recovered any) error {
	switch reason := recovered.(type) {
	case nil:
		return fmt.Errorf("%s called runtime.Goexit", who)
	case error:
		return fmt.Errorf("panic in %s: %w\n%s", who, reason, debug.Stack())
	default:
		return fmt.Errorf("panic in %s: %v\n%s", who, reason, debug.Stack())
	}
}
