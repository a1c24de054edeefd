package repo

import (
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"testing"
)

// program is a whole program of the manual.
type program struct {
	code    excerpt
	command string
	output  string
}

func programsOf(t *testing.T, page string) (programs []program) {
	blocks := blocksOf(page, read(t, page))
	for i, b := range blocks {
		if b.language != "go" || !b.code.isWhole() {
			continue
		}
		p, rest := program{code: b.code, command: "./app"}, blocks[i+1:]
		if len(rest) > 0 && rest[0].language == "sh" {
			p.command, rest = rest[0].code.text, rest[1:]
		}
		if len(rest) == 0 || rest[0].language != "text" {
			t.Fatalf("%s:%d: the program's output is not shown", page, b.code.line)
		}
		p.output = rest[0].code.text
		programs = append(programs, p)
	}
	if len(programs) == 0 {
		t.Fatalf("%s has no whole program", page)
	}
	return programs
}

// run returns what a command prints, when started at the repository's root.
func run(t *testing.T, words ...string) string {
	t.Helper()
	var complaints strings.Builder
	command := exec.CommandContext(t.Context(), words[0], words[1:]...)
	command.Dir, command.Stderr = root, &complaints
	printed, err := command.Output()
	if err != nil {
		t.Fatalf("%q: %v\n%s%s", words, err, printed, &complaints)
	}
	return string(printed)
}

// buildTogether returns one executable, since linking takes the time. Its first argument picks a program.
func buildTogether(t *testing.T, programs []program) string {
	dir := t.TempDir()
	app := filepath.Join(dir, "app.exe")
	build := []string{"go", "build", "-ldflags=-s -w", "-o", app}
	add := func(name, text string) {
		build = append(build, filepath.Join(dir, name+".go"))
		if err := os.WriteFile(build[len(build)-1], []byte(text), 0o644); err != nil {
			t.Fatal(err)
		}
	}
	var cases strings.Builder
	for i, p := range programs {
		main := fmt.Sprint("main", i)
		add(main, strings.NewReplacer("func main(", "func "+main+"(", "body", fmt.Sprint("body", i)).Replace(p.code.located()))
		fmt.Fprintf(&cases, "case \"%d\": %s()\n", i, main)
	}
	add("main", fmt.Sprintf("package main\nimport \"os\"\nfunc main() { switch os.Args[1] {\n%s} }\n", &cases))
	run(t, build...)
	return app
}

func TestProgramsPrintWhatIsShown(t *testing.T) {
	wantProgramsPrintWhatIsShown(t, "README.md", "docs/tutorial.md")
}

func wantProgramsPrintWhatIsShown(t *testing.T, pages ...string) {
	var programs []program
	for _, page := range pages {
		programs = append(programs, programsOf(t, page)...)
	}
	app := buildTogether(t, programs)
	for i, p := range programs {
		var words []string
		for _, word := range strings.Fields(p.command) {
			switch word {
			case "troupe":
				words = append(words, "go", "run", "./cmd/troupe")
			case "./app":
				words = append(words, app, fmt.Sprint(i))
			default:
				words = append(words, word)
			}
		}
		// Ranks print in any order.
		if printed := run(t, words...); !slices.Equal(slices.Sorted(strings.Lines(p.output)), slices.Sorted(strings.Lines(printed))) {
			t.Errorf("%s:%d: it printed\n%sbut the page shows\n%s", p.code.page, p.code.line, printed, p.output)
		}
	}
}

func TestReadmeCommandsWork(t *testing.T) {
	for _, b := range blocksOf("README.md", read(t, "README.md")) {
		if b.language != "sh" {
			continue
		}
		for line := range strings.Lines(b.code.text) {
			command, _, _ := strings.Cut(line, "#")
			words, want := strings.Fields(command), module
			switch strings.Join(words[:2], " ") {
			case "go run":
				words, want = append(words, "pingpong", "--sizes", "8"), "pingpong"
			case "go test", "go get", "go install": // one is running now, and the others need the network
				words = []string{"go", "list", strings.TrimSuffix(words[2], "@latest")}
			default:
				t.Fatalf("no test knows how to run %q", command)
			}
			if printed := run(t, words...); !strings.Contains(printed, want) {
				t.Errorf("%q printed no %q:\n%s", words, want, printed)
			}
		}
	}
}

func TestReadmeListsEveryPage(t *testing.T) {
	readme := read(t, "README.md")
	for _, page := range filesEndingIn(t, ".md") {
		if within(page, "docs") && !strings.Contains(readme, "]("+page+") |") {
			t.Errorf("the README's table lacks %s", page)
		}
	}
}
