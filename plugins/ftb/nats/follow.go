package nats

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"hash/maphash"
	"iter"
	"time"

	natsgo "github.com/nats-io/nats.go"

	"github.com/troupe/troupe/faults"
)

const (
	// remembered is how many of the latest ids are kept, at least.
	remembered = 1 << 16
	// checkInterval is how soon a reader that gets no event hears of a lost connection.
	checkInterval = 250 * time.Millisecond
)

// Follow subscribes to what publishers with the same settings send, and returns
// the events that arrive from then until ctx ends, which frees the connection.
// It leaves out an event that has been sent again.
// A message that is no event yields a [faults.ErrArgument], and the sequence goes on.
// It also goes on after an error which says that events may have been missed,
// since the reader was too slow or the connection was lost for a while.
func Follow(ctx context.Context, settings map[string]string) (iter.Seq2[faults.Event, error], error) {
	settings, err := New().Resolve(settings)
	if err != nil {
		return nil, err
	}
	connector, err := newConnector(settings, nil)
	if err != nil {
		return nil, err
	}
	conn, err := connector.connect()
	if err != nil {
		return nil, err
	}
	subscription, err := conn.SubscribeSync(settings["subject"] + ".>")
	if err == nil {
		err = errors.Join(connector.flush(ctx, conn), conn.LastError())
	}
	if err != nil {
		conn.Close()
		return nil, fmt.Errorf("subscribing to NATS: %w", err)
	}
	context.AfterFunc(ctx, conn.Close)
	return func(yield func(faults.Event, error) bool) {
		seen, outages := recentIDs{seed: maphash.MakeSeed()}, outages{conn: conn}
		for {
			wait, cancel := context.WithTimeout(ctx, checkInterval)
			message, err := subscription.NextMsgWithContext(wait)
			cancel()
			if ctx.Err() != nil || outages.another() && !yield(faults.Event{}, errLost) {
				return
			}
			switch {
			case errors.Is(err, context.DeadlineExceeded):
			case err != nil:
				if !yield(faults.Event{}, err) || !errors.Is(err, natsgo.ErrSlowConsumer) {
					return
				}
			case seen.add(message.Header.Get(natsgo.MsgIdHdr)):
				if !yield(decode(message)) {
					return
				}
			}
		}
	}, nil
}

// outages watches a connection. The library's handlers would not do, since a later message can overtake them.
type outages struct {
	conn       *natsgo.Conn
	down       bool
	reconnects uint64
}

// another reports whether the connection has been lost anew since the last call.
func (o *outages) another() bool {
	before := *o
	o.down = !o.conn.IsConnected()
	o.reconnects = o.conn.Stats().Reconnects
	return !before.down && (o.down || o.reconnects != before.reconnects)
}

var errLost = errors.New("the connection to NATS was lost, and any events until it is back are missed")

func decode(message *natsgo.Msg) (event faults.Event, err error) {
	if err = json.Unmarshal(message.Data, &event); err != nil {
		err = fmt.Errorf("%w: the message on %q is no event: %w", faults.ErrArgument, message.Subject, err)
	}
	return event, err
}

// recentIDs holds the hashes of the latest ids, in two generations so that its memory is bounded.
type recentIDs struct {
	seed       maphash.Seed
	young, old map[uint64]bool
}

// add reports whether an id is new, as an empty one always is.
func (r *recentIDs) add(id string) bool {
	hash := maphash.String(r.seed, id)
	if id != "" && (r.young[hash] || r.old[hash]) {
		return false
	}
	if r.young == nil || len(r.young) == remembered {
		r.young, r.old = map[uint64]bool{}, r.young
	}
	r.young[hash] = true
	return true
}
