// Package mpitwin builds and runs the C twin of the benchmarks with the user's
// own MPI. A Twin belongs to one goroutine.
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

// Timing is MPI's figures for a case. It is zero if MPI has no such case.
type Timing struct{ Seconds, Overlap float64 }

// Has reports whether MPI has the case. A keyed call meets the same call without a key.
func Has(c workload.Case) bool {
	return c.Op != workload.Call && c.Op != workload.CallAll && c.Op != workload.Map &&
		c.Type != workload.Float16 && c.Type != workload.BFloat16 && c.Operator != workload.Avg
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

// Run times each case with MPI's own choice of algorithm.
func (t *Twin) Run(ctx context.Context, job Job, cases []workload.Case) ([]Timing, error) {
	script, numbers := scriptOf(job.HostOf, cases)
	path := filepath.Join(t.dir, "cases")
	if err := os.WriteFile(path, []byte(script), 0o600); err != nil {
		return nil, err
	}
	args, err := job.arguments(t.launcher[1:], t.program(), path)
	if err != nil {
		return nil, err
	}
	cmd := exec.CommandContext(ctx, t.launcher[0], args...)
	cmd.Cancel, cmd.WaitDelay = func() error { return cmd.Process.Signal(os.Interrupt) }, grace
	var stdout, stderr bytes.Buffer
	cmd.Stdout, cmd.Stderr = &stdout, &stderr
	err = job.run(cmd)
	if ctx.Err() != nil {
		return nil, ctx.Err()
	}
	said := parse(stdout.String())
	if misplaced := job.check(said); misplaced != nil {
		return nil, fmt.Errorf("%s %w", t.launcher[0], misplaced)
	}
	if err != nil {
		return nil, fmt.Errorf("%s: %w\n%s", cmd, err, bytes.TrimSpace(append(stderr.Bytes(), stdout.Bytes()...)))
	}
	t.Library = strings.Replace(said["library"], " Version:", "", 1)
	timings := make([]Timing, len(cases))
	for i, number := range numbers {
		if number < 0 {
			continue
		}
		_, err := fmt.Sscan(said[strconv.Itoa(number)], &timings[i].Seconds, &timings[i].Overlap)
		if err != nil || !(timings[i].Seconds > 0) {
			return nil, fmt.Errorf("%s gave no time for %s in its output:\n%s", t.launcher[0], cases[i].Describe(), bytes.TrimSpace(stdout.Bytes()))
		}
	}
	return timings, nil
}

// scriptOf returns the file that the twin reads, and the number in it of each case, or -1.
// Cases that differ only in what MPI lacks, such as Troupe's algorithm, share one.
func scriptOf(hostOf []int, cases []workload.Case) (script string, numbers []int) {
	var text strings.Builder
	text.WriteString("pairs")
	for _, pair := range workload.Pairs(hostOf) {
		fmt.Fprintf(&text, " %d %d", pair[0], pair[1])
	}
	known := map[string]int{}
	for _, c := range cases {
		if !Has(c) {
			numbers = append(numbers, -1)
			continue
		}
		pairs, side, width := 0, 0, 0
		if c.Op.Paired() {
			pairs = len(c.PairsOn(hostOf))
		} else if c.Op.Dimensions() > 0 {
			side, width = c.HaloShape()
		}
		line := fmt.Sprint("\ncase ", c.Op, " ", c.Form&^workload.Keyed, " ", c.Type, " ", c.Operator, " ", c.Bytes, pairs, side, width)
		if _, ok := known[line]; !ok {
			known[line] = len(known)
			text.WriteString(line)
		}
		numbers = append(numbers, known[line])
	}
	return text.String(), numbers
}

// parse skips whatever else the launcher printed.
func parse(output string) (said map[string]string) {
	said = map[string]string{}
	for line := range strings.Lines(output) {
		if words := strings.Fields(line); len(words) > 2 && words[0] == "twin" {
			said[words[1]] = strings.Join(words[2:], " ")
		}
	}
	return said
}
