package auth

import (
	"bytes"
	"errors"
	"io"
	"reflect"
	"testing"

	"github.com/troupe/troupe/faults"
)

type letter struct {
	From  int
	Pages []string
}

var sample = letter{7, []string{"one", "two"}}

func encode(t testing.TB, l letter) []byte {
	var wire bytes.Buffer
	if err := WriteMessage(&wire, l); err != nil {
		t.Fatal(err)
	}
	return wire.Bytes()
}

func TestMessageReadsOnlyItsOwnBytes(t *testing.T) {
	wire := bytes.NewBuffer(append(encode(t, sample), "rest"...))
	if got, err := ReadMessage[letter](wire, 100); err != nil || !reflect.DeepEqual(got, sample) || wire.String() != "rest" {
		t.Errorf("got %v, %v, leaving %q", got, err, wire)
	}
}

func TestMessageCutShortOrTooLong(t *testing.T) {
	wire := encode(t, sample)
	for n := 1; n < len(wire); n++ {
		if _, err := ReadMessage[letter](bytes.NewReader(wire[:n]), 100); !errors.Is(err, io.ErrUnexpectedEOF) {
			t.Errorf("%d bytes gave %v", n, err)
		}
	}
	if _, err := ReadMessage[letter](bytes.NewReader(wire[:lengthSize]), len(wire)-lengthSize-1); !errors.Is(err, faults.ErrArgument) {
		t.Errorf("one byte over the limit gave %v", err)
	}
}

func FuzzReadMessage(f *testing.F) {
	f.Add(encode(f, sample))
	f.Add([]byte{255, 255, 255, 255})
	f.Fuzz(func(t *testing.T, input []byte) {
		first, err := ReadMessage[letter](bytes.NewReader(input), 1<<10)
		if err != nil {
			return
		}
		if second, err := ReadMessage[letter](bytes.NewReader(encode(t, first)), 2<<10); err != nil || !reflect.DeepEqual(first, second) {
			t.Errorf("%v came back as %v, %v", first, second, err)
		}
	})
}
