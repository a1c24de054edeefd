package auth

import (
	"bytes"
	"errors"
	"testing"

	"github.com/troupe/troupe/faults"
)

func TestOneSecretInCommonIsEnough(t *testing.T) {
	all := [][2]string{{"a", ""}, {"b", "a"}, {"b", ""}, {"c", "b"}, {"a", "b"}, {"c", "a"}}
	secrets := func(pair [2]string) Secrets {
		return must(ReadSecrets([]string{EnvSecret + "=stale", EnvSecret + "=" + pair[0] + "\r\n", EnvPreviousSecret + "= " + pair[1]})).Derive("test")
	}
	guard := func(s Secrets) Guard { return Guard{Key: s.Current, PreviousKey: s.Previous, TLS: byDefault} }
	for _, theirs := range all {
		addr, _ := greet(t, guard(secrets(theirs)), listen(t))
		for _, ours := range all {
			shared := ours[0] == theirs[0] || ours[0] == theirs[1] || ours[1] == theirs[0] || ours[1] == theirs[1] && ours[1] != ""
			if err := visit(t, guard(secrets(ours)), connect(t, addr)); shared && err != nil || !shared && !errors.Is(err, ErrRefused) {
				t.Errorf("%q dialled %q: %v", ours, theirs, err)
			}
			if message, ok := secrets(theirs).Open(secrets(ours).Seal([]byte(greeting))); ok != shared || ok && string(message) != greeting {
				t.Errorf("%q opened what %q sealed: %q, %t", theirs, ours, message, ok)
			}
		}
	}
	if _, err := ReadSecrets([]string{EnvPreviousSecret + "=a"}); !errors.Is(err, faults.ErrArgument) {
		t.Errorf("a previous secret alone gave %v", err)
	}
}

func FuzzOpen(f *testing.F) {
	secrets := Secrets{Current: key, Previous: []byte("older")}
	f.Add(secrets.Seal([]byte(greeting)))
	f.Add([]byte{2, 0})
	f.Add([]byte{0, 1, 2, 3})
	f.Fuzz(func(t *testing.T, sealed []byte) {
		if message, ok := secrets.Open(sealed); ok && !bytes.Equal(message, []byte(greeting)) {
			t.Errorf("opened %q", message)
		}
	})
}
