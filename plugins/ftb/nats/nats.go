// Package nats is the publisher that sends events to a NATS server, which makes
// one backplane for many jobs and hosts, and the way to follow them there. It
// imports only faults and the ftb contract.
package nats

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"iter"
	"log/slog"
	"net/url"
	"strings"
	"time"
	"unicode"

	natsgo "github.com/nats-io/nats.go"

	"github.com/troupe/troupe/faults"
	"github.com/troupe/troupe/plugins/ftb"
)

const (
	retryInterval = 100 * time.Millisecond
	flushLimit    = 5 * time.Second
)

var errReconnected = errors.New("the connection to NATS was lost for a while, and any events of that time were missed")

// New returns the NATS publisher. An event's subject is the "subject" setting,
// then its space, then its name.
func New() ftb.Publisher {
	return ftb.Publisher{Name: "nats", Version: "1.0.0", Open: open, Settings: []ftb.Setting{
		{Name: "url", Default: natsgo.DefaultURL, Description: "servers, with commas between; may hold user:password@ or token@"},
		{Name: "subject", Default: "troupe.events", Description: "how each event's subject begins"},
		{Name: "credentials", Description: "a NATS credentials file"},
		{Name: "ca", Description: "a PEM file of the authorities to trust for TLS, in place of the system's"},
	}}
}

type sink struct {
	conn    *natsgo.Conn
	subject string
}

func open(_ context.Context, config ftb.Config) (ftb.Sink, error) {
	conn, err := connect(config.Settings, config.Logger)
	if err != nil {
		return nil, err
	}
	return &sink{conn, config.Settings["subject"]}, nil
}

func connect(settings map[string]string, logger *slog.Logger) (*natsgo.Conn, error) {
	for token := range strings.SplitSeq(settings["subject"], ".") {
		if token == "" || strings.ContainsAny(token, "*>") || strings.ContainsFunc(token, unicode.IsSpace) {
			return nil, fmt.Errorf("%w: NATS subject %q must be words with dots between, and no space or wildcard",
				faults.ErrArgument, settings["subject"])
		}
	}
	options := []natsgo.Option{
		natsgo.Name("troupe"), natsgo.MaxReconnects(-1), natsgo.ReconnectWait(retryInterval),
		natsgo.ReconnectBufSize(-1), // events wait in the host's queue, where they outlive this process
		natsgo.ErrorHandler(func(_ *natsgo.Conn, _ *natsgo.Subscription, err error) { logger.Warn("NATS", "error", err) }),
	}
	if path := settings["credentials"]; path != "" {
		options = append(options, natsgo.UserCredentials(path))
	}
	if path := settings["ca"]; path != "" {
		options = append(options, natsgo.RootCAs(path))
	}
	conn, err := natsgo.Connect(settings["url"], options...)
	if _, malformed := errors.AsType[*url.Error](err); malformed { // whose text would show the password
		return nil, fmt.Errorf("%w: the NATS url is not of the form nats://host:port", faults.ErrArgument)
	} else if err != nil {
		return nil, fmt.Errorf("connecting to NATS: %w", err)
	}
	return conn, nil
}

// Publish returns once the server has the event, and waits out a lost connection.
func (s *sink) Publish(ctx context.Context, event faults.Event) error {
	data, err := json.Marshal(event)
	if err != nil {
		return err
	}
	for {
		earlier := s.conn.LastError()
		err := s.conn.Publish(s.subject+"."+event.Space+"."+event.Name, data)
		if err == nil {
			err = flush(ctx, s.conn)
		}
		// The server reports a refusal apart, before it answers the flush. Each is a new value.
		if last := s.conn.LastError(); errors.Is(last, natsgo.ErrPermissionViolation) && !errors.Is(last, earlier) {
			return last
		}
		if err == nil || s.conn.IsClosed() || errors.Is(err, natsgo.ErrMaxPayload) {
			return err
		}
		select {
		case <-time.After(retryInterval):
		case <-ctx.Done():
			return errors.Join(ctx.Err(), err)
		}
	}
}

func flush(ctx context.Context, conn *natsgo.Conn) error {
	ctx, cancel := context.WithTimeout(ctx, flushLimit)
	defer cancel()
	return conn.FlushWithContext(ctx)
}

func (s *sink) Close() error {
	s.conn.Close()
	return nil
}

// Follow subscribes to what publishers with the same settings send, and returns
// the events that arrive from then until ctx ends, which frees the connection.
// A message that is no event yields a [faults.ErrArgument], and the sequence goes on.
// It also goes on after an error which says that events may have been missed,
// since the reader was too slow or the connection was lost for a while.
func Follow(ctx context.Context, settings map[string]string) (iter.Seq2[faults.Event, error], error) {
	settings, err := New().Resolve(settings)
	if err != nil {
		return nil, err
	}
	conn, err := connect(settings, slog.New(slog.DiscardHandler))
	if err != nil {
		return nil, err
	}
	subscription, err := conn.SubscribeSync(settings["subject"] + ".>")
	if err == nil {
		err = errors.Join(flush(ctx, conn), conn.LastError())
	}
	if err != nil {
		conn.Close()
		return nil, fmt.Errorf("subscribing to NATS: %w", err)
	}
	context.AfterFunc(ctx, conn.Close)
	return func(yield func(faults.Event, error) bool) {
		for reconnects := uint64(0); ; {
			message, err := subscription.NextMsgWithContext(ctx)
			if ctx.Err() != nil {
				return
			}
			if now := conn.Stats().Reconnects; now > reconnects {
				reconnects = now
				if !yield(faults.Event{}, errReconnected) {
					return
				}
			}
			if err != nil {
				if !yield(faults.Event{}, err) || !errors.Is(err, natsgo.ErrSlowConsumer) {
					return
				}
			} else if !yield(decode(message)) {
				return
			}
		}
	}, nil
}

func decode(message *natsgo.Msg) (event faults.Event, err error) {
	if err = json.Unmarshal(message.Data, &event); err != nil {
		err = fmt.Errorf("%w: the message on %q is no event: %w", faults.ErrArgument, message.Subject, err)
	}
	return event, err
}
