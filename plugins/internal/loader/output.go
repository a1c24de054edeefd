package loader

import (
	"bytes"
	"context"
	"encoding/json"
	"log/slog"
	"maps"
	"slices"
	"strings"
	"sync"
)

const maxLine = 16 << 10

// lineWriter hands on each line that is written to it, splitting those that are too long.
type lineWriter struct {
	emit    func(string)
	partial []byte
}

func (w *lineWriter) Write(data []byte) (int, error) {
	for line := range bytes.Lines(data) {
		w.partial = append(w.partial, line...)
		if line[len(line)-1] == '\n' || len(w.partial) >= maxLine {
			w.flush()
		}
	}
	return len(data), nil
}

func (w *lineWriter) flush() {
	if line := strings.TrimSpace(string(w.partial)); line != "" {
		w.emit(line)
	}
	w.partial = w.partial[:0]
}

// output joins what a plugin prints to the host's log.
type output struct {
	logger *slog.Logger

	mu        sync.Mutex
	lastWords string // the head of a panic, or else the last line that was not a log record
}

func (o *output) line(text string) {
	if !o.record(text) {
		o.logger.Info("plugin output", "text", text)
		o.mu.Lock()
		defer o.mu.Unlock()
		if !strings.HasPrefix(o.lastWords, "panic: ") && !strings.HasPrefix(o.lastWords, "fatal error: ") {
			o.lastWords = text
		}
	}
}

// record logs a line that slog's JSON handler wrote, and reports whether it was one.
func (o *output) record(text string) bool {
	var head struct {
		Level slog.Level
		Msg   *string
	}
	var fields map[string]any
	decoder := json.NewDecoder(strings.NewReader(text))
	decoder.UseNumber()
	if json.Unmarshal([]byte(text), &head) != nil || head.Msg == nil || decoder.Decode(&fields) != nil {
		return false
	}
	var attrs []slog.Attr
	for _, key := range slices.Sorted(maps.Keys(fields)) {
		if key != slog.TimeKey && key != slog.LevelKey && key != slog.MessageKey {
			attrs = append(attrs, slog.Any(key, fields[key]))
		}
	}
	o.logger.LogAttrs(context.Background(), head.Level, *head.Msg, attrs...)
	return true
}

func (o *output) last() string {
	o.mu.Lock()
	defer o.mu.Unlock()
	return o.lastWords
}
