package actor

import (
	"sync"

	protoactor "github.com/asynkron/protoactor-go/actor"
	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/reflect/protoreflect"
	"google.golang.org/protobuf/reflect/protoregistry"
	"google.golang.org/protobuf/types/known/anypb"
)

// A local PID's address would, on another member, name that member's own actor. So the local PIDs in a
// message get this member's address as they leave, and lose it when they come back, to equal the originals.

// isLocal allows for a PID that was made before the system had an address.
func isLocal(system *protoactor.ActorSystem, pid *protoactor.PID) bool {
	return pid.Address == system.Address() || pid.Address == "nonhost"
}

// appendMessage encodes a message for another member. It never changes the message, which the sender may share.
func (n *node) appendMessage(data []byte, t *messageType, message any) ([]byte, error) {
	start, system := len(data), n.router.system
	data, err := t.append(data, message) // first, since it refuses a cycle
	if err != nil || t.eachPID == nil {
		return data, err
	}
	anyLocal := false
	t.eachPID(message, func(pid *protoactor.PID) bool {
		anyLocal = anyLocal || isLocal(system, pid)
		return false
	})
	if !anyLocal {
		return data, nil
	}
	clone, err := t.decode(data[start:])
	if err != nil {
		return data, err
	}
	return t.append(data[:start], t.eachPID(clone, func(pid *protoactor.PID) bool {
		local := isLocal(system, pid)
		if local {
			pid.Address = n.address
		}
		return local
	}))
}

func (n *node) decodeMessage(t *messageType, data []byte) (any, error) {
	message, err := t.decode(data)
	if err != nil || t.eachPID == nil {
		return message, err
	}
	return t.eachPID(message, n.localize), nil
}

// localize is a pidVisitor.
func (n *node) localize(pid *protoactor.PID) bool {
	own := pid.Address == n.address
	if own {
		pid.Address = n.router.system.Address()
	}
	return own
}

// pidVisitor reports whether it has changed the PID.
type pidVisitor func(*protoactor.PID) (changed bool)

// maxPackings is how many Anys within each other are opened. Each is a copy, so the time grows with their number.
const maxPackings = 16

// within visits the PIDs in a protobuf message, which lies in so many Anys. It writes nothing unless a PID has changed.
func (visit pidVisitor) within(message proto.Message, packings int) (changed bool) {
	switch m := message.(type) {
	case *protoactor.PID:
		return m != nil && visit(m)
	case *anypb.Any:
		return packings < maxPackings && visit.withinAny(m, packings+1)
	}
	step := func(v protoreflect.Value) { changed = visit.within(v.Message().Interface(), packings) || changed }
	message.ProtoReflect().Range(func(field protoreflect.FieldDescriptor, v protoreflect.Value) bool {
		switch {
		case field.Message() == nil || !mayHoldPIDs(field.Message()):
		case field.IsMap():
			v.Map().Range(func(_ protoreflect.MapKey, elem protoreflect.Value) bool {
				step(elem)
				return true
			})
		case field.IsList():
			for i := range v.List().Len() {
				step(v.List().Get(i))
			}
		default:
			step(v)
		}
		return true
	})
	return changed
}

// withinAny leaves bytes that it can't open as they are.
func (visit pidVisitor) withinAny(packed *anypb.Any, packings int) (changed bool) {
	of, err := protoregistry.GlobalTypes.FindMessageByURL(packed.GetTypeUrl())
	if err != nil || !mayHoldPIDs(of.Descriptor()) {
		return false
	}
	inner := of.New().Interface()
	err = proto.Unmarshal(packed.GetValue(), inner)
	changed = err == nil && visit.within(inner, packings)
	if changed {
		packed.Value, _ = proto.Marshal(inner) // it has just been decoded
	}
	return changed
}

// pidHolders remembers the answers of mayHoldPIDs, by name.
var pidHolders sync.Map

// mayHoldPIDs spares most messages the search.
func mayHoldPIDs(d protoreflect.MessageDescriptor) bool {
	if known, found := pidHolders.Load(d.FullName()); found {
		return known.(bool)
	}
	holds := reachesPID(d, map[protoreflect.FullName]bool{})
	pidHolders.Store(d.FullName(), holds)
	return holds
}

func reachesPID(d protoreflect.MessageDescriptor, seen map[protoreflect.FullName]bool) bool {
	switch name := d.FullName(); {
	case seen[name]:
		return false
	case name == "actor.PID", name == "google.protobuf.Any", d.ExtensionRanges().Len() > 0:
		return true
	}
	seen[d.FullName()] = true
	for i := range d.Fields().Len() {
		if inner := d.Fields().Get(i).Message(); inner != nil && reachesPID(inner, seen) {
			return true
		}
	}
	return false
}
