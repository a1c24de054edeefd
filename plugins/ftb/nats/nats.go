// Package nats is the publisher that sends events to a NATS server, which makes
// one backplane for many jobs and hosts, and the way to follow them there. It
// imports only faults and the ftb contract.
package nats

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"time"

	natsgo "github.com/nats-io/nats.go"

	"github.com/troupe/troupe/faults"
	"github.com/troupe/troupe/plugins/ftb"
)

// maxClosures is how often a server may end the connection for good over one event, before that is dropped.
const maxClosures = 2

// New returns the NATS publisher. An event's subject is the "subject" setting,
// then its space, then its name. Its Nats-Msg-Id header is its [ftb.EventID].
func New() ftb.Publisher {
	return ftb.Publisher{Name: "nats", Version: "1.1.0", Open: open, NoTimeout: true, Settings: []ftb.Setting{
		{Name: "url", Default: natsgo.DefaultURL, Description: "servers, with commas between; may hold user:password@ or token@"},
		{Name: "subject", Default: "troupe.events", Description: "how each event's subject begins"},
		{Name: "credentials", Description: "a NATS credentials file"},
		{Name: "ca", Description: "a PEM file of the authorities to trust for TLS, in place of the system's"},
		{Name: "timeout", Default: defaultTimeout, Description: "the silence after which a server is left for the next"},
	}}
}

type sink struct {
	*connector
	conn    *natsgo.Conn
	subject string
}

func open(_ context.Context, config ftb.Config) (ftb.Sink, error) {
	connector, err := newConnector(config.Settings, config.Logger)
	if err != nil {
		return nil, err
	}
	conn, err := connector.connect()
	if err != nil {
		return nil, err
	}
	return &sink{connector, conn, config.Settings["subject"]}, nil
}

// Publish returns once a server has the event, and waits out a lost connection.
func (s *sink) Publish(ctx context.Context, event faults.Event) error {
	data, err := json.Marshal(event)
	if err != nil {
		return err
	}
	message := natsgo.Msg{Subject: s.subject + "." + event.Space + "." + event.Name, Data: data}
	for closures := 0; ; {
		// The library reconnects after anything but an error from the server that it doesn't know.
		if s.conn.IsClosed() {
			conn, err := s.connect(natsgo.RetryOnFailedConnect(true))
			if err != nil {
				return err
			}
			s.conn = conn
		}
		err := s.send(ctx, message, ftb.EventID(event))
		switch {
		case err == nil, errors.Is(err, natsgo.ErrPermissionViolation), errors.Is(err, natsgo.ErrMaxPayload), errors.Is(err, natsgo.ErrBadSubject):
			return err
		case s.conn.IsClosed():
			closures++
			if closures == maxClosures {
				return fmt.Errorf("the NATS server refuses the event: %w", errors.Join(s.conn.LastError(), err))
			}
		}
		select {
		case <-time.After(firstBackOff):
		case <-ctx.Done():
			return errors.Join(ctx.Err(), err)
		}
	}
}

// send makes one try. After most errors, a server may have the message or not.
func (s *sink) send(ctx context.Context, message natsgo.Msg, id string) error {
	earlier, reconnects := s.conn.LastError(), s.conn.Stats().Reconnects
	if !s.conn.IsConnected() {
		return natsgo.ErrDisconnected
	}
	if s.conn.HeadersSupported() { // since NATS 2.2
		message.Header = natsgo.Header{natsgo.MsgIdHdr: {id}}
	}
	if err := s.conn.PublishMsg(&message); err != nil {
		return err
	}
	err := s.flush(ctx, s.conn)
	// The server reports a refusal apart, before it answers the flush. Each is a new value.
	if last := s.conn.LastError(); errors.Is(last, natsgo.ErrPermissionViolation) && !errors.Is(last, earlier) {
		return last
	}
	// If the connection broke before the flush began, the next one has answered it, which never had the message.
	if err == nil && s.conn.Stats().Reconnects != reconnects {
		return natsgo.ErrDisconnected
	}
	return err
}

func (s *sink) Close() error {
	s.conn.Close()
	return nil
}
