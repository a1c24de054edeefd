package actor

import (
	"errors"

	protoactor "github.com/asynkron/protoactor-go/actor"
	"google.golang.org/protobuf/encoding/protowire"
)

// A record is one message on a pipe. Numbers are varints, and text or a group in brackets has its length before it:
//
//	kind, target's id, target's request id, [address, id, request id of the sender], [key, value, ...], type's name, payload
//
// A group may be empty. The empty address is that of the member that wrote the record. A reader
// ignores what follows the sender's fields, and skips a kind that it doesn't know, so later releases can add both.
type record struct {
	kind                                      kind
	request                                   uint32
	target, sender, header, typeName, payload []byte
}

// kind says what a record is. The values travel, so they never change.
type kind uint8

const (
	protobufKind   kind = iota + 1 // a user message, named as protobuf names it
	valueKind                      // a user message of a registered type
	watchKind                      // the sender watches the target
	unwatchKind                    // it no longer does
	terminatedKind                 // the sender, which the target watches, has ended; the payload's first byte says why
	stopKind                       // the target is to stop
)

var errBadRecord = errors.New("bad record")

func appendTarget(data []byte, k kind, id string, request uint32) []byte {
	return protowire.AppendVarint(protowire.AppendString(append(data, byte(k)), id), uint64(request))
}

func appendNoSender(data []byte) []byte { return append(data, 0) }

func appendSender(data []byte, address, id string, request uint32) []byte {
	length := protowire.SizeBytes(len(address)) + protowire.SizeBytes(len(id)) + protowire.SizeVarint(uint64(request))
	data = protowire.AppendVarint(data, uint64(length))
	return protowire.AppendVarint(protowire.AppendString(protowire.AppendString(data, address), id), uint64(request))
}

// appendHeader adds the last parts before the payload.
func appendHeader(data []byte, header map[string]string, typeName string) []byte {
	length := 0
	for key, value := range header {
		length += protowire.SizeBytes(len(key)) + protowire.SizeBytes(len(value))
	}
	data = protowire.AppendVarint(data, uint64(length))
	for key, value := range header {
		data = protowire.AppendString(protowire.AppendString(data, key), value)
	}
	return protowire.AppendString(data, typeName)
}

// fields reads a record's parts in turn. After an error they are all empty.
type fields struct {
	rest []byte
	err  error
}

func (f *fields) skip(n int) {
	if n < 0 {
		f.rest, f.err = nil, errBadRecord
		return
	}
	f.rest = f.rest[n:]
}

func (f *fields) bytes() []byte {
	field, n := protowire.ConsumeBytes(f.rest)
	f.skip(n)
	return field
}

func (f *fields) number() uint32 {
	field, n := protowire.ConsumeVarint(f.rest)
	f.skip(n)
	return uint32(field)
}

// parseRecord returns a record whose parts lie in data.
func parseRecord(data []byte) (record, error) {
	f := fields{rest: data}
	r := record{kind: kind(f.number()), target: f.bytes(), request: f.number(), sender: f.bytes(), header: f.bytes(), typeName: f.bytes()}
	r.payload = f.rest
	return r, f.err
}

func parseSender(data []byte) (*protoactor.PID, error) {
	f := fields{rest: data}
	pid := &protoactor.PID{Address: string(f.bytes()), Id: string(f.bytes()), RequestId: f.number()}
	return pid, f.err
}

// parseHeader returns nil for an empty one.
func parseHeader(data []byte) (map[string]string, error) {
	if len(data) == 0 {
		return nil, nil
	}
	f, header := fields{rest: data}, map[string]string{}
	for len(f.rest) > 0 {
		key := f.bytes()
		header[string(key)] = string(f.bytes())
	}
	return header, f.err
}
