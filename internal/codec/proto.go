package codec

import (
	"bytes"
	"fmt"
	"reflect"

	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/reflect/protoreflect"
	"google.golang.org/protobuf/reflect/protoregistry"
)

// message is the plan of a protobuf message, which travels in its own encoding.
// Its Go fields won't do: some hold caches, and others hide a oneof or all its data.
type message struct {
	name   protoreflect.FullName
	prefix []byte // of the extension's body
	// recursive says that a value may be cyclic, on which protobuf overflows the stack.
	recursive bool
}

// isMessage reports whether t is the struct of a message. One that embeds or
// wraps a message has the method too, but other fields that protobuf would drop.
func isMessage(t reflect.Type) bool {
	if t.Kind() != reflect.Struct || !reflect.PointerTo(t).Implements(reflect.TypeFor[proto.Message]()) {
		return false
	}
	defer func() { _ = recover() }() // a wrapper's method may panic on its zero value, as no message's does
	zero := reflect.New(t).Interface().(proto.Message)
	return reflect.TypeOf(zero.ProtoReflect().Interface()) == reflect.TypeOf(zero)
}

func messageOf(t reflect.Type) (_ *message, err error) {
	defer catch(&err)
	descriptor := reflect.New(t).Interface().(proto.Message).ProtoReflect().Descriptor()
	if descriptor == nil {
		return nil, fmt.Errorf("a receiver can't tell which message a %v is; use the generated type", t)
	}
	name := descriptor.FullName()
	return &message{name, append([]byte(name), 0), isRecursive(descriptor, map[protoreflect.FullName]bool{})}, nil
}

// isRecursive reports whether messages can nest without end within m. finished
// is false for the messages that lead to m, and true for those known not to.
func isRecursive(m protoreflect.MessageDescriptor, finished map[protoreflect.FullName]bool) bool {
	if done, met := finished[m.FullName()]; met {
		return !done
	}
	finished[m.FullName()] = false
	for i := range m.Fields().Len() {
		if inner := m.Fields().Get(i).Message(); inner != nil && isRecursive(inner, finished) {
			return true
		}
	}
	finished[m.FullName()] = true
	return m.ExtensionRanges().Len() > 0
}

// checkNesting fails if m nests too deeply, or has more messages in it than there are bytes of room.
func checkNesting(m protoreflect.Message, depth int, room *int) (err error) {
	*room--
	switch {
	case depth == MaxDepth:
		return errCyclic
	case *room < 0:
		return errTooLong
	}
	m.Range(func(f protoreflect.FieldDescriptor, v protoreflect.Value) bool {
		switch {
		case f.IsMap():
			if f.MapValue().Message() != nil {
				v.Map().Range(func(_ protoreflect.MapKey, elem protoreflect.Value) bool {
					err = checkNesting(elem.Message(), depth+1, room)
					return err == nil
				})
			}
		case f.Message() == nil:
		case f.IsList():
			for list, i := v.List(), 0; i < list.Len() && err == nil; i++ {
				err = checkNesting(list.Get(i).Message(), depth+1, room)
			}
		default:
			err = checkNesting(v.Message(), depth+1, room)
		}
		return err == nil
	})
	return err
}

func (e *encoder) message(v reflect.Value, p *plan) (err error) {
	defer catch(&err)
	m := v.Addr().Interface().(proto.Message)
	if e.inAny {
		known, err := protoregistry.GlobalTypes.FindMessageByName(p.message.name)
		if err != nil || reflect.TypeOf(known.Zero().Interface()) != reflect.TypeOf(m) {
			return fmt.Errorf("a receiver can't find %v by its name, %s; use the concrete type", p.typ, p.message.name)
		}
	}
	if p.message.recursive {
		room := e.limit - len(e.buf)
		if err := checkNesting(m.ProtoReflect(), 0, &room); err != nil {
			return err
		}
	}
	// A message that lacks a required field arrives as it is.
	options := proto.MarshalOptions{AllowPartial: true}
	length := len(p.message.prefix) + options.Size(m)
	if err := e.admit(length); err != nil {
		return err
	}
	if err := e.lib.EncodeExtHeader(protoExtension, length); err != nil {
		return err
	}
	if err := e.admit(length); err != nil { // now with the header
		return err
	}
	e.grow(length)
	options.UseCachedSize = true
	e.buf, err = options.MarshalAppend(append(e.buf, p.message.prefix...), m)
	return err
}

func splitMessage(t *token) (name, encoded []byte) {
	name, encoded, _ = bytes.Cut(t.body, []byte{0})
	return name, encoded
}

func unmarshalMessage(encoded []byte, m proto.Message) (err error) {
	defer catch(&err)
	// Protobuf's limit counts a map's entries as messages too. A lazy field would hide a fault until it is read.
	return proto.UnmarshalOptions{AllowPartial: true, NoLazyDecoding: true, RecursionLimit: 2*MaxDepth + 1}.Unmarshal(encoded, m)
}

func assignMessage(t *token, v reflect.Value, p *plan) error {
	name, encoded := splitMessage(t)
	switch {
	case p.form == protoForm && string(name) == string(p.message.name):
		return unmarshalMessage(encoded, v.Addr().Interface().(proto.Message))
	case p.form == interfaceForm:
		m, err := registeredMessage(t)
		if err != nil {
			return err
		}
		if reflect.TypeOf(m).Implements(p.typ) {
			v.Set(reflect.ValueOf(m))
			return nil
		}
	}
	return fmt.Errorf("the protobuf message %.100q doesn't fit %v", name, p.typ)
}

// registeredMessage decodes a message whose type only its name tells.
func registeredMessage(t *token) (proto.Message, error) {
	name, encoded := splitMessage(t)
	known, err := protoregistry.GlobalTypes.FindMessageByName(protoreflect.FullName(name))
	if err != nil {
		return nil, fmt.Errorf("this program has no protobuf message %.100q", name)
	}
	m := known.New().Interface()
	return m, unmarshalMessage(encoded, m)
}
