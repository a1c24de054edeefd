package rendezvous

import (
	"github.com/troupe/troupe/internal/network/auth"
)

// secrets returns what this process proves at the rendezvous. If it was
// given nothing, the caller must have checked that the job is on loopback.
func (s seat) secrets(environ []string) (auth.Secrets, error) {
	if s.supervised {
		return auth.Secrets{Current: s.secret}, nil
	}
	secrets, err := auth.ReadSecrets(environ)
	if err == nil && len(secrets.Current) == 0 {
		secrets.Current, err = auth.Cookie(environ)
	}
	return secrets, err
}

// guardRendezvous returns a guard for both ends of a connection to the rendezvous.
func guardRendezvous(secrets auth.Secrets, scope string, tls *auth.TLS) auth.Guard {
	keys := secrets.Derive("rendezvous", scope)
	return auth.Guard{Key: keys.Current, PreviousKey: keys.Previous, TLS: tls}
}

// sealJobSecret makes the secret that rank 0 hands out. While the user's secret is being changed,
// every process shares one with rank 0, but two others need have none in common.
func sealJobSecret(secrets auth.Secrets) []byte {
	return secrets.Derive("job secret").Seal(newSecret())
}

// jobSecret returns the secret for the job's links: a launcher's own, or the one that rank 0 has sealed.
func (s seat) jobSecret(secrets auth.Secrets, sealed []byte) ([]byte, error) {
	if s.supervised {
		return s.secret, nil
	}
	secret, ok := secrets.Derive("job secret").Open(sealed)
	if !ok {
		return nil, errMismatch("the job's secret was altered on its way from rank 0")
	}
	return secret, nil
}
