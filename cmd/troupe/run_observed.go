package main

import (
	"errors"
	"fmt"
	"io"
	"os"
	"os/exec"
	"regexp"

	"github.com/spf13/cobra"

	"github.com/troupe/troupe/faults"
	"github.com/troupe/troupe/internal/jobdir"
	"github.com/troupe/troupe/internal/tool/launch"
)

// runObserved runs a job that troupe status can find. If there is a path, it writes the timeline there, however the job has ended.
func runObserved(cmd *cobra.Command, spec launch.Spec, tracePath string) (status int, err error) {
	traced := cmd.Flags().Changed("trace")
	if traced {
		err = checkTracePath(cmd, tracePath, spec)
		if err != nil {
			return wrongUsage, err
		}
	}
	job, err := jobdir.Create(append([]string{spec.Program}, spec.Args...), spec.N, traced)
	spec.Env = append(spec.Env, job.Environ()...)
	switch {
	case err != nil && traced:
		return 1, fmt.Errorf("--trace needs a temporary directory: %w", err)
	case err != nil: // the job itself needs none
		fmt.Fprintf(cmd.ErrOrStderr(), "troupe: troupe status won't find this job: %v\n", err)
		return launch.Run(cmd.Context(), spec)
	}
	defer func() { _ = job.Remove() }() // a rank may have made that impossible, which doesn't change how the job went
	spec.Scratch = job.Dir
	status, err = launch.Run(cmd.Context(), spec)
	if !traced || errors.Is(err, faults.ErrArgument) {
		return status, err
	}
	traceErr := writeTrace(cmd.ErrOrStderr(), job, tracePath)
	if traceErr != nil && err == nil && status != 0 { // the job's own status says more
		fmt.Fprintln(cmd.ErrOrStderr(), "troupe:", traceErr)
		return status, nil
	}
	return status, errors.Join(err, traceErr)
}

var timelineFile = regexp.MustCompile(`^\{"displayTimeUnit":"ns","otherData":\{"troupe_trace":`)

// checkTracePath refuses, before the job starts, to overwrite anything but an older timeline.
func checkTracePath(cmd *cobra.Command, path string, spec launch.Spec) error {
	if path == "" {
		return fmt.Errorf("%w: --trace needs a file's name", faults.ErrArgument)
	}
	program, _ := exec.LookPath(spec.Program) // starting it reports one that is missing
	err := checkOutputs(cmd, []string{path}, append([]string{program}, spec.Args...))
	if err != nil || !hasContent(path) {
		return err
	}
	file, err := os.Open(path)
	if err != nil {
		return fmt.Errorf("%w: %w", faults.ErrArgument, err)
	}
	defer file.Close()
	head, err := io.ReadAll(io.LimitReader(file, 128))
	if err == nil && !timelineFile.Match(head) {
		return fmt.Errorf("%w: %s is no timeline, and would be overwritten; name another file for --trace", faults.ErrArgument, path)
	}
	return err
}

func writeTrace(stderr io.Writer, job *jobdir.Job, path string) error {
	calls, err := job.Timeline()
	if err != nil {
		return fmt.Errorf("%s: %w", path, err)
	}
	if len(calls.Spans) == 0 {
		fmt.Fprintf(stderr, "troupe: no rank has ended a call, so the timeline in %s is empty\n", path)
	}
	if calls.Dropped > 0 {
		fmt.Fprintf(stderr, "troupe: %s has the latest %d calls, and lacks %d earlier ones\n", path, len(calls.Spans), calls.Dropped)
	}
	return writeFile(path, calls.Write)
}
