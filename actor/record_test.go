package actor

import (
	"log/slog"
	"testing"
	"time"

	protoactor "github.com/asynkron/protoactor-go/actor"

	"github.com/troupe/troupe/comm"
	"github.com/troupe/troupe/internal/worldtest"
)

// Whatever a record holds, reading it ends in a delivery or an error, and never in a panic.
func FuzzRecord(f *testing.F) {
	for k := range stopKind + 2 {
		start := appendSender(appendTarget(nil, k, "nobody", 1), "", "sender", 2)
		f.Add(append(appendHeader(start, map[string]string{"key": "value"}, "actor.Touched"), 10, 3, 18, 1, 'x'))
	}
	f.Add([]byte{})
	system := protoactor.NewActorSystem(protoactor.WithDeadLetterThrottleInterval(time.Millisecond),
		protoactor.WithLoggerFactory(func(*protoactor.ActorSystem) *slog.Logger { return slog.New(slog.DiscardHandler) }))
	e, c := Register(system), worldtest.Inproc.New(f, 1)[0]
	if _, err := e.Connect(f.Context(), c); err != nil {
		f.Fatal(err)
	}
	own := e.router.route(addressPrefix + comm.MemberID.String(c.ID(0)))
	f.Fuzz(func(t *testing.T, data []byte) {
		in, err := parseRecord(data)
		if err != nil {
			return
		}
		r := &reader{link: own, target: system.NewLocalPID("nobody")}
		sender, _ := r.senderOf(in.sender)
		_ = r.obey(&in, sender.GetId())
		if message, _ := r.unpack(&in, sender); message == nil {
			t.Error("there is nothing to deliver, or to make a dead letter of")
		}
	})
}
