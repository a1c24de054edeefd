package membership

import (
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/troupe/troupe/faults"
)

// ErrJointArgument is an ErrArgument that lies in several ranks' arguments together, and so is the same error to all.
var ErrJointArgument = fmt.Errorf("%w", faults.ErrArgument)

// Classes are the errors that a cause keeps when it travels, by index. Any other is the first to those who hear of it.
var Classes = [...]error{faults.ErrAborted, faults.ErrMismatch, faults.ErrProcFailed, faults.ErrClosed, ErrJointArgument}

// ClassOf returns an error's index in Classes, or -1.
func ClassOf(cause error) int {
	return slices.IndexFunc(Classes[:], func(class error) bool { return errors.Is(cause, class) })
}

// Class returns the class that a peer has named, whatever the index.
func Class(index int) error { return Classes[uint(index)%uint(len(Classes))] }

// Summary is the start of an error's text, for other ranks.
func Summary(err error) string {
	text, _, _ := strings.Cut(strings.TrimPrefix(fmt.Sprint(err), faults.ErrProcFailed.Error()+": "), "\n")
	return strings.ToValidUTF8(text[:min(len(text), MaxTextBytes)], "")
}
