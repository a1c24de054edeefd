package callsite

import (
	"runtime"
	"strconv"
	"strings"
)

// largestDump bounds the memory for a dump. The goroutines that don't fit stay unknown.
const largestDump = 256 << 20

// Goroutine is what a goroutine was doing at one moment.
type Goroutine struct {
	Position
	State string // the runtime's word, such as "sleep" or "chan receive"
}

// GoroutineID returns the caller's number in a dump. It takes microseconds.
func GoroutineID() uint64 {
	var head [64]byte
	id, _ := parseHeader(string(head[:runtime.Stack(head[:], false)]))
	return id
}

// Goroutines describes those of the wanted goroutines that exist. It stops the world for a dump of all.
func Goroutines(wanted map[uint64]bool) map[uint64]Goroutine {
	for size := 2 << 10 * (runtime.NumGoroutine() + 32); ; size *= 4 {
		dump := make([]byte, min(size, largestDump))
		length := runtime.Stack(dump, true)
		if length < len(dump) || size >= largestDump {
			return parseDump(string(dump[:length]), wanted)
		}
	}
}

func parseDump(dump string, wanted map[uint64]bool) map[uint64]Goroutine {
	found := map[uint64]Goroutine{}
	for entry := range strings.SplitSeq(dump, "\n\n") {
		header, stack, _ := strings.Cut(entry, "\n")
		if id, state := parseHeader(header); wanted[id] {
			found[id] = Goroutine{locate(parseFrames(stack)), state}
		}
	}
	return found
}

// parseHeader reads a line like "goroutine 7 [chan receive (nil chan), 2 minutes]:". It gives 0 for any other.
func parseHeader(line string) (id uint64, state string) {
	number, rest, _ := strings.Cut(strings.TrimPrefix(line, "goroutine "), " ")
	id, _ = strconv.ParseUint(number, 10, 64)
	_, state, _ = strings.Cut(rest, "[")
	for _, end := range []string{",", "]", " (", " labels:"} {
		state, _, _ = strings.Cut(state, end)
	}
	return id, state
}

// parseFrames reads pairs of lines like "main.f(0x1, {0x2})" and "\t/src/main.go:12 +0x1d".
func parseFrames(stack string) (frames []Site) {
	stack, _, _ = strings.Cut("\n"+stack, "\ncreated by ")
	function := ""
	for line := range strings.SplitSeq(stack, "\n") {
		place, indented := strings.CutPrefix(line, "\t")
		if !indented {
			function = line[:max(strings.LastIndex(line, "("), 0)]
			continue
		}
		colon := strings.LastIndex(place, ":") // the file's name may have spaces and colons
		digits, _, _ := strings.Cut(place[colon+1:], " ")
		number, err := strconv.Atoi(digits)
		if colon > 0 && err == nil {
			frames = append(frames, Site{place[:colon], number, function})
		}
	}
	return frames
}
