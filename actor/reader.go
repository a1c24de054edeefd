package actor

import (
	"bytes"
	"cmp"
	"fmt"
	"iter"
	"log/slog"

	protoactor "github.com/asynkron/protoactor-go/actor"
	"github.com/asynkron/protoactor-go/remote"
	"google.golang.org/protobuf/types/known/anypb"
)

// reader hands a link's records to the system's actors. It belongs to the pipe's worker.
type reader struct {
	*link

	// A run of records mostly has one target, type and sender, so the last of each is kept.
	target      *protoactor.PID
	messageType *messageType
	sender      *protoactor.PID
	senderBytes []byte
}

// Read implements pipe.Reader.
func (r *reader) Read(data []byte) {
	err := r.read(data)
	if err != nil {
		r.warn("troupe: can't deliver a message", slog.Any("error", err))
	}
}

func (r *reader) read(data []byte) (err error) {
	defer catch(&err) // a process or a subscriber runs on this goroutine
	in, err := parseRecord(data)
	if err != nil {
		return err
	}
	system := r.router.system
	if r.target == nil || r.target.Id != string(in.target) || r.target.RequestId != in.request {
		r.target = &protoactor.PID{Address: system.Address(), Id: string(in.target), RequestId: in.request}
	}
	sender, err := r.senderOf(in.sender)
	if err != nil {
		return err
	}
	if in.kind == protobufKind || in.kind == valueKind {
		return r.deliver(&in, sender)
	}
	return r.obey(&in, sender.GetId())
}

// obey acts on a record about an actor's life. from is the id of the member's actor.
func (r *reader) obey(in *record, from string) error {
	process, _ := r.router.system.ProcessRegistry.GetLocal(r.target.Id) // or the dead letters, which answer a watch too
	theirs := watch{watcher: from, watchee: r.target.Id}
	switch {
	case in.kind == stopKind && r.open.Load():
		process.Stop(r.target)
	case in.kind == stopKind:
		r.router.system.DeadLetter.Stop(r.target)
	case in.kind == watchKind:
		admitted := r.admitWatch(theirs)
		if admitted {
			process.SendSystemMessage(r.target, &protoactor.Watch{Watcher: protoactor.NewPID(r.address, from)})
		}
	case in.kind == unwatchKind:
		dropped := r.dropWatch(theirs)
		if dropped {
			r.passUnwatch(theirs)
		}
	case in.kind == terminatedKind && len(in.payload) > 0:
		pids, found := r.answered(watch{watcher: r.target.Id, watchee: from})
		if found {
			r.router.terminated(pids.watcher, pids.watchee, protoactor.TerminatedReason(in.payload[0]))
		}
	default:
		return fmt.Errorf("%w: kind %d", errBadRecord, in.kind)
	}
	return nil
}

func (r *reader) deliver(in *record, sender *protoactor.PID) error {
	system := r.router.system
	message, err := r.unpack(in, sender)
	process, _ := system.ProcessRegistry.GetLocal(r.target.Id)
	if !r.open.Load() && sender.GetAddress() == r.address {
		// The dead letters' own answer would find no route.
		r.send(sender, &protoactor.DeadLetterResponse{Target: r.target})
		message = protoactor.UnwrapEnvelopeMessage(message)
	}
	if err != nil || !r.open.Load() {
		process = system.DeadLetter
	}
	process.SendUserMessage(r.target, message)
	if err != nil {
		return fmt.Errorf("a %.100s for %.100s: %w", in.typeName, r.target.Id, err)
	}
	return nil
}

// unpack returns a record's message, in an envelope if it needs one. After an error the message is an Any with the type's name and bytes.
func (r *reader) unpack(in *record, sender *protoactor.PID) (any, error) {
	header, err := parseHeader(in.header)
	var message any
	if err == nil {
		message, err = r.decode(in)
	}
	if err != nil {
		message = &anypb.Any{TypeUrl: string(in.typeName), Value: bytes.Clone(in.payload)}
	}
	if sender == nil && header == nil {
		return message, err
	}
	return &protoactor.MessageEnvelope{Header: header, Message: message, Sender: sender}, err
}

func (r *reader) decode(in *record) (message any, err error) {
	defer catch(&err)
	t := r.messageType
	if t == nil || t.kind != in.kind || t.name != string(in.typeName) {
		t, err = r.router.types.named(in.kind, string(in.typeName))
		if err != nil {
			return nil, err
		}
		r.messageType = t
	}
	message, err = r.node.decodeMessage(t, in.payload)
	if root, is := message.(remote.RootSerialized); is && err == nil {
		return root.Deserialize()
	}
	return message, err
}

// senderOf returns nil for a record that has no sender.
func (r *reader) senderOf(data []byte) (*protoactor.PID, error) {
	switch {
	case len(data) == 0:
		return nil, nil
	case bytes.Equal(data, r.senderBytes):
		return r.sender, nil
	}
	sender, err := parseSender(data)
	switch {
	case err != nil:
		return nil, err
	case sender.Address == "": // only this kind is kept, since a local PID remembers a process that may end
		sender.Address = r.address
		r.sender, r.senderBytes = sender, append(r.senderBytes[:0], data...)
	default:
		r.node.localize(sender)
	}
	return sender, nil
}

// Ended implements pipe.Reader.
func (r *reader) Ended(unsent iter.Seq[[]byte]) {
	r.node.forget(r.link)
	r.protect(r.end())
	for data := range unsent {
		r.protect(func() { r.giveBack(data) })
	}
}

// giveBack makes a dead letter of a message that this system has sent, so that a request doesn't wait for its timeout.
func (r *reader) giveBack(data []byte) {
	out, _ := parseRecord(data) // this process wrote it
	if out.kind != protobufKind && out.kind != valueKind {
		return
	}
	system := r.router.system
	var sender *protoactor.PID
	if len(out.sender) > 0 {
		sender, _ = parseSender(out.sender)
		sender.Address = cmp.Or(sender.Address, system.Address())
	}
	message, _ := r.unpack(&out, sender) // the bytes will do
	system.DeadLetter.SendUserMessage(&protoactor.PID{Address: r.address, Id: string(out.target), RequestId: out.request}, message)
}

// protect runs what calls the user's code.
func (r *reader) protect(call func()) {
	defer func() {
		if reason := recover(); reason != nil {
			r.warn("troupe: a panic while telling of a member's end", slog.Any("reason", reason))
		}
	}()
	call()
}
