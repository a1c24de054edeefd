package ring

import (
	"bytes"
	"math/rand/v2"
	"testing"

	"github.com/troupe/troupe/internal/network/wire"
)

// Both sides sleep whenever they can, so a lost wake-up hangs the test.
func TestFramesArriveWholeAndNoWakeUpIsLost(t *testing.T) {
	const frames = 20_000
	shape := Shape{Cells: 8, ArenaBytes: 1024}
	memory := make([]byte, shape.Bytes())
	writer, reader := NewWriter(memory, shape), NewReader(memory, shape)
	longest := writer.MaxPayload()
	payload := func(random *rand.Rand, i int) []byte {
		return bytes.Repeat([]byte{byte(i)}, random.IntN(1+longest>>random.IntN(6)))
	}
	wakeReader, wakeWriter := make(chan struct{}, frames), make(chan struct{}, frames)
	go func() {
		random := rand.New(rand.NewPCG(1, 1))
		for i := range frames {
			data := payload(random, i)
			for writer.Sleep(); !writer.HasRoom(len(data)); writer.Sleep() {
				<-wakeWriter
			}
			if writer.Push(&wire.Header{Tag: int64(i)}, data[:len(data)/2], data[len(data)/2:]) {
				wakeReader <- struct{}{}
			}
		}
	}()
	random := rand.New(rand.NewPCG(1, 1))
	for i := range frames {
		for reader.Sleep(); !reader.Ready(); reader.Sleep() {
			<-wakeReader
		}
		var frame wire.Frame
		if err := reader.Peek(&frame); err != nil || frame.Tag != int64(i) || !bytes.Equal(frame.Payload, payload(random, i)) {
			t.Fatalf("frame %d came as %+v, %v", i, frame, err)
		}
		if reader.Pop() {
			wakeWriter <- struct{}{}
		}
	}
}
