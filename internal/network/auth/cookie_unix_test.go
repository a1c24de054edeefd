//go:build unix

package auth

import (
	"bytes"
	"errors"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"testing"

	"golang.org/x/sys/unix"

	"github.com/troupe/troupe/faults"
)

func cookieOf(home string) ([]byte, error) { return Cookie([]string{"HOME=" + home}) }

func TestProcessesThatStartTogetherGetOneCookie(t *testing.T) {
	home, cookies := t.TempDir(), make([][]byte, 16)
	var starting sync.WaitGroup
	for i := range cookies {
		starting.Go(func() { cookies[i] = must(cookieOf(home)) })
	}
	starting.Wait()
	for _, cookie := range cookies {
		if len(cookie) < 26 || !bytes.Equal(cookie, cookies[0]) {
			t.Fatalf("the cookies are %q", cookies)
		}
	}
	if files := must(os.ReadDir(home)); len(files) != 1 || must(files[0].Info()).Mode() != 0o600 {
		t.Errorf("the home holds %v", files)
	}
	if bytes.Equal(must(cookieOf(t.TempDir())), cookies[0]) {
		t.Error("two homes have the same cookie")
	}
}

func TestACookieThatOthersMayKnowIsRefused(t *testing.T) {
	wantRefusal := func(t *testing.T, home, words string) {
		_, err := cookieOf(home)
		if !errors.Is(err, faults.ErrArgument) || !strings.Contains(err.Error(), EnvSecret) || !strings.Contains(err.Error(), words) {
			t.Errorf("got %v, want ErrArgument with %s and %q", err, EnvSecret, words)
		}
	}
	wantRefusal(t, "", `HOME is ""`)
	wantRefusal(t, "relative", `HOME is "relative"`)
	wantRefusal(t, filepath.Join(t.TempDir(), "nonexistent"), "no such file")
	for words, spoil := range map[string]func(path string) error{
		"mode 0640":       func(path string) error { return os.Chmod(path, 0o640) },
		"mode 0602":       func(path string) error { return os.Chmod(path, 0o602) },
		"belongs to user": func(path string) error { return os.Chown(path, os.Geteuid()+1, -1) },
		"is empty":        func(path string) error { return os.WriteFile(path, []byte("\n"), 0o600) },
		"at most":         func(path string) error { return os.Truncate(path, 1<<30) },
		"regular file":    func(path string) error { return errors.Join(os.Remove(path), unix.Mkfifo(path, 0o600)) },
	} {
		t.Run(words, func(t *testing.T) {
			home := t.TempDir()
			must(cookieOf(home))
			err := spoil(filepath.Join(home, cookieName))
			if errors.Is(err, os.ErrPermission) {
				t.Skip("only root can give a file away")
			}
			check(t, err)
			wantRefusal(t, home, words)
		})
	}
}
