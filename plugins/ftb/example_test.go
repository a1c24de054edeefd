package ftb_test

import (
	"context"
	"log/slog"

	"github.com/troupe/troupe/faults"
	"github.com/troupe/troupe/plugins/ftb"
)

type logSink struct {
	logger *slog.Logger
	label  string
}

func (s logSink) Publish(ctx context.Context, event faults.Event) error {
	s.logger.WarnContext(ctx, s.label, "event", event.String())
	return nil
}

func (logSink) Close() error { return nil }

// This is the main function of a publisher that copies events to its host's log.
func ExampleServe() {
	ftb.Serve(ftb.Publisher{
		Name:     "log",
		Version:  "1.0.0",
		Settings: []ftb.Setting{{Name: "label", Default: "fault", Description: "the message of each record"}},
		Open: func(_ context.Context, config ftb.Config) (ftb.Sink, error) {
			return logSink{config.Logger, config.Settings["label"]}, nil
		},
	})
}
