package main

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"maps"
	"math/rand/v2"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/troupe/troupe/comm"
)

func count(t *testing.T, ranks int, dir string) (top []tally, err error) {
	err = comm.Run(t.Context(), ranks, func(ctx context.Context, c *comm.Comm) error {
		own, err := wordcount(ctx, c, dir)
		if c.Rank() == 0 {
			top = own
		}
		return err
	})
	return top, err
}

func writeFiles(t *testing.T, texts []string) string {
	dir := t.TempDir()
	for i, text := range texts {
		folder := filepath.Join(dir, fmt.Sprint(i%3))
		if err := errors.Join(os.MkdirAll(folder, 0o700), os.WriteFile(filepath.Join(folder, fmt.Sprint(i)), []byte(text), 0o600)); err != nil {
			t.Fatal(err)
		}
	}
	return dir
}

func serialCount(texts []string) (top []tally) {
	counts := map[string]int{}
	for _, word := range strings.Fields(strings.Join(texts, " ")) {
		counts[word]++
	}
	for _, word := range slices.Sorted(maps.Keys(counts)) {
		top = append(top, tally{counts[word], word})
	}
	slices.SortStableFunc(top, func(a, b tally) int { return b.Count - a.Count })
	return top[:min(len(top), 10)]
}

func TestEqualsASerialCount(t *testing.T) {
	random, prose := rand.New(rand.NewPCG(1, 2)), make([]string, 20)
	for i := range 2000 {
		prose[i%20] += fmt.Sprint("w", random.IntN(1+random.IntN(100)), []string{" ", "\r\n", "\t\t", "\u2003"}[i%4])
	}
	for name, texts := range map[string][]string{
		"prose":     prose,
		"no files":  nil,
		"ties":      {"m l k j i h g", "f e d c b a", ""},
		"not UTF-8": {"\xff\xfe \x00 \xff\xfe"},
		"huge":      {strings.Repeat("a line ", 50_000), strings.Repeat("word", 100_000)},
	} {
		dir, want := writeFiles(t, texts), serialCount(texts)
		for _, ranks := range []int{1, 4, 7} {
			if got, err := count(t, ranks, dir); err != nil || !slices.Equal(got, want) {
				t.Errorf("%s on %d ranks: got %.20v, want %.20v: %v", name, ranks, got, want, err)
			}
		}
	}
}

func TestErrorsNameThePath(t *testing.T) {
	dir := writeFiles(t, []string{"a", "b", "c"})
	if _, err := count(t, 3, filepath.Join(dir, "absent")); !errors.Is(err, fs.ErrNotExist) || !strings.Contains(err.Error(), "absent") {
		t.Errorf("got %v", err)
	}
	locked := filepath.Join(dir, "1", "locked")
	if err := os.WriteFile(locked, nil, 0); err != nil {
		t.Fatal(err)
	}
	_, refusal := os.ReadFile(locked) // none for root, or on Windows
	if _, err := count(t, 3, dir); (err == nil) != (refusal == nil) || err != nil && !strings.Contains(err.Error(), "locked") {
		t.Errorf("reading the file gives %v, and counting %v", refusal, err)
	}
}
