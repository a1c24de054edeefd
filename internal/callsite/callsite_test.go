package callsite

import (
	"reflect"
	"runtime"
	"testing"
)

const dump = `goroutine 1 [chan receive (nil chan), 2 minutes, locked to thread]:
github.com/troupe/troupe/internal/engine/mailbox.(*Mailbox).park(0xc000, {0x1, 0x2})
	/mod/troupe/internal/engine/mailbox/wait.go:240 +0x1d
github.com/troupe/troupe/comm.Recv[...]({0x1, 0x2}, 0x3)
	/mod/troupe/comm/recv.go:30 +0x2e
example.com/halo%2ev2.Exchange(...)
	/mod/halo/halo.go:7
main.(*solver).step(0xc000)
	C:/My Programs/main.go:12 +0x1d fp=0xc0 sp=0xc1 pc=0x4

goroutine 7 gp=0xc000 m=nil [sleep labels:{"a": "b]"}]:
time.Sleep(0x3b9aca00)
	/go/src/runtime/time.go:363 +0x165
example.com/db.Query()
	/mod/db/db.go:9 +0x1
...12 frames elided...
created by main.main in goroutine 1
	/src/main.go:40 +0x2

goroutine 8 [running]:
main.main()
	/src/main.go:1 +0x1
`

func TestADumpGivesTheProgramsLines(t *testing.T) {
	got := parseDump(dump, map[uint64]bool{1: true, 7: true, 9: true})
	want := map[uint64]Goroutine{
		1: {Position{Site{"C:/My Programs/main.go", 12, "main.(*solver).step"}, "Recv"}, "chan receive"},
		7: {Position{At: Site{"/mod/db/db.go", 9, "example.com/db.Query"}}, "sleep"},
	}
	if !reflect.DeepEqual(got, want) {
		t.Errorf("got %+v, want %+v", got, want)
	}
}

func TestThisRuntimesDumpAgreesWithTheStack(t *testing.T) {
	id := GoroutineID()
	dumped, own := Goroutines(map[uint64]bool{id: true})[id], Capture().Position()
	_, _, next, _ := runtime.Caller(0)
	if dumped.At != own.At || own.At.Line != next-1 || dumped.State != "running" {
		t.Errorf("the dump has %+v, and the stack %+v, want line %d", dumped, own, next-1)
	}
}

func FuzzParseDump(f *testing.F) {
	f.Add(dump)
	f.Fuzz(func(t *testing.T, text string) {
		for id := range parseDump(text, map[uint64]bool{1: true, 7: true}) {
			if id != 1 && id != 7 {
				t.Errorf("goroutine %d was not wanted", id)
			}
		}
	})
}
