// Troupe starts, measures and inspects message-passing jobs.
package main

import (
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"runtime"
	"runtime/debug"
	"strconv"
	"strings"

	"github.com/spf13/cobra"

	"github.com/troupe/troupe/faults"
)

func subcommands() []*cobra.Command {
	return []*cobra.Command{
		newRunCommand(),
		newStatusCommand(),
		newBenchCommand(),
		newSimCommand(),
		newTuneCommand(),
		newVarsCommand(),
		newPluginsCommand(),
		newEventsCommand(),
	}
}

func main() {
	os.Exit(execute(context.Background(), os.Args[1:], os.Stdin, os.Stdout, os.Stderr))
}

const wrongUsage = 2 // as an exit status

// exitStatus is the error of a subcommand that has already said what went wrong.
type exitStatus int

func (s exitStatus) Error() string { return "exit status " + strconv.Itoa(int(s)) }

// execute runs one command line and returns its status. Wrong usage, which is
// 2, is whatever cobra rejects and any faults.ErrArgument from a subcommand.
func execute(ctx context.Context, args []string, stdin io.Reader, stdout, stderr io.Writer) int {
	root := &cobra.Command{
		Use:   "troupe",
		Short: "Start, measure and inspect message-passing jobs",
		Long: `Start, measure and inspect the jobs of Go programs that pass messages with Troupe.

Results go to standard output, and progress and errors to standard error. Wrong
usage exits with status 2. The manual is at https://github.com/troupe/troupe.`,
		Example: `  troupe bench
  troupe run -n 4 -- ./app`,
		Version:       fmt.Sprintf("%s %s %s/%s", version(), runtime.Version(), runtime.GOOS, runtime.GOARCH),
		SilenceErrors: true,
		SilenceUsage:  true,
	}
	root.AddCommand(subcommands()...)
	root.SetArgs(append([]string{}, args...)) // nil would mean os.Args
	root.SetIn(stdin)
	root.SetOut(stdout)
	root.SetErr(stderr)
	checkBuiltIns(root)
	accepted := false
	noteRun(root, &accepted)

	cmd, err := root.ExecuteContextC(ctx)
	if err == nil {
		return 0
	}
	if status, ok := errors.AsType[exitStatus](err); ok {
		return int(status)
	}
	fmt.Fprintln(stderr, "troupe:", strings.TrimPrefix(strings.TrimSpace(err.Error()), "troupe: "))
	if accepted && !errors.Is(err, faults.ErrArgument) {
		return 1
	}
	fmt.Fprintf(stderr, "Run '%s --help' for usage.\n", cmd.CommandPath())
	return wrongUsage
}

// checkBuiltIns makes an unknown help topic or shell wrong usage, where cobra would print help and succeed.
func checkBuiltIns(root *cobra.Command) {
	root.InitDefaultHelpCmd()
	root.InitDefaultCompletionCmd()
	for _, cmd := range root.Commands() {
		switch cmd.Name() {
		case "help":
			cmd.Args = func(_ *cobra.Command, args []string) error {
				_, _, err := root.Find(args)
				return err
			}
		case "completion":
			cmd.RunE = func(cmd *cobra.Command, _ []string) error { return cmd.Help() } // only then are its arguments checked
		}
	}
}

// noteRun sets *accepted once cobra has checked the command line and runs a subcommand.
func noteRun(cmd *cobra.Command, accepted *bool) {
	if run := cmd.RunE; run != nil {
		cmd.RunE = func(cmd *cobra.Command, args []string) error {
			*accepted = true
			return run(cmd, args)
		}
	}
	for _, sub := range cmd.Commands() {
		noteRun(sub, accepted)
	}
}

func version() string {
	if info, ok := debug.ReadBuildInfo(); ok && info.Main.Version != "" {
		return info.Main.Version
	}
	return "(devel)"
}
