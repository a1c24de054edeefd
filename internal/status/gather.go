package status

import (
	"context"
	"errors"
	"net"
	"time"

	"github.com/troupe/troupe/internal/network/auth"
)

const (
	// Patience is how long a process may stay silent after all the others have answered.
	Patience = 2 * time.Second
	// RankPatience is the same for the ranks of one process, which must then still answer in time.
	RankPatience = Patience / 2

	writeTimeout     = 10 * time.Second
	maxSnapshotBytes = 1 << 28
)

// ErrSilent is the outcome of a question that has not been answered in time.
var ErrSilent = errors.New("no answer")

// Answer is the outcome of one question.
type Answer[T any] struct {
	Value T
	Err   error
}

// Gather asks n questions at once. It gives the rest up when ctx ends, or when none has been answered
// for the length of its patience, so a large job gets the time that it needs. It doesn't wait for those.
func Gather[T any](ctx context.Context, n int, patience time.Duration, ask func(ctx context.Context, index int) (T, error)) []Answer[T] {
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	answers, arrived, ready := make([]Answer[T], n), make([]Answer[T], n), make(chan int, n)
	for index := range n {
		answers[index].Err = ErrSilent
		go func() {
			arrived[index].Value, arrived[index].Err = ask(ctx, index)
			ready <- index
		}()
	}
	silence := time.NewTimer(patience)
	defer silence.Stop()
	for range n {
		select {
		case index := <-ready:
			answers[index] = arrived[index]
			silence.Reset(patience)
		case <-silence.C:
			return answers
		case <-ctx.Done():
			return answers
		}
	}
	return answers
}

// Write answers a connection, on which there is nothing to read: to connect is to ask.
func (s Snapshot) Write(conn net.Conn) {
	// Whoever has asked reports the silence if this fails.
	_ = conn.SetWriteDeadline(time.Now().Add(writeTimeout))
	_ = auth.WriteMessage(conn, s)
}

// Read takes the answer from a connection, and closes it.
func Read(ctx context.Context, conn net.Conn) (Snapshot, error) {
	defer conn.Close()
	stop := context.AfterFunc(ctx, func() { conn.Close() })
	defer stop()
	return auth.ReadMessage[Snapshot](conn, maxSnapshotBytes)
}
