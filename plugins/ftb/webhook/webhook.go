// Package webhook is the publisher that posts each event over HTTP, as a
// CloudEvent 1.0 in structured mode. It imports only faults and the ftb contract.
package webhook

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/url"
	"strconv"
	"time"

	"golang.org/x/net/http/httpguts"

	"github.com/troupe/troupe/faults"
	"github.com/troupe/troupe/plugins/ftb"
)

const (
	firstBackOff = 50 * time.Millisecond
	maxBackOff   = 5 * time.Second
	maxAttempts  = 10
)

// New returns the webhook publisher.
func New() ftb.Publisher {
	return ftb.Publisher{Name: "webhook", Version: "1.0.0", Open: open, Settings: []ftb.Setting{
		{Name: "url", Description: "where to post events; required"},
		{Name: "token", Description: "a bearer token for the Authorization header"},
		{Name: "attempts", Default: "4", Description: "tries for each event, from 1 to 10"},
		{Name: "timeout", Default: "5s", Description: "the limit on each try"},
	}}
}

type sink struct {
	url, token string
	attempts   int
	client     *http.Client
}

// open's errors never quote the URL or the token: many services put their secret in the URL.
func open(_ context.Context, config ftb.Config) (ftb.Sink, error) {
	settings := config.Settings
	target, err := url.Parse(settings["url"])
	if err != nil || target.Scheme != "http" && target.Scheme != "https" || target.Hostname() == "" {
		return nil, fmt.Errorf("%w: the webhook's url must be set, to an http:// or https:// address", faults.ErrArgument)
	}
	if !httpguts.ValidHeaderFieldValue(settings["token"]) {
		return nil, fmt.Errorf("%w: the webhook's token holds a control character", faults.ErrArgument)
	}
	attempts, err := strconv.Atoi(settings["attempts"])
	if err != nil || attempts < 1 || attempts > maxAttempts {
		return nil, fmt.Errorf("%w: the webhook's attempts is %q, not a number from 1 to %d",
			faults.ErrArgument, settings["attempts"], maxAttempts)
	}
	timeout, err := time.ParseDuration(settings["timeout"])
	if err != nil || timeout <= 0 {
		return nil, fmt.Errorf("%w: the webhook's timeout is %q, not a time such as 5s", faults.ErrArgument, settings["timeout"])
	}
	return &sink{url: target.String(), token: settings["token"], attempts: attempts, client: &http.Client{
		Transport: &http.Transport{Proxy: http.ProxyFromEnvironment, IdleConnTimeout: time.Minute},
		Timeout:   timeout,
		// Following a redirect would turn the POST into a GET, and report a lost event as delivered.
		CheckRedirect: func(*http.Request, []*http.Request) error { return http.ErrUseLastResponse },
	}}, nil
}

type cloudEvent struct {
	SpecVersion     string       `json:"specversion"`
	ID              string       `json:"id"`
	Source          string       `json:"source"`
	Type            string       `json:"type"`
	Time            time.Time    `json:"time"`
	Severity        string       `json:"severity"` // an extension, so that routers needn't read the data
	DataContentType string       `json:"datacontenttype"`
	Data            faults.Event `json:"data"`
}

func (s *sink) Publish(ctx context.Context, event faults.Event) error {
	body, err := json.Marshal(cloudEvent{
		SpecVersion: "1.0",
		// Source and id are the same on every try, so that a receiver can drop repeats.
		ID:     fmt.Sprintf("%d-%d", event.Time.UnixNano(), event.Sequence),
		Source: fmt.Sprintf("/troupe/%s/%s/%d", url.PathEscape(event.JobID), url.PathEscape(event.Host), event.PID),
		Type:   event.Space + "." + event.Name, Time: event.Time, Severity: string(event.Severity),
		DataContentType: "application/json", Data: event,
	})
	if err != nil {
		return err
	}
	for attempt := 1; ; attempt++ {
		pause, err := s.post(ctx, body)
		if err == nil {
			return nil
		}
		if pause == never || attempt == s.attempts {
			return fmt.Errorf("webhook, try %d of %d: %w", attempt, s.attempts, err)
		}
		select {
		case <-time.After(min(max(pause, firstBackOff<<(attempt-1)), maxBackOff)):
		case <-ctx.Done():
			return ctx.Err()
		}
	}
}

const never time.Duration = -1

// post makes one try. With an error it returns the least pause before another, or never.
func (s *sink) post(ctx context.Context, body []byte) (time.Duration, error) {
	request, err := http.NewRequestWithContext(ctx, http.MethodPost, s.url, bytes.NewReader(body))
	if err != nil {
		return never, withoutURL(err)
	}
	request.Header.Set("Content-Type", "application/cloudevents+json; charset=utf-8")
	if s.token != "" {
		request.Header.Set("Authorization", "Bearer "+s.token)
	}
	response, err := s.client.Do(request)
	if err != nil {
		return 0, withoutURL(err)
	}
	defer response.Body.Close()
	_, _ = io.CopyN(io.Discard, response.Body, 64<<10) // so that the connection can be reused
	refusal := fmt.Errorf("status %d %s", response.StatusCode, http.StatusText(response.StatusCode))
	switch code := response.StatusCode; {
	case code/100 == 2:
		return 0, nil
	case code/100 == 5, code == http.StatusRequestTimeout, code == http.StatusTooManyRequests:
		seconds, _ := strconv.ParseUint(response.Header.Get("Retry-After"), 10, 16)
		return time.Duration(seconds) * time.Second, refusal
	}
	return never, refusal
}

func withoutURL(err error) error {
	if wrapped, ok := errors.AsType[*url.Error](err); ok {
		return wrapped.Err
	}
	return err
}

func (s *sink) Close() error {
	s.client.CloseIdleConnections()
	return nil
}
