package main

import (
	"cmp"
	"context"
	"encoding/json"
	"fmt"
	"iter"
	"os"
	"strings"

	"github.com/spf13/cobra"

	"github.com/troupe/troupe/faults"
	"github.com/troupe/troupe/internal/vars"
	"github.com/troupe/troupe/plugins/ftb/file"
	"github.com/troupe/troupe/plugins/ftb/nats"
)

var errFeedback = fmt.Errorf("%w: the output goes to the log that is being read, which would grow without end", faults.ErrArgument)

// eventSource is where troupe events reads.
type eventSource struct {
	place    string // a file, "-" or a NATS url; empty for where the publisher would deliver
	nats     bool
	subject  string
	noFollow bool
}

func newEventsCommand() *cobra.Command {
	var (
		source               eventSource
		subscription, format string
	)
	cmd := &cobra.Command{
		Use:   "events [FILE | URL | -]",
		Short: "Follow fault events in a file or on NATS",
		Long: `Print the events in a file and then each one that is added, or those that reach
a NATS server from now on. "-" reads standard input.

What isn't given comes from the publishers' own settings, such as
TROUPE_PUBLISHER_FILE_PATH and TROUPE_PUBLISHER_NATS_URL. Anything that is no
event is reported and skipped, and makes the exit status 1.`,
		Example: `  troupe events troupe-events.jsonl --filter severity=fatal
  troupe events nats://127.0.0.1:4222 --filter 'event_space=ftb.mpi.all,jobid=42'
  troupe events --no-follow --format json`,
		Args: cobra.MaximumNArgs(1),
		RunE: func(cmd *cobra.Command, args []string) error {
			filter, err := faults.ParseFilter(subscription)
			if err != nil {
				return err
			}
			write := map[string]func(faults.Event) error{
				"text": func(event faults.Event) error { _, err := fmt.Fprintln(cmd.OutOrStdout(), event); return err },
				"json": func(event faults.Event) error { return json.NewEncoder(cmd.OutOrStdout()).Encode(event) },
			}[strings.ToLower(strings.TrimSpace(format))]
			if write == nil {
				return fmt.Errorf("%w: --format is %q, not text or json", faults.ErrArgument, format)
			}
			if len(args) > 0 {
				source.place = args[0]
			}
			ctx, cancel := context.WithCancel(cmd.Context())
			defer cancel()
			events, err := source.open(ctx, cmd)
			if err != nil {
				return err
			}
			var status error
			for event, err := range events {
				if err != nil { // a source ends by itself after an error that it can't pass
					cmd.PrintErrln("troupe:", err)
					status = exitStatus(1)
				} else if filter.Match(event) {
					if err := write(event); err != nil {
						return err
					}
				}
			}
			return status
		},
	}
	flags := cmd.Flags()
	flags.StringVar(&subscription, "filter", "", "print only what matches a `SUBSCRIPTION`: KEY=VALUE pairs with commas between,\n"+
		"for event_space, severity, event_name, jobid, host_name and client_name")
	flags.StringVar(&format, "format", "text", "print as `FORMAT`: text, or json with one event a line")
	flags.BoolVar(&source.noFollow, "no-follow", false, "stop at the end of the file")
	flags.BoolVar(&source.nats, "nats", false, "read from NATS, even with no URL given")
	flags.StringVar(&source.subject, "subject", "", "follow the NATS subjects that begin with `PREFIX`")
	return cmd
}

// open returns events until ctx ends, which frees the source.
func (s eventSource) open(ctx context.Context, cmd *cobra.Command) (iter.Seq2[faults.Event, error], error) {
	settings, err := vars.Load(os.Environ(), nil)
	if err != nil {
		return nil, err
	}
	if s.nats || strings.Contains(s.place, "://") {
		events, err := s.openNATS(ctx, settings.Plugin("publisher", "nats"))
		if err == nil {
			fmt.Fprintln(cmd.ErrOrStderr(), "troupe: subscribed; waiting for events")
		}
		return events, err
	}
	if s.subject != "" {
		return nil, fmt.Errorf("%w: --subject needs --nats or a NATS URL", faults.ErrArgument)
	}
	if s.place == "-" {
		if stdin, ok := cmd.InOrStdin().(*os.File); ok {
			info, err := stdin.Stat()
			if err == nil && isFile(cmd.OutOrStdout(), info) {
				return nil, errFeedback
			}
		}
		return faults.ReadLog(cmd.InOrStdin()), nil
	}
	publisher, err := file.New().Resolve(settings.Plugin("publisher", "file"))
	if err != nil {
		return nil, err
	}
	path := cmp.Or(s.place, publisher["path"])
	if printsTo(cmd, path) {
		return nil, errFeedback
	}
	log, err := os.Open(path)
	if err != nil {
		return nil, fmt.Errorf("%w: %w", faults.ErrArgument, err)
	}
	if !s.noFollow {
		return file.Follow(ctx, path), log.Close()
	}
	context.AfterFunc(ctx, func() { log.Close() })
	return faults.ReadLog(log), nil
}

func (s eventSource) openNATS(ctx context.Context, settings map[string]string) (iter.Seq2[faults.Event, error], error) {
	if s.noFollow {
		return nil, fmt.Errorf("%w: --no-follow needs a file, since NATS keeps no past events", faults.ErrArgument)
	}
	if s.place != "" {
		settings["url"] = s.place
	}
	if s.subject != "" {
		settings["subject"] = s.subject
	}
	return nats.Follow(ctx, settings)
}
