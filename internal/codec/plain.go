package codec

import (
	"bytes"
	"fmt"
	"reflect"

	"github.com/vmihailenco/msgpack/v5/msgpcode"
)

// This file reads values for which the receiver has no plan: into an `any`, or for a type's own methods.

var anyPlan = &plan{typ: reflect.TypeFor[any](), kind: reflect.Interface, form: anyForm}

// plain returns the value that starts with t as plain data. It spends nothing
// of the budget, since no token takes as much memory as its bytes add to that.
func (d *decoder) plain(t *token) (any, error) {
	switch t.family {
	case nilFamily:
		return typedNil(t), nil
	case stringFamily:
		return string(t.body), nil
	case binaryFamily:
		return bytes.Clone(t.body), nil
	case complexFamily:
		if t.n == 8 {
			return complex64Of(t.body), nil
		}
		return complex128Of(t.body), nil
	case protoFamily:
		return registeredMessage(t)
	case packedFamily:
		var held any
		err := d.unpacked(t, reflect.ValueOf(&held).Elem(), anyPlan)
		return held, err
	case arrayFamily, mapFamily:
		return d.plainContainer(t)
	}
	return d.plainScalar(t)
}

func typedNil(t *token) any {
	if t.body != nil {
		switch nilKind(t.body[0]) {
		case nilList:
			return []any(nil)
		case nilBytes:
			return []byte(nil)
		case nilMap:
			return map[string]any(nil)
		}
	}
	return nil
}

// plainScalar lets the library choose the type, which for an extension is one that the program has registered.
func (d *decoder) plainScalar(t *token) (held any, err error) {
	if t.family != extensionFamily {
		d.offset = t.start
		return d.lib.DecodeInterface()
	}
	err = d.lend(d.data[t.start:d.offset], func() (err error) {
		held, err = d.lib.DecodeInterface()
		return err
	})
	return held, err
}

func (d *decoder) plainContainer(head *token) (any, error) {
	if d.depth == MaxDepth {
		return nil, errTooDeep
	}
	d.depth++
	defer func() { d.depth-- }()
	if head.family == arrayFamily {
		list := make([]any, head.n)
		for i := range list {
			elem, err := d.nextPlain()
			if err != nil {
				return nil, err
			}
			list[i] = elem
		}
		return list, nil
	}
	table := make(map[string]any, head.n)
	for i := range int(head.n) {
		var key token
		if err := d.next(&key); err != nil {
			return nil, err
		}
		if key.family != stringFamily {
			return nil, fmt.Errorf("a map inside an `any` needs strings for keys, not %v", key)
		}
		elem, err := d.nextPlain()
		if err != nil {
			return nil, err
		}
		table[string(key.body)] = elem
		if len(table) <= i {
			return nil, errSameKey
		}
	}
	return table, nil
}

func (d *decoder) nextPlain() (any, error) {
	var t token
	if err := d.next(&t); err != nil {
		return nil, err
	}
	return d.plain(&t)
}

// skip reads the rest of the value that starts with t, within the limits, and shows each token to visit.
func (d *decoder) skip(t token, depth int, visit func(token) error) error {
	if t.family != arrayFamily && t.family != mapFamily {
		return visit(t)
	}
	if depth == MaxDepth {
		return errTooDeep
	}
	parts := t.n
	if t.family == mapFamily {
		parts *= 2
	}
	for range parts {
		if err := d.next(&t); err != nil {
			return err
		}
		if err := d.skip(t, depth+1, visit); err != nil {
			return err
		}
	}
	return nil
}

// standard returns the whole value that starts with first, as the library would
// have written it: with ordinary lists for packed ones, and ordinary nils.
func (d *decoder) standard(first *token) ([]byte, error) {
	var rewritten []byte
	copied := first.start
	err := d.skip(*first, d.depth, func(t token) (err error) {
		switch {
		case t.family == packedFamily:
			rewritten, err = appendUnpacked(append(rewritten, d.data[copied:t.start]...), t.body)
			copied = d.offset
		case t.family == nilFamily && t.body != nil:
			rewritten = append(append(rewritten, d.data[copied:t.start]...), msgpcode.Nil)
			copied = d.offset
		}
		return err
	})
	if rewritten == nil {
		return d.data[copied:d.offset], err
	}
	return append(rewritten, d.data[copied:d.offset]...), err
}

// lend lets a user's code read one value, and no more, through the library.
func (d *decoder) lend(value []byte, read func() error) (err error) {
	outer := d.reader
	defer func() {
		d.reader = outer
		d.lib.Reset(&d.reader) // the code may have set options
	}()
	defer catch(&err)
	d.reader = reader{data: value}
	err = read()
	if err == nil && d.offset < len(value) {
		return fmt.Errorf("its own method left %d bytes unread", len(value)-d.offset)
	}
	return err
}
