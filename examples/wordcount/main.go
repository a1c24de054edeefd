// Wordcount prints the ten commonest words in the files under a directory.
// The ranks share the files out, count, and then shuffle the counts by hash, so
// that each word's total is on one rank. Every rank must see the directory.
//
//	go run ./examples/wordcount -n 4 DIR
//	troupe run -n 4 -- ./wordcount DIR
package main

import (
	"bufio"
	"cmp"
	"context"
	"flag"
	"fmt"
	"hash/crc32"
	"io/fs"
	"log"
	"math"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/troupe/troupe/coll"
	"github.com/troupe/troupe/comm"
)

type tally struct {
	Count int
	Word  string
}

// wordcount returns the top ten on rank 0.
func wordcount(ctx context.Context, c *comm.Comm, dir string) (top []tally, err error) {
	var shares [][]string
	if c.Rank() == 0 {
		if shares, err = dealFiles(dir, c.Size()); err != nil {
			return nil, err
		}
	}
	paths, err := coll.ScatterValue(ctx, c, shares, 0)
	if err != nil {
		return nil, err
	}
	counts := map[string]int{}
	for _, path := range paths {
		if err := countFile(path, counts); err != nil {
			return nil, err
		}
	}
	totals, err := shuffle(ctx, c, counts)
	if err != nil {
		return nil, err
	}
	tops, err := coll.GatherValue(ctx, c, topTen(totals), 0)
	return topTen(slices.Concat(tops...)), err
}

// dealFiles deals out the regular files under dir. It follows no link below dir.
func dealFiles(dir string, ranks int) ([][]string, error) {
	dir, err := filepath.EvalSymlinks(dir)
	if err != nil {
		return nil, err
	}
	shares, dealt := make([][]string, ranks), 0
	return shares, filepath.WalkDir(dir, func(path string, entry fs.DirEntry, err error) error {
		if err == nil && entry.Type().IsRegular() {
			shares[dealt%ranks] = append(shares[dealt%ranks], path)
			dealt++
		}
		return err
	})
}

func countFile(path string, counts map[string]int) error {
	file, err := os.Open(path)
	if err != nil {
		return err
	}
	defer file.Close()
	words := bufio.NewScanner(file)
	words.Buffer(nil, math.MaxInt) // a word may be of any length
	for words.Split(bufio.ScanWords); words.Scan(); {
		counts[words.Text()]++
	}
	return words.Err()
}

// shuffle returns the totals of the words that hash to this rank.
func shuffle(ctx context.Context, c *comm.Comm, counts map[string]int) ([]tally, error) {
	outgoing := make([][]tally, c.Size())
	for word, count := range counts {
		owner := crc32.ChecksumIEEE([]byte(word)) % uint32(c.Size())
		outgoing[owner] = append(outgoing[owner], tally{count, word})
	}
	incoming, err := coll.AlltoallValue(ctx, c, outgoing)
	if err != nil {
		return nil, err
	}
	sums := map[string]int{}
	for _, t := range slices.Concat(incoming...) {
		sums[t.Word] += t.Count
	}
	var totals []tally
	for word, count := range sums {
		totals = append(totals, tally{count, word})
	}
	return totals, nil
}

// topTen breaks ties by the words' bytes.
func topTen(tallies []tally) []tally {
	slices.SortFunc(tallies, func(a, b tally) int {
		return cmp.Or(cmp.Compare(b.Count, a.Count), strings.Compare(a.Word, b.Word))
	})
	return tallies[:min(len(tallies), 10)]
}

func main() {
	log.SetFlags(0)
	n := flag.Int("n", 1, "ranks in this process")
	if flag.Parse(); flag.NArg() != 1 {
		log.Print("usage: wordcount [-n RANKS] DIR")
		os.Exit(2)
	}
	err := comm.Run(context.Background(), *n, func(ctx context.Context, c *comm.Comm) error {
		top, err := wordcount(ctx, c, flag.Arg(0))
		for _, t := range top {
			fmt.Println(t.Count, t.Word)
		}
		return err
	}, comm.Launched())
	if err != nil {
		log.Fatal(err)
	}
}
