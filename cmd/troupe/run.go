package main

import (
	"errors"
	"fmt"
	"os"
	"os/signal"
	"path/filepath"
	"strings"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"

	"github.com/troupe/troupe/faults"
	"github.com/troupe/troupe/internal/tool/launch"
	"github.com/troupe/troupe/internal/vars"
)

func newRunCommand() *cobra.Command {
	var (
		spec   launch.Spec
		netmod string
		trace  string
		sets   []string
	)
	cmd := &cobra.Command{
		Use:   "run -n N [flags] -- PROGRAM [ARG...]",
		Short: "Start a job of N processes on this machine",
		Long: `Start N copies of PROGRAM on this machine, as the ranks of one job.

Output is passed on in whole lines, and a progress bar as it is drawn. Input
goes to rank 0, and signals go to every rank. When a rank fails the others are
ended. The exit status is that of the first rank to fail, or 128 plus the
signal that ended it. With --keep-going it is 0 if the others have shrunk past
every failure and finished well.`,
		Example: `  troupe run -n 4 -- ./solver --steps 100
  troupe run -n 8 --netmod tcp --set peer_timeout=2s --keep-going -- ./service`,
		RunE: func(cmd *cobra.Command, args []string) (err error) {
			if len(args) == 0 {
				return fmt.Errorf("%w: name the program to run", faults.ErrArgument)
			}
			if spec.Grace <= 0 {
				return fmt.Errorf("%w: --grace is %v, but must be more than 0", faults.ErrArgument, spec.Grace)
			}
			if cmd.Flags().Changed("netmod") {
				sets = append(sets, "netmod="+netmod)
			}
			if spec.Env, err = rankEnvironment(os.Environ(), sets); err != nil {
				return err
			}
			spec.Program, spec.Args = args[0], args[1:]
			spec.Stdin, spec.Stdout, spec.Stderr = cmd.InOrStdin(), cmd.OutOrStdout(), cmd.ErrOrStderr()
			signals := catchSignalsForRanks()
			defer signal.Stop(signals)
			spec.Signals = signals

			status, err := runObserved(cmd, spec, trace)
			if err == nil && status != 0 {
				return exitStatus(status)
			}
			return err
		},
	}
	flags := cmd.Flags()
	flags.SetInterspersed(false) // flags after PROGRAM are its own
	flags.IntVarP(&spec.N, "ranks", "n", 0, "start `N` processes")
	flags.StringVar(&netmod, "netmod", "", "force a transport, by built-in `NAME` or a plugin's name or path")
	flags.StringArrayVar(&sets, "set", nil, "give every rank `VAR=VALUE` (see troupe vars); may be repeated")
	flags.StringVar(&trace, "trace", "", "write a timeline of all the ranks' calls to `FILE`, for Perfetto")
	flags.BoolVar(&spec.KeepGoing, "keep-going", false, "let the other ranks run on when one fails")
	flags.BoolVar(&spec.Prefix, "prefix", false, "start each line of output with its rank")
	flags.BoolVar(&spec.Bind, "bind", false, "give each rank its own share of the cores (Linux)")
	flags.DurationVar(&spec.Grace, "grace", launch.DefaultGrace, "time between asking the ranks to end and killing them")
	cmd.SetFlagErrorFunc(func(_ *cobra.Command, err error) error {
		if invalid, ok := errors.AsType[*pflag.InvalidValueError](err); ok && invalid.GetValue() == "p" {
			return errors.New("there is no -np: give the number of ranks with -n")
		}
		return err
	})
	_ = cmd.MarkFlagRequired("ranks") // fails only for a flag that doesn't exist
	return cmd
}

// catchSignalsForRanks returns a channel for launch.Spec.Signals. The caller passes it to signal.Stop.
func catchSignalsForRanks() chan os.Signal {
	signals := make(chan os.Signal, len(launch.Signals()))
	signal.Notify(signals, launch.Signals()...)
	return signals
}

// rankEnvironment checks settings of the form VAR=VALUE, and adds them to environ.
func rankEnvironment(environ, sets []string) ([]string, error) {
	var assignments []vars.Assignment
	for _, set := range sets {
		name, value, ok := strings.Cut(set, "=")
		if !ok {
			return nil, fmt.Errorf("%w: --set %q must have the form VAR=VALUE", faults.ErrArgument, set)
		}
		assignments = append(assignments, vars.Assignment{Name: strings.TrimSpace(name), Value: strings.TrimSpace(value)})
	}
	if _, err := vars.Load(environ, assignments); err != nil {
		return nil, err
	}
	dir, err := os.Getwd()
	if err != nil {
		return nil, err
	}
	for _, a := range assignments {
		if v, err := vars.Lookup(a.Name); err == nil {
			environ = append(environ, v.Env()+"="+anchorPaths(dir, v.Name, a.Value))
			continue
		}
		// A plugin's setting. Shells drop a variable whose name has a dot or a hyphen.
		name := strings.ToUpper(strings.NewReplacer(".", "_", "-", "_").Replace(a.Name))
		environ = append(environ, "TROUPE_"+strings.TrimPrefix(name, "TROUPE_")+"="+a.Value)
	}
	return environ, nil
}

// anchorPaths makes the paths in a variable's value absolute, since a rank may
// change its directory before it joins.
func anchorPaths(dir, variable, value string) string {
	parts, separator, mayBeName := []string{value}, "", false
	switch variable {
	case "netmod":
		mayBeName = true
	case "publishers":
		parts, separator, mayBeName = strings.Split(value, ","), ",", true
	case "plugin_path":
		parts, separator = filepath.SplitList(value), string(filepath.ListSeparator)
	case "tls_dir", "tuning_file":
	default:
		return value
	}
	for i, part := range parts {
		part = strings.TrimSpace(part)
		isName := mayBeName && filepath.Base(part) == part
		if part != "" && !isName && !filepath.IsAbs(part) {
			parts[i] = filepath.Join(dir, part)
		}
	}
	return strings.Join(parts, separator)
}
