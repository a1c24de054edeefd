package rendezvous

import (
	"bytes"
	"context"
	"strings"
	"testing"

	"github.com/troupe/troupe/faults"
	"github.com/troupe/troupe/internal/network/auth"
	"github.com/troupe/troupe/internal/network/auth/authtest"
)

// emptyHome is the environment of a user who has no cookie yet.
func emptyHome(t *testing.T) []string {
	home := t.TempDir()
	return []string{"HOME=" + home, "USERPROFILE=" + home}
}

// turnAway returns what a would-be rank 1 gets from rank 0.
func turnAway(t *testing.T, rank0, rank1 Config) error {
	ctx, cancel := context.WithCancel(t.Context())
	ended := make(chan error)
	go func() {
		_, err := Start(ctx, rank0)
		ended <- err
	}()
	_, err := Start(t.Context(), rank1)
	cancel()
	wantError(t, <-ended, context.Canceled)
	return err
}

func TestWithNoSecretOnlyTheSameUserJoins(t *testing.T) {
	addr := freeAddr(t)
	err := turnAway(t, byHand(addr, 2, emptyHome(t)...)[0], byHand(addr, 2, emptyHome(t)...)[1])
	wantError(t, err, faults.ErrArgument, "another secret")
	_, err = Start(t.Context(), byHand(addr, 2)[0])
	wantError(t, err, faults.ErrArgument, "TROUPE_SECRET is not set", "home directory")
}

func TestAJobStartsWhileItsSecretIsBeingChanged(t *testing.T) {
	configs := byHand(freeAddr(t), 3)
	for i, secrets := range []string{"TROUPE_SECRET=new TROUPE_SECRET_PREVIOUS=old", "TROUPE_SECRET=old", "TROUPE_SECRET=new"} {
		configs[i].Environ = append(configs[i].Environ, strings.Fields(secrets)...)
	}
	jobs := mustStartAll(t, configs)
	if !bytes.Equal(jobs[0].Secret, jobs[1].Secret) || !bytes.Equal(jobs[0].Secret, jobs[2].Secret) {
		t.Error("the ranks' links have different secrets")
	}
}

func TestRanksThatDifferInEncryptionAreRefused(t *testing.T) {
	byDefault, _ := auth.NewTLS(true, "", nil)
	withDir, err := auth.NewTLS(true, authtest.Dir(t), nil)
	if err != nil {
		t.Fatal(err)
	}
	for words, odd := range map[string]*auth.TLS{`encrypt is "off" here and "on"`: nil, "tls_dir is set here and unset": withDir} {
		configs := byHand(freeAddr(t), 2, "TROUPE_SECRET=hush")
		configs[0].TLS, configs[1].TLS = byDefault, odd
		wantError(t, turnAway(t, configs[0], configs[1]), faults.ErrMismatch, words)
	}
	// Under a launcher, no two ranks have been connected when the start compares them.
	_, configs := supervised(t, 2)
	configs[0].TLS, configs[1].TLS = byDefault, withDir
	_, errs := startAll(t, configs)
	for _, err := range errs {
		wantError(t, err, faults.ErrMismatch, `tls_dir is "unset" on rank 0 and "set" on rank 1`)
	}
}
