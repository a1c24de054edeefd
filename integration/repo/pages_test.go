package repo

import (
	"net/url"
	"os"
	"path"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"testing"
	"unicode"
)

var (
	fencedBlock = regexp.MustCompile("(?ms)(?:<!-- go:((?:[^-]|-[^-]|--[^>])*)-->\\s*)?^[ \t]*```(\\w*)[^\n]*\n(.*?)^[ \t]*```[ \t]*$")
	inlineCode  = regexp.MustCompile("`[^`\n]*`")
	linkTarget  = regexp.MustCompile(`(?m)(?:\]\(|^\[[^\]^]+\]: +|\b(?:src|href)=")([^\s)"]+)`)
	heading     = regexp.MustCompile(`(?m)^#+ +(.*?) *$`)
)

// excerpt is a part of a page.
type excerpt struct {
	page string
	line int
	text string
}

// block is fenced code, with the comment that supplies what it needs.
type block struct {
	language    string
	code, given excerpt
}

func blocksOf(page, text string) (blocks []block) {
	cut := func(start, end int) excerpt {
		if start < 0 {
			return excerpt{}
		}
		return excerpt{page, 1 + strings.Count(text[:start], "\n"), text[start:end]}
	}
	for _, at := range fencedBlock.FindAllStringSubmatchIndex(text, -1) {
		blocks = append(blocks, block{given: cut(at[2], at[3]), language: text[at[4]:at[5]], code: cut(at[6], at[7])})
	}
	return blocks
}

// anchorsOf names the headings as GitHub does.
func anchorsOf(text string) (anchors []string) {
	seen := map[string]int{}
	for _, match := range heading.FindAllStringSubmatch(fencedBlock.ReplaceAllString(text, ""), -1) {
		anchor := strings.Map(func(r rune) rune {
			switch {
			case r == ' ':
				return '-'
			case r == '-' || r == '_' || unicode.IsLetter(r) || unicode.IsDigit(r):
				return unicode.ToLower(r)
			}
			return -1
		}, match[1])
		if seen[anchor]++; seen[anchor] > 1 {
			anchor += "-" + strconv.Itoa(seen[anchor]-1)
		}
		anchors = append(anchors, anchor)
	}
	return anchors
}

func brokenLinks(t *testing.T, page, text string) (broken []string) {
	prose := inlineCode.ReplaceAllString(fencedBlock.ReplaceAllString(text, ""), "")
	for _, match := range linkTarget.FindAllStringSubmatch(prose, -1) {
		if link, err := url.Parse(match[1]); err != nil || !link.IsAbs() && !resolves(t, link, page, text) {
			broken = append(broken, match[1])
		}
	}
	return broken
}

func resolves(t *testing.T, link *url.URL, page, text string) bool {
	if link.Path != "" {
		target := path.Join(path.Dir(page), link.Path)
		if _, err := os.Stat(path.Join(root, target)); err != nil || within(target, "..") {
			return false
		}
		if path.Ext(target) != ".md" {
			return true
		}
		text = read(t, target)
	}
	return link.Fragment == "" || slices.Contains(anchorsOf(text), link.Fragment)
}

func TestLinksResolve(t *testing.T) {
	for _, page := range filesEndingIn(t, ".md") {
		for _, link := range brokenLinks(t, page, read(t, page)) {
			t.Errorf("%s: the link to %s leads nowhere", page, link)
		}
	}
}

func TestBrokenLinksAreFound(t *testing.T) {
	const text = "# The `Run` call\n[a](../go.mod) [b](gone.md) [c](#the-run-call) [d](#run) [e](https://example.com) `f[T](x)`\n" +
		"```go\ng[T](y)\n```\n[h]: ../..\n"
	if got, want := brokenLinks(t, "docs/page.md", text), []string{"gone.md", "#run", "../.."}; !slices.Equal(got, want) {
		t.Errorf("got %q, want %q", got, want)
	}
}
