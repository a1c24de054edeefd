package matrix

import (
	"flag"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"go.uber.org/goleak"

	"github.com/troupe/troupe/plugins/netmod"
)

var (
	seed       = flag.Uint64("seed", 1, "decides the samples, the data and the faults")
	full       = flag.Bool("full", false, "run more worlds, longer buffers, more resets and every pair of netmods in a swap")
	exhaustive = flag.Bool("exhaustive", false, "as -full, and run every root and form of each collective in every world")
	huge       = flag.Bool("huge", false, "run the tests with buffers over 2 GiB")
)

// scratch is a directory that outlives the test which fills it.
var scratch string

func TestMain(m *testing.M) {
	if standIn := standIns[strings.TrimSuffix(filepath.Base(os.Args[0]), ".exe")]; standIn != nil {
		netmod.Serve(standIn())
	}
	var err error
	if scratch, err = os.MkdirTemp("", "matrix"); err != nil {
		fmt.Fprintln(os.Stderr, err)
		os.Exit(1)
	}
	goleak.VerifyTestMain(m, goleak.Cleanup(func(status int) {
		os.RemoveAll(scratch)
		os.Exit(status)
	}))
}

func check(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

// unlessShort returns usual, or short under -short.
func unlessShort[T any](usual, short T) T {
	if testing.Short() {
		return short
	}
	return usual
}

// ifFull returns much under -full, and otherwise usual.
func ifFull[T any](much, usual T) T {
	if *full || *exhaustive {
		return much
	}
	return usual
}
