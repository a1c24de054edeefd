// Package release gives tests the source of the last release, from the repository's own
// history. It has no state, and imports nothing else of Troupe's.
package release

import (
	"flag"
	"os/exec"
	"path/filepath"
	"testing"
)

// Commit is the last release.
const Commit = "5e2ce0a"

var wanted = flag.Bool("release", false, "also test with the plugins, examples and manual of the last release")

// Checkout returns a directory with the release's files. It skips the test without -release, since
// building them takes long, and without the history, which a CI's checkout may lack too.
func Checkout(t *testing.T) string {
	t.Helper()
	if !*wanted {
		t.Skip("needs -release")
	}
	if out, err := exec.Command("git", "cat-file", "-e", Commit+"^{commit}").CombinedOutput(); err != nil {
		t.Skipf("needs git, and commit %s in the history: %v: %s", Commit, err, out)
	}
	dir := t.TempDir()
	archive := filepath.Join(t.TempDir(), "release.tar")
	const script = `git -C "$(git rev-parse --show-toplevel)" archive -o "$2" "$1" && tar -xf "$2" -C "$3"`
	if out, err := exec.Command("sh", "-c", script, "sh", Commit, archive, dir).CombinedOutput(); err != nil {
		t.Fatalf("unpacking %s: %v: %s", Commit, err, out)
	}
	return dir
}
