package main

import (
	"cmp"
	"hash/crc32"
	"io/fs"
	"slices"
	"strings"
	"unicode"
)

// maxFileBytes keeps archives and the like out of the index.
const maxFileBytes = 8 << 20

type hit struct {
	Path  string `json:"path"`
	Score int    `json:"score"` // how often the query's words occur
}

// index counts each word's occurrences, by file.
type index map[string]map[string]int

func wordsOf(text string) []string {
	return strings.FieldsFunc(strings.ToLower(text), func(r rune) bool { return !unicode.IsLetter(r) && !unicode.IsDigit(r) })
}

func shareOf(path string) int { return int(crc32.ChecksumIEEE([]byte(path))>>1) % shares }

// indexShare reads the files whose names fall to one of the shares.
func indexShare(files fs.FS, share int) (index, error) {
	x := index{}
	return x, fs.WalkDir(files, ".", func(path string, entry fs.DirEntry, err error) error {
		if err != nil || !entry.Type().IsRegular() || shareOf(path) != share {
			return err
		}
		if info, err := entry.Info(); err != nil || info.Size() > maxFileBytes {
			return err
		}
		text, err := fs.ReadFile(files, path)
		for _, word := range wordsOf(string(text)) {
			if x[word] == nil {
				x[strings.Clone(word)] = map[string]int{}
			}
			x[word][path]++
		}
		return err
	})
}

// search returns the best of the files that have all the words, of which there is at least one.
func (x index) search(words []string, limit int) (hits []hit) {
	for path := range x[words[0]] {
		if slices.ContainsFunc(words, func(word string) bool { return x[word][path] == 0 }) {
			continue
		}
		found := hit{Path: path}
		for _, word := range words {
			found.Score += x[word][path]
		}
		hits = append(hits, found)
	}
	return best(hits, limit)
}

func best(hits []hit, limit int) []hit {
	slices.SortFunc(hits, func(a, b hit) int { return cmp.Or(cmp.Compare(b.Score, a.Score), cmp.Compare(a.Path, b.Path)) })
	return hits[:min(limit, len(hits))]
}
