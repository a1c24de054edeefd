package jobdir

import (
	"bufio"
	"cmp"
	"crypto/rand"
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"sync"

	"github.com/troupe/troupe/internal/network/auth"
	"github.com/troupe/troupe/internal/timeline"
)

const (
	traceFolder = "trace"
	// mostTraced calls of a whole job make a file that the launcher can sort and a viewer can open.
	mostTraced    = 1_000_000
	fewestTraced  = 100 // of one process
	maxEntryBytes = 1 << 20
)

func traceLimit(processes int) int {
	return max(min(timeline.DefaultLimit, mostTraced/max(processes, 1)), fewestTraced)
}

// entry is a call, and how many its log has had before it.
type entry struct {
	Serial uint64
	Span   timeline.Span
}

// Log keeps the latest calls of one world in one process. Each is written as it ends, so that a
// process which crashes or is killed loses none. Two files take turns, which bounds the space.
// It is never closed, since the Close that ends a world is itself a call: the collector frees its file.
type Log struct {
	path   string // without the segment's number
	limit  uint64
	failed func(error)

	mu      sync.Mutex // guards the rest
	file    *os.File   // nil until the first call
	written uint64
	broken  bool
}

// NewLog returns nil if the job is not traced. failed is told if the log has to stop.
func (p *Place) NewLog(failed func(error)) *Log {
	if p.traceLimit < 1 {
		return nil
	}
	return &Log{path: filepath.Join(p.dir, traceFolder, rand.Text()), limit: uint64(p.traceLimit), failed: failed}
}

// Add writes a call. It is safe for concurrent use.
func (l *Log) Add(span timeline.Span) {
	l.mu.Lock()
	defer l.mu.Unlock()
	if l.broken {
		return
	}
	err := l.write(span)
	if err != nil {
		l.broken = true
		l.failed(err)
	}
}

func (l *Log) write(span timeline.Span) (err error) {
	if l.written%l.limit == 0 {
		l.file.Close()
		l.file, err = os.Create(l.path + "." + strconv.FormatUint(l.written/l.limit%2, 10))
		if err != nil {
			return err
		}
	}
	l.written++
	return auth.WriteMessage(l.file, entry{l.written - 1, span})
}

// Timeline joins the logs of a job that has ended.
func (j *Job) Timeline() (timeline.Timeline, error) {
	var all timeline.Timeline
	folder := filepath.Join(j.Dir, traceFolder)
	files, err := os.ReadDir(folder)
	if err != nil {
		return all, err
	}
	var entries []entry
	for i, file := range files {
		entries, err = readSegment(filepath.Join(folder, file.Name()), entries)
		if err != nil {
			return all, err
		}
		log, _, _ := strings.Cut(file.Name(), ".")
		if len(entries) == 0 || i+1 < len(files) && strings.HasPrefix(files[i+1].Name(), log+".") {
			continue
		}
		slices.SortFunc(entries, func(a, b entry) int { return cmp.Compare(a.Serial, b.Serial) })
		kept := entries[max(len(entries)-j.traceLimit, 0):]
		all.Dropped += kept[0].Serial
		for _, e := range kept {
			all.Spans = append(all.Spans, e.Span)
		}
		entries = entries[:0]
	}
	return all, nil
}

func readSegment(path string, entries []entry) ([]entry, error) {
	file, err := os.Open(path)
	if err != nil {
		return nil, err
	}
	defer file.Close()
	for reader := bufio.NewReader(file); ; {
		e, err := auth.ReadMessage[entry](reader, maxEntryBytes)
		if errors.Is(err, io.EOF) || errors.Is(err, io.ErrUnexpectedEOF) { // a full disk or a kill may cut the last one short
			return entries, nil
		}
		if err != nil {
			return nil, fmt.Errorf("reading a process's calls: %w", err)
		}
		entries = append(entries, e)
	}
}
