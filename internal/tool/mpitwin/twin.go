// Package mpitwin builds and runs the C twin of the benchmarks with the user's
// own MPI. Of Troupe's packages it imports only faults and workload.
package mpitwin

import (
	"bytes"
	"context"
	_ "embed"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/troupe/troupe/faults"
	"github.com/troupe/troupe/internal/tool/workload"
)

//go:embed c/twin.c
var source []byte

// grace is how long a launcher has to end its ranks once interrupted.
const grace = 5 * time.Second

// Twin is the built program, in a temporary folder until Close.
type Twin struct {
	// Library is how MPI names itself. Run sets it.
	Library string

	launcher []string
	dir      string
}

// Build compiles the twin for mpiexec, which Run will give launcherArgs.
// An empty mpicc means the one beside mpiexec.
func Build(ctx context.Context, mpiexec string, launcherArgs []string, mpicc string) (*Twin, error) {
	mpiexec, err := exec.LookPath(mpiexec)
	if err != nil {
		return nil, fmt.Errorf("%w: --against takes the name or path of mpiexec, and --mpi-args its options: %w", faults.ErrArgument, err)
	}
	if mpicc, err = findCompiler(mpiexec, mpicc); err != nil {
		return nil, fmt.Errorf("%w: name the compiler for %s with --mpicc: %w", faults.ErrArgument, mpiexec, err)
	}
	t := &Twin{launcher: append([]string{mpiexec}, launcherArgs...)}
	if t.dir, err = os.MkdirTemp("", "troupe-twin-"); err != nil {
		return nil, err
	}
	if err := os.WriteFile(t.program()+".c", source, 0o600); err != nil {
		return nil, errors.Join(err, t.Close())
	}
	// Some wrappers, conda's for MPICH among them, don't say where their library is at run time.
	libraries := "-Wl,-rpath," + filepath.Join(filepath.Dir(mpicc), "..", "lib")
	if output, err := exec.CommandContext(ctx, mpicc, "-O2", t.program()+".c", "-o", t.program(), libraries).CombinedOutput(); err != nil {
		return nil, errors.Join(fmt.Errorf("%s couldn't build the MPI twin: %w\n%s\nMPICH_CC or OMPI_CC names the C compiler that it calls",
			mpicc, err, bytes.TrimSpace(output)), t.Close())
	}
	return t, nil
}

// findCompiler never falls back to PATH, where the mpicc may be another MPI's.
func findCompiler(mpiexec, named string) (string, error) {
	if named != "" {
		return exec.LookPath(named)
	}
	sibling := strings.TrimSuffix(mpiexec, filepath.Base(mpiexec)) + "mpicc"
	// Debian pairs mpiexec.mpich with mpicc.mpich, while MPICH's mpiexec.hydra goes with mpicc.
	if suffix := filepath.Ext(mpiexec); suffix != ".hydra" {
		sibling += suffix
	}
	return exec.LookPath(sibling)
}

func (t *Twin) program() string { return filepath.Join(t.dir, "twin") }

// Close removes the program.
func (t *Twin) Close() error { return os.RemoveAll(t.dir) }

// Run returns the seconds that each case takes with MPI's own choice of algorithm.
func (t *Twin) Run(ctx context.Context, ranks int, cases []workload.Case) ([]float64, error) {
	var names []string
	for _, c := range cases {
		names = append(names, fmt.Sprintf("%v:%d", c.Op, c.Bytes))
	}
	args := slices.Concat(t.launcher[1:], []string{"-n", strconv.Itoa(ranks), t.program()}, slices.Compact(slices.Clone(names)))
	cmd := exec.CommandContext(ctx, t.launcher[0], args...)
	cmd.Cancel, cmd.WaitDelay = func() error { return cmd.Process.Signal(os.Interrupt) }, grace
	var stdout, stderr bytes.Buffer
	cmd.Stdout, cmd.Stderr = &stdout, &stderr
	if err := cmd.Run(); err != nil {
		if ctx.Err() != nil {
			return nil, ctx.Err()
		}
		return nil, fmt.Errorf("%s: %w\n%s", t.launcher[0], err, bytes.TrimSpace(append(stderr.Bytes(), stdout.Bytes()...)))
	}
	return t.parse(stdout.String(), ranks, names)
}

// parse skips whatever else the launcher printed.
func (t *Twin) parse(output string, ranks int, names []string) ([]float64, error) {
	said := map[string]string{}
	for line := range strings.Lines(output) {
		if words := strings.Fields(line); len(words) > 2 && words[0] == "twin" {
			said[words[1]] = strings.Join(words[2:], " ")
		}
	}
	if size := said["ranks"]; size != "" && size != strconv.Itoa(ranks) {
		return nil, fmt.Errorf("%s started a world of %s ranks, not %d: the compiler may belong to another MPI", t.launcher[0], size, ranks)
	}
	t.Library = strings.Replace(said["library"], " Version:", "", 1)
	times := make([]float64, len(names))
	for i, name := range names {
		seconds, err := strconv.ParseFloat(said[name], 64)
		if err != nil || !(seconds > 0) {
			return nil, fmt.Errorf("%s gave no time for %s in its output:\n%s", t.launcher[0], name, strings.TrimSpace(output))
		}
		times[i] = seconds
	}
	return times, nil
}
