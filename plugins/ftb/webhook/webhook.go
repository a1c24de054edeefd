// Package webhook is the publisher that posts each event over HTTP, as a
// CloudEvent 1.0 in structured mode. It imports only faults and the ftb contract.
package webhook

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"log/slog"
	"math"
	"net/http"
	"net/url"
	"strconv"
	"strings"
	"time"

	"github.com/hashicorp/go-retryablehttp"
	"golang.org/x/net/http/httpguts"

	"github.com/troupe/troupe/faults"
	"github.com/troupe/troupe/plugins/ftb"
)

const (
	firstBackOff = 50 * time.Millisecond
	maxBackOff   = 5 * time.Second
)

var errGone = errors.New("webhook: status 410 Gone, so nothing more is posted")

// New returns the webhook publisher.
func New() ftb.Publisher {
	return ftb.Publisher{Name: "webhook", Version: "1.1.0", Open: open, NoTimeout: true, Settings: []ftb.Setting{
		{Name: "url", Description: "where to post events; required"},
		{Name: "token", Description: "a bearer token for the Authorization header"},
		{Name: "attempts", Default: "10", Description: "tries for each event"},
		{Name: "timeout", Default: "5s", Description: "the limit on each try"},
	}}
}

// sink needs no lock, since its methods and the client's hooks are called one at a time.
type sink struct {
	url, token string
	secrets    *strings.Replacer
	client     *retryablehttp.Client
	logger     *slog.Logger

	// A receiver's wishes hold for later events too.
	notBefore time.Time // from the last Retry-After
	gone      bool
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
	if err != nil || attempts < 1 {
		return nil, fmt.Errorf("%w: the webhook's attempts is %q, not a number of 1 or more", faults.ErrArgument, settings["attempts"])
	}
	timeout, err := time.ParseDuration(settings["timeout"])
	if err != nil || timeout <= 0 {
		return nil, fmt.Errorf("%w: the webhook's timeout is %q, not a time such as 5s", faults.ErrArgument, settings["timeout"])
	}
	s := &sink{
		url: target.String(), token: settings["token"], secrets: secretsOf(target, settings["token"]),
		logger: cmp.Or(config.Logger, slog.New(slog.DiscardHandler)),
	}
	s.client = &retryablehttp.Client{
		HTTPClient: &http.Client{
			Transport: &http.Transport{
				Proxy: http.ProxyFromEnvironment, IdleConnTimeout: time.Minute, TLSHandshakeTimeout: timeout, ForceAttemptHTTP2: true,
				// HTTP/2 keeps its connection when a try times out. Only pings find one that has gone silent.
				HTTP2: &http.HTTP2Config{SendPingTimeout: timeout, PingTimeout: timeout},
			},
			Timeout: timeout,
			// Following a redirect would turn the POST into a GET, and report a lost event as delivered.
			CheckRedirect: func(*http.Request, []*http.Request) error { return http.ErrUseLastResponse },
		},
		RetryWaitMin: firstBackOff, RetryWaitMax: maxBackOff, RetryMax: attempts - 1,
		CheckRetry: s.checkRetry, Backoff: s.backOff,
		// The library's own errors and log records quote the URL, so it makes neither.
		ErrorHandler: retryablehttp.PassthroughErrorHandler, Logger: nil,
	}
	return s, nil
}

// secretsOf hides the token and all of the URL but its host, where an error quotes what the receiver has echoed.
func secretsOf(target *url.URL, token string) *strings.Replacer {
	password, _ := target.User.Password()
	var pairs []string
	for _, secret := range []string{token, password, target.EscapedPath(), target.Path, target.RawQuery} {
		if secret != "" && secret != "/" {
			pairs = append(pairs, secret, "[hidden]")
		}
	}
	return strings.NewReplacer(pairs...)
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
	if s.gone {
		return errGone
	}
	body, err := json.Marshal(cloudEvent{
		SpecVersion: "1.0",
		// Source and id are the same on every try, so that a receiver can drop repeats.
		ID:     ftb.EventID(event),
		Source: fmt.Sprintf("/troupe/%s/%s/%d", url.PathEscape(event.JobID), url.PathEscape(event.Host), event.PID),
		Type:   event.Space + "." + event.Name, Time: event.Time, Severity: string(event.Severity),
		DataContentType: "application/json", Data: event,
	})
	if err != nil {
		return err
	}
	request, err := retryablehttp.NewRequestWithContext(ctx, http.MethodPost, s.url, body)
	if err != nil {
		return s.failure(nil, err)
	}
	request.Header.Set("Content-Type", "application/cloudevents+json; charset=utf-8")
	request.Header.Set("Cache-Control", "no-store") // as CloudEvents asks where the URL may hold a token
	if s.token != "" {
		request.Header.Set("Authorization", "Bearer "+s.token)
	}
	select {
	case <-time.After(time.Until(s.notBefore)):
	case <-ctx.Done():
		return ctx.Err()
	}
	response, err := s.client.Do(request)
	if response != nil {
		defer response.Body.Close()
		_, _ = io.CopyN(io.Discard, response.Body, 64<<10) // so that the connection can be reused
		s.gone = response.StatusCode == http.StatusGone
		if response.StatusCode/100 == 2 {
			return nil
		}
	}
	return cmp.Or(ctx.Err(), s.failure(response, err))
}

// checkRetry adds status 408 to the library's policy. It sees every try, the last too, so it notes Retry-After.
func (s *sink) checkRetry(ctx context.Context, response *http.Response, err error) (bool, error) {
	retry, ended := retryablehttp.DefaultRetryPolicy(ctx, response, err)
	if ended != nil || !retry && (err != nil || response.StatusCode != http.StatusRequestTimeout) {
		return false, ended
	}
	var asked time.Duration
	if err == nil {
		asked = retryAfter(response.Header)
		s.notBefore = time.Now().Add(asked)
	}
	// The job may end before the last try does, and the cause would then be in no error.
	s.logger.Warn("a try failed", "error", s.failure(response, err), "retry_after", asked.String())
	return true, nil
}

// backOff is the library's doubling pause, or what the receiver has asked for if that is longer.
func (s *sink) backOff(least, most time.Duration, attempt int, _ *http.Response) time.Duration {
	return max(retryablehttp.DefaultBackoff(least, most, attempt, nil), time.Until(s.notBefore))
}

// retryAfter returns the pause that a response asks for, or 0. The library's own reading
// would not do: it serves one request only, and lacks forms of date that HTTP requires.
func retryAfter(header http.Header) time.Duration {
	text := header.Get("Retry-After")
	date, err := http.ParseTime(text)
	if err != nil {
		seconds, _ := strconv.ParseUint(text, 10, 64) // 0 for what is no number, and the largest for too large a one
		return time.Duration(min(seconds, math.MaxInt32)) * time.Second
	}
	// The date is by the receiver's clock, which may differ from this host's.
	now, err := http.ParseTime(header.Get("Date"))
	if err != nil {
		now = time.Now()
	}
	return max(date.Sub(now), 0)
}

// failure says why a try failed. It wraps nothing, since the causes hold the URL.
func (s *sink) failure(response *http.Response, err error) error {
	if err == nil {
		return fmt.Errorf("webhook: status %d %s", response.StatusCode, http.StatusText(response.StatusCode))
	}
	if quoting, ok := errors.AsType[*url.Error](err); ok {
		err = quoting.Err
	}
	return errors.New("webhook: " + s.secrets.Replace(err.Error()))
}

func (s *sink) Close() error {
	s.client.HTTPClient.CloseIdleConnections()
	return nil
}
