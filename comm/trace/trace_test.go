package trace_test

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"math"
	"math/rand/v2"
	"os"
	"reflect"
	"strings"
	"testing"
	"testing/iotest"
	"time"

	"github.com/troupe/troupe/coll"
	"github.com/troupe/troupe/comm"
	"github.com/troupe/troupe/comm/trace"
	"github.com/troupe/troupe/faults"
)

type event struct {
	Name, Ph string
	Pid, Tid int
	Ts, Dur  float64
	Args     struct {
		Comm, Algorithm, Error string
		Tag                    int
	}
}

// callsIn returns the complete events of a trace.
func callsIn(t *testing.T, text string) (calls []event) {
	t.Helper()
	var file struct{ TraceEvents []event }
	if err := json.Unmarshal([]byte(text), &file); err != nil {
		t.Fatalf("%v in\n%s", err, text)
	}
	for _, e := range file.TraceEvents {
		if e.Ph == "X" {
			calls = append(calls, e)
		}
	}
	return calls
}

func written(t testing.TB, recorder *trace.Recorder, calls ...comm.Call) string {
	t.Helper()
	for _, call := range calls {
		recorder.Observe(call)
	}
	var text strings.Builder
	if err := recorder.WriteJSON(&text); err != nil {
		t.Fatal(err)
	}
	return text.String()
}

// randomCalls has many overlaps and ties.
func randomCalls(random *rand.Rand, origin time.Time) []comm.Call {
	calls := make([]comm.Call, 200)
	for i := range calls {
		start := origin.Add(time.Duration(random.IntN(30)) * 333)
		calls[i] = comm.Call{
			Op: "Send", Comm: "world", WorldRank: random.IntN(4), Tag: random.IntN(3),
			Start: start, End: start.Add(time.Duration(random.IntN(4)) * 333),
		}
	}
	return calls
}

func TestRandomTimelines(t *testing.T) {
	for seed := range uint64(10) {
		random := rand.New(rand.NewPCG(seed, 0))
		calls := randomCalls(random, []time.Time{{}, time.Unix(1_800_000_000, 1)}[seed%2])
		whole := written(t, new(trace.Recorder), calls...)

		free, owner := map[int]float64{}, map[int]int{}
		for _, e := range callsIn(t, whole) {
			start := math.Round(e.Ts * 1000)
			if start < free[e.Tid] || owner[e.Tid] != 0 && owner[e.Tid] != e.Pid {
				t.Fatalf("seed %d: %+v collides with another call in its row", seed, e)
			}
			free[e.Tid], owner[e.Tid] = start+math.Round(e.Dur*1000), e.Pid
		}
		if got := len(callsIn(t, whole)); got != len(calls) {
			t.Errorf("seed %d: %d calls, want %d", seed, got, len(calls))
		}

		random.Shuffle(len(calls), func(i, j int) { calls[i], calls[j] = calls[j], calls[i] })
		if written(t, new(trace.Recorder), calls...) != whole {
			t.Errorf("seed %d: the output depends on the order of observation", seed)
		}

		var merged strings.Builder
		var parts []io.Reader
		for _, part := range [][]comm.Call{calls[:3], nil, calls[3:]} {
			parts = append(parts, strings.NewReader(written(t, new(trace.Recorder), part...)))
		}
		if err := trace.Merge(&merged, parts...); err != nil || merged.String() != whole {
			t.Errorf("seed %d: the merged parts differ from the whole (error %v)", seed, err)
		}
	}
}

func TestOnlyTheLatestCallsAreKept(t *testing.T) {
	recorder := &trace.Recorder{Limit: 3}
	for tag := range 10 {
		recorder.Observe(comm.Call{Tag: tag})
	}
	text := written(t, recorder)
	var tags []int
	for _, e := range callsIn(t, text) {
		tags = append(tags, e.Args.Tag)
	}
	if fmt.Sprint(tags) != "[7 8 9]" || recorder.Dropped() != 7 {
		t.Errorf("kept %v and dropped %d", tags, recorder.Dropped())
	}
	var merged strings.Builder
	if err := trace.Merge(&merged, strings.NewReader(text), strings.NewReader(text)); err != nil || !strings.Contains(merged.String(), `"dropped":14`) {
		t.Errorf("merged to %s, %v", &merged, err)
	}
}

func TestTextStaysText(t *testing.T) {
	const name = "\"]}\n</script>é"
	got := callsIn(t, written(t, new(trace.Recorder), comm.Call{Comm: name, Err: errors.New("x" + strings.Repeat("é", 9000))}))[0].Args
	if got.Comm != name || !strings.HasPrefix(got.Error, "xé") || len(got.Error) > 600 {
		t.Errorf("got %+v", got)
	}
}

func TestRecordsEachCallOfEachRank(t *testing.T) {
	var recorder trace.Recorder
	err := comm.Run(t.Context(), 3, func(ctx context.Context, c *comm.Comm) error {
		x := []int{1}
		return errors.Join(coll.Allreduce(ctx, c, x, x, coll.Sum, coll.Algorithm("ring")), recorder.WriteJSON(io.Discard))
	}, comm.WithObserver(recorder.Observe))
	calls := callsIn(t, written(t, &recorder))
	if err != nil || len(calls) != 3 {
		t.Fatalf("recorded %+v, %v", calls, err)
	}
	for rank, e := range calls {
		if e.Name != "Allreduce" || e.Pid != rank+1 || e.Args.Algorithm != "ring" {
			t.Errorf("rank %d has %+v", rank, e)
		}
	}
}

// A Recorder of that commit wrote the file, for two ranks: a message, a receive that timed out and an Allreduce.
func TestTheFirstReleasesTimelineOpensWhole(t *testing.T) {
	text, readErr := os.ReadFile("testdata/release-5e2ce0a.json")
	var merged bytes.Buffer
	if err := errors.Join(readErr, trace.Merge(&merged, bytes.NewReader(text))); err != nil {
		t.Fatal(err)
	}
	var before, after map[string]any
	if err := errors.Join(json.Unmarshal(text, &before), json.Unmarshal(merged.Bytes(), &after)); err != nil {
		t.Fatal(err)
	}
	if !reflect.DeepEqual(before, after) || len(callsIn(t, merged.String())) < 5 {
		t.Errorf("it is read as\n%s", &merged)
	}
}

func TestMergeRefuses(t *testing.T) {
	good := written(t, new(trace.Recorder), comm.Call{Op: "Send"})
	for want, text := range map[string]string{
		"unexpected end":    good[:len(good)/2],
		"not written by":    `{"traceEvents":[]}`,
		"it has version 2":  `{"otherData":{"troupe_trace":2},"traceEvents":7}`,
		"is out of range":   strings.ReplaceAll(good, `"dur":0`, `"dur":1e300`),
		"invalid character": "hello",
	} {
		var out bytes.Buffer
		err := trace.Merge(&out, strings.NewReader("\ufeff"+good), strings.NewReader(text))
		if !errors.Is(err, faults.ErrArgument) || !strings.Contains(err.Error(), "trace 2 of 2") || !strings.Contains(err.Error(), want) || out.Len() > 0 {
			t.Errorf("got %v and %d bytes, want %q and none", err, out.Len(), want)
		}
	}
	if err := trace.Merge(io.Discard, iotest.ErrReader(os.ErrClosed)); !errors.Is(err, os.ErrClosed) {
		t.Errorf("a failed read gave %v", err)
	}
}

func TestAFailedWriteIsReported(t *testing.T) {
	reader, writer := io.Pipe()
	reader.Close()
	if err := new(trace.Recorder).WriteJSON(writer); !errors.Is(err, io.ErrClosedPipe) {
		t.Errorf("got %v", err)
	}
}

func FuzzMerge(f *testing.F) {
	f.Add(written(f, new(trace.Recorder), randomCalls(rand.New(rand.NewPCG(1, 0)), time.Unix(5, 0))[:3]...))
	f.Fuzz(func(t *testing.T, text string) {
		var once strings.Builder
		if trace.Merge(&once, strings.NewReader(text)) != nil {
			return
		}
		if err := trace.Merge(io.Discard, strings.NewReader(once.String())); err != nil {
			t.Errorf("its own output is refused: %v", err)
		}
	})
}

func ExampleRecorder() {
	var recorder trace.Recorder
	err := comm.Run(context.Background(), 4, func(ctx context.Context, c *comm.Comm) error {
		return coll.Barrier(ctx, c)
	}, comm.WithObserver(recorder.Observe))

	var file bytes.Buffer
	err = errors.Join(err, recorder.WriteJSON(&file))
	fmt.Println(strings.Count(file.String(), "Barrier"), err)
	// Output: 4 <nil>
}
