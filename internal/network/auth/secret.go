package auth

import (
	"crypto/aes"
	"crypto/cipher"
	"fmt"
	"log/slog"
	"slices"
	"strings"

	"github.com/troupe/troupe/faults"
)

// The environment variables that give the secrets.
const (
	EnvSecret         = "TROUPE_SECRET"
	EnvPreviousSecret = "TROUPE_SECRET_PREVIOUS"
)

// Secrets are a process's secret and, while its group changes that, the one before.
// Two processes trust each other if they have either in common.
type Secrets struct {
	Current  []byte
	Previous []byte // empty if there is none
}

// ReadSecrets returns those that an environment, in the form of os.Environ, gives.
// If Current is empty, the caller may use [Cookie], but only on loopback.
func ReadSecrets(environ []string) (Secrets, error) {
	s := Secrets{Current: []byte(lookUp(environ, EnvSecret)), Previous: []byte(lookUp(environ, EnvPreviousSecret))}
	if len(s.Current) == 0 && len(s.Previous) > 0 {
		return Secrets{}, fmt.Errorf("%w: %s is set, but %s is not", faults.ErrArgument, EnvPreviousSecret, EnvSecret)
	}
	return s, nil
}

// lookUp returns a variable's last value, without the white space that it picks up when it comes from a file.
func lookUp(environ []string, name string) string {
	for _, entry := range slices.Backward(environ) {
		if value, found := strings.CutPrefix(entry, name+"="); found {
			return strings.TrimSpace(value)
		}
	}
	return ""
}

// Format keeps the secrets out of anything printed.
func (Secrets) Format(f fmt.State, _ rune) { fmt.Fprint(f, "auth.Secrets") }

// LogValue keeps the secrets out of logs.
func (s Secrets) LogValue() slog.Value { return slog.StringValue(fmt.Sprint(s)) }

func (s Secrets) all() [][]byte {
	if len(s.Previous) == 0 {
		return [][]byte{s.Current}
	}
	return [][]byte{s.Current, s.Previous}
}

// Derive applies [Derive] to each secret.
func (s Secrets) Derive(purpose ...string) Secrets {
	derived := Secrets{Current: Derive(s.Current, purpose...)}
	if len(s.Previous) > 0 {
		derived.Previous = Derive(s.Previous, purpose...)
	}
	return derived
}

// Seal encrypts a message for whoever has either secret. The result is the
// number of secrets, in one byte, and then a copy under each.
func (s Secrets) Seal(message []byte) []byte {
	sealed := []byte{byte(len(s.all()))}
	for _, secret := range s.all() {
		sealed = newSealer(secret).Seal(sealed, nil, message, nil)
	}
	return sealed
}

// Open undoes Seal. It reports false if no secret fits, or the message was altered.
func (s Secrets) Open(sealed []byte) ([]byte, bool) {
	if len(sealed) < 3 || sealed[0] < 1 || sealed[0] > 2 {
		return nil, false
	}
	copies := sealed[1:]
	for each := range slices.Chunk(copies, len(copies)/int(sealed[0])) {
		for _, secret := range s.all() {
			if message, err := newSealer(secret).Open(nil, nil, each, nil); err == nil {
				return message, true
			}
		}
	}
	return nil, false
}

func newSealer(secret []byte) cipher.AEAD {
	// Neither call can fail, given a key of 32 bytes.
	block, _ := aes.NewCipher(Derive(secret, "seal"))
	sealer, _ := cipher.NewGCMWithRandomNonce(block)
	return sealer
}
