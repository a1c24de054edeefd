package main

import (
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"os"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/shirou/gopsutil/v4/process"
	"github.com/spf13/cobra"

	"github.com/troupe/troupe/faults"
	"github.com/troupe/troupe/internal/jobdir"
	"github.com/troupe/troupe/internal/status"
)

// mostWorlds of one job are shown as text.
const mostWorlds = 4

func newStatusCommand() *cobra.Command {
	var (
		format   string
		patience time.Duration
	)
	cmd := &cobra.Command{
		Use:   "status [PID]",
		Short: "Show what the ranks of a running job wait for",
		Long: `Show what each rank of a running job is doing, and why the job is stuck or slow:
the calls that wait, on whom and from which line, the unmatched messages, the
collectives begun and the time spent waiting. All ranks are those of the world.

It asks a job that you have started with troupe run on this machine, with the
same TMPDIR. If there are several, give the process id of its troupe run.`,
		Example: `  troupe status
  troupe status 4711 --format json`,
		Args: cobra.MaximumNArgs(1),
		RunE: func(cmd *cobra.Command, args []string) error {
			format = strings.ToLower(strings.TrimSpace(format))
			if format != "text" && format != "json" {
				return fmt.Errorf("%w: --format is %q, but must be text or json", faults.ErrArgument, format)
			}
			if patience <= 0 {
				return fmt.Errorf("%w: --timeout is %v, but must be more than 0", faults.ErrArgument, patience)
			}
			job, err := findJob(args)
			if err != nil {
				return err
			}
			state, err := job.Ask(cmd.Context(), patience)
			if errors.Is(err, os.ErrNotExist) {
				return fmt.Errorf("job %d has just ended", job.PID)
			} else if err != nil {
				return err
			}
			if format == "json" {
				return json.NewEncoder(cmd.OutOrStdout()).Encode(struct {
					*jobdir.Job
					jobdir.Status
				}{job, state})
			}
			_, err = io.WriteString(cmd.OutOrStdout(), describeJob(job)+"\n"+describeState(job, state))
			return err
		},
	}
	cmd.Flags().StringVar(&format, "format", "text", "text, or json with an entry for every rank")
	cmd.Flags().DurationVar(&patience, "timeout", status.Patience, "time to wait for a silent process")
	return cmd
}

// findJob returns the job that the argument names, or the only one.
func findJob(args []string) (*jobdir.Job, error) {
	pid := 0
	if len(args) > 0 {
		var err error
		pid, err = strconv.Atoi(strings.TrimSpace(args[0]))
		if err != nil || pid < 1 {
			return nil, fmt.Errorf("%w: %q is not the process id of a troupe run", faults.ErrArgument, args[0])
		}
	}
	jobs, err := jobdir.List()
	if err != nil {
		return nil, fmt.Errorf("looking for jobs: %w", err)
	}
	jobs = slices.DeleteFunc(jobs, func(job *jobdir.Job) bool {
		exists, err := process.PidExists(int32(job.PID))
		return err == nil && !exists
	})
	list := ""
	for _, job := range slices.Backward(jobs) { // of two with one id, the older is a dead launcher's
		if job.PID == pid || pid == 0 && len(jobs) == 1 {
			return job, nil
		}
		list += "\n  " + describeJob(job)
	}
	switch {
	case len(jobs) == 0:
		return nil, fmt.Errorf("you have no job under troupe run on this machine, or its TMPDIR is not %s", os.TempDir())
	case pid != 0:
		return nil, fmt.Errorf("there is no job %d; you have these:%s", pid, list)
	}
	return nil, fmt.Errorf("%w: you have %d jobs, so name one, as in troupe status %d:%s", faults.ErrArgument, len(jobs), jobs[len(jobs)-1].PID, list)
}

func describeJob(job *jobdir.Job) string {
	return fmt.Sprintf("Job %d, started %s ago: -n %d %s", job.PID, status.Roughly(time.Since(job.Started)), job.Processes,
		status.Printable(strings.Join(job.Command, " ")))
}

func describeState(job *jobdir.Job, state jobdir.Status) string {
	var text strings.Builder
	if len(state.Joining) > 0 {
		var absent []int
		for index := range job.Processes {
			if _, joining := slices.BinarySearch(state.Joining, index); !joining {
				absent = append(absent, index)
			}
		}
		fmt.Fprintf(&text, "\nIn Join: %s.\n", status.NameRanks(state.Joining))
		if len(absent) > 0 {
			fmt.Fprintf(&text, "Not in Join, which waits for all: %s.\n", status.NameRanks(absent))
		}
	} else if len(state.Worlds) == 0 {
		fmt.Fprintln(&text, "\nNo process has a rank now. Each has yet to call Join, or has closed its communicators.")
	}
	for i, world := range state.Worlds[:min(len(state.Worlds), mostWorlds)] {
		if len(state.Worlds) > 1 {
			fmt.Fprintf(&text, "\nWorld %d of %d:", i+1, len(state.Worlds))
		}
		fmt.Fprint(&text, "\n", world)
	}
	if len(state.Worlds) > mostWorlds {
		fmt.Fprintln(&text, "\nThe other worlds are in --format json.")
	}
	return text.String()
}
