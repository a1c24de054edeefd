package actor

import (
	"errors"
	"fmt"
	"reflect"
	"strings"
	"sync"

	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/reflect/protoreflect"
	"google.golang.org/protobuf/reflect/protoregistry"

	"github.com/troupe/troupe/faults"
	"github.com/troupe/troupe/internal/codec"
)

// RegisterType lets messages of type T reach actors on other members, under a name that every member gives it. Protobuf
// messages need none. T and *T are different types, so register the one that you send, and do so before [Extension.Connect].
//
// A message travels as with comm.SendValue, except that members' types may differ by a field: one that the
// receiver lacks is skipped, and one that the sender lacks stays zero.
func RegisterType[T any](e *Extension, name string) error {
	goType := reflect.TypeFor[T]()
	err := codec.Check[T]()
	switch {
	case e == nil:
		err = fmt.Errorf("%w: the extension is nil", faults.ErrArgument)
	case strings.TrimSpace(name) == "":
		err = fmt.Errorf("%w: %v needs a name", faults.ErrArgument, goType)
	case goType.Kind() == reflect.Interface:
		err = fmt.Errorf("%w: %v is an interface; register each type that you send", faults.ErrArgument, goType)
	case err == nil:
		err = e.router.types.register(goType, valueType[T](name))
	}
	if err != nil {
		return callError("RegisterType", faults.None, err)
	}
	return nil
}

// messageType is how messages of one type travel. It never changes.
type messageType struct {
	kind   kind
	name   string
	append func(data []byte, message any) ([]byte, error)
	// decode keeps no reference to data.
	decode func(data []byte) (any, error)
	// eachPID visits the PIDs in a message that encodes, and returns the message as it then is. It is nil if there can be none.
	eachPID func(message any, visit pidVisitor) any
}

func valueType[T any](name string) *messageType {
	t := &messageType{kind: valueKind, name: name}
	t.append = func(data []byte, message any) ([]byte, error) {
		v, _ := message.(T) // only a nil interface fails, for Tell
		encoded, err := codec.Marshal(v)
		if len(data) == 0 {
			return encoded, err
		}
		return append(data, encoded...), err
	}
	t.decode = func(data []byte) (any, error) { return codec.Decode[T](data, codec.Options{Lenient: true}) }
	if codec.MayHoldMessages[T]() {
		t.eachPID = func(message any, visit pidVisitor) any {
			v, _ := message.(T)
			codec.EachMessage(&v, func(m proto.Message) bool { return visit.within(m, 0) })
			return v
		}
	}
	return t
}

func protobufType(of protoreflect.MessageType) *messageType {
	t := &messageType{kind: protobufKind, name: string(of.Descriptor().FullName())}
	t.append = func(data []byte, message any) ([]byte, error) {
		return proto.MarshalOptions{}.MarshalAppend(data, message.(proto.Message))
	}
	t.decode = func(data []byte) (any, error) {
		message := of.New().Interface()
		return message, proto.UnmarshalOptions{Merge: true}.Unmarshal(data, message) // it is new, and needs no reset
	}
	if mayHoldPIDs(of.Descriptor()) {
		t.eachPID = func(message any, visit pidVisitor) any {
			visit.within(message.(proto.Message), 0)
			return message
		}
	}
	return t
}

// types finds the *messageType of a message or a name. Look-ups take no lock.
type types struct {
	mu       sync.Mutex // held to register
	byType   sync.Map   // of the registered
	byName   sync.Map   // likewise
	protobuf sync.Map   // by name, those that have been used
}

func (all *types) register(goType reflect.Type, t *messageType) error {
	all.mu.Lock()
	defer all.mu.Unlock()
	earlier, known := all.byType.Load(goType)
	_, taken := all.byName.Load(t.name)
	switch {
	case known && earlier.(*messageType).name != t.name:
		return fmt.Errorf("%w: %v already has the name %q", faults.ErrArgument, goType, earlier.(*messageType).name)
	case !known && taken:
		return fmt.Errorf("%w: another type already has the name %q", faults.ErrArgument, t.name)
	case !known:
		all.byName.Store(t.name, t)
		all.byType.Store(goType, t)
	}
	return nil
}

var errUnregistered = errors.New("it is not a protobuf message, and actor.RegisterType has not named its type")

func (all *types) of(message any) (*messageType, error) {
	if t, found := all.byType.Load(reflect.TypeOf(message)); found {
		return t.(*messageType), nil
	}
	m, is := message.(proto.Message)
	if !is {
		return nil, errUnregistered
	}
	reflected := m.ProtoReflect()
	t, err := all.named(protobufKind, string(reflected.Descriptor().FullName()))
	if err != nil {
		t = protobufType(reflected.Type()) // a dynamic message, which the receiver may well know
	}
	return t, nil
}

func (all *types) named(k kind, name string) (*messageType, error) {
	if k == valueKind {
		t, found := all.byName.Load(name)
		if !found {
			return nil, errors.New("actor.RegisterType has given no type that name here")
		}
		return t.(*messageType), nil
	}
	if t, found := all.protobuf.Load(name); found {
		return t.(*messageType), nil
	}
	of, err := protoregistry.GlobalTypes.FindMessageByName(protoreflect.FullName(name))
	if err != nil {
		return nil, errors.New("this program has no protobuf message of that name")
	}
	t := protobufType(of)
	all.protobuf.Store(t.name, t)
	return t, nil
}
