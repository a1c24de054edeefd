package nats

import (
	"bytes"
	"cmp"
	"context"
	"crypto/x509"
	"errors"
	"fmt"
	"log/slog"
	"math/rand/v2"
	"net/url"
	"os"
	"regexp"
	"slices"
	"strings"
	"time"
	"unicode"

	natsgo "github.com/nats-io/nats.go"

	"github.com/troupe/troupe/faults"
)

const (
	defaultTimeout = "3s"
	firstBackOff   = 50 * time.Millisecond
	maxBackOff     = 2 * time.Second
	// The library leaves a server when a ping is due and so many have had no answer.
	maxPingsOut = 2
)

var (
	errURL = fmt.Errorf("%w: the NATS url is not of the form nats://host:port; in a password or token, "+
		"write / ? # %% and a comma as %%2F %%3F %%23 %%25 and %%2C", faults.ErrArgument)

	// unescaped matches a server whose secret would be taken for its host, and so be looked up and shown.
	unescaped = regexp.MustCompile(`[/?#][^,]*@`)
)

// connector makes connections that outlast their servers and networks.
type connector struct {
	url     string
	timeout time.Duration
	options []natsgo.Option
	logger  *slog.Logger
}

func newConnector(settings map[string]string, logger *slog.Logger) (*connector, error) {
	for token := range strings.SplitSeq(settings["subject"], ".") {
		if token == "" || strings.ContainsAny(token, "*>") || strings.ContainsFunc(token, unicode.IsSpace) {
			return nil, fmt.Errorf("%w: NATS subject %q must be words with dots between, and no space or wildcard",
				faults.ErrArgument, settings["subject"])
		}
	}
	if unescaped.MatchString(strings.ReplaceAll(settings["url"], "://", "")) {
		return nil, errURL
	}
	timeout, err := time.ParseDuration(cmp.Or(settings["timeout"], defaultTimeout))
	if err != nil || timeout < 100*time.Millisecond {
		return nil, fmt.Errorf("%w: the NATS timeout is %q, not a time of 100ms or more, such as 3s", faults.ErrArgument, settings["timeout"])
	}
	options := []natsgo.Option{
		natsgo.Name("troupe"), natsgo.MaxReconnects(-1), natsgo.CustomReconnectDelay(backOff),
		natsgo.IgnoreAuthErrorAbort(), // or the second refusal would be final
		natsgo.PingInterval(timeout / (maxPingsOut + 1)), natsgo.MaxPingsOutstanding(maxPingsOut),
		natsgo.Timeout(max(timeout, natsgo.DefaultTimeout)), natsgo.FlusherTimeout(timeout),
		natsgo.ReconnectBufSize(-1), // events wait in the host's queue, where they outlive this process
		natsgo.PermissionErrOnSubscribe(true), natsgo.NoCallbacksAfterClientClose(),
	}
	if path := settings["credentials"]; path != "" {
		options = append(options, natsgo.UserCredentials(path))
	}
	if path := settings["ca"]; path != "" {
		options = append(options, natsgo.ClientTLSConfig(nil, func() (*x509.CertPool, error) { return readAuthorities(path) }))
	}
	return &connector{settings["url"], timeout, options, cmp.Or(logger, slog.New(slog.DiscardHandler))}, nil
}

// backOff doubles with each round of the servers. Its jitter keeps a job's processes from all coming back at once.
func backOff(round int) time.Duration {
	longest := min(firstBackOff<<min(round, 10), maxBackOff)
	return longest/2 + rand.N(longest/2)
}

// readAuthorities is the library's RootCAs, but for a file that begins with a byte-order mark too.
func readAuthorities(path string) (*x509.CertPool, error) {
	text, err := os.ReadFile(path)
	if err != nil {
		return nil, err
	}
	pool := x509.NewCertPool()
	if !pool.AppendCertsFromPEM(bytes.TrimPrefix(text, []byte("\uFEFF"))) {
		return nil, fmt.Errorf("%w: %s holds no PEM certificate", faults.ErrArgument, path)
	}
	return pool, nil
}

func (c *connector) connect(more ...natsgo.Option) (*natsgo.Conn, error) {
	// An outage repeats its errors at each try, so each is logged once. The library calls handlers one at a time.
	logged := map[string]bool{}
	warn := func(_ *natsgo.Conn, err error) {
		if err == nil {
			return
		}
		cause := err.Error()
		cause = cause[strings.LastIndex(cause, ":")+1:] // without the port of this try
		if !logged[cause] {
			logged[cause] = true
			c.logger.Warn("NATS", "error", err)
		}
	}
	handlers := []natsgo.Option{
		natsgo.DisconnectErrHandler(warn), natsgo.ReconnectErrHandler(warn),
		natsgo.ErrorHandler(func(conn *natsgo.Conn, _ *natsgo.Subscription, err error) { warn(conn, err) }),
		natsgo.ReconnectHandler(func(conn *natsgo.Conn) {
			clear(logged)
			c.logger.Info("NATS is back", "server", conn.ConnectedAddr())
		}),
	}
	conn, err := natsgo.Connect(c.url, slices.Concat(c.options, handlers, more)...)
	if _, malformed := errors.AsType[*url.Error](err); malformed { // whose text would show the password
		return nil, errURL
	} else if err != nil {
		return nil, fmt.Errorf("connecting to NATS: %w", err)
	}
	return conn, nil
}

// flush waits for the server's answer. The library wants a deadline, and this one lets
// its pings find a silent server first, so that nothing is sent to that one again.
func (c *connector) flush(ctx context.Context, conn *natsgo.Conn) error {
	ctx, cancel := context.WithTimeout(ctx, 2*c.timeout)
	defer cancel()
	return conn.FlushWithContext(ctx)
}
